"""A numba type of eight float32 lanes, so that the surfel rules run on eight surfels at once.

Everything is generic LLVM vector code, which LLVM lowers to AVX2, NEON or whatever there is.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from evoseg_fiji.engines.elementwise import root, voxel, where
from evoseg_fiji.jit import intrinsic

WIDTH, FLAG_SPAN = 8, 32
BIT, INT, FLOAT = ir.IntType(1), ir.IntType(32), ir.FloatType()


class LaneType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, WIDTH)


@register_model(LaneType)
class LaneModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        super().__init__(manager, lane_type, lane_type.vector)


REALS, FLAGS = LaneType("Reals", FLOAT), LaneType("Flags", BIT)


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(picks))(list(picks)))


def splat(builder: Any, value: Any, width: int = WIDTH) -> Any:
    """`value` in every lane; a vector is returned as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.VectorType(value.type, width)(None), value, INT(0))
    return shuffle(builder, single, single, [0] * width)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, of: Any = None) -> Any:
    """A pointer to element `index` of a contiguous array, counted across all its axes."""
    pointer = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return pointer if of is None else builder.bitcast(pointer, of.as_pointer())


def _call(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v8f32")
    return builder.call(function, [value])


def _define(function: Any, inputs: list[LaneType], output: Any, emit: Callable[..., Any]) -> None:
    """Give `function` a meaning on lanes. Single numbers among its arguments fill all lanes."""

    @infer_global(function)
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, keywords: Any) -> Any:
            if len(args) != len(inputs) or not any(isinstance(a, LaneType) for a in args):
                return None
            single = {REALS: types.float32, FLAGS: types.boolean}
            return output(*(i if a == i else single[i] for a, i in zip(args, inputs, strict=True)))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(splat(builder, value) for value in args))

    for leading in range(len(inputs)):
        singles = [types.boolean if i == FLAGS else types.float32 for i in inputs[:leading]]
        rest = [types.Any] * (len(inputs) - leading - 1)
        lower_builtin(function, *singles, inputs[leading], *rest)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), [REALS, REALS], REALS, _arithmetic(_opcode))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), [REALS, REALS], FLAGS, _comparison(_sign))
_define(operator.and_, [FLAGS, FLAGS], FLAGS, ir.IRBuilder.and_)
_define(operator.or_, [FLAGS, FLAGS], FLAGS, ir.IRBuilder.or_)
_define(operator.neg, [REALS], REALS, ir.IRBuilder.fneg)
_define(where, [FLAGS, REALS, REALS], REALS, ir.IRBuilder.select)
_define(root, [REALS], REALS, lambda builder, value: _call(builder, "sqrt", value))


@infer_global(voxel)
class _VoxelTemplate(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, keywords: Any) -> Any:
        return REALS(*args) if args[1] == REALS else None


@lower_builtin(voxel, types.Array, REALS, REALS, REALS)  # type: ignore[untyped-decorator]
def _voxels(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, integers = signature.args[0], ir.VectorType(INT, WIDTH)
    shape = cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, args[0]).shape)
    index, inside = integers(None), splat(builder, BIT(1))
    for extent, coordinate in zip(shape, args[:0:-1], strict=True):
        size = splat(builder, builder.trunc(extent, INT))
        nearest = _call(builder, "floor", builder.fadd(coordinate, splat(builder, FLOAT(0.5))))
        whole = builder.fptosi(nearest, integers)
        inside = builder.and_(inside, builder.icmp_unsigned("<", whole, size))
        index = builder.add(builder.mul(index, size), whole)
    index = builder.select(inside, index, integers(None))
    values = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)(None)
    for lane in map(INT, range(WIDTH)):
        offset = builder.zext(builder.extract_element(index, lane), ir.IntType(64))
        value = builder.load(address(context, builder, kind, args[0], offset))
        values = builder.insert_element(values, value, lane)
    if kind.dtype != types.float32:
        values = builder.uitofp(values, REALS.vector)
    return builder.select(inside, values, splat(builder, FLOAT(float("nan"))))


@intrinsic
def floor(typing: Any, value: Any) -> Any:
    return REALS(REALS), lambda context, builder, signature, args: _call(builder, "floor", args[0])


@intrinsic
def bits(typing: Any, flags: Any) -> Any:
    """An integer whose bit k is the flag of lane k."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(FLAGS), emit


@intrinsic
def lane_of(typing: Any, values: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(REALS, types.int64), emit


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
    """Pointers to the first halves of the rows `table[rows[:, column]]`, and to the second ones."""
    table, rows, column = args[:3]
    shape = context.make_array(signature.args[1])(context, builder, rows).shape
    stride, word, half = builder.extract_value(shape, 1), column.type, ir.VectorType(FLOAT, 4)
    starts = []
    for lane in range(WIDTH):
        place = builder.add(builder.mul(stride, word(lane)), column)
        row = builder.load(address(context, builder, signature.args[1], rows, place))
        start = builder.mul(builder.zext(row, word), word(8))
        starts.append(address(context, builder, signature.args[0], table, start, half))
    return [starts, [builder.gep(start, [INT(1)]) for start in starts]]


@intrinsic
def take_rows(typing: Any, table: Any, rows: Any, column: Any) -> Any:
    """The eight columns of `table[rows[:, column]]`. Transposing beats a hardware gather."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = []
        for pointers in _half_rows(context, builder, signature, args):
            halves = [builder.load(pointer, align=4) for pointer in pointers]
            joined = [shuffle(builder, halves[k], halves[k + 4], range(8)) for k in range(4)]
            columns += _transpose_halves(builder, joined)
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(REALS, 8)(table, rows, types.int64), emit


@intrinsic
def put_rows(typing: Any, table: Any, rows: Any, column: Any, values: Any) -> Any:
    """The inverse of `take_rows`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        columns = cgutils.unpack_tuple(builder, args[3])
        for half, pointers in enumerate(_half_rows(context, builder, signature, args)):
            for k, pair in enumerate(_transpose_halves(builder, columns[4 * half : 4 * half + 4])):
                builder.store(shuffle(builder, pair, pair, range(4)), pointers[k], align=4)
                builder.store(shuffle(builder, pair, pair, range(4, 8)), pointers[k + 4], align=4)

    return types.void(table, rows, types.int64, values), emit


@intrinsic
def copy_row(typing: Any, table: Any, source: Any, target: Any) -> Any:
    """Copy one row of eight values, counting rows across the leading axes of `table`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = address(context, builder, table, args[0], INT(0), REALS.vector)
        row = builder.load(builder.gep(first, [args[1]]), align=4)
        builder.store(row, builder.gep(first, [args[2]]), align=4)

    return types.void(table, types.int64, types.int64), emit


@intrinsic
def element(typing: Any, table: Any, index: Any) -> Any:
    """`table.flat[index]`. Unlike a row's stride, a constant factor lets LLVM vectorise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, table, *args))

    return table.dtype(table, types.int64), emit


@intrinsic
def flag_bits(typing: Any, flags: Any, start: Any) -> Any:
    """An integer whose bit k is set if byte `start + k` is, for `FLAG_SPAN` bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), FLAG_SPAN)
        values = builder.load(address(context, builder, flags, args[0], args[1], vector), align=1)
        mask = builder.bitcast(builder.icmp_unsigned("!=", values, vector(None)), INT)
        return builder.zext(mask, ir.IntType(64))

    return types.int64(flags, types.int64), emit
