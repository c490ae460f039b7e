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

from evoseg_fiji.core.jit import intrinsic
from evoseg_fiji.engines.elementwise import root, where

WIDTH = 8
ALL_LANES = 2**WIDTH - 1
BIT, INT, FLOAT = ir.IntType(1), ir.IntType(32), ir.FloatType()


class LaneType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, WIDTH)


@register_model(LaneType)
class LaneModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        super().__init__(manager, lane_type, lane_type.vector)


INTS = ir.VectorType(INT, WIDTH)
REALS, FLAGS = LaneType("Reals", FLOAT), LaneType("Flags", BIT)


def shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(picks))(list(picks)))


def splat(builder: Any, value: Any, width: int = WIDTH) -> Any:
    """`value` in every lane; a vector is returned as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.VectorType(value.type, width)(None), value, INT(0))
    return shuffle(builder, single, single, [0] * width)


def _root(builder: Any, value: Any) -> Any:
    signature = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.sqrt.v8f32")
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
_define(root, [REALS], REALS, _root)


@intrinsic
def bits(typing: Any, flags: Any) -> Any:
    """An integer whose bit k is the flag of lane k."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(FLAGS), emit


@intrinsic
def differs(typing: Any, integers: Any, value: Any) -> Any:
    """Compare lanes that were loaded from a uint32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], INTS), splat(builder, args[1]))

    return FLAGS(REALS, types.uint32), emit
