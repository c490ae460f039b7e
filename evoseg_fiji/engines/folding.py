"""The grid in which both of our engines look for a surfel's neighbours."""

import math
from typing import Any, NamedTuple

import numpy as np

from evoseg_fiji.core.jit import inline
from evoseg_fiji.engines.rules import Vector

FEWEST_BINS = 256


class Bins(NamedTuple):
    """A spatial hash: an endless grid, folded onto `size` bins, which is a power of two.

    Bins adjacent in x stay adjacent. The strides `row` and `plane` (from the plastic number) spread
    the rest evenly. Distant surfels may share a bin, which costs only a distance check.
    """

    size: int
    row: int
    plane: int

    @classmethod
    def holding(cls, surfels: int) -> "Bins":
        size = max(1 << (2 * surfels).bit_length(), FEWEST_BINS)
        return cls(size, int(0.7548776662 * size), int(0.5698402910 * size))


@inline
def unfolded_bin(point: Vector, bins_per_d0: Any, row: int, plane: int) -> Any:
    """The number of the bin that holds `point`, before it is taken modulo `Bins.size`."""
    x, y, z = point[0] * bins_per_d0, point[1] * bins_per_d0, point[2] * bins_per_d0
    return np.int64(math.floor(z)) * plane + np.int64(math.floor(y)) * row + np.int64(math.floor(x))
