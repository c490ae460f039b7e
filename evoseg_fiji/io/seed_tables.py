"""What the columns of a seed table mean."""

from dataclasses import replace

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Seeds
from evoseg_fiji.core.options import option
from evoseg_fiji.io.calibration import microns_per
from evoseg_fiji.io.images import FileStack
from evoseg_fiji.io.seed_dialects import in_plain_columns
from evoseg_fiji.io.tables import Table

_QUANTITIES = ("x", "y", "z", "radius")
_VOXEL_UNITS = ("px", "pixel", "pixels", "voxel", "voxels")
_SUMMARIES = {"total", "sum", "mean", "average", "sd", "min", "max"}
"""What spreadsheets and Fiji's Summarize call the rows that they add."""
_UNITS = (*_VOXEL_UNITS, "nm", "um", "micron", "microns", "mm")
COLUMNS = (
    *_QUANTITIES,
    "slice",
    "axis_0",
    "axis_1",
    "axis_2",
    *(f"{q}_{unit}" for q in _QUANTITIES for unit in _UNITS),
)


def seeds_from_table(table: Table, stack: FileStack, units: str | None) -> tuple[Seeds, Array]:
    """The seeds in voxels, and the table's row of each."""
    sums = [any(cell.lower() in _SUMMARIES for cell in row) for row in table.rows]
    plain = in_plain_columns(table, stack)
    units = None if "slice" in table and plain is not table else units  # Cell Counter's are pixels
    table, fiji = plain, "slice" in plain
    table = replace(table, ungrouped=fiji or table.ungrouped)
    width = _fiji_pixel_width(table, stack, units) if fiji or units == "calibrated" else 1.0
    depth = width * stack.z_scale if units == "calibrated" else 1.0
    y, x = (_in_voxels(table, axis, stack, width) for axis in "yx")
    z = table.numbers("slice") - 1 if fiji else _in_voxels(table, "z", stack, depth)
    radii = _in_voxels(table, "radius", stack, width)
    if fiji:
        # Fiji measures an area's centroid from the pixel's corner, and a point from its centre.
        area = np.nan_to_num(table.numbers("area")) / width**2
        x, y = x - 0.5 * (area > 0), y - 0.5 * (area > 0)
        radii = np.where(np.isnan(radii) & (area > 0), np.sqrt(np.abs(area) / np.pi), radii)
    wanted = ~np.array(sums or [False] * len(table), bool)
    for name, values in (("x", x), ("y", y), ("Slice" if fiji else "z", z)):
        if (missing := np.isnan(values) & wanted).any():
            row = int(np.argmax(missing))
            raise InputError(
                f"{table.where(row)}: the seed has no {name}. Fill it in or delete it."
            )
    frames = np.nan_to_num(table.numbers("frame")) if stack.frames > 1 else np.zeros(len(table))
    rows = np.flatnonzero(stack.in_frame(table.name, frames * wanted) & wanted)
    return Seeds(np.column_stack([z, y, x]), radii).take(rows), rows


def _fiji_pixel_width(table: Table, stack: FileStack, units: str | None) -> float:
    """The width of a pixel in the unit of the columns that name none."""
    width = stack.fiji_pixel_width or stack.pixel_size
    if units == "pixels" or "x" not in table:
        return 1.0
    if units is None and width not in (None, 1):
        raise InputError(
            f"{table.name} is a Fiji Results table and the image is calibrated, so X and Y may be "
            f"in pixels or in calibrated units. Set {option('seed_units')} to pixels or "
            "calibrated; Fiji measures a calibrated image in the latter."
        )
    if units == "calibrated" and width is None:
        raise InputError(f"{table.name} is in calibrated units, so give {option('pixel_size')}.")
    return width or 1.0


def _in_voxels(table: Table, quantity: str, stack: FileStack, voxel: float) -> Array:
    """A quantity from its column in voxels, or else from one in physical units.

    `voxel` is the size of a voxel in the column that names no unit.
    """
    stretch = stack.z_scale if quantity == "z" else 1.0
    if quantity in table:
        return table.numbers(quantity) / voxel
    for unit in _UNITS:
        if (column := f"{quantity}_{unit}") not in table:
            continue
        if (microns := microns_per(unit)) is None:
            return table.numbers(column)
        if stack.pixel_size is None:
            raise InputError(
                f"{table.name} gives {column}, but the image's pixel size is unknown. Give "
                f"{option('pixel_size')}."
            )
        return np.round(table.numbers(column) * microns / (stack.pixel_size * stretch), 6)
    if quantity == "radius" and not any(name.startswith("radius_") for name in table.columns):
        return np.full(len(table), np.nan)
    raise InputError(
        f"{table.name} has no column {quantity}; it has "
        f"{', '.join(filter(None, table.headings or table.columns))}. Seeds need x, y and z in "
        "voxels, or x_um, y_um and z_um, or Fiji's X, Y and Slice (tick Centroid and Stack "
        "position in Analyze > Set Measurements)."
    )
