"""The lumen in the evidence: as the user marks it, and completed where the network sees a part.

The network looks at a few cells at a time, so it misses stretches of a collapsed lumen and is
unsure of a cavity as small as a cell. Lengths are in voxels of the evidence's grid.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric

from evoseg_fiji.core.model import Array, Seeds, Stack
from evoseg_fiji.core.regions import cell_boxes, with_margin
from evoseg_fiji.tissue.evidence.grid import compress
from evoseg_fiji.tissue.evidence.maps import Evidence
from evoseg_fiji.tissue.labelling.filling import dilated
from evoseg_fiji.tissue.seeding.partition import partition

LIKELY, HINT = 80, 8
"""Probabilities of lumen, of 255."""
LEAST_SHARE = 0.003
"""A tissue with less of its volume in likely lumen is solid."""
ONE_LAYER = 0.85
"""In a tube or cyst, at least this share of the cells reaches the outside."""
BRIGHT_LINING = 0.15
"""A lone inner basin is lumen if its walls are this much brighter than others, in log units."""
NARROWEST = 2.9
"""The radius given to a collapsed lumen, with its lining: a fifth of a cell's width."""


def settle_lumen(
    evidence: Evidence, stack: Stack, seeds: Seeds | None = None, mask: Array | None = None
) -> tuple[Evidence, float]:
    """Decide what is lumen, from how the cells of each piece of tissue are arranged.

    Parameters
    ----------
    evidence, stack
        The network's maps, and the stack that they are of.
    seeds
        A person's seeds. What holds one is a cell.
    mask
        A person's lumen, in the stack's shape. A point or a dab stands for its whole cavity.

    Returns
    -------
    evidence : Evidence
        With a lumen of 0 or 255 everywhere, which no seed or surface enters.
    doubt : float
        The share of that lumen of which there was no hint.
    """
    # In a tissue with no lumen, a cavity is a basin like any cell.
    empty = np.zeros_like(evidence.lumen)
    solid = replace(evidence, cell=evidence.cell + evidence.lumen, lumen=empty)
    given = empty > 0 if mask is None else _marked(solid, mask)
    chance, lumen = np.where(given, 255, evidence.lumen), given.copy()
    basins, light = partition(solid, seeds), compress(evidence.grid.resample(stack.data))
    pieces, seeded = ndimage.label(solid.cell > 127)[0], 0 if seeds is None else len(seeds)
    for number, box in cell_boxes(pieces).items():
        tissue = pieces[box] == number
        volume, likely, marked = (
            np.count_nonzero(tissue & part) for part in (True, chance[box] > LIKELY, given[box])
        )
        if marked > max(likely / 2, LEAST_SHARE * volume) or not basins[box][tissue].any():
            continue  # the person's mask is the whole lumen, or there is no cell
        outside = with_margin(pieces, box, 1, number) == 0
        piece = _Piece(basins[box] * tissue, chance[box], light[box], solid.membrane[box], outside)
        found, layered = _cavities(piece, seeded)
        if layered and (marked or likely > LEAST_SHARE * volume):
            found = _with_collapsed(piece, found)
        lumen[box] |= found & tissue
    solid = replace(solid, membrane=solid.membrane.copy(), depth=solid.depth * ~lumen)
    solid.membrane[lumen], solid.cell[lumen], solid.lumen[lumen] = 255, 0, 255
    return solid, float(np.mean(chance[lumen] < HINT)) if lumen.any() else 0.0


def _marked(evidence: Evidence, mask: Array) -> Array:
    """`mask` on the grid, with the basin of each of its pieces that is only a dab in one."""
    share = evidence.grid.resample(mask)
    pieces, count = ndimage.label(share > 0)
    if not count:
        return np.asarray(share > 0)
    rows = np.argwhere(pieces)
    piece = pieces[*rows.T]
    inmost = rows[np.lexsort((evidence.membrane[*rows.T], -share[*rows.T], piece))]
    inmost = inmost[np.searchsorted(np.sort(piece), np.arange(1, count + 1))]
    regions = partition(evidence, Seeds(evidence.grid.to_stack(inmost), np.ones(count)))
    volumes = np.bincount(regions.ravel(), minlength=count + 1)[1 : count + 1]
    dabs = np.bincount(piece, share[*rows.T])[1:] < volumes / 2
    dabs &= evidence.membrane[*inmost.T] < 128
    lumen = (share > 0.5) | np.isin(regions, np.flatnonzero(dabs) + 1)
    lumen[*inmost.T] = True
    return np.asarray(lumen)


