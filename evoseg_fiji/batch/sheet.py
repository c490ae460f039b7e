"""Sample sheets: a row for each image, with its files, its own settings and its group."""

import difflib
import math
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, get_origin

from evoseg_fiji.batch.settings_file import field_types, updated
from evoseg_fiji.batch.workflows import Workflow
from evoseg_fiji.errors import InputError
from evoseg_fiji.io.tables import Table, read_table

_OTHER_HEADINGS = {
    "image": ("images", "file", "filename", "file_name", "path", "image_file", "image_path"),
    "seeds": ("seed_file", "seeds_file", "seeds_path"),
    "pixel_size": ("pixel_size_um", "pixel_width", "pixel_width_um", "um_per_pixel", "um_px"),
    "d0": ("d_0",),
    "pressure": ("f_pressure",),
    "cornea_id": ("cornea",),
}
_CALIBRATION_WORDS = {"calibration", "voxel", "pixel", "spacing", "scale", "resolution"}


@dataclass(frozen=True)
class Entry:
    """An image as the user named it."""

    files: dict[str, Path]
    settings: Any
    name: str = ""
    columns: dict[str, str] | None = None


def read_sheet(path: Path, workflow: Workflow, settings: Any) -> list[Entry]:
    """The sheet's rows. Paths start from its folder, and an empty cell keeps `settings`' value."""
    kinds = {
        name: kind
        for name, kind in field_types(type(settings)).items()
        if kind in (int, float, bool) or get_origin(kind) is Literal
    }
    roles = ["image", *workflow.inputs]
    known = [*roles, "name", "group", "cornea_id", *kinds]
    table = _with_our_headings(path, known)
    if "image" not in table or not len(table):
        raise InputError(f"{path} needs a column named image, with a file in each row.")
    files = {role: table.text(role) for role in roles}
    values = {name: _values(table, name, kinds[name]) for name in kinds if name in table}
    names = table.text("name")
    copied = {c: table.text(c) for c in table.columns if c not in (*roles, "name", *kinds)}

    entries = []
    for row in range(len(table)):
        try:
            if not files["image"][row]:
                raise InputError("the image is missing. Name one, or delete the row.")
            own = {name: cells[row] for name, cells in values.items() if cells[row] is not None}
            paths = {role: _path(path, cells[row]) for role, cells in files.items() if cells[row]}
            columns = {column: cells[row] for column, cells in copied.items()}
            entries.append(Entry(paths, updated(settings, own), names[row], columns))
        except InputError as error:
            raise InputError(f"{table.where(row)}: {error}") from None
    return entries


def _with_our_headings(path: Path, known: list[str]) -> Table:
    """The table, with headings such as "Pixel size (µm)" or "ZScale" as we spell them.

    A heading that only resembles ours is refused: passing it over would change results unseen.
    """
    spellings = {
        spelling: name
        for name in known
        for spelling in (name, name.replace("_", ""), *_OTHER_HEADINGS.get(name, ()))
    }
    table = read_table(path, [*known, *spellings])
    columns: dict[str, list[str]] = {}
    for heading, cells in table.columns.items():
        name = (
            heading if spellings.get(heading) in table.columns else spellings.get(heading, heading)
        )
        if name in columns:
            raise InputError(f"{path.name} has two columns for {name}. Remove one.")
        columns[name] = cells
    absent = [name for name in known if name not in columns and name not in ("name", "group")]
    for heading in columns.keys() - set(known):
        words = set(heading.split("_"))
        meant = difflib.get_close_matches(heading, absent, cutoff=0.8)
        meant = meant or [name for name in absent if words >= set(name.split("_"))]
        if words & _CALIBRATION_WORDS:
            meant = meant or [name for name in absent if name in ("pixel_size", "z_scale")]
        if meant:
            raise InputError(
                f"{path.name} has a column named {heading}. If it means {' or '.join(meant)}, name "
                "it so (pixel_size is in µm); if it is only a note, give it an unrelated name."
            )
    return replace(table, columns=columns)


def _values(table: Table, name: str, kind: Any) -> list[Any]:
    """A column as plain values, with None for an empty cell."""
    if kind in (int, float):
        return [None if math.isnan(number) else number for number in table.numbers(name).tolist()]
    words: dict[str, Any] = {"": None}
    if kind is bool:
        words |= {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    return [words.get(cell.lower(), cell.lower()) for cell in table.text(name)]


def _path(sheet: Path, cell: str) -> Path:
    """A sheet is often typed on Windows and run on Linux."""
    return sheet.parent / Path(PureWindowsPath(cell).as_posix()).expanduser()
