"""Finds seeds, and centres and sizes the ones that people place."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from evoseg_fiji.errors import InputError
from evoseg_fiji.model import Array, Seeds, Stack
from evoseg_fiji.tissue.seed_grid import Grid, make_grid
from evoseg_fiji.tissue.seed_regions import (
    RADIUS,
    Regions,
    depth_map,
    join_basins,
    split_into_basins,
)
from evoseg_fiji.tissue.seed_roles import pick_cells
from evoseg_fiji.tissue.seed_scale import cell_radius

FILL = 0.7
"""A seed's radius, as a share of its distance from the membrane."""
CENTRED = 0.8
"""A seed stays where it is if it has this share of its cell's greatest depth."""
REACH = 2 * RADIUS
"""The farthest that a seed is moved, in voxels of the grid."""
NO_WALL = 0.6
"""Two seeds share a cell only if the contact between their regions is weaker than this."""


def find_seeds(stack: Stack, nuclei: Array | None = None) -> Seeds:
    """One seed in each cell, in the order of slices, rows and columns."""
    grid = make_grid(stack, cell_radius(stack) / RADIUS)
    regions = join_basins(split_into_basins(grid.data), np.empty(0, int))
    boxes = ndimage.find_objects(regions.labels + 1)
    centres, depths = [], []
    for region in pick_cells(regions):
        depth = depth_map(regions, region, boxes[region])
        centre = _deepest(depth)
        centres.append(centre + [side.start for side in boxes[region]])
        depths.append(depth.max())
    if not centres:
        raise InputError(
            f"No cells were found in {stack.name}. Check that the channel shows bright membranes, "
            "or give --seeds."
        )
    seeds = Seeds(_in_stack(grid, stack, np.array(centres)), _radii(grid, np.array(depths)))
    return seeds.take(np.lexsort(seeds.centres.T[::-1]))


def size_seeds(stack: Stack, seeds: Seeds) -> Seeds:
    """Give a radius to the seeds that have none. Nothing else changes."""
    missing = np.isnan(seeds.radii)
    if not missing.any():
        return seeds
    return Seeds(seeds.centres, np.where(missing, _survey(stack, seeds).room, seeds.radii))


def tidy_seeds(stack: Stack, seeds: Seeds) -> tuple[Seeds, Array]:
    """Centre and size each seed in its cell, and find the doubles.

    Returns the seeds in the same rows, and for each the label of an earlier seed in the same cell,
    or 0. Doubles and well-centred seeds stay where they are, and a radius that suits is kept.
    """
    survey = _survey(stack, seeds)
    stays = (survey.room >= CENTRED * survey.best.radii) | (survey.double_of > 0)
    suits = np.abs(np.log(seeds.radii / survey.room)) < 0.25
    radii = np.where(stays, np.where(suits, seeds.radii, survey.room), survey.best.radii)
    centres = np.where(stays[:, None], seeds.centres, survey.best.centres)
    return Seeds(centres, radii), survey.double_of


@dataclass(frozen=True)
class _Survey:
    room: Array
    """The radius that suits each seed where it is."""
    best: Seeds
    """The best seed for the cell that each one is in."""
    double_of: Array


def _survey(stack: Stack, seeds: Seeds) -> _Survey:
    grid = make_grid(stack, cell_radius(stack) / RADIUS)
    basins = split_into_basins(grid.data)
    voxels = grid.from_stack(seeds.centres)
    regions = join_basins(basins, basins.labels[tuple(voxels.T)])
    homes = regions.labels[tuple(voxels.T)]
    names = np.arange(len(regions))
    contacts = regions.contacts
    seeded = np.isin(contacts.first, homes) & np.isin(contacts.second, homes)
    for k in np.flatnonzero(seeded & (contacts.strength < NO_WALL)):
        names[names == names[contacts.second[k]]] = names[contacts.first[k]]
    regions = Regions(names.astype(np.int32)[regions.labels], regions.volumes, contacts)
    homes = names[homes]
    _, firsts, cell = np.unique(homes, return_index=True, return_inverse=True)
    double_of = np.where(firsts[cell] == np.arange(len(seeds)), 0, firsts[cell] + 1)
    boxes = ndimage.find_objects(regions.labels + 1)
    room, centres, depths = np.empty(len(seeds)), np.empty((len(seeds), 3)), np.empty(len(seeds))
    for k, (voxel, home) in enumerate(zip(voxels, homes, strict=True)):
        box = tuple(
            slice(max(side.start, at - int(2 * REACH)), min(side.stop, at + int(2 * REACH) + 1))
            for side, at in zip(boxes[home], voxel, strict=True)
        )
        corner = np.array([side.start for side in box])
        depth = depth_map(regions, home, box)
        room[k], depths[k] = depth[tuple(voxel - corner)], depth.max()
        centres[k] = corner + _deepest(depth)
    best = Seeds(_in_stack(grid, stack, centres), _radii(grid, depths))
    return _Survey(_radii(grid, room), best, double_of)


def _deepest(depth: Array) -> Array:
    """The deepest voxel; of several, the one amid the deepest surroundings."""
    score = depth + ndimage.uniform_filter(depth, 3, mode="constant")
    return np.array(np.unravel_index(score.argmax(), depth.shape))


def _in_stack(grid: Grid, stack: Stack, voxels: Array) -> Array:
    """Whole voxels of the stack, which a ROI file holds exactly."""
    return np.clip(np.rint(grid.to_stack(voxels)), 0, np.array(stack.data.shape) - 1) + 0.0


def _radii(grid: Grid, depths: Array) -> Array:
    return np.round(FILL * grid.step * depths, 2)
