"""Keeping the neighbour lists complete, and the surfels near a restless one awake."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import inline, routine
from evoseg_fiji.engines.builtin.bench import Bench
from evoseg_fiji.engines.builtin.grid import LEASH, Grid, bin_of, in_span, search, update
from evoseg_fiji.engines.builtin.lanes import ALL_LANES, WIDTH, bits
from evoseg_fiji.engines.builtin.memory import load, save, take_rows
from evoseg_fiji.engines.builtin.store import (
    ANCHORS,
    CHANGED_BIN,
    FORMER,
    KEPT,
    KEPT_VECTORS,
    ROUSED,
    STALE,
    STRAYED,
    SURFELS,
    Store,
    collect,
    point,
    signed,
)
from evoseg_fiji.engines.elementwise import root
from evoseg_fiji.engines.rules import CHECK_INTERVAL, dot

LEAD = np.float32(0.6 * LEASH)
"""An anchor is cast this far ahead of its surfel, which tends to keep its course."""
SPELL = int(CHECK_INTERVAL) + 1
"""The steps until a surfel's next check, and one in which it is copied to the other side."""


@inline
def fetch_list(store: Store, bench: Bench, slot: int, start: int) -> int:
    """Copy what is kept of a surfel's list to `bench.lines[start]`, and return its full length."""
    save(bench.lines, start, load(store.lists, KEPT * signed(slot), KEPT_VECTORS))
    length: int = signed(store.lengths[slot])
    return length


@routine
def relist(store: Store, grid: Grid, bench: Bench, slot: int, start: int) -> int:
    """Make a surfel's list at `bench.lines[start]`, keep what fits, and return its length."""
    length = search(grid, store.rows[ANCHORS], slot, bench.visits, bench.hits, bench.lines, start)
    save(store.lists, KEPT * signed(slot), load(bench.lines, start, KEPT_VECTORS))
    store.lengths[slot] = length
    return length


@routine
def anchor_span(store: Store, grid: Grid, bench: Bench, side: int, start: int, stop: int) -> None:
    """Cast new anchors for the surfels that strayed from theirs."""
    surfels, anchors = store.rows[SURFELS + side], store.rows[ANCHORS]
    while start < stop:
        queued, start = collect(store.news, STRAYED, start, stop, bench.queue)
        for k in range(queued):
            slot = bench.queue[np.uint64(k)]
            x, y, z = former = point(anchors, slot, 0)
            course = surfels[slot, 0] - x, surfels[slot, 1] - y, surfels[slot, 2] - z
            lead = LEAD / root(dot(course, course))
            for axis in range(3):
                anchors[slot, FORMER + axis] = anchors[slot, axis]
                anchors[slot, axis] = surfels[slot, axis] + lead * course[axis]
            home = bin_of(grid, former)
            if home == bin_of(grid, point(anchors, slot, 0)):
                update(grid, home, anchors, slot)
            else:
                store.news[slot] |= CHANGED_BIN


@routine
def _announce(store: Store, bench: Bench, slot: int, length: int) -> None:
    """Mark as stale the lists of those that a strayed surfel has newly come near."""
    anchors, lines, news = store.rows[ANCHORS], bench.lines, store.news
    former = point(anchors, slot, FORMER)
    for first in range(0, length, WIDTH):
        met = bits(in_span(take_rows(anchors, lines, first, 1), former)) ^ ALL_LANES
        while met:
            other = lines[np.uint64(first + trailing_zeros(met))]
            if not news[other] & STRAYED:
                news[other] |= STALE
            met &= met - 1


@routine
def alert_span(store: Store, grid: Grid, bench: Bench, start: int, stop: int) -> None:
    """Tell the neighbours of the surfels that strayed or were roused.

    Threads may write to the same byte, but only the same value.
    """
    while start < stop:
        queued, start = collect(store.news, STRAYED | ROUSED, start, stop, bench.queue)
        for k in range(queued):
            slot = bench.queue[np.uint64(k)]
            strayed = store.news[slot] & STRAYED
            if strayed or store.lengths[slot] > KEPT:
                length = relist(store, grid, bench, slot, 0)
            else:
                length = fetch_list(store, bench, slot, 0)
            if strayed:
                _announce(store, bench, slot, length)
            store.awake[slot] = SPELL
            if store.news[slot] & ROUSED:
                for column in range(length):
                    other = bench.lines[np.uint64(column)]
                    store.awake[other] = 0 if store.vacant[other] else SPELL
