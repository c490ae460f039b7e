"""Which cell of one frame is which cell, or which two, of another.

Every plausible match has a cost, and an integer program (SciPy's HiGHS) picks the cheapest set in
which no cell takes part twice. Costs are measured after the tissue's own motion has been taken
out, so motion and matches are estimated in turns.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft, optimize, sparse
from scipy.spatial import KDTree
from skimage.segmentation import expand_labels, find_boundaries

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import contacts

SAMPLES_ACROSS = 10
"""A snapshot has about this many voxels across a cell."""
ROUNDS, CANDIDATES, NEIGHBOURS = 3, 7, 12
DISTANCE_COST, VOLUME_COST, OVERLAP_COST = 2.0, 4.0, 3.0
"""Per cell radius moved, per factor e in volume, and for no overlap at all."""
PAIR_COST = 1.5
"""Of one cell matching two, to which the log ratio of their volumes is added."""
ALONE_COST, ALONE_AT_EDGE_COST = 4.0, 2.5


@dataclass(frozen=True)
class Snapshot:
    """The cells of one frame on a coarse grid. Cells are rows, and lengths are in xy pixels."""

    labels: Array
    centres: Array
    volumes: Array
    cut: Array
    """The labels at the image's edge, leaving out a side that most cells touch."""
    grid: Array
    """Each voxel's row plus 1, or 0."""
    spacing: Array

    @classmethod
    def of(cls, labels: Stack, cell_size: float) -> "Snapshot":
        """Frames of one shape give one grid for the same `cell_size`, a typical cell's width."""
        steps = (cell_size / SAMPLES_ACROSS / np.array(labels.spacing)).round().clip(1).astype(int)
        coarse, spacing = labels.data[:: steps[0], :: steps[1], :: steps[2]], steps * labels.spacing
        filled = coarse > 0
        ids, rows = np.unique(coarse[filled], return_inverse=True)
        grid = np.zeros(coarse.shape, np.int32)
        grid[filled] = rows + 1
        counts, centres = _sizes_and_centres(grid, len(ids))
        sides = [np.unique(labels.data.take(end, axis)) for axis in range(3) for end in (0, -1)]
        cut = np.concatenate([ids[:0], *(side for side in sides if len(side) < 0.7 * len(ids))])
        volumes = counts * spacing.prod()
        return cls(ids, centres * spacing, volumes, cut, grid, spacing)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def at_edge(self) -> Array:
        return np.isin(self.labels, self.cut)

    @property
    def radii(self) -> Array:
        """Those of balls with the cells' volumes."""
        return np.asarray(np.cbrt(3 * self.volumes / (4 * np.pi)))


class Match(NamedTuple):
    """Rows of two snapshots that are the same matter: one and one, or one and two."""

    first: tuple[int, ...]
    second: tuple[int, ...]


def match_cells(first: Snapshot, second: Snapshot) -> tuple[list[Match], Array]:
    """Match the cells of two frames.

    Returns
    -------
    matches
        A cell that is in none has come, gone or been missed.
    motion
        How far the tissue around each cell of `first` has moved, as (z, y, x) in xy pixels.
    """
    if not len(first) or not len(second):
        return [], np.zeros((len(first), 3))
    drift = _drift(first, second)
    first, second = _staying(first, drift), _staying(second, -drift)
    motion = np.tile(drift, (len(first), 1))
    touching = _touching(first), _touching(second)
    chosen = np.empty((0, 4), int)
    for _ in range(ROUNDS):
        moved = first.centres + motion
        forward = _candidates(moved, second.centres, touching[1])
        backward = _candidates(second.centres, moved, touching[0])
        options = np.unique(np.vstack([forward, backward[:, [2, 3, 0, 1]]]), axis=0)
        best = options[_cheapest(options, _costs(first, second, motion, options), first, second)]
        if not len(best) or np.array_equal(best, chosen):
            break
        chosen = best
        start = _union(first.centres, first.volumes, chosen[:, :2])[0]
        end = _union(second.centres, second.volumes, chosen[:, 2:])[0]
        motion = _smooth_motion(first, start, end - start)
    return [Match(tuple({a, b}), tuple({c, d})) for a, b, c, d in chosen.tolist()], motion


