"""Agreement of two label images."""

from dataclasses import dataclass

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array


@dataclass(frozen=True)
class Comparison:
    """Jaccard indices, |A ∩ B| / |A ∪ B|, from 0 to 1."""

    foreground: float
    """Of all cells taken as one mask: the paper's measure. It is blind to borders between cells."""
    cells: float
    """The mean over the true cells. A lost cell scores 0, and so does each surplus one unless
    cells are matched by id."""
    true_labels: Array
    """The ids of the true cells, ascending."""
    partners: Array
    """For each true cell, the label it was compared with, or 0."""
    jaccards: Array
    """For each true cell, its index."""
    found: int
    """The number of cells in the compared image."""

    def summary(self) -> dict[str, float]:
        return {
            "jaccard_foreground": self.foreground,
            "jaccard_cells": self.cells,
            "true_cells": len(self.true_labels),
            "found_cells": self.found,
        }


def compare_labels(labels: Array, truth: Array, *, by_id: bool = False) -> Comparison:
    """Compare `labels` with `truth`; 0 is the background of both.

    Cells are paired one to one so that the sum of their indices is highest, or with `by_id` by
    their ids. Time and memory do not depend on how large the ids are.

    Examples
    --------
    >>> compare_labels(np.array([7, 7, 7, 0]), np.array([1, 1, 2, 2])).foreground
    0.75
    """
    if labels.shape != truth.shape:
        raise InputError(
            f"The labels have the shape {labels.shape} and the truth {truth.shape}. "
            "Give two label images of the same stack."
        )
    true_runs, found_runs, lengths = _runs(truth.ravel(), labels.ravel())
    true_ids, rows, true_sizes = _cells(true_runs, lengths)
    found_ids, columns, found_sizes = _cells(found_runs, lengths)
    if not len(true_ids):
        raise InputError("The truth holds no cell: it is 0 everywhere. Give a label image.")
    both = (true_runs != 0) & (found_runs != 0)
    width = max(len(found_ids), 1)
    pairs, pair_of_run = np.unique(rows[both] * width + columns[both], return_inverse=True)
    shared = np.bincount(pair_of_run, lengths[both])
    rows, columns = np.divmod(pairs, width)
    jaccard = shared / (true_sizes[rows] + found_sizes[columns] - shared)
    chosen = true_ids[rows] == found_ids[columns] if by_id else _best_pairs(rows, columns, jaccard)
    partners, jaccards = np.zeros(len(true_ids), found_ids.dtype), np.zeros(len(true_ids))
    partners[rows[chosen]], jaccards[rows[chosen]] = found_ids[columns[chosen]], jaccard[chosen]
    return Comparison(
        foreground=float(shared.sum() / (true_sizes.sum() + found_sizes.sum() - shared.sum())),
        cells=float(jaccards.sum() / max(len(true_ids), 0 if by_id else len(found_ids))),
        true_labels=true_ids,
        partners=partners,
        jaccards=jaccards,
        found=len(found_ids),
    )


def _runs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The two values and the length of each stretch in which neither array changes."""
    changes = np.ones(len(first), bool)
    np.not_equal(first[1:], first[:-1], out=changes[1:])
    changes[1:] |= second[1:] != second[:-1]
    starts = np.flatnonzero(changes)
    return first[starts], second[starts], np.diff(starts, append=len(first))


def _cells(runs: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """The ids other than 0, each run's index into them, and their sizes."""
    ids = np.unique(runs[runs != 0])
    index = np.searchsorted(ids, runs)
    return ids, index, np.bincount(index[runs != 0], lengths[runs != 0])


def _best_pairs(rows: Array, columns: Array, jaccard: Array) -> Array:
    """Which of the overlapping pairs make the one-to-one matching with the highest sum."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(rows):
        return np.zeros(0, bool)
    # Each row also gets a column of its own, at the cost of no overlap, so it may stay unmatched.
    own = np.arange(rows.max() + 1)
    costs = np.concatenate([2 - jaccard, np.full(len(own), 2.0)])
    ends = np.hstack([[rows, columns], [own, own + columns.max() + 1]]).astype(np.int32)
    column_of_row = min_weight_full_bipartite_matching(csr_array((costs, tuple(ends))))[1]
    chosen: Array = column_of_row[rows] == columns
    return chosen
