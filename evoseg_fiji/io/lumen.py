"""Reads where the user has marked the lumen: as a mask, a dab or a few points."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.io.folders import is_image
from evoseg_fiji.io.images import read_label_array
from evoseg_fiji.io.seeds import read_seeds


def read_lumen(
    source: Any, stack: Stack, frame: int | None = None, units: str | None = None
) -> Array:
    """A boolean mask in the shape of `stack`, in which a point is one voxel.

    Parameters
    ----------
    source
        An image that is above 0 in the lumen, or points in any form that `read_seeds` takes.
    stack
        The image or labels that it belongs to.
    frame
        The frame of a film of masks, from 1.
    units
        As for `read_seeds`.
    """
    shape = stack.data.shape
    if isinstance(source, str | os.PathLike):
        points = not is_image(Path(source))
    else:
        points = np.ndim(source) in (1, 2) and np.shape(source)[-1] <= 8
    if points:
        mask = np.zeros(shape, bool)
        centres = read_seeds(source, stack, units=units).centres
        mask[tuple(np.floor(centres + 0.5).astype(int).T)] = True
        return mask
    mask = read_label_array(source, frame) > 0
    if mask.shape != shape:
        raise InputError(
            f"The lumen mask has the shape {mask.shape} and the image {shape}. Give one of the "
            "same stack."
        )
    if mask.all() or not mask.any():
        raise InputError(
            f"The lumen mask is {'above 0' if mask.any() else '0'} everywhere. Make it 0, and "
            "higher in the lumen."
        )
    return mask
