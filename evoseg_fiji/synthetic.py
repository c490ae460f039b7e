"""A generated epithelial tube with exact truth, for the demo, tests and benchmarks."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Seeds, Stack
from evoseg_fiji.core.regions import deepest_points

CELL_WIDTH_UM = 14.0
APICAL_RADIUS, BASAL_RADIUS = 0.42, 1.6
"""In radii of the tube's middle surface."""
SWELLING = 0.06
"""Typical relative change of the radius along the tube."""
APICAL_GAIN, BASAL_GAIN = 1.7, 0.75
"""Brightness relative to the lateral membranes."""
SIGMAS_PER_WIDTH = 2.355


@dataclass(frozen=True)
class Tube:
    """A membrane image and what it was drawn from."""

    stack: Stack
    truth: Array
    """Labels 1 to n, touching with no gap."""
    seeds: Seeds
    """Row k is the deepest point of label k + 1, with 0.7 of that depth as its radius."""
    lumen: Array
    """Boolean."""


def make_tube(
    cells: int = 40,
    *,
    cell_size: float = 28.0,
    z_scale: float = 2.0,
    membrane: float | None = None,
    blur: float = 0.7,
    photons: float = 40.0,
    shape: tuple[int, int, int] | None = None,
    seed: int = 0,
) -> Tube:
    """Draw a curved tube, one cell thick and closed at both ends, as a confocal stack.

    The staining varies from place to place and from cell to cell, fades with depth, and is
    strongest at the lumen. The cytoplasm is faintly stained and holds bright vesicles. A long
    tube is coiled, so the stack grows in proportion to the number of cells.

    Args:
        cells: The number of cells, at least 4.
        cell_size: A cell's width half-way between lumen and outside, in xy pixels.
        z_scale: Voxel depth divided by voxel width.
        membrane: Full width at half height before blurring, in xy pixels. Default: 1/16 of a cell.
        blur: Standard deviation of the blur in xy pixels. Along z it is twice as long.
        photons: Counts on a typical lateral membrane; fewer means more noise.
        shape: The stack's (z, y, x) size, with the tube in its middle. Default: just large enough.
        seed: The same value gives the same tube.

    `make_tube(8, cell_size=12)` is tiny, and
    `make_tube(80, cell_size=80, z_scale=4.2, shape=(66, 1024, 1024))` is like the paper's glands.
    """
    if cells < 4 or cell_size < 3 * max(z_scale, 2):
        raise InputError("A tube needs 4 cells or more, each 6 pixels and 3 slices wide or more.")
    rng = np.random.default_rng(seed)
    geometry = _Geometry(cells, cell_size, z_scale, shape, rng)
    dye = _Dye(geometry, membrane or cell_size / 16, rng)
    truth = np.zeros(geometry.shape, np.min_scalar_type(max(cells, 256)))
    lumen = np.zeros(geometry.shape, bool)
    light = np.zeros(geometry.shape, np.float32)
    for z in range(len(truth)):
        section = geometry.section(z, margin=2 * dye.width + z_scale)
        inside = (section.apical >= 0) & (section.basal >= 0)
        truth[z].flat[section.pixels] = np.where(inside, section.cell + 1, 0)
        lumen[z].flat[section.pixels] = section.apical < 0
        light[z].flat[section.pixels] = dye.light(section)
    boxes = ndimage.find_objects(truth, max_label=cells)
    if None in boxes:
        raise InputError(f"The shape {shape} leaves cells out. Enlarge it or lower cell_size.")
    image = _record(light, (2 * blur / z_scale, blur, blur), photons, rng)
    stack = Stack(image, z_scale, CELL_WIDTH_UM / cell_size, "tube")
    return Tube(stack, truth, deepest_points(truth, z_scale), lumen)


class _Field:
    """A smooth random function of position, with mean 0 and variance 1."""

    WAVES = 6

    def __init__(self, wavelength: float, rng: np.random.Generator) -> None:
        self._waves = rng.normal(0, 2 * np.pi / wavelength / 3**0.5, (self.WAVES, 3)).astype("f4")
        self._phases = rng.uniform(0, 2 * np.pi, (self.WAVES, 1)).astype("f4")

    def __call__(self, points: Array) -> Array:
        waves = np.sin(self._waves @ points.T + self._phases)
        values: Array = waves.sum(0) * (2 / self.WAVES) ** 0.5
        return values


