"""The scratch arrays of one thread."""

from typing import NamedTuple

import numpy as np

from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.grid import STRIDE, Grid
from evoseg_fiji.engines.builtin.lanes import WIDTH
from evoseg_fiji.engines.builtin.store import aligned
from evoseg_fiji.engines.rules import Physics, sample_count

PAIR_VALUES = 8


class Scratch(NamedTuple):
    queue: Array
    """The slots that are being worked on."""
    visits: Array
    """The tiles that a neighbour search visits."""
    hits: Array
    """For each of those tiles, a bit for each neighbour found in it."""
    lists: Array
    """The neighbour lists of eight surfels, `STRIDE` apart."""
    ends: Array
    """How far each of these is filled."""
    pairs: Array
    """The `rules.pair` of each entry of those lists."""
    voxels: Array
    """The voxels that eight surfels probe."""

    @classmethod
    def fitting(cls, grid: Grid, physics: Physics) -> "Scratch":
        return cls(
            aligned((512,), np.uint32),
            aligned((len(grid.tiles) + WIDTH,), np.uint32),
            aligned((len(grid.tiles),), np.uint32),
            aligned((WIDTH * STRIDE,), np.uint32),
            aligned((WIDTH,), np.uint32),
            aligned((STRIDE, PAIR_VALUES, WIDTH), np.float32),
            aligned((max(sample_count(physics), 0), WIDTH), np.uint32),
        )
