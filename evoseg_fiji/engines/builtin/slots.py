"""Building a store, and adding and removing its surfels."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import kernel, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.grid import BINS_PER_D0, Grid, add_to_bin, bin_of, remove_from_bin
from evoseg_fiji.engines.builtin.memory import CHUNK, flag_bits, load, save
from evoseg_fiji.engines.builtin.store import (
    ANY,
    CHANGED_BIN,
    CHILDREN,
    FORMER,
    LEFT_SKIN,
    NOWHERE,
    REFERENCES,
    REMOVED,
    SNAPSHOTS,
    SPLIT,
    SURFELS,
    UNLISTED,
    WAKES,
    Store,
    collect,
    point,
    signed,
)
from evoseg_fiji.engines.rules import AGE, CELL

BLOCK, FILLED = 64, 40
"""A new store leaves the end of each block of slots for children."""
SCANS_PER_SLOT = 4


@routine
def _insert(store: Store, slot: int, surfels: Array, snapshots: Array, source: int) -> None:
    """Put row `source` of `surfels` and `snapshots` in a vacant slot."""
    references, surfel = store.rows[REFERENCES], load(surfels, 8 * source, 1)
    for page in (SURFELS, SURFELS + 1, REFERENCES):
        save(store.rows[page], 8 * slot, surfel)
    save(store.rows[SNAPSHOTS], 8 * slot, load(snapshots, 8 * source, 1))
    references[slot, FORMER] = NOWHERE
    store.vacant[slot], store.lengths[slot] = 0, UNLISTED
    store.flags[slot] = WAKES if surfels[source, AGE] > 0 else 0
    store.cell_sizes[np.uint32(surfels[source, CELL])] += 1


@kernel
def _fill(store: Store, grid: Grid, surfels: Array, snapshots: Array, order: Array) -> None:
    for k in range(len(order)):
        slot = k // FILLED * BLOCK + k % FILLED
        _insert(store, slot, surfels, snapshots, order[k])
        add_to_bin(grid, store.rows[REFERENCES], slot)


def _spatial_order(surfels: Array) -> Array:
    """Sort by nested cubes, in slabs across the longest axis, so threads share little border."""
    if not len(surfels):
        return np.empty(0, np.intp)
    bins = (surfels[:, :3].T * BINS_PER_D0).astype(np.int32, "C").astype(np.uint16)
    bins = bins[np.argsort(np.ptp(bins, 1), kind="stable")]
    return np.lexsort(np.vstack([bins, bins >> 1, bins >> 2]))


def build_store(surfels: Array, snapshots: Array, cells: int) -> tuple[Store, Grid]:
    """A new store for the surfels, in which neighbours have slots close together."""
    slots = (len(surfels) // FILLED + 4) * BLOCK
    store, grid = Store.empty(slots, cells), Grid.holding(slots)
    _fill(store, grid, surfels, snapshots, _spatial_order(surfels))
    return store, grid


@routine
def _free_slot(vacant: Array, slot: int, budget: int) -> tuple[int, int]:
    """The first vacant slot from the chunk that `slot` is in, and what is left of `budget`."""
    chunk = slot - slot % CHUNK
    while budget and not flag_bits(vacant, chunk, ANY):
        chunk = chunk + CHUNK if chunk + CHUNK < len(vacant) else 0
        budget -= 1
    return chunk + trailing_zeros(flag_bits(vacant, chunk, ANY)), budget


@routine
def apply_flags(store: Store, grid: Grid, queue: Array, budget: int) -> tuple[int, int]:
    """Carry out removals, changes of bin and splits, in the order of the slots.

    Each full chunk that is scanned for a child's slot costs 1 of `budget`. Returns the change in
    the number of surfels and the budget left. At 0 the store is too crowded, and must be rebuilt.
    """
    references, children, flags = store.rows[REFERENCES], store.rows[CHILDREN], store.flags
    start = change = 0
    while start < len(flags):
        queued, start = collect(flags, REMOVED | CHANGED_BIN | SPLIT, start, len(flags), queue)
        for k in range(queued):
            slot = signed(queue[k])
            if flags[slot] & (REMOVED | CHANGED_BIN):
                entered = point(references, slot, FORMER if flags[slot] & CHANGED_BIN else 0)
                remove_from_bin(grid, bin_of(grid, entered), references, slot)
            if flags[slot] & CHANGED_BIN and not add_to_bin(grid, references, slot):
                return change, 0
            if flags[slot] & REMOVED:
                store.rows[SURFELS, slot, 0] = store.rows[SURFELS + 1, slot, 0] = NOWHERE
                store.cell_sizes[np.uint32(store.rows[SURFELS, slot, CELL])] -= 1
                store.vacant[slot], store.awake[slot], flags[slot] = 1, 0, 0
                change -= 1
            if flags[slot] & SPLIT:
                child, budget = _free_slot(store.vacant, slot, budget)
                if budget == 0:
                    return change, 0
                _insert(store, child, children, children, slot)
                flags[slot] &= ~SPLIT
                flags[child] |= LEFT_SKIN
                change += 1
                if not add_to_bin(grid, references, child):
                    return change, 0
    return change, budget
