"""What stacks and planes share: opening any source, picking a channel and frame, and checks."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from evoseg_fiji.errors import InputError
from evoseg_fiji.io.folders import image_name, is_folder, open_folder
from evoseg_fiji.io.formats import open_file
from evoseg_fiji.io.limits import MAX_PIXELS, MAX_VOXELS, check_limit
from evoseg_fiji.io.source import Source, array_source
from evoseg_fiji.model import Array


def open_source(image: Any, *, planar: bool = False) -> AbstractContextManager[Source]:
    """Open a file, a folder of planes, an array or an xarray."""
    if isinstance(image, Source):
        return nullcontext(image)
    if not isinstance(image, str | os.PathLike):
        return nullcontext(array_source(image, planar=planar))
    path = Path(image)
    return open_folder(path) if is_folder(path) else open_file(path)


def result_name(image: Any, source: Source) -> str:
    """What results made from this image are called."""
    return image_name(Path(image)) if isinstance(image, str | os.PathLike) else source.name


def pick(source: Source, count: int, number: int | None, what: str, purpose: str = "") -> int:
    """The 0-based index of the channel or frame that the user chose, counting from 1."""
    if number is None and count > 1:
        raise InputError(
            f"{source.name} has {count} {what}s. Say which one {purpose or 'to use'} with "
            f"--{what} (1 to {count})."
        )
    if number is not None and not 1 <= number <= count:
        raise InputError(
            f"{source.name} has no {what} {number}: it has {count}, and {what}s count from 1."
        )
    return (number or 1) - 1


def load(source: Source, picks: dict[str, int]) -> Array:
    """The pixels as (z, y, x, colour), without alpha. An unpicked C axis counts as colour."""
    axes = source.axes
    if source.size("Z") == 1 and sum(a == "Q" and n > 1 for a, n in _lengths(source)) == 1:
        axes = axes.replace("Q", "Z")
    if "C" not in picks and source.size("S") == 1:
        axes = axes.replace("C", "S")
    for axis, length in zip(axes, source.shape, strict=True):
        if length > 1 and axis not in "ZYXS" and axis not in picks:
            raise InputError(
                f"{source.name} has the shape {source.shape}, and its axis of length {length} is "
                "not marked as slices, channels or frames. Save one position of it as a "
                "hyperstack in Fiji."
            )
    if 0 in source.shape or source.dtype.kind not in "buif":
        raise InputError(f"{source.name} holds no intensities ({source.dtype}, {source.shape}).")
    pixels = source.size("Y") * source.size("X")
    voxels = pixels * source.size("Z") * source.size("Q")
    fix = "Crop it or scale it down."
    check_limit(source.name, pixels, MAX_PIXELS, "pixels in a plane", fix)
    check_limit(source.name, voxels, MAX_VOXELS, "voxels", fix)

    whole = [axis in "ZYXS" for axis in axes]
    index = tuple(slice(None) if w else picks.get(a, 0) for a, w in zip(axes, whole, strict=True))
    data = source.load(index)
    kept = [axis for axis in axes if axis in "ZYXS"]
    order = np.argsort(["ZYXS".index(axis) for axis in kept])
    shape = (voxels // pixels, source.size("Y"), source.size("X"), -1)
    data = data.transpose(order).reshape(shape)
    if source.size("S") in (2, 4):
        data = data[..., :-1]
    return data


def _lengths(source: Source) -> list[tuple[str, int]]:
    return list(zip(source.axes, source.shape, strict=True))


def colours(source: Source, data: Array) -> Array:
    """Replace palette indices by the colours they stand for."""
    return data if source.palette is None else source.palette[data[..., 0].astype(np.intp)]


def native(data: Array) -> Array:
    """Contiguous, and of a type that compiled code accepts."""
    dtype = {"b1": "u1", "f2": "f4"}.get(data.dtype.str[1:], data.dtype.str[1:])
    return np.ascontiguousarray(data, dtype)


def check_intensities(name: str, data: Array, *, blank_ok: bool = False) -> None:
    """Refuse NaNs, infinities and an image of one value."""
    low, high = data.min(), data.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError(
            f"{name} has NaN or infinite values. Replace them, for instance with Fiji's "
            "Process > Noise > Remove NaNs."
        )
    if low == high and not blank_ok:
        raise InputError(f"{name} is blank: every value is {low}. Check the file and the channel.")
