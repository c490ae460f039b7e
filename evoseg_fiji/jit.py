"""How every kernel in the package is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import extending

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL for other threads."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """Keep `function` plain Python, and compile it into each CPU or CUDA kernel that calls it."""
    return cast(
        Function, extending.register_jitable(forceinline=True, error_model="numpy")(function)
    )


def routine(function: Function) -> Function:
    """Like `inline`, for the CPU only, and with no reference counting. It must allocate nothing."""
    compile_in = extending.register_jitable(_nrt=False, forceinline=True, error_model="numpy")
    return cast(Function, compile_in(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels that `definition` writes in LLVM's own instructions."""
    return cast(Callable[..., Any], extending.intrinsic(definition))


@intrinsic
def never_inline(typing: Any) -> Any:
    """Keep the calling `routine` a function of its own, so that its loop has all the registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("noinline")

    return numba.void(), emit
