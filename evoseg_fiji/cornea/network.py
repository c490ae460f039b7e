"""Runs the two small networks, which `cornea.training` made from generated images only."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from itertools import pairwise, product
from typing import Any, Literal

import numpy as np
from PIL import Image

from evoseg_fiji.core.model import Array

SIZE_BINS = 5.0 * 2.0 ** (np.arange(16) / 4)
"""The cell widths in pixels that the scout network tells apart."""

_BLOCK = 16  # the networks take sides that are multiples of this
_TILE, _OVERLAP = 1024, 80

Name = Literal["borders", "scout"]


def resize(image: Array, shape: tuple[int, ...]) -> Array:
    """A float32 image resampled to `shape`, without aliasing."""
    if image.shape == shape:
        return image
    return np.asarray(Image.fromarray(image).resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


def resize_nearest(image: Array, shape: tuple[int, ...]) -> Array:
    """Labels or a mask resampled to `shape`."""
    for axis, side in enumerate(shape):
        image = image.take(((np.arange(side) + 0.5) * image.shape[axis] / side).astype(int), axis)
    return image


def fitted_shape(shape: tuple[int, ...], zoom: float) -> tuple[int, ...]:
    """The shape nearest to `shape` times `zoom` that the networks take."""
    return tuple(max(round(side * zoom / _BLOCK), 1) * _BLOCK for side in shape)


def predict(name: Name, image: Array, poll: Callable[[], None] = lambda: None) -> Array:
    """A network's maps, (map, y, x), for a float32 image from 0 to 1 of a fitted shape.

    The scout's maps have one value for each block of 16 × 16 pixels. `poll` may raise to cancel.
    """
    count, step = (2 * len(SIZE_BINS), _BLOCK) if name == "scout" else (3, 1)
    maps = np.empty((count, image.shape[0] // step, image.shape[1] // step), np.float32)
    for rows, columns in product(*(_spans(side, step) for side in image.shape)):
        poll()
        source, kept, target = zip(rows, columns, strict=True)
        tile = np.ascontiguousarray(image[None, None, *source])
        maps[:, *target] = _session(name).run(None, {"image": tile})[0][0, :, *kept]
    return maps


def _spans(side: int, step: int) -> list[tuple[slice, slice, slice]]:
    """Overlapping tiles along one axis: the input, the output to keep, and where that goes."""
    cuts = np.linspace(0, side // _BLOCK, -(-side // _TILE) + 1).astype(int) * _BLOCK
    spans = []
    for start, stop in pairwise(cuts):
        first = max(start - _OVERLAP, 0)
        kept = slice((start - first) // step, (stop - first) // step)
        spans.append((slice(first, stop + _OVERLAP), kept, slice(start // step, stop // step)))
    return spans


@cache
def _session(name: Name) -> Any:
    import onnxruntime

    from evoseg_fiji.core.executor.resources import usable_cpus

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(usable_cpus(), 8)
    options.enable_mem_pattern = False  # it would keep a block of memory for each tile shape
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = (files("evoseg_fiji.cornea") / "weights" / f"{name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
