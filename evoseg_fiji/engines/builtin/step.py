"""The steps of a run, shared among any number of threads with the same result.

A step has three stages: move the restless surfels, move the converged ones that these stirred,
and sort. Each thread has a share of the surfels, which stays in its core's cache, cut into tasks.
Once its own tasks are taken it helps with the others', so one thread can do all the work and
others can join at any time. Whoever finishes a stage's last task opens the next stage.
"""

from typing import Any

import numpy as np
from numba import types

from evoseg_fiji.engines import rules
from evoseg_fiji.engines.builtin import lanes
from evoseg_fiji.engines.builtin.grid import (
    SURFELS,
    Grid,
    Store,
    bin_of,
    sort_bins,
)
from evoseg_fiji.engines.builtin.lanes import WIDTH, lane_of, take_rows
from evoseg_fiji.engines.builtin.move import QUEUE, move_span
from evoseg_fiji.engines.builtin.neighbours import (
    LIST_LENGTH,
    Nearby,
)
from evoseg_fiji.engines.rules import Physics
from evoseg_fiji.jit import inline, intrinsic, kernel, routine
from evoseg_fiji.model import Array

# Places in the shared `state` array. The counters that threads fight over have a cache line each.
SIDE, COUNT, RESTLESS, STEPS, LAST_STEP, MOST_SURFELS, PLACED, PLACED_RESTLESS = range(8)
FINISHED, SHARES, LINE = 16, 32, 16
# A share's line holds its next ticket, which is TASKS × stage number + task, and its first bin.
TICKET, FIRST_BIN = 0, 8
TASKS, CLOSED = 8, -1


