"""The surfels' storage. A surfel keeps its slot until the store is rebuilt."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from evoseg_fiji.core.jit import inline
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.lanes import WIDTH
from evoseg_fiji.engines.builtin.memory import CHUNK, flag_bits
from evoseg_fiji.engines.rules import Vector

# Pages of `Store.rows`. A step reads the surfels in one buffer (0 or 1) and writes the other.
SURFELS, SNAPSHOTS, REFERENCES, CHILDREN, PAGES = 0, 2, 3, 4, 5
# A reference's row holds its x, y and z, its place in its bin, and its former x, y and z.
PLACE, FORMER = 3, 4
NOWHERE = np.float32(1e12)
"""The x of a removed surfel or reference, which puts it beyond every cutoff."""

# Bits of `Store.flags`.
LEFT_SKIN, CHANGED_BIN, SPLIT, REMOVED = 1, 2, 4, 8
WAKES = 16
"""The surfel cannot converge before its next check, so its neighbours must stay awake."""
STALE = 32
"""Its list lacks a surfel that has come near."""
ANY = 255

LIST_VECTORS = 4
LIST_SIZE = LIST_VECTORS * WIDTH
"""A longer list is not stored, but built again in each step."""
UNLISTED = 255


class Store(NamedTuple):
    rows: Array
    """(PAGES, slots, 8) float32."""
    lists: Array
    """(slots, LIST_SIZE): Verlet lists, as the slots of neighbours, padded with its own."""
    lengths: Array
    """Of the lists, or UNLISTED."""
    awake: Array
    """For how many more steps a surfel may be active."""
    flags: Array
    """What has happened to a surfel since its last move began."""
    vacant: Array
    cell_sizes: Array

    @classmethod
    def empty(cls, slots: int, cells: int) -> "Store":
        lengths, awake, flags = np.zeros((3, slots), np.uint8)
        rows, lists = aligned((PAGES, slots, 8), np.float32), aligned((slots, LIST_SIZE), np.uint32)
        return cls(
            rows, lists, lengths, awake, flags, np.ones_like(flags), np.zeros(cells + 1, int)
        )

    def contents(self, buffer: int) -> tuple[Array, Array]:
        """Copies of the surfels and their snapshots, with any children that have found no slot."""
        slots, rows = len(self.flags), self.rows.reshape(-1, 8)
        living = np.flatnonzero((self.vacant | self.flags & REMOVED) == 0)
        children = np.flatnonzero(self.flags & SPLIT) + CHILDREN * slots
        surfels, snapshots = (
            rows.take(np.concatenate([living + page * slots, children]), 0)
            for page in (SURFELS + buffer, SNAPSHOTS)
        )
        return surfels, snapshots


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

    `start` and `stop` are multiples of `CHUNK`. Room for `WIDTH` more is left.
    """
    queued = 0
    while start < stop and queued <= len(queue) - CHUNK - WIDTH:
        found = flag_bits(flags, start, wanted)
        while found:
            queue[np.uint64(queued)] = start + trailing_zeros(found)
            found &= found - 1
            queued += 1
        start += CHUNK
    return queued, start
