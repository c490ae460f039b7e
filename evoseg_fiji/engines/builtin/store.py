"""The surfels' storage. A surfel keeps its slot until the store is rebuilt."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import inline
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.lanes import WIDTH
from evoseg_fiji.engines.builtin.memory import FLAG_SPAN, flag_bits
from evoseg_fiji.engines.rules import Vector

# Pages of `Store.rows`. A step reads the surfels on one side (0 or 1) and writes the other.
SURFELS, MARKS, ANCHORS, BORN, PAGES = 0, 2, 3, 4, 5
# An anchor's row holds its x, y and z, its place in its bin, and the x, y and z that it had before.
PLACE, FORMER = 3, 4
NOWHERE = np.float32(1e12)
"""The x of a surfel or an anchor that is out of everyone's reach."""

# Bits of `Store.news`.
STRAYED, CHANGED_BIN, SPLIT, REMOVED = 1, 2, 4, 8
ROUSED = 16
"""The surfel will not converge before its next check."""
STALE = 32
"""Its list lacks a newcomer."""
ANY = 255

KEPT_VECTORS = 4
KEPT = KEPT_VECTORS * WIDTH
"""A longer list is made anew in each step."""
UNLISTED = 255


class Store(NamedTuple):
    rows: Array
    """(PAGES, slots, 8) float32."""
    lists: Array
    """(slots, KEPT): the slots of possible neighbours, filled up with the surfel's own."""
    lengths: Array
    """Of the lists, or UNLISTED."""
    awake: Array
    """For how many more steps a surfel may be active."""
    news: Array
    """What has happened to a surfel since its last move began."""
    vacant: Array
    cell_sizes: Array

    @classmethod
    def empty(cls, slots: int, cells: int) -> "Store":
        lengths, awake, news = np.zeros((3, slots), np.uint8)
        rows, lists = aligned((PAGES, slots, 8), np.float32), aligned((slots, KEPT), np.uint32)
        return cls(rows, lists, lengths, awake, news, np.ones_like(news), np.zeros(cells + 1, int))

    def contents(self, side: int) -> tuple[Array, Array]:
        """Copies of the surfels and their marks, with any children that have found no slot."""
        slots, rows = len(self.news), self.rows.reshape(-1, 8)
        living = np.flatnonzero((self.vacant | self.news & REMOVED) == 0)
        born = np.flatnonzero(self.news & SPLIT) + BORN * slots
        surfels, marks = (
            rows.take(np.concatenate([living + page * slots, born]), 0)
            for page in (SURFELS + side, MARKS)
        )
        return surfels, marks


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array of 4-byte values that begins on a cache line."""
    spare = np.empty(int(np.prod(shape)) + 16, dtype)
    return spare[-spare.ctypes.data % 64 // 4 :][: len(spare) - 16].reshape(shape)


@inline
def signed(number: Any) -> Any:
    """As an int64. numba's `int` leaves an unsigned number unsigned."""
    return np.int64(number)


@inline
def point(rows: Array, slot: int, column: int) -> Vector:
    return rows[slot, column], rows[slot, column + 1], rows[slot, column + 2]


@inline
def collect(flags: Array, wanted: int, start: int, stop: int, queue: Array) -> tuple[int, int]:
    """Queue slots with a `wanted` bit, while there is room. Returns how many, and where to go on.

    `start` and `stop` are multiples of `FLAG_SPAN`. Room for `WIDTH` more is left.
    """
    queued = 0
    while start < stop and queued <= len(queue) - FLAG_SPAN - WIDTH:
        found = flag_bits(flags, start, wanted)
        while found:
            queue[np.uint64(queued)] = start + trailing_zeros(found)
            found &= found - 1
            queued += 1
        start += FLAG_SPAN
    return queued, start
