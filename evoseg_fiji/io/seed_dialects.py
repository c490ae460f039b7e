"""Turns the point files of napari and of Fiji's Cell Counter into tables of x, y and z."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.io.images import FileStack
from evoseg_fiji.io.limits import MAX_TABLE_BYTES, check_limit
from evoseg_fiji.io.reading import reading
from evoseg_fiji.io.tables import Table


def read_cell_counter(path: Path) -> Table:
    """The markers of all types in Cell Counter's XML, as its Measure button lists them."""
    with reading(path, "Cell Counter's markers"):
        size = path.stat().st_size
        check_limit(path.name, size, MAX_TABLE_BYTES, "bytes", "Check that it is the right file.")
        # Cell Counter does not escape the & or < in the names of the image and the types.
        root = ElementTree.fromstring(
            re.sub(rb"<(Image_Filename|Name)>.*?</\1>", b"", path.read_bytes())
        )
    if root.tag != "CellCounter_Marker_File":
        raise InputError(f"{path.name} is not from Cell Counter. Save it with Save Markers.")
    markers = list(root.iter("Marker"))
    tags = {"x": "MarkerX", "y": "MarkerY", "slice": "MarkerZ", "type": "Type", "value": "Value"}
    columns = {key: [m.findtext(tag, "").strip() for m in markers] for key, tag in tags.items()}
    return Table(path.name, columns, list(range(1, len(markers) + 1)), row_word="marker")


def in_plain_columns(table: Table, stack: FileStack) -> Table:
    """`table` with the columns x, y, z and frame, if it is in another program's dialect."""
    if "axis_0" in table and "x" not in table:
        columns = _napari(table, stack)
    elif {"type", "slice", "value", "x", "y"} <= table.columns.keys():
        columns = _cell_counter(table, stack)
    else:
        return table
    text = {name: [str(value) for value in values.tolist()] for name, values in columns.items()}
    kept = {name: table.columns[name] for name in ("label", "radius") if name in table}
    return replace(table, columns=kept | text, ungrouped=True)


def _napari(table: Table, stack: FileStack) -> dict[str, Array]:
    """napari numbers the axes of the image as it shows it, which is the order in the file."""
    if "vertex_index" in table:
        raise InputError(f"{table.name} holds napari's shapes. Save a points layer.")
    count = sum(f"axis_{k}" in table for k in range(9))
    axes = next(
        (a for a in ("ZYX", stack.axes, stack.axes.replace("C", "")) if len(a) == count), ""
    )
    if not axes:
        raise InputError(
            f"The points in {table.name} have {count} axes, and the image has {len(stack.axes)}. "
            "Set them in napari on the stack itself."
        )
    table = replace(table, ungrouped=True)
    values = {axis.lower(): table.numbers(f"axis_{k}") for k, axis in enumerate(axes)}
    frames = {"frame": values["t"].round() + 1} if "t" in values else {}
    return {axis: values[axis] for axis in "xyz"} | frames


def _cell_counter(table: Table, stack: FileStack) -> dict[str, Array]:
    """X and Y are always pixels, and Slice counts planes through channels, slices and frames."""
    if "z_pos" in table:
        z, frame = table.numbers("z_pos") - 1, table.numbers("t_pos")
    else:
        planes = table.numbers("slice")
        if stack.channels > 1 and not (planes > len(stack.data)).any():
            raise InputError(
                f"{table.name} gives plane numbers that may or may not count the image's "
                f"{stack.channels} channels. Press Measure in Cell Counter and give that table, "
                "which has the column Z-pos."
            )
        z = (planes - 1) // stack.channels
        frame, z = np.divmod(z, len(stack.data)) if stack.frames > 1 else (0 * z, z)
        frame += 1
    return {"x": table.numbers("x"), "y": table.numbers("y"), "z": z, "frame": frame}
