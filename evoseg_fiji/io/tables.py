"""Reads tables as Fiji and spreadsheets save them, and writes CSV in which names stay text."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.io.limits import MAX_TABLE_BYTES, check_limit
from evoseg_fiji.io.reading import import_extra, reading

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_HEADER_WITHIN = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


@dataclass(frozen=True)
class Table:
    """Cells as trimmed text, under names made by `column_name`."""

    name: str
    columns: dict[str, list[str]]
    lines: list[int]
    """Each row's line in the file, from 1."""
    delimiter: str = ","
    ungrouped: bool = False
    """Its writer is known never to separate thousands, so 1.234 and 1,234 are both decimals."""
    headings: list[str] = field(default_factory=list)
    """As written. `columns` lacks those with no letter or digit, and the second of two alike."""
    rows: list[list[str]] = field(default_factory=list)
    """Each row's cells, one for each of the `headings`."""
    row_word: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def where(self, row: int) -> str:
        """A row's place, for messages."""
        return f"{self.name}, {self.row_word} {self.lines[row]}"

    def text(self, column: str) -> list[str]:
        """A column as typed, so that 007 stays 007. An absent column is all empty."""
        return self.columns.get(column, [""] * len(self))

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column with decimal points or commas as numbers; NaN where it is empty or absent."""
        values = np.full(len(self), np.nan)
        cells = [cell.replace("−", "-") for cell in self.text(column)]
        marks = self._decimal_marks() if any(map(_MAYBE_THOUSANDS.fullmatch, cells)) else set()
        for row, cell in enumerate(cells):
            if cell.lower() in _MISSING:
                continue
            if not _NUMBER.fullmatch(cell):
                raise InputError(
                    f"{self.where(row)}: {column} is {cell!r}, which is not a plain number. Write "
                    "it with no unit and no thousands separator."
                )
            if _MAYBE_THOUSANDS.fullmatch(cell) and cell[-4] not in marks:
                raise InputError(
                    f"{self.where(row)}: {column} is {cell!r}, in which {cell[-4]!r} could mark "
                    "decimals or thousands. Use one decimal mark and no thousands separator."
                )
            values[row] = float(cell.replace(",", "."))
        return values

    def _decimal_marks(self) -> set[str]:
        """The marks that other cells prove to be decimal, or else the delimiter's usual one."""
        if self.ungrouped:
            return {".", ","}
        proven = {
            mark
            for cells in self.columns.values()
            for cell in cells
            for mark in ".,"
            if mark in cell and _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        }
        return proven or {"," if self.delimiter == ";" else "."}


def column_name(heading: str) -> str:
    """A heading in lower case with underscores: "Pixel size (µm)" becomes "pixel_size_um"."""
    heading = unicodedata.normalize("NFKC", heading).lower().replace("μ", "u")
    return "_".join(re.findall(r"[^\W_]+", heading))


def read_table(path: str | Path, known: Collection[str]) -> Table:
    """Read a table separated by commas, semicolons or tabs, or a workbook's sheet.

    The header is the first line with the most of the `known` column names, which also tells the
    delimiter. Titles above it, empty rows and comment lines that start with "# " are skipped.
    """
    path = Path(path)
    with reading(path, "a table"):
        size = path.stat().st_size
        check_limit(path.name, size, MAX_TABLE_BYTES, "bytes", "Check that it is the right file.")
        workbook = _is_workbook(path)
        try:
            text = _sheet_as_csv(path, known) if workbook else path.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV UTF-8.") from error
        delimiter, start, header = _find_header(path.name, text, known)
        rows, lines = _read_rows(path.name, text, delimiter, start, header)
    columns: dict[str, list[str]] = {}
    for place, name in enumerate(map(column_name, header)):
        if name in columns and name in known:
            raise InputError(f"{path.name} has two columns named {name}. Remove one.")
        if name:
            columns.setdefault(name, [row[place] for row in rows])
    return Table(
        path.name, columns, lines, delimiter, workbook, header, rows, "row" if workbook else "line"
    )