@dataclass(frozen=True)
class _Section:
    """The pixels of one slice in or near the tube. Distances are in xy pixels."""

    pixels: Array
    points: Array
    cell: Array
    neighbour: Array
    lateral: Array
    """Distance to the wall between `cell` and `neighbour`."""
    apical: Array
    """Distance from the lumen; negative inside it."""
    basal: Array
    """Distance from the outside; negative there."""
    lateral_tilt: Array
    """The z component of that wall's normal."""
    radial_tilt: Array
    """The z component of the apical and basal normals."""


class _Geometry:
    """Warped Voronoi cells in a shell around a spiral that lies in the middle slice."""

    def __init__(
        self,
        cells: int,
        cell_size: float,
        z_scale: float,
        shape: tuple[int, int, int] | None,
        rng: np.random.Generator,
    ) -> None:
        self.cell_size, self.z_scale = cell_size, z_scale
        self.radius = cell_size * min(0.9, math.sqrt(cells / (6 * math.pi)))
        self._reach = self.radius * BASAL_RADIUS * (1 + 2 * SWELLING) + 3
        # A capsule has the area of a cylinder as long as itself, caps included.
        length = cells * cell_size**2 / (2 * math.pi * self.radius) - 2 * self.radius
        axis = _spiral(length, pitch=2 * self._reach)
        extent = np.ptp(axis, axis=0) + 2 * self._reach
        self.shape = shape or (math.ceil(2 * self._reach / z_scale), *map(math.ceil, extent))
        axis += (np.array(self.shape[1:]) - 1 - axis.min(0) - axis.max(0)) / 2
        self._middle = (self.shape[0] - 1) * z_scale / 2
        self._grid = np.indices(self.shape[1:], np.float32).reshape(2, -1).T
        self._sideways = cKDTree(axis).query(self._grid, distance_upper_bound=2 * self._reach)[0]
        self.centres = self._scatter(cells, axis, length, rng)
        self._tree = cKDTree(self.centres)
        self._warps = [_Field(2 * cell_size, rng) for _ in range(3)]
        self._swelling = _Field(7 * cell_size, rng)

    def _scatter(self, cells: int, axis: Array, length: float, rng: np.random.Generator) -> Array:
        """A jittered golden-angle lattice on the middle surface, as (z, y, x)."""
        along = (np.arange(cells) + 0.5) / cells * (length + 2 * self.radius) - self.radius
        angle = np.arange(cells) * np.pi * (3 - 5**0.5) + rng.uniform(0, 2 * np.pi)
        beyond = along - along.clip(0, length)
        ring = np.sqrt(self.radius**2 - beyond**2)
        rows = np.rint(along.clip(0, length) / length * (len(axis) - 1)).astype(int)
        tangent = np.gradient(axis, axis=0)[rows]
        tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
        sideways = tangent[:, ::-1] * (1, -1) * (ring * np.cos(angle))[:, None]
        plane = axis[rows] + tangent * beyond[:, None] + sideways
        centres = np.column_stack([self._middle + ring * np.sin(angle), plane])
        centres += rng.uniform(-1, 1, (cells, 3)) * 0.13 * self.radius
        return centres

    def section(self, z: int, margin: float) -> _Section:
        height = z * self.z_scale - self._middle
        from_axis = np.hypot(self._sideways, height).astype(np.float32)
        pixels = np.flatnonzero(from_axis < self._reach + margin)
        from_axis = from_axis[pixels]
        points = np.insert(self._grid[pixels], 0, z * self.z_scale, axis=1)
        warp = 0.035 * self.cell_size * np.stack([field(points) for field in self._warps], 1)
        distances, nearest = self._tree.query(points + warp, k=2)
        cell, neighbour = nearest.T
        across = self.centres[cell] - self.centres[neighbour]
        apart = np.sqrt(np.einsum("ij,ij->i", across, across))
        lateral = (distances[:, 1] ** 2 - distances[:, 0] ** 2) / (2 * apart)
        lateral = lateral.astype(np.float32)
        radius = self.radius * (1 + SWELLING * self._swelling(points).clip(-2, 2))
        groove = 0.07 * self.radius * np.exp(-lateral / (0.15 * self.cell_size))
        return _Section(
            pixels,
            points,
            cell,
            neighbour,
            lateral,
            apical=from_axis - APICAL_RADIUS * radius,
            basal=BASAL_RADIUS * radius - groove - from_axis,
            lateral_tilt=(across[:, 0] / apart).astype(np.float32),
            radial_tilt=height / np.maximum(from_axis, 1),
        )


