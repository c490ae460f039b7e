"""Applying the surfel rules to the surfels that are awake, eight at a time."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import inline, never_inline, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines import rules
from evoseg_fiji.engines.builtin.bench import PAIR_VALUES, Bench
from evoseg_fiji.engines.builtin.grid import LEASH, LINE, Grid
from evoseg_fiji.engines.builtin.lanes import WIDTH, bits
from evoseg_fiji.engines.builtin.lists import fetch_list, relist
from evoseg_fiji.engines.builtin.memory import fill, load, prefetch, put_rows, save, take_rows
from evoseg_fiji.engines.builtin.probe import aim_eight, see_eight
from evoseg_fiji.engines.builtin.store import (
    ANCHORS,
    ANY,
    BORN,
    KEPT,
    MARKS,
    REMOVED,
    ROUSED,
    SPLIT,
    STALE,
    STRAYED,
    SURFELS,
    Store,
    collect,
    signed,
)
from evoseg_fiji.engines.elementwise import Flag, where
from evoseg_fiji.engines.rules import AGE, CHECK_INTERVAL, ZERO, Felt, Physics, Surfel

PAIR_SIZE = PAIR_VALUES * WIDTH
LEASH_SQUARED = np.float32(LEASH**2)
LOOKAHEAD = WIDTH


@routine
def _line_up(store: Store, grid: Grid, bench: Bench, first: int) -> int:
    """Put the lists of eight queued surfels in `bench.lines`, padded to the length returned."""
    queue, lines, ends = bench.queue, bench.lines, bench.ends
    columns = stale = 0
    for lane in range(WIDTH):
        slot = queue[np.uint64(first + lane)]
        length = fetch_list(store, bench, slot, LINE * lane)
        stale |= ((length > KEPT) | (store.news[slot] & STALE != 0)) << lane
        columns = max(columns, 0 if length > KEPT else length)
    for lane in range(WIDTH):
        store.news[queue[np.uint64(first + lane)]] = 0
    fill(ends, 0, KEPT, 0)
    while stale:
        lane = trailing_zeros(stale)
        ends[lane] = length = relist(store, grid, bench, queue[first + lane], LINE * lane)
        columns = max(columns, length)
        stale &= stale - 1
    if columns > KEPT:
        for lane in range(WIDTH):
            for column in range(ends[lane], columns, WIDTH):
                fill(lines, LINE * lane + column, queue[first + lane], 0)
    return columns


@routine
def _pair_up(me: Surfel, surfels: Array, lines: Array, columns: int, pairs: Array) -> None:
    """A loop apart from `_feel`, as the two together would not fit in the registers."""
    never_inline()
    for column in range(columns):
        save(pairs, PAIR_SIZE * column, rules.pair(me, take_rows(surfels, lines, column, LINE)))


@inline
def _feel(me: Surfel, pairs: Array, columns: int) -> Felt:
    felt = rules.nothing_felt(me)
    for column in range(columns):
        felt = rules.feel(felt, load(pairs, PAIR_SIZE * column, PAIR_VALUES))
    return felt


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
def _report(store: Store, queue: Array, first: int, moved: Surfel, split: int, removed: int) -> int:
    """Write the news of eight moved surfels. Takes and returns lanes as bits: the restless ones."""
    anchor = take_rows(store.rows[ANCHORS], queue, first, 1)
    drift = (moved[0] - anchor[0], moved[1] - anchor[1], moved[2] - anchor[2])
    strayed = bits(rules.dot(drift, drift) > LEASH_SQUARED)
    restless: int = bits(moved[AGE] > ZERO) & ~removed
    roused = (bits(moved[AGE] == CHECK_INTERVAL) | split | strayed) & restless
    eventful = strayed | removed | roused
    while eventful:
        lane = trailing_zeros(eventful)
        news = STRAYED * (strayed >> lane & 1) + ROUSED * (roused >> lane & 1)
        news += SPLIT * (split >> lane & 1)
        store.news[queue[np.uint64(first + lane)]] = REMOVED if removed >> lane & 1 else news
        eventful &= eventful - 1
    return restless


@routine
def _move_eight(
    image: Array, store: Store, grid: Grid, physics: Physics, bench: Bench, side: int, first: int
) -> int:
    """Move the surfels from `bench.queue[first]`. Returns a bit for each that is restless."""
    surfels, marks, queue = store.rows[SURFELS + side], store.rows[MARKS], bench.queue
    columns = _line_up(store, grid, bench, first)
    me = take_rows(surfels, queue, first, 1)
    aim_eight(image, me, physics, bench.places)
    _pair_up(me, surfels, bench.lines, columns, bench.pairs)
    seen = see_eight(image, me, physics, bench.places)
    felt = _feel(me, bench.pairs, columns)

    moved, mark = rules.advance(me, take_rows(marks, queue, first, 1), felt, seen, physics)
    active = rules.is_active(me, felt)
    moved = _either(active, moved, me)
    put_rows(store.rows[SURFELS + 1 - side], queue, first, 1, moved)
    put_rows(marks, queue, first, 1, mark)
    split, removed = bits(rules.splits(me, felt) & active), bits(rules.is_removed(felt) & active)
    if split:
        # Only a child needs the crowding. Summing again lets LLVM drop it from the first sum.
        born = rules.child(me, _feel(me, bench.pairs, columns), physics)
        put_rows(store.rows[BORN], queue, first, 1, born)
    return _report(store, queue, first, moved, split, removed)


@inline
def _send_for(store: Store, slot: int) -> None:
    """Prefetch what a move needs of one surfel."""
    prefetch(store.lists, KEPT * slot)
    prefetch(store.lists, KEPT * slot + KEPT // 2)
    for page in (SURFELS, SURFELS + 1, MARKS, ANCHORS):
        prefetch(store.rows, 8 * (page * len(store.news) + slot))


@routine
def move_span(
    image: Array,
    store: Store,
    grid: Grid,
    physics: Physics,
    bench: Bench,
    side: int,
    start: int,
    stop: int,
) -> bool:
    """Move the surfels that are awake onto the other side, and tell whether any is restless."""
    queue, restless = bench.queue, 0
    while start < stop:
        queued, start = collect(store.awake, ANY, start, stop, queue)
        for k in range(queued):
            store.awake[queue[np.uint64(k)]] -= 1
        fill(queue, queued, queue[queued - 1], 0)
        for first in range(0, queued, WIDTH):
            for k in range(first + LOOKAHEAD, min(first + LOOKAHEAD + WIDTH, queued)):
                _send_for(store, signed(queue[np.uint64(k)]))
            restless |= _move_eight(image, store, grid, physics, bench, side, first)
    return restless != 0
