"""The surfels' storage, kept sorted by the bins of a grid so that neighbours lie in nine runs."""

from typing import Any, NamedTuple

import numpy as np

from evoseg_fiji.engines.builtin.lanes import copy_row, element, floor
from evoseg_fiji.engines.elementwise import Real
from evoseg_fiji.engines.rules import AGE, REACH, Surfel, clamp
from evoseg_fiji.jit import inline, routine
from evoseg_fiji.model import Array

COARSE = np.float32(32)
"""Coarse coordinates per d0."""

# Pages of `Store.rows`. A step reads one side (0 or 1) and its sort writes the other.
SURFELS, MARKS, MOVED, BORN = 0, 2, 4, 5
# A key is a bin times 4, plus what became of the surfel in this step.
STILL, MOVES, SPLITS, REMOVED = 0, 1, 2, -1


class Store(NamedTuple):
    rows: Array
    """(6, capacity, 8) float32."""
    keys: Array
    """(3, capacity) int32: both sides, and the keys of children at their parents' places."""
    coarse: Array
    """(3, capacity) int16: x, y and z, wrapping around."""
    restless: Array
    """1 for a surfel that has not converged."""
    stirred: Array
    """1 for a surfel near a restless one."""

    @classmethod
    def empty(cls, capacity: int) -> "Store":
        return cls(
            np.empty((6, capacity, 8), np.float32),
            np.empty((3, capacity), np.int32),
            np.empty((3, capacity), np.int16),
            np.empty(capacity, np.uint8),
            np.empty(capacity, np.uint8),
        )


class Grid(NamedTuple):
    """Bins over a box, inside a frame of empty ones. Points outside go to the nearest bin."""

    origin: tuple[Any, Any, Any]
    scale: tuple[Any, Any, Any]
    last: tuple[Any, Any, Any]
    row: int
    plane: int
    bins: int

    @classmethod
    def around(cls, low: Array, high: Array, surfels: int) -> "Grid":
        """Bins are as small as the reach allows, unless they would far outnumber the surfels."""
        size = np.full(3, REACH * 1.001)
        while True:
            first, last = np.floor(low / size) - 1, np.floor(high / size) + 1
            nx, ny, nz = (int(n) for n in last - first + 3)
            if nx * ny * nz <= min(16 * surfels + 4096, 2**24):
                break
            size *= 1.25
        origin, scale, top = map(tuple, np.array([first * size, 1 / size, last - first], "f4"))
        return cls(origin, scale, top, nx, nx * ny, nx * ny * nz)


@inline
def bin_of(surfel: Surfel, grid: Grid) -> Real:
    x = floor(clamp((surfel[0] - grid.origin[0]) * grid.scale[0], grid.last[0]))
    y = floor(clamp((surfel[1] - grid.origin[1]) * grid.scale[1], grid.last[1]))
    z = floor(clamp((surfel[2] - grid.origin[2]) * grid.scale[2], grid.last[2]))
    frame = np.float32(grid.plane + grid.row + 1)
    return x + y * np.float32(grid.row) + z * np.float32(grid.plane) + frame


@inline
def _next_place(cursors: Array, key: int) -> int:
    place: int = cursors[np.uint64(key >> 2)]
    cursors[np.uint64(key >> 2)] = place + 1
    return place


@routine
def _index(store: Store, side: int, start: int, stop: int) -> int:
    """Fill in the coarse coordinates and flags of sorted surfels, and count the restless."""
    surfels, restless = store.rows[SURFELS + side, start:stop], store.restless[start:stop]
    x, y, z = store.coarse[0, start:stop], store.coarse[1, start:stop], store.coarse[2, start:stop]
    stirred, count = store.stirred[start:stop], 0
    for i in range(len(surfels)):
        x[i] = np.int32(element(surfels, 8 * i) * COARSE)
        y[i] = np.int32(element(surfels, 8 * i + 1) * COARSE)
        z[i] = np.int32(element(surfels, 8 * i + 2) * COARSE)
        restless[i] = awake = element(surfels, 8 * i + AGE) > 0
        stirred[i] = 0
        count += awake
    return count


@routine
def sort_bins(
    store: Store, firsts: Array, side: int, count: int, low: int, high: int
) -> tuple[int, int]:
    """Counting sort of the surfels whose new bin is in [low, high) onto the other side.

    It is stable, so the order does not depend on how the bins are shared among threads.
    Afterwards bin b begins at `firsts[b]`. Returns the surfels placed and the restless ones.
    """
    keys, children, capacity = store.keys[side], store.keys[2], store.rows.shape[1]
    own = firsts[low + 1 : high + 1]
    for b in range(len(own)):
        own[b] = 0
    low, high, before = low * 4, high * 4, 0
    for i in range(count):
        key = keys[i]
        if low <= key < high:
            own[np.uint64((key - low) >> 2)] += 1
        else:
            before += 0 <= key < low
        if key & 3 == SPLITS:
            key = children[i]
            if low <= key < high:
                own[np.uint64((key - low) >> 2)] += 1
            before += key < low
    total = before
    for b in range(len(own)):
        own[b], total = total, total + own[b]

    rows, placed = store.rows, store.keys[1 - side]
    still, marks = (SURFELS + side) * capacity, (MARKS + side) * capacity
    new_surfels, new_marks = (SURFELS + 1 - side) * capacity, (MARKS + 1 - side) * capacity
    for i in range(count):
        key = keys[i]
        if low <= key < high:
            place = _next_place(own, key - low)
            copy_row(
                rows, (MOVED * capacity if key & 3 != STILL else still) + i, new_surfels + place
            )
            copy_row(rows, marks + i, new_marks + place)
            placed[place] = key & ~3
        if key & 3 == SPLITS and low <= children[i] < high:
            place = _next_place(own, children[i] - low)
            copy_row(rows, BORN * capacity + i, new_surfels + place)
            copy_row(rows, BORN * capacity + i, new_marks + place)
            placed[place] = children[i]
    restless = _index(store, 1 - side, before, total)
    return total - before, restless
