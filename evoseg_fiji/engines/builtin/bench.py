"""The working room of one thread."""

from typing import NamedTuple

import numpy as np

from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.grid import LINE, Grid
from evoseg_fiji.engines.builtin.lanes import WIDTH
from evoseg_fiji.engines.builtin.store import aligned
from evoseg_fiji.engines.rules import Physics, sample_count

PAIR_VALUES = 8


class Bench(NamedTuple):
    queue: Array
    """The slots that are being worked on."""
    visits: Array
    """The tiles that a search goes through."""
    hits: Array
    """For each of them, a bit for each anchor found."""
    lines: Array
    """The lists of eight surfels, `LINE` apart."""
    ends: Array
    """How far each of these is filled."""
    pairs: Array
    places: Array
    """The voxels that eight surfels probe."""

    @classmethod
    def fitting(cls, grid: Grid, physics: Physics) -> "Bench":
        return cls(
            aligned((512,), np.uint32),
            aligned((len(grid.tiles) + WIDTH,), np.uint32),
            aligned((len(grid.tiles),), np.uint32),
            aligned((WIDTH * LINE,), np.uint32),
            aligned((WIDTH,), np.uint32),
            aligned((LINE, PAIR_VALUES, WIDTH), np.float32),
            aligned((max(sample_count(physics), 0), WIDTH), np.uint32),
        )
