"""Work stealing among the threads of one run, through an array of atomic counters.

A stage's work is a range of chunks, cut into one share for each pair of threads. The pair take
chunks from its two ends, so they finish together and keep the same surfels in their caches from
step to step. A thread whose share is empty takes from the others, so one thread alone can do all
the work, and more can join at any time.
"""

from typing import Any

import numpy as np
from numba import types

from evoseg_fiji.core.jit import intrinsic, kernel, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.memory import address

# Each counter has a cache line of its own. A share's holds `first << 32 | end` of its free chunks.
CACHE_LINE = 16
CHUNKS, THREADS, FINISHED, FIRST_SHARE = 0, 1, CACHE_LINE, 2 * CACHE_LINE
CLOSED = -1


@intrinsic
def _fetch_add(typing: Any, counters: Any, place: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, counters, args[0], args[1])
        return builder.atomic_rmw("add", pointer, args[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), emit


@intrinsic
def _compare_and_swap(typing: Any, counters: Any, place: Any, old: Any, new: Any) -> Any:
    """Write `new` if `old` is still there, and tell whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, counters, args[0], args[1])
        return builder.extract_value(builder.cmpxchg(pointer, *args[2:], "seq_cst"), 1)

    return types.boolean(counters, types.int64, types.int64, types.int64), emit


@intrinsic
def _atomic_load(typing: Any, counters: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, counters, *args), "acquire", 8)

    return types.int64(counters, types.int64), emit


@intrinsic
def _atomic_store(typing: Any, counters: Any, place: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], address(context, builder, counters, *args[:2]), "release", 8)

    return types.void(counters, types.int64, types.int64), emit


@routine
def open_stage(counters: Array) -> None:
    """Mark all chunks as free."""
    chunks, threads, counters[FINISHED] = counters[CHUNKS], counters[THREADS], 0
    for thread in range(0, threads, 2):
        first, end = chunks * thread // threads, chunks * min(thread + 2, threads) // threads
        _atomic_store(counters, FIRST_SHARE + CACHE_LINE * (thread // 2), first << 32 | end)


@kernel
def new_counters(chunks: int, threads: int) -> Array:
    counters = np.zeros(FIRST_SHARE + CACHE_LINE * ((threads + 1) // 2), np.int64)
    counters[CHUNKS], counters[THREADS] = chunks, threads
    open_stage(counters)
    return counters


@routine
def close(counters: Array) -> None:
    _atomic_store(counters, FIRST_SHARE, CLOSED)


@routine
def is_closed(counters: Array) -> bool:
    return bool(_atomic_load(counters, FIRST_SHARE) == CLOSED)


@routine
def claim(counters: Array, thread: int, least: int) -> tuple[int, int]:
    """Take a sixth of a share's free chunks, but at least `least`. Returns (0, 0) if none is."""
    shares = (len(counters) - FIRST_SHARE) // CACHE_LINE
    least = least if counters[THREADS] > 1 else counters[CHUNKS]
    for share in range(thread // 2, thread // 2 + shares):
        place = FIRST_SHARE + CACHE_LINE * (share % shares)
        while True:
            free = _atomic_load(counters, place)
            first, end = free >> 32, free & 0xFFFFFFFF
            if free == CLOSED or first == end:
                break
            taken = min(max((end - first) // 6, least), end - first)
            if thread % 2:
                if _compare_and_swap(counters, place, free, free - taken):
                    return end - taken, end
            elif _compare_and_swap(counters, place, free, free + (taken << 32)):
                return first, first + taken
    return 0, 0


@routine
def report_done(counters: Array, done: int) -> bool:
    """Report `done` chunks, and tell whether they were the stage's last."""
    return bool(_fetch_add(counters, FINISHED, done) + done == counters[CHUNKS])
