"""Correcting one frame's seeds where the frames around it agree that they are wrong.

Cells divide, but they never fuse, and they do not vanish for a frame. Where a frame implies that
they do, and two other frames agree, it has missed a cell or split one.
"""

from typing import NamedTuple

import numpy as np

from evoseg_fiji.core.model import Array, Seeds
from evoseg_fiji.tissue.tracking.matching import Snapshot, match_cells

SAME_PLACE = 0.7
"""Two frames expect a missed cell in the same place if they are within this many of its radii."""


class Witness(NamedTuple):
    """Another frame, and whether it comes before the one to be mended."""

    cells: Snapshot
    earlier: bool


class _Testimony(NamedTuple):
    """Where a witness disagrees with a frame. Points are in that frame, in xy pixels."""

    joined: set[tuple[int, ...]]
    """Pairs of the frame's rows that are one cell to the witness."""
    parted: dict[int, Array]
    """For each row that is two cells to the witness, their centres."""
    missed: Array
    """Rows of z, y, x and radius, for the witness's cells that the frame lacks."""


def mend_seeds(
    seeds: Seeds, cells: Snapshot, witnesses: tuple[Witness, Witness], z_scale: float
) -> Seeds:
    """The seeds of a frame after two others have had their say.

    Parameters
    ----------
    seeds, cells
        Those found in the frame by itself. The cell of seed k has the label k + 1.
    witnesses
        The frames on both sides; at an end of the film, the two nearest.
    z_scale
        That of the film.
    """
    one, other = (_compare(witness.cells, cells) for witness in witnesses)
    dropped: list[int] = []
    added: list[Array] = []
    # Seen from earlier frames alone, two cells for one are a division; likewise the reverse.
    if not all(witness.earlier for witness in witnesses):
        dropped += [min(pair, key=lambda r: cells.volumes[r]) for pair in one.joined & other.joined]
    if any(witness.earlier for witness in witnesses):
        for row in sorted(one.parted.keys() & other.parted.keys()):
            dropped.append(row)
            added += list(one.parted[row])
    for *centre, radius in one.missed:
        distances = np.linalg.norm(other.missed[:, :3] - centre, axis=1)
        if len(distances) and distances.min() < SAME_PLACE * radius:
            added.append((other.missed[distances.argmin(), :3] + centre) / 2)

    limits = (np.array(cells.grid.shape) - 1) * cells.spacing
    centres = np.reshape(added, (-1, 3)).clip(0, limits) / (z_scale, 1, 1)
    kept = np.delete(np.arange(len(seeds)), cells.labels[dropped] - 1)
    radii = np.r_[seeds.radii[kept], np.full(len(centres), np.nan)]
    return Seeds(np.vstack([seeds.centres[kept], centres.round()]), radii)


def _compare(witness: Snapshot, cells: Snapshot) -> _Testimony:
    matches, motion = match_cells(witness, cells)
    joined = {tuple(sorted(match.second)) for match in matches if len(match.second) == 2}
    parted = {}
    for pair, (row, *_) in matches:
        if len(pair) == 2:
            centres, volumes = witness.centres[list(pair)], witness.volumes[list(pair)]
            parted[row] = centres - volumes @ centres / volumes.sum() + cells.centres[row]
    lacking = ~witness.at_edge
    lacking[[row for match in matches for row in match.first]] = False
    missed = np.column_stack([witness.centres + motion, witness.radii])[lacking]
    return _Testimony(joined, parted, missed)
