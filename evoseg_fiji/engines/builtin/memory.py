"""Moving lanes and flags between arrays and registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from evoseg_fiji.core.jit import intrinsic
from evoseg_fiji.engines.builtin.lanes import FLOAT, INT, INTS, REALS, WIDTH, shuffle, splat

CHUNK = 32
"""The slots whose flags are tested at once, and the unit of work that threads share out."""
BYTE, WORD = ir.IntType(8), ir.IntType(64)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, of: Any = None) -> Any:
    """A pointer to element `index` of a contiguous array, counted across all its axes."""
    pointer = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return pointer if of is None else builder.bitcast(pointer, of.as_pointer())


def _transpose_halves(builder: Any, four: list[Any]) -> list[Any]:
    """Transpose the 4 × 4 block in the low halves of four vectors, and that in the high halves."""
    low, high = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    even, odd = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
    a, b, c, d = four
    pairs = [
        (shuffle(builder, a, b, picks), shuffle(builder, c, d, picks)) for picks in (low, high)
    ]
    return [shuffle(builder, ab, cd, picks) for ab, cd in pairs for picks in (even, odd)]


def _half_rows(context: Any, builder: Any, signature: Any, args: Any) -> list[list[Any]]:
    """Pointers to the first halves of eight rows of a table, and to the second ones."""
    table, rows, first, stride = args[:4]
    starts = []
    for lane in range(WIDTH):
        place = builder.add(builder.mul(stride, WORD(lane)), first)
        row = builder.load(address(context, builder, signature.args[1], rows, place))
        start = builder.mul(builder.zext(row, WORD), WORD(8))
        half = ir.VectorType(FLOAT, 4)
        starts.append(address(context, builder, signature.args[0], table, start, half))
    return [starts, [builder.gep(start, [INT(1)]) for start in starts]]


@intrinsic
def take_rows(typing: Any, table: Any, rows: Any, first: Any, stride: Any) -> Any:
    """The columns of `table[rows.flat[first::stride][:8]]`. Transposing beats a hardware gather."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = []
        for pointers in _half_rows(context, builder, signature, args):
            halves = [builder.load(pointer, align=4) for pointer in pointers]
            joined = [shuffle(builder, halves[k], halves[k + 4], range(8)) for k in range(4)]
            columns += _transpose_halves(builder, joined)
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(REALS, 8)(table, rows, types.int64, types.int64), emit


@intrinsic
def put_rows(typing: Any, table: Any, rows: Any, first: Any, stride: Any, values: Any) -> Any:
    """The inverse of `take_rows`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        columns = cgutils.unpack_tuple(builder, args[4])
        for half, pointers in enumerate(_half_rows(context, builder, signature, args)):
            for k, pair in enumerate(_transpose_halves(builder, columns[4 * half : 4 * half + 4])):
                builder.store(shuffle(builder, pair, pair, range(4)), pointers[k], align=4)
                builder.store(shuffle(builder, pair, pair, range(4, 8)), pointers[k + 4], align=4)

    return types.void(table, rows, types.int64, types.int64, values), emit


def _vectors(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Any]:
    first = address(context, builder, signature.args[0], args[0], args[1], REALS.vector)
    return [builder.gep(first, [INT(k)]) for k in range(count)]


@intrinsic
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """A constant `count` of vectors from `array.flat[start:]`."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _vectors(context, builder, signature, args, count.literal_value)
        values = [builder.load(pointer, align=4) for pointer in pointers]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(REALS, count.literal_value)(array, types.int64, count), emit


@intrinsic
def save(typing: Any, array: Any, start: Any, values: Any) -> Any:
    """The inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _vectors(context, builder, signature, args, len(values))
        for value, pointer in zip(cgutils.unpack_tuple(builder, args[2]), pointers, strict=True):
            builder.store(value, pointer, align=4)

    return types.void(array, types.int64, values), emit


@intrinsic
def fill(typing: Any, array: Any, start: Any, value: Any, rise: Any) -> Any:
    """Write `value`, `value + rise` and so on to eight places of a uint32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ramp = builder.mul(splat(builder, args[3]), INTS(list(range(WIDTH))))
        pointer = address(context, builder, array, args[0], args[1], INTS)
        builder.store(builder.add(splat(builder, args[2]), ramp), pointer, align=4)

    return types.void(array, types.int64, types.uint32, types.uint32), emit


@intrinsic
def append(typing: Any, array: Any, end: Any, values: Any, mask: Any) -> Any:
    """Write from `end` the lanes whose bit is set in `mask`, and return the new end.

    Eight places are overwritten.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        orders = bytearray(
            lane
            for bits in range(2**WIDTH)
            for lane in sorted(range(WIDTH), key=lambda lane: not bits >> lane & 1)
        )
        table = context.insert_unique_const(
            builder.module, "lane_orders", cgutils.make_bytearray(orders)
        )
        table = builder.bitcast(table, ir.VectorType(BYTE, WIDTH).as_pointer())
        order = builder.zext(builder.load(builder.gep(table, [args[3]]), align=1), INTS)
        packed = REALS.vector(None)
        for lane in map(INT, range(WIDTH)):
            value = builder.extract_element(args[2], builder.extract_element(order, lane))
            packed = builder.insert_element(packed, value, lane)
        builder.store(packed, _vectors(context, builder, signature, args, 1)[0], align=4)
        return builder.add(args[1], builder.ctpop(args[3]))

    return types.int64(array, types.int64, REALS, types.int64), emit


@intrinsic
def flag_bits(typing: Any, flags: Any, start: Any, wanted: Any) -> Any:
    """An integer whose bit k is set if byte `start + k` has a `wanted` bit, for `CHUNK`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(BYTE, CHUNK)
        values = builder.load(address(context, builder, flags, args[0], args[1], vector), align=1)
        values = builder.and_(values, splat(builder, args[2], CHUNK))
        mask = builder.bitcast(builder.icmp_unsigned("!=", values, vector(None)), INT)
        return builder.zext(mask, WORD)

    return types.int64(flags, types.int64, types.uint8), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array.flat[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, array, args[0], args[1], BYTE)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, INT(0), INT(3), INT(1)])

    return types.void(array, types.int64), emit
