"""Sharing the stages of a step among threads, through a board of atomic counters.

The work of a stage is a row of spans, cut into a share for each two threads. They take spans from
its two ends, so they finish together and keep the same surfels in their caches from step to step.
A thread with nothing left helps the others: one can do all the work, and more can join at any time.
"""

from typing import Any

import numpy as np
from numba import types

from evoseg_fiji.core.jit import intrinsic, kernel, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.memory import address

# Each counter has a cache line of its own. A share's holds `first << 32 | end` of its free spans.
LINE = 16
SPANS, THREADS, FINISHED, FIRST_SHARE = 0, 1, LINE, 2 * LINE
CLOSED = -1


@intrinsic
def _fetch_add(typing: Any, board: Any, place: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, board, args[0], args[1])
        return builder.atomic_rmw("add", pointer, args[2], "seq_cst")

    return types.int64(board, types.int64, types.int64), emit


@intrinsic
def _swap(typing: Any, board: Any, place: Any, old: Any, new: Any) -> Any:
    """Write `new` if `old` is still there, and tell whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, board, args[0], args[1])
        return builder.extract_value(builder.cmpxchg(pointer, *args[2:], "seq_cst"), 1)

    return types.boolean(board, types.int64, types.int64, types.int64), emit


@intrinsic
def _peek(typing: Any, board: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, board, *args), "acquire", 8)

    return types.int64(board, types.int64), emit


@intrinsic
def _post(typing: Any, board: Any, place: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], address(context, builder, board, *args[:2]), "release", 8)

    return types.void(board, types.int64, types.int64), emit


@routine
def open_stage(board: Array) -> None:
    spans, threads, board[FINISHED] = board[SPANS], board[THREADS], 0
    for thread in range(0, threads, 2):
        first, end = spans * thread // threads, spans * min(thread + 2, threads) // threads
        _post(board, FIRST_SHARE + LINE * (thread // 2), first << 32 | end)


@kernel
def open_board(spans: int, threads: int) -> Array:
    board = np.zeros(FIRST_SHARE + LINE * ((threads + 1) // 2), np.int64)
    board[SPANS], board[THREADS] = spans, threads
    open_stage(board)
    return board


@routine
def close(board: Array) -> None:
    _post(board, FIRST_SHARE, CLOSED)


@routine
def is_closed(board: Array) -> bool:
    return bool(_peek(board, FIRST_SHARE) == CLOSED)


@routine
def claim(board: Array, thread: int, least: int) -> tuple[int, int]:
    """Take a sixth of a share's free spans, or `least` if that is more. Empty if there are none."""
    shares = (len(board) - FIRST_SHARE) // LINE
    least = least if board[THREADS] > 1 else board[SPANS]
    for share in range(thread // 2, thread // 2 + shares):
        place = FIRST_SHARE + LINE * (share % shares)
        while True:
            free = _peek(board, place)
            first, end = free >> 32, free & 0xFFFFFFFF
            if free == CLOSED or first == end:
                break
            taken = min(max((end - first) // 6, least), end - first)
            if thread % 2:
                if _swap(board, place, free, free - taken):
                    return end - taken, end
            elif _swap(board, place, free, free + (taken << 32)):
                return first, first + taken
    return 0, 0


@routine
def hand_in(board: Array, done: int) -> bool:
    """Report `done` spans, and tell whether they were the stage's last."""
    return bool(_fetch_add(board, FINISHED, done) + done == board[SPANS])