def _drift(first: Snapshot, second: Snapshot) -> Array:
    """The shift that best lays the cells' interiors on each other."""
    padded = [fft.next_fast_len(n + n // 2, real=True) for n in first.grid.shape]
    spectra = []
    for grid in (first.grid, second.grid):
        interior = ((grid > 0) & ~find_boundaries(grid, mode="inner")).astype(np.float32)
        spectra.append(fft.rfftn(interior - interior.mean(), padded))
    correlation = fft.irfftn(spectra[0].conj() * spectra[1], padded)
    peak, half = np.array(np.unravel_index(correlation.argmax(), padded)), np.array(padded) // 2
    return np.asarray(((peak + half) % padded - half) * first.spacing)


def _staying(cells: Snapshot, drift: Array) -> Snapshot:
    """The parts of the cells that `drift` keeps in the image, to compare like with like."""
    shifts = np.rint(drift / cells.spacing).astype(int)
    box = tuple(
        slice(max(-k, 0), n - max(k, 0)) for k, n in zip(shifts, cells.grid.shape, strict=True)
    )
    grid = np.zeros_like(cells.grid)
    grid[box] = cells.grid[box]
    counts, centres = _sizes_and_centres(grid, len(cells))
    centres = np.where(counts[:, None] > 0, centres * cells.spacing, cells.centres)
    volumes = counts.clip(1e-3) * cells.spacing.prod()
    return replace(cells, grid=grid, centres=centres, volumes=volumes)


def _sizes_and_centres(grid: Array, count: int) -> tuple[Array, Array]:
    rows = grid[grid > 0] - 1
    counts = np.bincount(rows, minlength=count)
    sums = np.stack([np.bincount(rows, axis, count) for axis in grid.nonzero()], 1)
    return counts, sums / counts.clip(1)[:, None]


def _touching(cells: Snapshot) -> sparse.csr_array:
    """Also across the thin gaps that some programs leave between cells."""
    one, other = contacts(expand_labels(cells.grid, 1.5))
    size = len(cells) + 1
    return sparse.csr_array((np.ones(len(one), bool), (one, other)), (size, size))[1:, 1:]


def _candidates(points: Array, targets: Array, touching: sparse.csr_array) -> Array:
    """Rows (i, i, j, k) with j ≤ k: for each point, the nearest targets, and pairs that touch."""
    count = min(CANDIDATES, len(targets))
    nearest = np.sort(KDTree(targets).query(points, range(1, count + 1))[1], axis=1)
    j, k = (nearest[:, columns].ravel() for columns in np.triu_indices(count))
    i = np.repeat(np.arange(len(points)), len(j) // len(points))
    return np.asarray(np.stack([i, i, j, k], 1)[(j == k) | touching[j, k]])


def _union(centres: Array, volumes: Array, pairs: Array) -> tuple[Array, Array]:
    """The centre and volume of each pair of rows together. A row twice stands for one cell."""
    weights = volumes[pairs] * _counted(pairs)
    total = weights.sum(1)
    return (centres[pairs] * weights[..., None]).sum(1) / total[:, None], total


def _counted(pairs: Array) -> Array:
    return np.stack([np.ones(len(pairs), bool), pairs[:, 0] != pairs[:, 1]], 1)


def _costs(first: Snapshot, second: Snapshot, motion: Array, options: Array) -> Array:
    ones, others = options[:, :2], options[:, 2:]
    start, before = _union(first.centres + motion, first.volumes, ones)
    end, after = _union(second.centres, second.volumes, others)
    overlaps, shared = _overlaps(first, second, motion), np.zeros(len(options))
    for a, b in ((0, 0), (0, 1), (1, 0)):
        shared += overlaps[ones[:, a], others[:, b]] * _counted(ones)[:, a] * _counted(others)[:, b]
    radii = np.cbrt(3 * np.maximum(before, after) / (4 * np.pi))
    costs = DISTANCE_COST * np.linalg.norm(end - start, axis=1) / radii
    costs += OVERLAP_COST * (1 - shared / np.maximum(before + after - shared, shared))
    # The volume of a cell that the image's edge cuts says little.
    cut = first.at_edge[ones].any(1) | second.at_edge[others].any(1)
    costs += VOLUME_COST * abs(np.log(after / before)) * np.where(cut, 0.25, 1)
    for cells, pairs in ((first, ones), (second, others)):
        unevenness = abs(np.diff(np.log(cells.volumes[pairs]))[:, 0])
        costs += _counted(pairs)[:, 1] * (PAIR_COST + unevenness)
    return np.asarray(costs)


def _overlaps(first: Snapshot, second: Snapshot, motion: Array) -> sparse.csr_array:
    """The volume that each cell of `first`, once moved, shares with each cell of `second`."""
    rows = first.grid[first.grid > 0] - 1
    voxels = np.argwhere(first.grid) + np.rint(motion / first.spacing).astype(int)[rows]
    inside = ((voxels >= 0) & (voxels < second.grid.shape)).all(1)
    places = rows[inside], second.grid[*voxels[inside].T]
    volumes = np.full(inside.sum(), first.spacing.prod())
    return sparse.csr_array((volumes, places), (len(first), len(second) + 1))[:, 1:]


def _cheapest(options: Array, costs: Array, first: Snapshot, second: Snapshot) -> Array:
    """The rows of the options that together save most against leaving their cells alone."""
    alone = np.where(np.r_[first.at_edge, second.at_edge], ALONE_AT_EDGE_COST, ALONE_COST)
    cells = options + len(first) * np.array([0, 0, 1, 1])
    counted = np.hstack([_counted(options[:, :2]), _counted(options[:, 2:])])
    places = cells[counted], counted.nonzero()[0]
    uses = sparse.csc_array((np.ones(counted.sum()), places), (len(alone), len(options)))
    net = costs - alone @ uses
    useful = np.flatnonzero(net < 0)
    if not len(useful):
        return useful
    solve = partial(optimize.milp, net[useful], bounds=(0, 1), constraints=(uses[:, useful], 0, 1))
    # Shares of options are far quicker to solve for, and nearly always come out as 0 or 1.
    shares = solve().x
    if not np.allclose(shares, shares.round()):
        shares = solve(integrality=1).x
    return np.asarray(useful[shares > 0.5])


def _smooth_motion(cells: Snapshot, starts: Array, steps: Array) -> Array:
    """For each cell the mean step of its neighbours; its own would confirm a wrong match."""
    count = min(NEIGHBOURS, len(starts))
    distances, nearest = KDTree(starts).query(cells.centres, range(1, count + 1))
    width = 1.5 * np.median(cells.radii)
    weights = np.exp(-0.5 * (distances / width) ** 2) * (distances > 1e-6) + 1e-9
    return np.asarray((weights[..., None] * steps[nearest]).sum(1) / weights.sum(1, keepdims=True))
