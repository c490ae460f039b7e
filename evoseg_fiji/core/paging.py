"""Arrays so large that they are kept in temporary files, and paged in where they are used."""

import math
import shutil
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from evoseg_fiji.core.model import Array

LARGE_BYTES = 100_000_000


def paged_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like `np.zeros`. A large array lies in a nameless temporary file, which goes with it.

    The system keeps as much of the file in memory as it can spare. A full disk would end the
    process at a later write, so the array stays in memory unless there is room for several.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE_BYTES or shutil.disk_usage(tempfile.gettempdir()).free < 8 * size:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
