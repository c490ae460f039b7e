"""How far each cell can be trusted."""

import numpy as np
from scipy.spatial import KDTree

from evoseg_fiji.core.model import Array, Seeds
from evoseg_fiji.core.regions import cell_boxes, widened
from evoseg_fiji.tissue.evidence.maps import Evidence
from evoseg_fiji.tissue.labelling.filling import dilated

DOUBTFUL = 0.7
"""Cells with a lower confidence are flagged."""
FRAGMENT, CUT_FRAGMENT = (0.6, 0.88), (0.35, 0.5)
"""Below this size, and this clarity × agreement, what no person seeded is no cell."""
CLEAR = 0.78
"""By how much the membrane map of a flawless cell is higher on its border than inside it."""
AGREED = 0.8
"""The Jaccard index of a sound cell's surface and basin is at least this."""
SMALL = 0.7
"""A cell with less than this share of its neighbours' volume may be a fragment."""
NEIGHBOURS = 8


def confidence(
    filled: Array,
    inside: Array,
    basins: Array,
    seeds: Seeds,
    evidence: Evidence,
    *,
    withdraw: bool = False,
) -> Array:
    """Judge each cell: clarity × agreement × sqrt(size), from 0 to 1.

    Clarity is the membrane on its border minus that within it. A wrong split and a wrong merge
    both lower it. Agreement is the Jaccard index of its surface and its basin, which are found
    independently. Size is 1 unless its neighbours are much larger.

    Parameters
    ----------
    filled, inside, basins
        On the evidence's grid: the finished cells, their surfaces' insides, and the partition.
    seeds, evidence
        What those were made from.
    withdraw
        Whether to take unsound fragments out of `filled`. Neighbours share out an uncut one.

    Returns
    -------
    ndarray
        For each seed; 0 if its cell is lost.
    """
    ends = [np.moveaxis(filled, axis, 0)[[0, -1]].ravel() for axis in range(3)]
    cut = np.isin(seeds.ids, np.concatenate(ends))
    (clarity, agreement, volumes), boxes = np.zeros((3, len(seeds))), cell_boxes(filled.clip(0))
    for row, label in enumerate(seeds.ids.tolist()):
        if label in boxes:
            box = widened(boxes[label], np.full(3, 3))
            cell, membrane = filled[box] == label, evidence.membrane[box]
            border, core = cell & dilated(~cell, 1), ~dilated(~cell, 2)
            if border.any() and core.any():
                clarity[row] = (membrane[border].mean() - membrane[core].mean()) / 255
            surface, basin = inside[box] == label, basins[box] == row + 1
            union = (surface | basin).sum()
            if cut[row]:  # surfaces stall along the image's edge, where the basin is still right
                union = np.sqrt(union * surface.sum())
            agreement[row] = (surface & basin).sum() / max(union, 1)
            volumes[row] = cell.sum()
    points = evidence.grid.from_stack(seeds.centres)
    nearest = KDTree(points).query(points, range(1, min(NEIGHBOURS + 1, len(seeds)) + 1))[1]
    size = (volumes / (SMALL * np.median(volumes[nearest], axis=1)).clip(1)).clip(0, 1)
    soundness = (clarity / CLEAR).clip(0, 1) * (agreement / AGREED).clip(0, 1)
    if withdraw:
        least = np.where(cut[:, None], CUT_FRAGMENT, FRAGMENT)
        gone = (volumes > 0) & (size < least[:, 0]) & (soundness < least[:, 1])
        for label, is_cut in zip(seeds.ids[gone].tolist(), cut[gone], strict=True):
            part = filled[boxes[label]]
            part[part == label] = 0 if is_cut else -1
    return np.asarray(soundness * np.sqrt(size))
