"""Which engine a call uses, and how to open it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from evoseg_fiji.core.model import Stack
    from evoseg_fiji.engines.protocol import Engine

Settings = TypeVar("Settings", bound=Any)


def resolve(settings: Settings, ij: Any = None) -> Settings:
    """`settings` with `engine` and `fiji` filled in. Raises `EngineError` if it cannot run."""
    has_fiji = ij is not None or settings.fiji or os.environ.get("EVOSEG_FIJI")
    engine = settings.engine or ("limeseg" if has_fiji else "builtin")
    home = None
    if engine in ("limeseg", "hybrid") and ij is None:
        from evoseg_fiji.fiji import folder

        home = folder.find_fiji(settings.fiji)
        folder.check_limeseg(home)
        folder.check_imagej(home)
    if engine == "cuda":
        from evoseg_fiji.engines.cuda.availability import check_gpu

        check_gpu()
    resolved: Settings = replace(settings, engine=engine, fiji=home)
    return resolved


def open_engine(name: str, stack: "Stack", fiji: Path | None = None, ij: Any = None) -> "Engine":
    """Only the engine that is asked for is imported."""
    if name == "limeseg":
        from evoseg_fiji.engines.limeseg import LimeSegEngine

        return LimeSegEngine(stack, fiji, ij)
    if name == "cuda":
        from evoseg_fiji.engines.cuda.availability import check_gpu

        check_gpu()  # a worker may be on another machine
        from evoseg_fiji.engines.cuda.engine import CudaEngine

        return CudaEngine(stack)
    from evoseg_fiji.engines.builtin.engine import BuiltinEngine

    return BuiltinEngine(stack)
