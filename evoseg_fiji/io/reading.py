"""Turns whatever a decoder raises on a bad file into a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from evoseg_fiji.core.errors import EvosegError, InputError


def import_extra(module: str, path: Path) -> Any:
    """The optional library that reads `path`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {path.name} needs the package {module}. Install the extra "
            "evoseg-fiji[formats], or save the file as TIFF or CSV."
        ) from error


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Guard the decoding of `path`, which should be `kind`, such as "an image"."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        yield
    except (EvosegError, MemoryError):
        raise
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened as {kind}: {error.strerror}.") from error
    except Exception as error:  # decoders raise anything from IndexError to struct.error
        raise InputError(
            f"{path.name} cannot be read as {kind}: it is truncated, damaged or of another format "
            f"({error}). Copy or export it again."
        ) from error
