"""A stack divided at its membranes, and the room that seeds have in it."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array, Seeds, Stack
from evoseg_fiji.tissue.seeding.grid import Grid, make_grid
from evoseg_fiji.tissue.seeding.regions import (
    CELL_VOLUME,
    RADIUS,
    Regions,
    join_basins,
    split_into_basins,
)
from evoseg_fiji.tissue.seeding.roles import CLEAR, clarity, pick_cells, typical_volume
from evoseg_fiji.tissue.seeding.scale import cell_radii

FILL = 0.7
"""A seed's radius, as a share of its distance from the membrane."""
REACH = 2 * RADIUS
"""The farthest that a seed is moved, in voxels of the grid."""
COARSER = 1.2
LARGEST_GRID = 100_000_000
"""In voxels. Seeding takes about 30 bytes for each."""
MOST_UPSAMPLED = 16
"""Voxels of the grid per voxel of the stack."""
_CLARITY = attrgetter("clarity")


@dataclass(frozen=True)
class Space:
    """A stack's basins and regions, on a grid that suits its cells."""

    stack: Stack
    grid: Grid
    basins: Regions
    regions: Regions
    cells: Array
    """The regions that are cells."""
    clarity: float

    def regions_around(self, centres: Array) -> tuple[Regions, Array]:
        """The regions if each of these points is in a cell of its own, and each point's region."""
        voxels = tuple(self.grid.from_stack(centres).T)
        regions = join_basins(self.basins, self.basins.labels[voxels])
        return regions, regions.labels[voxels]

    def central_seeds(self) -> Seeds:
        """A seed at the deepest point of each cell."""
        boxes = ndimage.find_objects(self.regions.labels + 1)
        depths = (_Depth.of(self.regions.labels, k, boxes[k]) for k in self.cells)
        return self._seeds([depth.deepest() for depth in depths])

    def fit_seeds(self, labels: Array, centres: Array) -> tuple[Array, Seeds]:
        """The radius that fits at each point, and the best seed nearby in the same region."""
        boxes = ndimage.find_objects(labels + 1)
        here, best, margin = [], [], int(2 * REACH)
        for voxel in self.grid.from_stack(centres):
            region = labels[tuple(voxel)]
            box = tuple(
                slice(max(side.start, at - margin), min(side.stop, at + margin + 1))
                for side, at in zip(boxes[region], voxel, strict=True)
            )
            depth = _Depth.of(labels, region, box)
            here.append(depth.at(voxel))
            best.append(depth.deepest(near=voxel))
        return self._seeds(here).radii, self._seeds(best)

    def _seeds(self, spheres: list[Array]) -> Seeds:
        """Seeds from the grid's (z, y, x, depth), on whole voxels, which ROIs hold exactly."""
        rows = np.reshape(spheres, (-1, 4))
        last = np.array(self.stack.data.shape) - 1
        centres = np.rint(np.clip(self.grid.to_stack(rows[:, :3]), 0, last))
        return Seeds(centres, np.round(FILL * self.grid.step * rows[:, 3], 2))


def divide(stack: Stack) -> Space:
    """Divide the stack on the grid that shows its cells most clearly."""
    best, *others = cell_radii(stack)
    space = _divide_near(stack, best / RADIUS)
    for radius in others[:2]:
        if space.clarity < CLEAR:
            space = max(space, _divide_near(stack, radius / RADIUS), key=_CLARITY)
    return space


def _divide_near(stack: Stack, step: float) -> Space:
    largest = min(LARGEST_GRID, MOST_UPSAMPLED * stack.data.size)
    finest = (stack.data.size * stack.z_scale / largest) ** (1 / 3)
    best = _divide_at(stack, max(step, finest))
    error = ((typical_volume(best.regions) or CELL_VOLUME) / CELL_VOLUME) ** (1 / 3)
    if not 0.9 < error < 1.1:
        resized = _divide_at(stack, max(best.grid.step * min(max(error, 0.6), 1.5), finest))
        best = max(best, resized, key=_CLARITY)
    # Noise and texture cut cells up along faint walls, which a coarser grid averages away.
    step = best.grid.step
    for _ in range(4):
        step *= COARSER
        coarser = _divide_at(stack, step)
        if coarser.clarity > best.clarity + 0.01:
            best = coarser
        elif best.clarity > CLEAR:
            break
    return best


def _divide_at(stack: Stack, step: float) -> Space:
    grid = make_grid(stack, step)
    basins = split_into_basins(grid.data)
    regions = join_basins(basins)
    cells = pick_cells(regions)
    return Space(stack, grid, basins, regions, cells, clarity(regions, cells))


@dataclass(frozen=True)
class _Depth:
    """The distance from the outside of a region, within a box. The box's edge is outside."""

    values: Array
    corner: Array

    @classmethod
    def of(cls, labels: Array, region: int, box: tuple[slice, ...]) -> "_Depth":
        values = ndimage.distance_transform_edt(np.pad(labels[box] == region, 1))
        return cls(values, np.array([side.start - 1 for side in box]))

    def at(self, voxel: Array) -> Array:
        return np.append(voxel, self.values[tuple(voxel - self.corner)])

    def deepest(self, near: Array | None = None) -> Array:
        """The deepest voxel within reach; of several, the one amid the deepest surroundings."""
        score = self.values + ndimage.uniform_filter(self.values, 3)
        if near is not None:
            axes = zip(np.indices(score.shape, sparse=True), near - self.corner, strict=True)
            score[sum((axis - at) ** 2 for axis, at in axes) > REACH**2] = 0
        return self.at(self.corner + np.unravel_index(score.argmax(), score.shape))
