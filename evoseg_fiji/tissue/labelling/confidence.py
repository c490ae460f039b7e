"""How far each cell can be trusted."""

import numpy as np

from evoseg_fiji.core.model import Array

DOUBTFUL = 0.7
"""Cells with a lower confidence are flagged."""


def confidence(support: Array, volumes: Array) -> Array:
    """From 0 to 1: the share of a cell's surface on a membrane, lowered for an unusual volume.

    Volumes within a factor of 2 of the median cost nothing; a factor of 4 halves it.
    """
    if not (alive := volumes > 0).any():
        return np.zeros(len(alive))
    ratio = volumes.clip(1e-9) / np.median(volumes[alive])
    return np.asarray(support * np.minimum(2 * np.minimum(ratio, 1 / ratio), 1))