@intrinsic
def _fetch_add(typing: Any, state: Any, place: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = lanes.address(context, builder, state, args[0], args[1])
        return builder.atomic_rmw("add", pointer, args[2], "seq_cst")

    return types.int64(state, types.int64, types.int64), emit


@intrinsic
def _swap(typing: Any, state: Any, place: Any, old: Any, new: Any) -> Any:
    """Write `new` if `old` is still there, and tell whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = lanes.address(context, builder, state, args[0], args[1])
        return builder.extract_value(builder.cmpxchg(pointer, *args[2:], "seq_cst"), 1)

    return types.boolean(state, types.int64, types.int64, types.int64), emit


@intrinsic
def _peek(typing: Any, state: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = lanes.address(context, builder, state, args[0], args[1])
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(state, types.int64), emit


def new_state(threads: int) -> Array:
    return np.zeros(SHARES + LINE * (threads + 1), np.int64)


def open_first_stage(state: Array) -> None:
    state[SHARES + TICKET :: LINE] = 0


@inline
def _threads(state: Array) -> int:
    return (len(state) - SHARES) // LINE - 1


@inline
def _tasks(state: Array, stage: int) -> int:
    """In each share."""
    return 1 if stage % 3 == 2 or _threads(state) == 1 else TASKS - 1


@routine
def _claim(state: Array, home: int) -> tuple[int, int]:
    """Wait for a task, of share `home` if it has any left. Returns its share and its ticket."""
    threads = _threads(state)
    while True:
        stage = _peek(state, SHARES + LINE * home) // TASKS
        if stage < 0:
            return home, CLOSED
        for other in range(home, home + threads):
            share = other % threads
            ticket = _peek(state, SHARES + LINE * share)
            free = ticket // TASKS == stage and ticket % TASKS < _tasks(state, stage)
            if free and _swap(state, SHARES + LINE * share, ticket, ticket + 1):
                return share, ticket


@routine
def _publish(store: Store, state: Array, grid: Grid, count: int, restless: int) -> None:
    """Turn to the side just sorted, and cut its bins into equal shares for the next sort."""
    side = 1 - state[SIDE]
    state[SIDE], state[COUNT], state[RESTLESS] = side, count, restless
    state[PLACED] = state[PLACED_RESTLESS] = 0
    threads = _threads(state)
    for share in range(1, threads):
        first = store.keys[side, count * share // threads] >> 2 if count else 0
        state[SHARES + LINE * share + FIRST_BIN] = first
    state[SHARES + LINE * threads + FIRST_BIN] = grid.bins


@kernel
def rebin(store: Store, firsts: Array, grid: Grid, state: Array) -> None:
    """Sort the surfels into a new grid."""
    side, count = state[SIDE], state[COUNT]
    rows = np.empty((WIDTH, 1), np.uint32)
    for start in range(0, count, WIDTH):
        for lane in range(WIDTH):
            rows[lane, 0] = min(start + lane, count - 1)
        bins = bin_of(take_rows(store.rows[SURFELS + side], rows, 0), grid)
        for lane in range(WIDTH):
            store.keys[side, rows[lane, 0]] = 4 * np.int32(lane_of(bins, lane))
    low = state[SHARES + FIRST_BIN]
    count, restless = sort_bins(store, firsts, side, count, low, grid.bins)
    _publish(store, state, grid, count, restless)


@kernel
def survey(surfels: Array, box: Array, alive: Array) -> None:
    """Widen `box` (low and high corner) to hold the surfels, and flag the cells that have any."""
    x0, y0, z0, x1, y1, z1 = box[0, 0], box[0, 1], box[0, 2], box[1, 0], box[1, 1], box[1, 2]
    for i in range(len(surfels)):
        x, y, z = surfels[i, 0], surfels[i, 1], surfels[i, 2]
        x0, y0, z0, x1, y1, z1 = (
            min(x0, x),
            min(y0, y),
            min(z0, z),
            max(x1, x),
            max(y1, y),
            max(z1, z),
        )
        alive[np.uint32(surfels[i, rules.CELL])] = True
    box[0, 0], box[0, 1], box[0, 2], box[1, 0], box[1, 1], box[1, 2] = x0, y0, z0, x1, y1, z1


@kernel
def work(
    image: Array, store: Store, firsts: Array, grid: Grid, physics: Physics, state: Array, home: int
) -> None:
    """Take steps until the last one, convergence, or more than `state[MOST_SURFELS]` surfels."""
    lists = np.empty((WIDTH, LIST_LENGTH), np.uint32)
    queue = np.empty(QUEUE + lanes.FLAG_SPAN, np.uint32)
    nearby = Nearby(np.empty_like(store.coarse), np.empty(len(store.stirred), np.uint32))
    threads = _threads(state)
    while True:
        share, ticket = _claim(state, home)
        if ticket == CLOSED:
            return
        number, task = divmod(ticket, TASKS)
        stage, tasks = number % 3, _tasks(state, number)
        side, count = state[SIDE], state[COUNT]
        if stage == 2:
            place = SHARES + LINE * share + FIRST_BIN
            placed, restless = sort_bins(
                store, firsts, side, count, state[place], state[place + LINE]
            )
            _fetch_add(state, PLACED, placed)
            _fetch_add(state, PLACED_RESTLESS, restless)
        else:
            part, parts = share * tasks + task, threads * tasks
            start, stop = count * part // parts, count * (part + 1) // parts
            move_span(
                image, store, firsts, grid, physics, side, start, stop, stage, lists, queue, nearby
            )

        if _fetch_add(state, FINISHED, 1) + 1 == threads * tasks:
            state[FINISHED] = 0
            ended = False
            if stage == 2:
                _publish(store, state, grid, state[PLACED], state[PLACED_RESTLESS])
                state[STEPS] += 1
                ended = state[STEPS] == state[LAST_STEP] or state[RESTLESS] == 0
                ended = ended or state[COUNT] > state[MOST_SURFELS]
            spent, following = number * TASKS + tasks, CLOSED if ended else (number + 1) * TASKS
            for share in range(threads):
                _swap(state, SHARES + LINE * share, spent, following)
