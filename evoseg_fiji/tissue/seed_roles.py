"""Which regions are cells, and which are background, lumen or crumbs."""

import numpy as np

from evoseg_fiji.model import Array
from evoseg_fiji.tissue.seed_regions import CELL_VOLUME, Regions

SMALLEST, LARGEST = 0.12, 8.0
"""A cell's volume, relative to the typical one."""


def pick_cells(regions: Regions) -> Array:
    """The numbers of the regions that are cells."""
    count, volumes, contacts = len(regions), regions.volumes, regions.contacts
    sides = [np.take(regions.labels, end, axis).ravel() for axis in range(3) for end in (0, -1)]
    cut = np.bincount(np.concatenate(sides), minlength=count)
    surface = contacts.total(contacts.area, count) + cut
    plausible = (volumes > CELL_VOLUME / 8) & (volumes < 30 * CELL_VOLUME)
    if not plausible.any():
        return np.flatnonzero(plausible)
    typical = _weighted_median(volumes[plausible], np.sqrt(volumes[plausible]))
    outside = (cut > 0) & ((volumes > LARGEST * typical) | (cut > 0.45 * surface))
    cells = ~outside & (volumes > SMALLEST * typical) & (volumes < LARGEST * typical)
    return np.flatnonzero(cells)


def _weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
