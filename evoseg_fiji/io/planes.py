"""Reads 2D images with all their bits, and with a pixel size only if it can be believed."""

from dataclasses import dataclass, replace
from typing import Any

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.io import pixels
from evoseg_fiji.io.calibration import Calibration, check_positive

COARSEST_PIXEL = 20.0
"""In µm. One such pixel would cover a whole cell, so a file that states more is wrong."""
_GIVEN = "given by the user"


@dataclass(frozen=True)
class Plane:
    """A 2D image."""

    data: Array
    """Indexed (y, x), or (y, x, 3) for red, green and blue that differ; in the file's type."""
    pixel_size: float | None
    """In µm."""
    scale_source: str
    """Where the pixel size came from, or why there is none, as a phrase for the report."""
    name: str = "image"


def read_plane(source: Any, *, pixel_size: float | None = None, blank_ok: bool = False) -> Plane:
    """Read a file, an array, an xarray or a `Plane`. `pixel_size`, in µm, replaces the file's own.

    A palette is applied and alpha is dropped. A blank image is an error unless `blank_ok`.
    """
    check_positive(pixel_size, "--pixel-size")
    if isinstance(source, Plane):
        given = replace(source, pixel_size=pixel_size, scale_source=_GIVEN)
        return source if pixel_size in (None, source.pixel_size) else given
    with pixels.open_source(source, planar=True) as opened:
        planes = opened.size("Z") * opened.size("Q") * opened.size("T")
        if planes > 1:
            raise InputError(
                f"{opened.name} is a stack of {planes} planes, and one 2D image is needed. Save "
                "the sharpest plane by itself."
            )
        if opened.size("C") not in (1, 3):  # Fiji holds 16-bit RGB as three channels
            raise InputError(
                f"{opened.name} has {opened.size('C')} channels. Save the one that shows the "
                "cells by itself."
            )
        data = pixels.colours(opened, pixels.without_alpha(opened, pixels.load(opened, {})))[0]
    pixels.check_intensities(opened.name, data, blank_ok=blank_ok)
    if (data[..., 1:] == data[..., :1]).all():
        data = data[..., 0]
    origin = _GIVEN
    if pixel_size is None:
        pixel_size, origin = _believed(opened.name, opened.calibration)
    return Plane(pixels.native(data), pixel_size, origin, pixels.result_name(source, opened))


def _believed(name: str, stated: Calibration) -> tuple[float | None, str]:
    if stated.pixel_size is not None and stated.pixel_size <= COARSEST_PIXEL:
        stated.check_square(name)
        return stated.pixel_size, stated.origin
    if stated.width is None or stated.unit in (None, "pixel", "pixels"):
        return None, "not stated in the file"
    return None, f"not known: the file's {stated.width:.4g} {stated.unit} is no microscope's scale"