def _is_workbook(path: Path) -> bool:
    """ImageJ can save a table as text under the name Results.xls."""
    if path.suffix.lower() not in WORKBOOKS:
        return False
    with path.open("rb") as file:
        return b"\0" in file.read(512)


def _sheet_as_csv(path: Path, known: Collection[str]) -> str:
    """The visible sheet that has the most of the `known` column names."""
    calamine = import_extra("python_calamine", path)
    with path.open("rb") as file:
        book = calamine.load_workbook(file)
    sheets = {
        sheet.name: _sheet_rows(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
        for sheet in book.sheets_metadata
        if sheet.visible == calamine.SheetVisibleEnum.Visible
    }
    scores = {
        name: max((_score(row, known) for row in rows[:_HEADER_WITHIN]), default=0)
        for name, rows in sheets.items()
    }
    best, *equal = [name for name, score in scores.items() if score == max(scores.values())]
    if equal and scores[best]:
        raise InputError(
            f"{path.name} has such a table on the sheets {best} and {equal[0]}. Hide or remove one."
        )
    text = io.StringIO()
    csv.writer(text).writerows([cell.replace("\n", " ") for cell in row] for row in sheets[best])
    return text.getvalue()


def _sheet_rows(sheet: Any) -> list[list[str]]:
    """A sheet's cells as text. A cell that is merged over several rows counts for each."""

    def text(cell: Any) -> str:
        shown = str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value
        return shown.removesuffix(".0") if isinstance(cell, float) else shown

    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(text, row)) for row in cells]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _score(headings: list[str], known: Collection[str]) -> int:
    return len(set(map(column_name, headings)).intersection(known))


def _read_rows(
    name: str, text: str, delimiter: str, start: int, header: list[str]
) -> tuple[list[list[str]], list[int]]:
    """The rows after line `start`, filled to the header's width, and their lines."""
    width = max(k for k, column in enumerate(header) if column) + 1
    body = islice(io.StringIO(text), start, None)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, lines, line = [], [], start
    try:
        for cells in reader:
            line = start + reader.line_num
            cells = [cell.strip() for cell in cells]
            if not any(cells) or (width > 1 and cells[0].startswith("# ") and not any(cells[1:])):
                continue
            if len(cells) > len(header) and any(cells[width:]):
                raise InputError(
                    f"{name}, line {line}: there are more cells than column names. Put quotes "
                    f"around values that contain {delimiter!r}."
                )
            rows.append((cells + [""] * len(header))[: len(header)])
            lines.append(line)
    except csv.Error as error:
        raise InputError(f"{name}, after line {line}: check the quote marks ({error}).") from error
    return rows, lines


def _find_header(name: str, text: str, known: Collection[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line and its headings."""
    candidates = [
        (
            delimiter,
            number,
            [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))],
        )
        for number, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1)
        for delimiter in sorted(",;\t", key=line.count, reverse=True)
    ]
    scores = [_score(header, known) for _, _, header in candidates]
    if not any(scores):
        found = max(
            (header for _, _, header in candidates), key=lambda h: sum(map(bool, h)), default=[]
        )
        raise InputError(
            f"{name} has no header row that names columns such as {', '.join(islice(known, 4))}. "
            f"The columns found are: {textwrap.shorten(', '.join(found), 300) or 'none'}."
        )
    return candidates[scores.index(max(scores))]


def write_table(path: str | Path, table: pd.DataFrame) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.rename(columns=as_text)
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = pd.Series(map(as_text, table[name]), table.index, dtype=object)
    table.to_csv(path, index=False, lineterminator="\r\n", errors="backslashreplace")


def as_text(cell: object) -> object:
    """A cell for a CSV file, with an apostrophe if a spreadsheet would run it as a formula."""
    text = str(cell) if isinstance(cell, Path) else cell
    if not isinstance(text, str) or text in ("+", "-") or _NUMBER.fullmatch(text):
        return text
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
