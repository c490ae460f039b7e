"""Applying the surfel rules to the surfels that are awake, eight at a time."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import inline, never_inline, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines import rules
from evoseg_fiji.engines.builtin.grid import HALF_SKIN, STRIDE, Grid
from evoseg_fiji.engines.builtin.lanes import WIDTH, bits
from evoseg_fiji.engines.builtin.lists import fetch_list, rebuild_list
from evoseg_fiji.engines.builtin.memory import fill, load, prefetch, put_rows, save, take_rows
from evoseg_fiji.engines.builtin.probe import locate_samples, read_samples
from evoseg_fiji.engines.builtin.scratch import PAIR_VALUES, Scratch
from evoseg_fiji.engines.builtin.store import (
    ANY,
    CHILDREN,
    LEFT_SKIN,
    LIST_SIZE,
    REFERENCES,
    REMOVED,
    SNAPSHOTS,
    SPLIT,
    STALE,
    SURFELS,
    WAKES,
    Store,
    collect,
    signed,
)
from evoseg_fiji.engines.elementwise import Flag, where
from evoseg_fiji.engines.rules import AGE, CHECK_INTERVAL, ZERO, PairSums, Physics, Surfel

PAIR_SIZE = PAIR_VALUES * WIDTH
HALF_SKIN_SQUARED = np.float32(HALF_SKIN**2)
LOOKAHEAD = WIDTH


@routine
def _load_lists(store: Store, grid: Grid, scratch: Scratch, first: int) -> int:
    """Put the lists of eight queued surfels in `scratch.lists`, padded to the length returned."""
    queue, lists, ends = scratch.queue, scratch.lists, scratch.ends
    columns = stale = 0
    for lane in range(WIDTH):
        slot = queue[np.uint64(first + lane)]
        length = fetch_list(store, scratch, slot, STRIDE * lane)
        stale |= ((length > LIST_SIZE) | (store.flags[slot] & STALE != 0)) << lane
        columns = max(columns, 0 if length > LIST_SIZE else length)
    for lane in range(WIDTH):
        store.flags[queue[np.uint64(first + lane)]] = 0
    fill(ends, 0, LIST_SIZE, 0)
    while stale:
        lane = trailing_zeros(stale)
        ends[lane] = length = rebuild_list(store, grid, scratch, queue[first + lane], STRIDE * lane)
        columns = max(columns, length)
        stale &= stale - 1
    if columns > LIST_SIZE:
        for lane in range(WIDTH):
            for column in range(ends[lane], columns, WIDTH):
                fill(lists, STRIDE * lane + column, queue[first + lane], 0)
    return columns


@routine
def _pair_geometry(me: Surfel, surfels: Array, lists: Array, columns: int, pairs: Array) -> None:
    """Fill `pairs`. In one loop with `_sum_pairs` it would not fit in the registers."""
    never_inline()
    for column in range(columns):
        save(pairs, PAIR_SIZE * column, rules.pair(me, take_rows(surfels, lists, column, STRIDE)))


@inline
def _sum_pairs(me: Surfel, pairs: Array, columns: int) -> PairSums:
    sums = rules.empty_sums(me)
    for column in range(columns):
        sums = rules.add_pair(sums, load(pairs, PAIR_SIZE * column, PAIR_VALUES))
    return sums


@inline
def _either(condition: Flag, a: Surfel, b: Surfel) -> Surfel:
    return (
        where(condition, a[0], b[0]),
        where(condition, a[1], b[1]),
        where(condition, a[2], b[2]),
        a[3],
        where(condition, a[4], b[4]),
        where(condition, a[5], b[5]),
        where(condition, a[6], b[6]),
        where(condition, a[7], b[7]),
    )


@routine
def _set_flags(
    store: Store, queue: Array, first: int, moved: Surfel, split: int, removed: int
) -> int:
    """Flag eight moved surfels. `split`, `removed` and the unconverged returned are bit masks."""
    reference = take_rows(store.rows[REFERENCES], queue, first, 1)
    drift = (moved[0] - reference[0], moved[1] - reference[1], moved[2] - reference[2])
    left_skin = bits(rules.dot(drift, drift) > HALF_SKIN_SQUARED)
    unconverged: int = bits(moved[AGE] > ZERO) & ~removed
    wakes = (bits(moved[AGE] == CHECK_INTERVAL) | split | left_skin) & unconverged
    flagged = left_skin | removed | wakes
    while flagged:
        lane = trailing_zeros(flagged)
        flags = LEFT_SKIN * (left_skin >> lane & 1) + WAKES * (wakes >> lane & 1)
        flags += SPLIT * (split >> lane & 1)
        store.flags[queue[np.uint64(first + lane)]] = REMOVED if removed >> lane & 1 else flags
        flagged &= flagged - 1
    return unconverged


@routine
def _move_eight(
    image: Array,
    store: Store,
    grid: Grid,
    physics: Physics,
    scratch: Scratch,
    buffer: int,
    first: int,
) -> int:
    """Move the surfels from `scratch.queue[first]`. Returns a bit for each that is unconverged."""
    surfels, snapshots, queue = store.rows[SURFELS + buffer], store.rows[SNAPSHOTS], scratch.queue
    columns = _load_lists(store, grid, scratch, first)
    me = take_rows(surfels, queue, first, 1)
    locate_samples(image, me, physics, scratch.voxels)
    _pair_geometry(me, surfels, scratch.lists, columns, scratch.pairs)
    profile = read_samples(image, me, physics, scratch.voxels)
    sums = _sum_pairs(me, scratch.pairs, columns)

    moved, snapshot = rules.advance(
        me, take_rows(snapshots, queue, first, 1), sums, profile, physics
    )
    active = rules.is_active(me, sums)
    moved = _either(active, moved, me)
    put_rows(store.rows[SURFELS + 1 - buffer], queue, first, 1, moved)
    put_rows(snapshots, queue, first, 1, snapshot)
    split, removed = bits(rules.splits(me, sums) & active), bits(rules.is_removed(sums) & active)
    if split:
        # Only a child needs own_repulsion. Summing again lets LLVM drop it from the first sum.
        children = rules.child(me, _sum_pairs(me, scratch.pairs, columns), physics)
        put_rows(store.rows[CHILDREN], queue, first, 1, children)
    return _set_flags(store, queue, first, moved, split, removed)


@inline
def _prefetch_surfel(store: Store, slot: int) -> None:
    """Prefetch what a move needs of one surfel."""
    prefetch(store.lists, LIST_SIZE * slot)
    prefetch(store.lists, LIST_SIZE * slot + LIST_SIZE // 2)
    for page in (SURFELS, SURFELS + 1, SNAPSHOTS, REFERENCES):
        prefetch(store.rows, 8 * (page * len(store.flags) + slot))


@routine
def move_surfels(
    image: Array,
    store: Store,
    grid: Grid,
    physics: Physics,
    scratch: Scratch,
    buffer: int,
    start: int,
    stop: int,
) -> bool:
    """Move the surfels that are awake into the other buffer, and tell if any is unconverged."""
    queue, unconverged = scratch.queue, 0
    while start < stop:
        queued, start = collect(store.awake, ANY, start, stop, queue)
        for k in range(queued):
            store.awake[queue[np.uint64(k)]] -= 1
        fill(queue, queued, queue[queued - 1], 0)
        for first in range(0, queued, WIDTH):
            for k in range(first + LOOKAHEAD, min(first + LOOKAHEAD + WIDTH, queued)):
                _prefetch_surfel(store, signed(queue[np.uint64(k)]))
            unconverged |= _move_eight(image, store, grid, physics, scratch, buffer, first)
    return unconverged != 0
