"""Finds seeds, and centres and sizes the ones that people place."""

from dataclasses import replace

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Seeds, Stack
from evoseg_fiji.core.options import option
from evoseg_fiji.core.regions import components
from evoseg_fiji.tissue.seeding.nuclei import find_nuclei
from evoseg_fiji.tissue.seeding.roles import CLEAR, is_walled
from evoseg_fiji.tissue.seeding.space import Space, divide

NOISE = 1.06
"""Regions of less clarity than this are no cells."""
CENTRED, ROUGHLY_CENTRED = 0.97, 0.8
"""A seed stays where it is if it has this share of its cell's greatest depth."""
NO_WALL = 0.62
"""Two seeds share a cell only if the contact between their regions is weaker than this."""
ONE_CELL = 1.8
"""A region of more times the median volume may be two cells with a faint wall."""
SLIVER = 0.4
"""A seed drawn smaller than this share of the median is meant for a cell too thin to resolve."""
CLEAR_NUCLEUS = 0.5
"""A nucleus fainter than this share of the typical one counts only inside a closed cell."""


def find_seeds(stack: Stack, nuclei: Array | None = None) -> Seeds:
    """One seed in each cell, in the order of slices, rows and columns.

    With `nuclei`, a nuclear channel of the stack's shape, a cell is whatever holds a nucleus.
    Without, it is a space closed by bright membranes that is neither background nor lumen.
    """
    if nuclei is not None and nuclei.shape != stack.data.shape:
        raise InputError("The nuclear channel must have the shape of the membrane channel.")
    space = divide(stack)
    seeds = space.central_seeds() if nuclei is None else _from_nuclei(space, nuclei)
    if not len(seeds) or (nuclei is None and space.clarity < NOISE):
        raise InputError(
            f"No cells were found in {stack.name}. Check that the channel shows bright "
            f"{'membranes' if nuclei is None else 'nuclei'}, or give {option('seeds')}."
        )
    order = np.lexsort(seeds.centres.T[::-1])
    return Seeds(seeds.centres[order], seeds.radii[order])


def size_seeds(stack: Stack, seeds: Seeds) -> Seeds:
    """Give a radius to the seeds that have none. Nothing else changes."""
    missing = np.isnan(seeds.radii)
    if not missing.any():
        return seeds
    space = divide(stack)
    room, _ = space.fit_seeds(space.regions_around(seeds.centres)[0].labels, seeds.centres)
    return replace(seeds, radii=np.where(missing, room, seeds.radii))


def tidy_seeds(stack: Stack, seeds: Seeds) -> tuple[Seeds, Array]:
    """Centre and size each seed in its cell, and find the doubles.

    Returns the seeds in the same rows, and for each the label of an earlier seed in the same cell,
    or 0. Doubles, well-centred seeds and those with no walls around them stay where they are. A
    radius that suits is kept.
    """
    space = divide(stack)
    regions, homes = space.regions_around(seeds.centres)
    contacts = regions.contacts
    seeded = np.isin(contacts.first, homes) & np.isin(contacts.second, homes)
    unwalled = seeded & (contacts.strength < NO_WALL)
    cells = joined = components(contacts.first[unwalled], contacts.second[unwalled], len(regions))
    # Seeds are joined only where the walls are clear and together they fill just one cell.
    volumes = np.bincount(cells, regions.volumes)
    single = volumes < ONE_CELL * np.median(volumes[np.unique(cells[homes])])
    single &= space.clarity > CLEAR
    cells = np.where(single[cells], cells, len(volumes) + np.arange(len(regions)))
    cells = np.unique(cells, return_inverse=True)[1]
    certain = np.bincount(cells, single[joined])[cells[homes]] > 0
    shared = np.bincount(cells[homes])[cells[homes]] > 1
    room, best = space.fit_seeds(cells[regions.labels], seeds.centres)

    drawn = seeds.radii[~np.isnan(seeds.radii)]
    slivers = seeds.radii < SLIVER * (np.median(drawn) if len(drawn) else 0)
    walled = np.bincount(cells, is_walled(regions))[cells[homes]] > 0
    doubles, owners = np.zeros(len(seeds), int), dict[int, int]()
    for row in np.flatnonzero(~slivers).tolist():
        owner = owners.setdefault(cells[homes[row]], row)
        doubles[row] = 0 if owner == row or not (walled[row] and certain[row]) else seeds.ids[owner]
    intruding = slivers & np.isin(cells[homes], list(owners))

    # A radius drawn to fit its own cell shows care, and earns the centre the benefit of the doubt.
    careful = len(np.unique(drawn)) > 1
    centred = room >= (ROUGHLY_CENTRED if careful else CENTRED) * best.radii
    stays = centred | (doubles > 0) | intruding | ~walled | (shared & ~certain)
    suits = np.abs(np.log(seeds.radii / room)) < (0.25 if careful else 0.1)
    suits |= ~walled & (seeds.radii < room)
    radii = np.where(stays, np.where(suits, seeds.radii, room), best.radii)
    return Seeds(np.where(stays[:, None], seeds.centres, best.centres), radii, seeds.ids), doubles


def _from_nuclei(space: Space, nuclei: Array) -> Seeds:
    centres, brightness = find_nuclei(replace(space.stack, data=nuclei), space.grid.step)
    enclosed = np.isin(space.regions.labels[tuple(space.grid.from_stack(centres).T)], space.cells)
    centres = centres[enclosed | (brightness > CLEAR_NUCLEUS)]
    regions, homes = space.regions_around(centres)
    room, best = space.fit_seeds(regions.labels, centres)
    # Where the membranes do not mark off one cell, the nucleus is the better guide.
    stays = ~is_walled(regions)[homes] | (np.bincount(homes)[homes] > 1)
    places = np.where(stays[:, None], centres, best.centres)
    return Seeds(places, np.where(stays, room, best.radii))
