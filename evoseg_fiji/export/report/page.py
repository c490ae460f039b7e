"""What all reports share: one self-contained page, with its pictures inside it."""

import base64
import io
import math
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from evoseg_fiji.core.model import Array


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a file of `templates/` that extends `base.html`. Every value is escaped."""
    path.write_text(_environment().get_template(template).render(values), encoding="utf-8")


def picture(pixels: Array, *, lossy: bool = False, palette: Array | None = None) -> str:
    """An 8-bit grey, RGB or RGBA array as the `src` of an image. `lossy` suits photographs.

    With a `palette` of 8-bit RGBA rows, the pixels are indices into it.
    """
    buffer, image = io.BytesIO(), Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.tobytes(), "RGBA")
    if lossy:
        image.save(buffer, "jpeg", quality=88, subsampling=0)
    else:
        image.save(buffer, "png", compress_level=3)
    return f"data:image/{'jpeg' if lossy else 'png'};base64,{encode(buffer.getvalue())}"


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def number(value: object, digits: int = 3) -> str:
    """A value as a table shows it: significant digits, no exponent, and a dash if it is missing."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if not isinstance(value, Real):
        return "–" if value is None else str(value)
    if not math.isfinite(value):
        return "–"
    decimals = digits - 1 - math.floor(math.log10(abs(float(value)))) if value else 0
    return f"{float(value):,.{min(max(decimals, 0), 8)}f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evoseg_fiji.export.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment
