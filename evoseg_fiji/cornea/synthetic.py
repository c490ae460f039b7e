"""A plain generated cornea with known cells, for trying things out and for tests.

It shares nothing with the generator on which the networks were trained.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from evoseg_fiji.core.model import Array
from evoseg_fiji.cornea.mosaic import areas_of, whole_regions


@dataclass(frozen=True)
class SyntheticCornea:
    """Images are indexed (y, x)."""

    image: Array
    truth: Array
    """Each cell's number, and 0 in bare patches."""
    density: float
    """Cells/mm² of the cells that neither the image's edge nor a patch cuts."""


def make_cornea(
    density: float = 2500,
    *,
    shape: tuple[int, int] = (576, 768),
    pixel_size: float = 1.0,
    disorder: float = 0.22,
    bare_share: float = 0.0,
    bare_radius: float = 2.0,
    bare_level: float = 0.35,
    noise: float = 0.04,
    seed: int = 0,
) -> SyntheticCornea:
    """Voronoi cells of a shaken hexagonal lattice, with dark borders, as an 8-bit image.

    `disorder` and `bare_radius` are in cell widths. `bare_level` and `noise` are relative to a
    cell's brightness.
    """
    rng = np.random.default_rng(seed)
    width = 1000 / density**0.5 / pixel_size
    step = width * (2 / 3**0.5) ** 0.5
    row, column = np.mgrid[-2 : shape[0] / step * 2 / 3**0.5 + 2, -2 : shape[1] / step + 2]
    sites = np.stack([row * 3**0.5 / 2, column + row % 2 / 2], -1).reshape(-1, 2) * step
    sites += rng.normal(0, disorder * width, sites.shape)
    y, x = np.indices(shape)
    distances, nearest = KDTree(sites).query(np.stack([y, x], -1), 2)
    apart = np.linalg.norm(sites[nearest[..., 0]] - sites[nearest[..., 1]], axis=-1)
    depth = (distances[..., 1] ** 2 - distances[..., 0] ** 2) / (2 * apart)
    light = 1 - 0.5 * np.exp(-0.5 * (depth * pixel_size / 1.1) ** 2)
    light *= rng.normal(1, 0.04, len(sites))[nearest[..., 0]]

    bare = np.zeros(shape, bool)
    while bare.mean() < bare_share:
        centre = rng.uniform(0, shape)
        bare |= np.hypot(y - centre[0], x - centre[1]) < bare_radius * width
    light = ndimage.gaussian_filter(np.where(bare, bare_level, light), 0.7)
    light = light * (1 + 0.25 * (x / shape[1] - 0.5)) + rng.normal(0, noise, shape)

    cells = nearest[..., 0] + 1
    areas = areas_of(cells)
    areas = areas[whole_regions(cells, len(areas), ~bare) & (areas > 0)]
    image = np.clip(light * 180, 0, 255).astype(np.uint8)
    return SyntheticCornea(image, cells * ~bare, float(1e6 / areas.mean() / pixel_size**2))
