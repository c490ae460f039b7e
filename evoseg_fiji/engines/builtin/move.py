"""Applying the surfel rules to a span of the sorted surfels, eight at a time."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.engines import rules
from evoseg_fiji.engines.builtin.grid import (
    BORN,
    MARKS,
    MOVED,
    MOVES,
    REMOVED,
    SPLITS,
    SURFELS,
    Grid,
    Store,
    bin_of,
)
from evoseg_fiji.engines.builtin.lanes import (
    FLAG_SPAN,
    WIDTH,
    bits,
    flag_bits,
    lane_of,
    put_rows,
    take_rows,
)
from evoseg_fiji.engines.builtin.neighbours import Nearby, list_neighbours, pack_nearby, pad_lists
from evoseg_fiji.engines.rules import Physics
from evoseg_fiji.jit import routine
from evoseg_fiji.model import Array

QUEUE = 512


@routine
def _move_eight(
    image: Array,
    store: Store,
    grid: Grid,
    physics: Physics,
    side: int,
    lists: Array,
    columns: int,
    stir: bool,
) -> None:
    """Apply the rules to the surfels in column 0 of `lists`."""
    surfels, marks, keys = store.rows[SURFELS + side], store.rows[MARKS + side], store.keys[side]
    pad_lists(lists, columns)
    me = take_rows(surfels, lists, 0)
    felt = rules.nothing_felt(me)
    for column in range(1, columns):
        felt = rules.feel(felt, me, take_rows(surfels, lists, column))
        if stir:
            for lane in range(WIDTH):
                store.stirred[lists[lane, np.uint64(column)]] = 1

    moved, mark = rules.advance(image, me, take_rows(marks, lists, 0), felt, physics)
    put_rows(store.rows[MOVED], lists, 0, moved)
    put_rows(marks, lists, 0, mark)
    active, removed = bits(rules.is_active(me, felt)), bits(rules.is_removed(felt))
    splitting = bits(rules.splits(me, felt)) & active
    bins = bin_of(moved, grid)
    for lane in range(WIDTH):
        if active >> lane & 1:
            key = 4 * np.int32(lane_of(bins, lane)) + (SPLITS if splitting >> lane & 1 else MOVES)
            keys[lists[lane, 0]] = REMOVED if removed >> lane & 1 else key
    if splitting:
        born = rules.child(me, felt, physics)
        put_rows(store.rows[BORN], lists, 0, born)
        bins = bin_of(born, grid)
        for lane in range(WIDTH):
            store.keys[2, lists[lane, 0]] = 4 * np.int32(lane_of(bins, lane))


@routine
def move_span(
    image: Array,
    store: Store,
    firsts: Array,
    grid: Grid,
    physics: Physics,
    side: int,
    start: int,
    stop: int,
    stage: int,
    lists: Array,
    queue: Array,
    nearby: Nearby,
) -> None:
    """Move the restless (stage 0) or the merely stirred (stage 1) among a span of surfels."""
    keys, coarse, restless, stirred = store.keys[side], store.coarse, store.restless, store.stirred
    home = count = shift = -1
    while start < stop:
        queued = 0
        while start < stop and queued < QUEUE:
            span = min(stop - start, FLAG_SPAN)
            wanted = flag_bits(restless, start)
            wanted = flag_bits(stirred, start) & ~wanted if stage else wanted
            wanted &= (1 << span) - 1
            while wanted:
                queue[np.uint64(queued)] = start + trailing_zeros(wanted)
                wanted &= wanted - 1
                queued += 1
            start += span
        for first in range(0, queued, WIDTH):
            columns = 0
            for lane in range(WIDTH):
                me = lists[lane, 0] = queue[np.uint64(min(first + lane, queued - 1))]
                if keys[me] >> 2 != home:
                    home = keys[me] >> 2
                    count, shift = pack_nearby(nearby, home, firsts, coarse, grid)
                columns = max(columns, list_neighbours(lists, lane, coarse, nearby, count, shift))
            _move_eight(image, store, grid, physics, side, lists, columns, stage == 0)
