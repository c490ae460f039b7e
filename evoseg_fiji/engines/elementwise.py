"""The operations besides arithmetic that the surfel rules use, on single numbers.

`builtin.lanes` gives `where` and `root` a second meaning, on eight numbers at once.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

Real = Any
"""A float32, or a vector of them."""
Flag = Any
"""A boolean, or a vector of them."""

_HALF = np.float32(0.5)
OUTSIDE = np.float32(math.nan)
"""The value of a sample outside the image."""


def where(condition: Flag, if_true: Real, if_false: Real) -> Real:
    return if_true if condition else if_false


def root(value: Real) -> Real:
    return np.float32(math.sqrt(value))


def voxel(image: Any, x: Real, y: Real, z: Real) -> Real:
    """The value of the voxel nearest to a point in voxel coordinates; NaN outside the image."""
    # In a CUDA kernel `math.floor` gives a float.
    i, j = np.int64(math.floor(z + _HALF)), np.int64(math.floor(y + _HALF))
    k = np.int64(math.floor(x + _HALF))
    if 0 <= i < image.shape[0] and 0 <= j < image.shape[1] and 0 <= k < image.shape[2]:
        return np.float32(image[i, j, k])
    return OUTSIDE


@overload(where, target="generic")  # type: ignore[untyped-decorator]
def _where(condition: Flag, if_true: Real, if_false: Real) -> Any:
    return where if isinstance(condition, types.Boolean) else None


@overload(root, target="generic")  # type: ignore[untyped-decorator]
def _root(value: Real) -> Any:
    return root if isinstance(value, types.Float) else None


@overload(voxel, target="generic")  # type: ignore[untyped-decorator]
def _voxel(image: Any, x: Real, y: Real, z: Real) -> Any:
    return voxel if isinstance(x, types.Float) else None
