"""Which regions are cells, and which are background, lumen or crumbs."""

from dataclasses import replace

import numpy as np

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import components
from evoseg_fiji.tissue.seeding.regions import CELL_VOLUME, Regions

SMALLEST, LARGEST = 0.16, 8.0
"""A cell's volume, relative to the typical one."""
CLEAR, FAINT = 1.1, 0.92
"""Mean wall strengths: of a region that is surely closed, and of the faintest cell."""
MOST_CUT = 0.45
"""The share of a cell's surface that may lie on the image's edge."""
APICAL_EXCESS = 0.16
"""How much brighter a lumen's lining is than the walls around it, in log units."""


def typical_volume(regions: Regions) -> float | None:
    """The median volume of the clearly closed regions, if there are any."""
    volumes = regions.volumes
    strength, cut = _closure(regions)
    plausible = (volumes > CELL_VOLUME / 10) & (volumes < 30 * CELL_VOLUME)
    volumes = volumes[plausible & (strength > CLEAR) & (cut < MOST_CUT)]
    if not len(volumes):
        return None
    weights = np.sqrt(volumes)  # so that neither crumbs nor one lumen decide
    return float(np.quantile(volumes, 0.5, weights=weights, method="inverted_cdf"))


def pick_cells(regions: Regions) -> Array:
    """The numbers of the regions that are cells."""
    typical = typical_volume(regions)
    if typical is None:
        return np.empty(0, int)
    size, contacts = regions.volumes / typical, regions.contacts
    strength, cut = _closure(regions)
    closed = (strength > FAINT) & (cut < MOST_CUT)
    outside = (~closed & (cut > 0)) | (size > LARGEST)
    area = contacts.total(contacts.area, len(regions))
    exposure = contacts.facing(outside) / np.maximum(area, 1)
    # Small pockets on the tissue's surface lie between it and debris or a shell.
    cells = closed & ~outside & (size > SMALLEST * np.where(exposure > 0.5, 2.5, 1))
    return np.flatnonzero(cells & ~_is_lumen(regions, cells, exposure > 0.03))


def clarity(regions: Regions, cells: Array) -> float:
    """The mean strength of the cells' walls: about 1.2 for membranes, and 1 for noise.

    Four cells of strength 1 are counted in, so that a few chance pockets are not clear.
    """
    return float((_closure(regions)[0][cells].sum() + 4) / (len(cells) + 4))


def is_walled(regions: Regions) -> Array:
    """Whether each region could be one cell: bounded by membranes, and not vast."""
    return np.asarray((_closure(regions)[0] > FAINT) & (regions.volumes < 30 * CELL_VOLUME))


def _closure(regions: Regions) -> tuple[Array, Array]:
    """Each region's mean wall strength, and the share of its surface on the image's edge.

    Top and bottom do not count where a region reaches both, as every cell does in a thin stack.
    """
    count, contacts = len(regions), regions.contacts
    top, bottom, *sides = (
        np.bincount(np.take(regions.labels, end, axis).ravel(), minlength=count)
        for axis in range(3)
        for end in (0, -1)
    )
    cut = sum(sides) + np.where((top > 0) & (bottom > 0), 0, top + bottom)
    area = contacts.total(contacts.area, count)
    return contacts.total(contacts.wall, count) / np.maximum(area, 1), cut / (area + cut)


def _is_lumen(regions: Regions, cells: Array, exposed: Array) -> Array:
    """A lumen is wrapped in one layer of cells, and has a bright lining or very many neighbours.

    An inner cell of an embryo is wrapped too, but its walls and neighbours are like any other's.
    """
    count, contacts = len(regions), regions.contacts
    layer, inner = cells & exposed, cells & ~exposed
    wrapped = inner & (contacts.facing(layer) > 0.6 * contacts.total(contacts.area, count))
    if not wrapped.any():
        return wrapped
    # The light on each region's walls to the layer. For the layer itself these are lateral walls.
    area = contacts.facing(layer)
    light = replace(contacts, area=contacts.light).facing(layer)
    around = contacts.facing(light * layer) / np.maximum(contacts.facing(area * layer), 1)
    excess = (light - around * area) * wrapped
    # A narrow lumen falls into pieces, which are also judged together.
    chained = wrapped[contacts.first] & wrapped[contacts.second]
    chain = components(contacts.first[chained], contacts.second[chained], count)
    together = np.bincount(chain, excess) > APICAL_EXCESS * np.bincount(chain, area)
    lined = np.where(together[chain], excess > 0, excess > 2 * APICAL_EXCESS * area)
    neighbours = contacts.total(1.0 * (contacts.area > 10), count)
    return np.asarray(wrapped & (lined | (neighbours > 3 * np.median(neighbours[layer]))))
