"""Finding the surfels near one surfel.

The surfels of the 27 bins around a bin are packed once into a dense `Nearby`. Each surfel of
that bin then sifts them sixteen at a time, on coarse 16-bit coordinates. Rounding and overflow
can only let too many through, and the rules test the exact distance.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from evoseg_fiji.engines.builtin.grid import COARSE, Grid
from evoseg_fiji.engines.builtin.lanes import BIT, INT, WIDTH, address, splat
from evoseg_fiji.engines.rules import REACH
from evoseg_fiji.jit import inline, intrinsic
from evoseg_fiji.model import Array

BATCH = 16
MOST_LISTED = 96
"""Far more than fit around a surfel that is not about to be removed."""
LIST_LENGTH = MOST_LISTED + 5 * BATCH

_LIMIT = int((REACH * COARSE + 3**0.5) ** 2) + 1
_SHORTS = ir.VectorType(ir.IntType(16), BATCH)


class Nearby(NamedTuple):
    coarse: Array
    """(3, capacity), like `Store.coarse`."""
    rows: Array


def _axes(context: Any, builder: Any, kind: Any, coarse: Any, start: Any) -> list[Any]:
    """Pointers to `BATCH` coarse x, y and z from `start`."""
    stride = builder.extract_value(context.make_array(kind)(context, builder, coarse).shape, 1)
    places = [builder.add(start, builder.mul(stride, stride.type(axis))) for axis in range(3)]
    return [address(context, builder, kind, coarse, place, _SHORTS) for place in places]


@intrinsic
def _pack(typing: Any, coarse: Any, start: Any, packed: Any, rows: Any, end: Any) -> Any:
    """Copy `BATCH` surfels from `start` to `end` of a `Nearby`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [builder.load(p, align=2) for p in _axes(context, builder, coarse, *args[:2])]
        for axis, pointer in enumerate(_axes(context, builder, packed, args[2], args[4])):
            builder.store(values[axis], pointer, align=2)
        first = splat(builder, builder.trunc(args[1], INT), BATCH)
        pointer = address(context, builder, rows, args[3], args[4], first.type)
        builder.store(builder.add(first, first.type(list(range(BATCH)))), pointer, align=4)

    return types.void(coarse, types.int64, packed, rows, types.int64), emit


@intrinsic
def _sift(typing: Any, coarse: Any, start: Any, x: Any, y: Any, z: Any) -> Any:
    """A bit for each of `BATCH` surfels from `start`, set if it may be in reach of x, y, z."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        squared = _SHORTS(None)
        for pointer, own in zip(_axes(context, builder, coarse, *args[:2]), args[2:], strict=True):
            apart = builder.sub(builder.load(pointer, align=2), splat(builder, own, BATCH))
            squared = builder.add(squared, builder.mul(apart, apart))
        near = builder.icmp_unsigned("<", squared, _SHORTS([_LIMIT] * BATCH))
        return builder.zext(builder.bitcast(near, ir.IntType(BATCH)), ir.IntType(64))

    return types.int64(coarse, types.int64, types.int16, types.int16, types.int16), emit


@intrinsic
def _append(typing: Any, lists: Any, end: Any, rows: Any, start: Any, mask: Any) -> Any:
    """Write at `end` the `rows` from `start` whose bit is set in `mask`; return the new end.

    It goes in rounds of eight, whose surplus lands beyond the end, to spare the branch predictor.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = args[4].type
        source = address(context, builder, rows, args[2], args[3])
        left, total = cgutils.alloca_once_value(builder, args[4]), builder.ctpop(args[4])
        with cgutils.for_range_slice(builder, word(0), total, word(8)) as (done, _):
            target = address(context, builder, lists, args[0], builder.add(args[1], done))
            bits = builder.load(left)
            for k in range(8):
                row = builder.load(builder.gep(source, [builder.cttz(bits, BIT(0))]))
                builder.store(row, builder.gep(target, [word(k)]))
                bits = builder.and_(bits, builder.sub(bits, word(1)))
            builder.store(bits, left)
        return builder.add(args[1], total)

    return types.int64(lists, types.int64, rows, types.int64, types.int64), emit


@intrinsic
def _fill(typing: Any, lists: Any, place: Any, value: Any) -> Any:
    """Write `value` `BATCH` times from `place`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = splat(builder, args[2], BATCH)
        pointer = address(context, builder, lists, args[0], args[1], values.type)
        builder.store(values, pointer, align=4)

    return types.void(lists, types.int64, types.uint32), emit


@inline
def _run_around(firsts: Array, centre: int) -> tuple[Any, Any]:
    """The span of the surfels in bin `centre` and the two beside it along x."""
    return np.int64(firsts[np.uint64(centre - 1)]), np.int64(firsts[np.uint64(centre + 2)])


@inline
def _pack_run(packed: Array, rows: Array, end: int, coarse: Array, start: int, stop: int) -> int:
    _pack(coarse, start, packed, rows, end)
    while stop - start > BATCH:
        start, end = start + BATCH, end + BATCH
        _pack(coarse, start, packed, rows, end)
    return end + stop - start


@inline
def pack_nearby(
    nearby: Nearby, home: int, firsts: Array, coarse: Array, grid: Grid
) -> tuple[int, int]:
    """Gather the surfels in and around bin `home`.

    Returns how many there are, and by how much the rows of the bin's own have shifted.
    """
    packed, rows = nearby
    end = shift = 0
    for centre in range(home - grid.plane, home + 2 * grid.plane, grid.plane):
        # Loads come first, as they would wait for the stores' addresses.
        before, middle = _run_around(firsts, centre - grid.row), _run_around(firsts, centre)
        after = _run_around(firsts, centre + grid.row)
        end = _pack_run(packed, rows, end, coarse, before[0], before[1])
        shift = end - middle[0] if centre == home else shift
        end = _pack_run(packed, rows, end, coarse, middle[0], middle[1])
        end = _pack_run(packed, rows, end, coarse, after[0], after[1])
    return end, shift


@inline
def list_neighbours(
    lists: Array, lane: int, coarse: Array, nearby: Nearby, count: int, shift: int
) -> int:
    """After the surfel in column 0 of a list, write the others that may be in its reach."""
    packed, rows = nearby
    me = lists[lane, 0]
    x, y, z = coarse[0, me], coarse[1, me], coarse[2, me]
    base = lane * LIST_LENGTH
    end = base + 1
    for start in range(0, count, 4 * BATCH):
        mask: Any = 0
        for part in range(4):
            mask |= _sift(packed, start + part * BATCH, x, y, z) << part * BATCH
        mask &= np.int64(np.uint64(2**64 - 1) >> np.uint64(max(start + 4 * BATCH - count, 0)))
        own = np.uint64(me + shift - start)
        mask &= ~(np.int64(own < 64) << np.int64(own & np.uint64(63)))
        end = min(_append(lists, end, rows, start, mask), base + MOST_LISTED)
    _fill(lists, end, me)
    lists[lane, LIST_LENGTH - 1] = end - base + BATCH
    return end - base


@inline
def pad_lists(lists: Array, columns: int) -> None:
    """Fill the shorter lists up to `columns` with their own surfel, which it does not feel."""
    for lane in range(WIDTH):
        for place in range(lists[lane, LIST_LENGTH - 1], columns, BATCH):
            _fill(lists, lane * LIST_LENGTH + place, lists[lane, 0])
