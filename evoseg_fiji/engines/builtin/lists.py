"""Keeping the Verlet lists complete, and waking the neighbours of unconverged surfels."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import inline, routine
from evoseg_fiji.engines.builtin.grid import HALF_SKIN, Grid, bin_of, is_listed, search, update_bin
from evoseg_fiji.engines.builtin.lanes import ALL_LANES, WIDTH, bits
from evoseg_fiji.engines.builtin.memory import load, save, take_rows
from evoseg_fiji.engines.builtin.scratch import Scratch
from evoseg_fiji.engines.builtin.store import (
    CHANGED_BIN,
    FORMER,
    LEFT_SKIN,
    LIST_SIZE,
    LIST_VECTORS,
    REFERENCES,
    STALE,
    SURFELS,
    WAKES,
    Store,
    collect,
    point,
    signed,
)
from evoseg_fiji.engines.elementwise import root
from evoseg_fiji.engines.rules import CHECK_INTERVAL, dot

LEAD = np.float32(0.6 * HALF_SKIN)
"""A new reference lies this far ahead of its surfel, which tends to keep its direction."""
AWAKE_STEPS = int(CHECK_INTERVAL) + 1
"""The steps until a surfel's next convergence check, and one to copy it to the other buffer."""


@inline
def fetch_list(store: Store, scratch: Scratch, slot: int, start: int) -> int:
    """Copy a surfel's stored list to `scratch.lists[start]`, and return its full length."""
    save(scratch.lists, start, load(store.lists, LIST_SIZE * signed(slot), LIST_VECTORS))
    length: int = signed(store.lengths[slot])
    return length


@routine
def rebuild_list(store: Store, grid: Grid, scratch: Scratch, slot: int, start: int) -> int:
    """Build a surfel's list at `scratch.lists[start]`, store what fits, and return its length."""
    length = search(
        grid, store.rows[REFERENCES], slot, scratch.visits, scratch.hits, scratch.lists, start
    )
    save(store.lists, LIST_SIZE * signed(slot), load(scratch.lists, start, LIST_VECTORS))
    store.lengths[slot] = length
    return length


@routine
def recentre(
    store: Store, grid: Grid, scratch: Scratch, buffer: int, start: int, stop: int
) -> None:
    """Give new reference positions to the surfels that left their skin."""
    surfels, references = store.rows[SURFELS + buffer], store.rows[REFERENCES]
    while start < stop:
        queued, start = collect(store.flags, LEFT_SKIN, start, stop, scratch.queue)
        for k in range(queued):
            slot = scratch.queue[np.uint64(k)]
            x, y, z = former = point(references, slot, 0)
            drift = surfels[slot, 0] - x, surfels[slot, 1] - y, surfels[slot, 2] - z
            lead = LEAD / root(dot(drift, drift))
            for axis in range(3):
                references[slot, FORMER + axis] = references[slot, axis]
                references[slot, axis] = surfels[slot, axis] + lead * drift[axis]
            home = bin_of(grid, former)
            if home == bin_of(grid, point(references, slot, 0)):
                update_bin(grid, home, references, slot)
            else:
                store.flags[slot] |= CHANGED_BIN


@routine
def _mark_stale(store: Store, scratch: Scratch, slot: int, length: int) -> None:
    """Mark as stale the lists that lack a surfel since its reference moved."""
    references, lists, flags = store.rows[REFERENCES], scratch.lists, store.flags
    former = point(references, slot, FORMER)
    for first in range(0, length, WIDTH):
        met = bits(is_listed(take_rows(references, lists, first, 1), former)) ^ ALL_LANES
        while met:
            other = lists[np.uint64(first + trailing_zeros(met))]
            if not flags[other] & LEFT_SKIN:
                flags[other] |= STALE
            met &= met - 1


@routine
def update_lists(store: Store, grid: Grid, scratch: Scratch, start: int, stop: int) -> None:
    """Rebuild the lists of surfels that left their skin, and wake the neighbours of `WAKES`.

    Threads may write to the same byte, but only the same value.
    """
    while start < stop:
        queued, start = collect(store.flags, LEFT_SKIN | WAKES, start, stop, scratch.queue)
        for k in range(queued):
            slot = scratch.queue[np.uint64(k)]
            left_skin = store.flags[slot] & LEFT_SKIN
            if left_skin or store.lengths[slot] > LIST_SIZE:
                length = rebuild_list(store, grid, scratch, slot, 0)
            else:
                length = fetch_list(store, scratch, slot, 0)
            if left_skin:
                _mark_stale(store, scratch, slot, length)
            store.awake[slot] = AWAKE_STEPS
            if store.flags[slot] & WAKES:
                for column in range(length):
                    other = scratch.lists[np.uint64(column)]
                    store.awake[other] = 0 if store.vacant[other] else AWAKE_STEPS
