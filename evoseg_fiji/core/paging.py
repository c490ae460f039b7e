"""Arrays so large that they are kept in temporary files, and paged in where they are used."""

import math
import mmap
import shutil
import tempfile
import weakref

import numpy as np
from numpy.typing import DTypeLike

from evoseg_fiji.core.model import Array

LARGE_BYTES = 100_000_000

_MAPPED: weakref.WeakValueDictionary[int, mmap.mmap] = weakref.WeakValueDictionary()


def paged_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like `np.zeros`. A large array lies in a nameless temporary file, which goes with it.

    The system keeps as much of the file in memory as it can spare. A full disk would end the
    process at a later write, so the array stays in memory unless there is room for several.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE_BYTES or shutil.disk_usage(tempfile.gettempdir()).free < 8 * size:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        mapped = mmap.mmap(file.fileno(), size)
    _MAPPED[id(mapped)] = mapped
    return np.ndarray(shape, dtype, mapped)


def release_pages() -> None:
    """Tell the system that no paged array is in use just now. Their contents stay as they are."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for reference in _MAPPED.valuerefs():
            if (mapped := reference()) is not None:
                mapped.madvise(mmap.MADV_DONTNEED)
