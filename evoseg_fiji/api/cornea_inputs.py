"""The optional inputs of an analysis, checked against the image."""

from pathlib import Path
from typing import Any

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.io.images import read_label_array
from evoseg_fiji.io.rois import read_mask, read_points


def load_region(roi: Any, shape: tuple[int, ...]) -> Array | None:
    """A mask, from area ROIs in a file or from an array."""
    if roi is None:
        return None
    mask = read_mask(roi, shape) if isinstance(roi, str | Path) else np.asarray(roi, bool)
    _check_shape("The ROI's mask", mask, shape)
    if not mask.any():
        raise InputError("The ROI covers no pixel of the image. Was it drawn on another image?")
    return mask


def load_points(source: Any, shape: tuple[int, ...], purpose: str) -> Array:
    """Whole (y, x) pixels, from point ROIs in a file or from an array."""
    if isinstance(source, str | Path):
        source = read_points(source)
    points = np.asarray([] if source is None else source, float)
    if points.size and points.shape[1:] != (2,):
        raise InputError(f"Give the cells to {purpose} as point ROIs, or as rows of y, x.")
    points = np.floor(points.reshape(-1, 2) + 0.5)
    if not ((points >= 0) & (points < shape)).all():
        raise InputError(
            f"A point of the cells to {purpose} lies outside the image. Were the points set on "
            "another image?"
        )
    return np.asarray(points, int)


def load_reference(truth: Any, shape: tuple[int, ...]) -> Array | None:
    """Reference labels, from a file or an array."""
    if truth is None:
        return None
    labels = read_label_array(truth)
    _check_shape("The reference label image", labels, shape)
    return labels


def _check_shape(what: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        sizes = [" × ".join(map(str, sides[::-1])) for sides in (array.shape, shape)]
        raise InputError(f"{what} is {sizes[0]} pixels, but the image is {sizes[1]}.")