class _Piece(NamedTuple):
    """The maps in the box of one connected piece of tissue."""

    basins: Array
    chance: Array
    """Of being lumen."""
    light: Array
    membrane: Array
    outside: Array
    """With a margin of one voxel."""

    def means(self, values: Array, where: Array) -> Array:
        """For each basin."""
        basins, count = self.basins[where], self.basins.max() + 1
        return np.bincount(basins, values[where], count) / np.bincount(basins, None, count).clip(1)


def _cavities(piece: _Piece, seeded: int) -> tuple[Array, bool]:
    """The basins that are lumen, and whether the rest is one layer. The first ones are seeded."""
    within = piece.basins > 0
    volumes = np.bincount(piece.basins[within])
    rim = dilated(piece.outside, 3)[1:-1, 1:-1, 1:-1]
    exposed, chance = piece.means(rim, within) > 0.01, piece.means(piece.chance, within)
    unseeded = (np.arange(len(volumes)) > seeded) & (volumes > 0)
    cavities = unseeded & (chance > LIKELY)
    cells = (volumes > 0) & ~cavities
    layered = cells.any() and exposed[cells].mean() >= ONE_LAYER
    if layered:
        lining = piece.means(piece.light, within & ~rim & (piece.membrane > 127))
        lined = lining > np.median(lining[cells]) + BRIGHT_LINING
        alone = np.count_nonzero(cells & ~exposed) == 1
        cavities |= unseeded & ~exposed & ((chance > HINT) | (lined & alone))
    elif cells.any():  # among other inner cells, one of the usual size is a cell
        cavities &= exposed | (volumes > 2 * np.median(volumes[cells]))
    return cavities[piece.basins], bool(layered)


def _with_collapsed(piece: _Piece, cavities: Array) -> Array:
    """The cavities and the collapsed lumen of a tube, whose cells are wedges with tips on it."""
    depth = ndimage.distance_transform_edt(~piece.outside)[1:-1, 1:-1, 1:-1]
    lumen = cavities | (piece.chance > LIKELY) & (depth > 3)
    merit = piece.light + 0.3 * np.log(piece.chance + np.float32(2))
    merit = ndimage.gaussian_filter(merit, 1.2) + depth / 4
    tips, boxes = [], cell_boxes(piece.basins * ~cavities)
    for cell, box in boxes.items():
        voxels = np.argwhere(piece.basins[box] == cell) + np.array([side.start for side in box])
        tip = tuple(voxels[merit[*voxels.T].argmax()])
        if depth[*voxels.mean(0).round().astype(int)] < 0.6 * depth[tip]:
            tips.append(tip)
    if len(tips) > len(boxes) / 2:
        deep = depth > 0.7 * np.median([depth[tip] for tip in tips])
        if (axis := _paths([tip for tip in tips if deep[tip]], lumen, merit, deep)).any():
            lumen |= ndimage.distance_transform_edt(~axis) <= NARROWEST
    return np.asarray(lumen)


def _paths(tips: list[tuple[int, ...]], lumen: Array, merit: Array, deep: Array) -> Array:
    """The ways from the lumen to each tip, along the ridge of `merit` and within `deep`."""
    axis, (parts, _) = np.zeros_like(lumen), ndimage.label(deep)
    holding = np.unique(parts[lumen & deep])
    if len(holding):
        starts = ndimage.maximum_position(merit * lumen, parts, holding)
        ways = MCP_Geometric(np.where(deep, np.exp(-2 * (merit - merit.max())), -1))
        costs, _ = ways.find_costs(starts)
        for tip in tips:
            if np.isfinite(costs[tip]):
                axis[*np.transpose(ways.traceback(tip))] = True
    return np.asarray(axis & ~dilated(~dilated(~lumen, 3), 4))
