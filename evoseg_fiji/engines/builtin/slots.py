"""Giving surfels their slots, and taking them back."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import kernel, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.grid import BINS_PER_D0, Grid, bin_of, enter, leave
from evoseg_fiji.engines.builtin.memory import FLAG_SPAN, flag_bits, load, save
from evoseg_fiji.engines.builtin.store import (
    ANCHORS,
    ANY,
    BORN,
    CHANGED_BIN,
    FORMER,
    MARKS,
    NOWHERE,
    REMOVED,
    ROUSED,
    SPLIT,
    STRAYED,
    SURFELS,
    UNLISTED,
    Store,
    collect,
    point,
    signed,
)
from evoseg_fiji.engines.rules import AGE, CELL

BLOCK, FILLED = 64, 40
"""A new store leaves the end of each block of slots for children."""
PATIENCE_PER_SLOT = 4


@routine
def _settle(store: Store, slot: int, surfels: Array, marks: Array, source: int) -> None:
    """Put row `source` of `surfels` and `marks` in a vacant slot."""
    anchors, surfel = store.rows[ANCHORS], load(surfels, 8 * source, 1)
    for page in (SURFELS, SURFELS + 1, ANCHORS):
        save(store.rows[page], 8 * slot, surfel)
    save(store.rows[MARKS], 8 * slot, load(marks, 8 * source, 1))
    anchors[slot, FORMER] = NOWHERE
    store.vacant[slot], store.lengths[slot] = 0, UNLISTED
    store.news[slot] = ROUSED if surfels[source, AGE] > 0 else 0
    store.cell_sizes[np.uint32(surfels[source, CELL])] += 1


@kernel
def _stock(store: Store, grid: Grid, surfels: Array, marks: Array, order: Array) -> None:
    for k in range(len(order)):
        slot = k // FILLED * BLOCK + k % FILLED
        _settle(store, slot, surfels, marks, order[k])
        enter(grid, store.rows[ANCHORS], slot)


def _spatial_order(surfels: Array) -> Array:
    """Cubes within cubes, in slabs across the longest axis, so that threads share little border."""
    if not len(surfels):
        return np.empty(0, np.intp)
    bins = (surfels[:, :3].T * BINS_PER_D0).astype(np.int32, "C").astype(np.uint16)
    bins = bins[np.argsort(np.ptp(bins, 1), kind="stable")]
    return np.lexsort(np.vstack([bins, bins >> 1, bins >> 2]))


def stocked(surfels: Array, marks: Array, cells: int) -> tuple[Store, Grid]:
    """A new store for the surfels, in which neighbours have slots close together."""
    slots = (len(surfels) // FILLED + 4) * BLOCK
    store, grid = Store.empty(slots, cells), Grid.holding(slots)
    _stock(store, grid, surfels, marks, _spatial_order(surfels))
    return store, grid


@routine
def _vacancy(vacant: Array, slot: int, patience: int) -> tuple[int, int]:
    """The first vacant slot from the span that `slot` is in, and the patience left."""
    span = slot - slot % FLAG_SPAN
    while patience and not flag_bits(vacant, span, ANY):
        span = span + FLAG_SPAN if span + FLAG_SPAN < len(vacant) else 0
        patience -= 1
    return span + trailing_zeros(flag_bits(vacant, span, ANY)), patience


@routine
def enrol(store: Store, grid: Grid, queue: Array, patience: int) -> tuple[int, int]:
    """Book removals, changes of bin and births, in the order of the slots.

    Each full span of slots that a child has to pass costs one of `patience`. Returns the change in
    the number of surfels and the patience left; if that is none, the store must be rebuilt.
    """
    anchors, born, news = store.rows[ANCHORS], store.rows[BORN], store.news
    start = change = 0
    while start < len(news):
        queued, start = collect(news, REMOVED | CHANGED_BIN | SPLIT, start, len(news), queue)
        for k in range(queued):
            slot = signed(queue[k])
            if news[slot] & (REMOVED | CHANGED_BIN):
                entered = point(anchors, slot, FORMER if news[slot] & CHANGED_BIN else 0)
                leave(grid, bin_of(grid, entered), anchors, slot)
            if news[slot] & CHANGED_BIN and not enter(grid, anchors, slot):
                return change, 0
            if news[slot] & REMOVED:
                store.rows[SURFELS, slot, 0] = store.rows[SURFELS + 1, slot, 0] = NOWHERE
                store.cell_sizes[np.uint32(store.rows[SURFELS, slot, CELL])] -= 1
                store.vacant[slot], store.awake[slot], news[slot] = 1, 0, 0
                change -= 1
            if news[slot] & SPLIT:
                child, patience = _vacancy(store.vacant, slot, patience)
                if patience == 0:
                    return change, 0
                _settle(store, child, born, born, slot)
                news[slot] &= ~SPLIT
                news[child] |= STRAYED
                change += 1
                if not enter(grid, anchors, child):
                    return change, 0
    return change, patience
