"""Evolutionary segmentation of 3D cells and corneal endothelium."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evoseg_fiji.core.errors import EvosegError, InputError

if TYPE_CHECKING:
    from evoseg_fiji.api import segment
    from evoseg_fiji.cornea_api import analyze_cornea

__all__ = ["EvosegError", "InputError", "analyze_cornea", "segment"]

# Imported on first use, so that `evoseg --help` loads neither NumPy nor numba.
_HOMES = {"segment": "api", "analyze_cornea": "cornea_api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
