"""How every kernel in the package is compiled."""

import hashlib
import inspect
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import extending
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from evoseg_fiji([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL for other threads."""
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    if hasattr(stored := getattr(compiled, "_cache", None), "_load_overload"):
        compiled._cache.load_overload = partial(_load_compiled, stored)
    return cast(Function, keyed_on_sources(compiled))


def _load_compiled(stored: Any, signature: Any, context: Any) -> Any:
    """Load machine code with numba's runtime alone.

    numba would first import all that it can compile, which takes a third of a second.
    """
    rtsys.initialize(context)
    with stored._guard_against_spurious_io_errors():
        return stored._load_overload(signature, context)


def keyed_on_sources(compiled: Any) -> Any:
    """Let the disk cache of a numba function expire when any source that it can use changes.

    numba itself looks only at the function's own file, although it compiles in the functions and
    constants of every file that this imports.
    """
    if stored := getattr(getattr(compiled, "_cache", None), "_cache_file", None):
        stored._source_stamp = _sources_digest(Path(inspect.getfile(compiled.py_func)))
    return compiled


@cache
def _sources_digest(module: Path) -> str:
    """A hash of this file and of all that it imports from the package, directly or not."""
    sources: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path], imported = _read_source(path)
            waiting += imported
    return hashlib.sha256("".join(sorted(sources.values())).encode()).hexdigest()


@cache
def _read_source(path: Path) -> tuple[str, list[Path]]:
    """A module's text, and the files of the package that it imports."""
    text, files = path.read_text("utf-8"), []
    for module, names in _IMPORT.findall(text):
        place = _PACKAGE.joinpath(*module.split("."))
        for stem in (place, *(place / name for name in re.findall(r"\w+", names))):
            files += [stem.with_suffix(".py"), stem / "__init__.py"]
    return text, [file for file in files if file.is_file() and file != _PACKAGE / "__init__.py"]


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
