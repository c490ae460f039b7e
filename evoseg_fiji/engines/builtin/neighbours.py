"""Finding the surfels near one surfel, in rows of the sorted grid.

Candidates are sifted sixteen at a time on coarse 16-bit coordinates. Rounding and overflow can
only let too many through, and the rules then test the exact distance.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from evoseg_fiji.engines.builtin.grid import COARSE, X_REACH, Grid
from evoseg_fiji.engines.builtin.lanes import INT, WIDTH, address, splat
from evoseg_fiji.engines.rules import REACH
from evoseg_fiji.jit import inline
from evoseg_fiji.model import Array

BATCH = 16
MOST_LISTED = 96
"""Far more than fit around a surfel that is not about to be removed."""
LIST_LENGTH = MOST_LISTED + 2 * BATCH

_LIMIT = int((REACH * COARSE + 3**0.5) ** 2) + 1
_SET_BITS = np.array(
    [sorted(range(8), key=lambda bit: not mask >> bit & 1) for mask in range(256)], np.uint32
)


@intrinsic
def _sift(typing: Any, coarse: Any, start: Any, x: Any, y: Any, z: Any) -> Any:
    """A bit for each of `BATCH` surfels from `start`, set if it may be in reach of x, y, z."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shorts = ir.VectorType(ir.IntType(16), BATCH)
        stride = builder.extract_value(context.make_array(coarse)(context, builder, args[0]).shape, 1)
        squared, place = shorts(None), args[1]
        for own in args[2:]:
            others = builder.load(address(context, builder, coarse, args[0], place, shorts), align=2)
            apart = builder.sub(others, splat(builder, own, BATCH))
            squared = builder.add(squared, builder.mul(apart, apart))
            place = builder.add(place, stride)
        near = builder.icmp_signed("<", squared, shorts([_LIMIT] * BATCH))
        return builder.zext(builder.bitcast(near, ir.IntType(BATCH)), ir.IntType(64))

    return types.int64(coarse, types.int64, types.int16, types.int16, types.int16), emit


@intrinsic
def _append(typing: Any, lists: Any, end: Any, start: Any, mask: Any, set_bits: Any) -> Any:
    """Write `start` plus each set bit of the byte `mask` at `end`, and return the new end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        eight = ir.VectorType(INT, 8)
        row = builder.mul(args[3], args[3].type(8))
        offsets = builder.load(address(context, builder, set_bits, args[4], row, eight), align=4)
        found = builder.add(offsets, splat(builder, builder.trunc(args[2], INT)))
        builder.store(found, address(context, builder, lists, args[0], args[1], eight), align=4)
        return builder.add(args[1], builder.ctpop(args[3]))

    return types.int64(lists, types.int64, types.int64, types.int64, set_bits), emit


@intrinsic
def _fill(typing: Any, lists: Any, place: Any, value: Any) -> Any:
    """Write `value` `BATCH` times from `place`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = splat(builder, args[2], BATCH)
        pointer = address(context, builder, lists, args[0], args[1], values.type)
        builder.store(values, pointer, align=4)

    return types.void(lists, types.int64, types.uint32), emit


@inline
def list_neighbours(lists: Array, keys: Array, firsts: Array, coarse: Array, grid: Grid) -> int:
    """After the surfel in column 0 of each of the `WIDTH` lists, write its possible neighbours.

    Returns the columns in use. Shorter lists are padded with the surfel itself.
    """
    longest = 0
    for lane in range(WIDTH):
        me = lists[lane, 0]
        x, y, z = coarse[0, me], coarse[1, me], coarse[2, me]
        home = keys[me] >> 2
        base = lane * LIST_LENGTH
        end = base + 1
        for dz in range(-1, 2):
            for dy in range(-1, 2):
                centre = home + dz * grid.plane + dy * grid.row
                start = np.int64(firsts[np.uint64(centre - X_REACH)])
                stop = np.int64(firsts[np.uint64(centre + X_REACH + 1)])
                while True:
                    mask = _sift(coarse, start, x, y, z) & ((1 << min(stop - start, BATCH)) - 1)
                    if dz == 0 and dy == 0 and 0 <= me - start < BATCH:
                        mask &= ~(1 << (me - start))
                    end = _append(lists, end, start, mask & 255, _SET_BITS)
                    end = _append(lists, end, start + 8, mask >> 8, _SET_BITS)
                    end = min(end, base + MOST_LISTED)
                    start += BATCH
                    if start >= stop:
                        break
        _fill(lists, end, me)
        lists[lane, LIST_LENGTH - 1] = end - base + BATCH
        longest = max(longest, end - base)
    for lane in range(WIDTH):
        for place in range(lists[lane, LIST_LENGTH - 1], longest, BATCH):
            _fill(lists, lane * LIST_LENGTH + place, lists[lane, 0])
    return longest
