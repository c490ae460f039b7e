"""A napari reader plugin for result folders. It does not import napari."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    """The reader for a result's folder or its `result.json`, and None for anything else."""
    if not isinstance(path, str):
        return None
    record = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    if record.name != "result.json" or not record.is_file():
        return None
    from evoseg_fiji.napari.layers import read_layers  # napari asks about every dropped folder

    return read_layers
