"""Runs the two small networks, which `cornea.training` made from generated images only."""

from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from PIL import Image

from evoseg_fiji.model import Array

SIZE_BINS = 5.0 * 2.0 ** (np.arange(16) / 4)
"""The cell widths in pixels that the scout network tells apart."""

_BLOCK = 16  # the networks take sides that are multiples of this
_TILE, _OVERLAP = 1024, 80

Name = Literal["borders", "scout"]


def resize(image: Array, shape: tuple[int, ...]) -> Array:
    """A float32 image resampled to `shape`, without aliasing."""
    if image.shape == shape:
        return image
    return np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling.BICUBIC))


def resize_nearest(image: Array, shape: tuple[int, ...]) -> Array:
    """Labels or a mask resampled to `shape`."""
    for axis, side in enumerate(shape):
        image = image.take(((np.arange(side) + 0.5) * image.shape[axis] / side).astype(int), axis)
    return image


def fitted_shape(shape: tuple[int, ...], zoom: float) -> tuple[int, ...]:
    """The shape nearest to `shape` times `zoom` that the networks take."""
    return tuple(max(round(side * zoom / _BLOCK), 1) * _BLOCK for side in shape)


def predict(name: Name, image: Array) -> Array:
    """A network's maps, (map, y, x), for a float32 image from 0 to 1 of a fitted shape.

    The scout's maps have one value for each block of 16 × 16 pixels.
    """
    step = _BLOCK if name == "scout" else 1
    rows = []
    for outer_y, inner_y in _spans(image.shape[0], step):
        row = []
        for outer_x, inner_x in _spans(image.shape[1], step):
            tile = np.ascontiguousarray(image[None, None, outer_y, outer_x])
            row.append(_session(name).run(None, {"image": tile})[0][0, :, inner_y, inner_x])
        rows.append(row)
    return np.block(rows)


def _spans(side: int, step: int) -> list[tuple[slice, slice]]:
    """Overlapping tiles along one axis, and the part of each tile's output to keep."""
    cuts = np.linspace(0, side // _BLOCK, -(-side // _TILE) + 1).astype(int) * _BLOCK
    spans = []
    for start, stop in pairwise(cuts):
        first = max(start - _OVERLAP, 0)
        kept = slice((start - first) // step, (stop - first) // step)
        spans.append((slice(first, stop + _OVERLAP), kept))
    return spans


@cache
def _session(name: Name) -> Any:
    import onnxruntime

    from evoseg_fiji.execution.resources import usable_cpus

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(usable_cpus(), 8)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = (files("evoseg_fiji.cornea") / "weights" / f"{name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