def _spiral(length: float, pitch: float) -> Array:
    """Evenly spaced (y, x) points on an Archimedean spiral; a short one is an arc."""
    arc = np.linspace(0, length, math.ceil(2 * length) + 2)
    start = min(max(0.8 * length, pitch), 2 * pitch)
    radius = np.sqrt(start**2 + pitch * arc / np.pi)
    angle = 2 * np.pi * (radius - start) / pitch - 0.45
    return np.column_stack([-radius * np.cos(angle), radius * np.sin(angle)])


class _Dye:
    """How much light each point gives before blur and noise."""

    def __init__(self, geometry: _Geometry, width: float, rng: np.random.Generator) -> None:
        self.width, self._geometry = width, geometry
        cells = len(geometry.centres)
        self._gains = rng.lognormal(0, 0.25, cells).astype(np.float32)
        self._cytoplasm = rng.uniform(0.05, 0.14, cells).astype(np.float32)
        self._patches = _Field(0.9 * geometry.cell_size, rng)
        self._regions = _Field(6 * geometry.cell_size, rng)
        self._vesicles = geometry.centres + rng.normal(0, 0.17 * geometry.cell_size, (cells, 3))

    def _sheet(self, distance: Array, tilt: Array) -> Array:
        """A membrane's profile. A slice averages over its depth, which smears flat membranes."""
        sigma = self.width / SIGMAS_PER_WIDTH
        spread = np.hypot(sigma, 0.3 * self._geometry.z_scale * tilt)
        profile: Array = sigma / spread * np.exp(-0.5 * np.minimum((distance / spread) ** 2, 50))
        return profile

    def light(self, at: _Section) -> Array:
        outside = np.minimum(np.minimum(at.apical, at.basal), 0)
        lateral = self._sheet(np.hypot(at.lateral, outside), at.lateral_tilt)
        lateral *= (self._gains[at.cell] + self._gains[at.neighbour]) / 2
        apical = APICAL_GAIN * self._sheet(at.apical, at.radial_tilt)
        basal = BASAL_GAIN * self._sheet(at.basal, at.radial_tilt) * self._gains[at.cell]
        membranes = np.maximum(np.maximum(apical, basal), lateral)
        membranes *= np.exp(0.25 * self._patches(at.points))
        offset = (at.points - self._vesicles[at.cell]) / (0.04 * self._geometry.cell_size)
        vesicles = 0.7 * np.exp(-0.5 * np.minimum(np.einsum("ij,ij->i", offset, offset), 50))
        body = np.where(outside == 0, self._cytoplasm[at.cell] + vesicles, 0.04 * (at.apical < 0))
        fading = 1 - 0.4 * at.points[:, 0] / (self._geometry.shape[0] * self._geometry.z_scale)
        light: Array = (membranes + body) * fading * np.exp(0.2 * self._regions(at.points))
        return light


def _record(
    light: Array, blur: tuple[float, float, float], photons: float, rng: np.random.Generator
) -> Array:
    """Blur `light` in place, then add stray light, shot noise and the detector's noise."""
    ndimage.gaussian_filter(light, blur, output=light)
    image = np.empty(light.shape, np.uint16)
    for z, plane in enumerate(light):
        counts = rng.poisson(photons * (1.7 * plane + 0.03))
        image[z] = (16 * (counts + rng.standard_normal(plane.shape, np.float32)) + 100).clip(
            0, 65535
        )
    return image
