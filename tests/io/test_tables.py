import csv
import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.io import tables
from evoseg_fiji.io.tables import read_table, write_table

KNOWN = ("image", "pixel_size_um", "group")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "a.csv", KNOWN)


@pytest.mark.parametrize("seed", range(60))
def test_a_spreadsheets_habits_change_nothing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = ["007", "a, b; c.tif", 'é "1".png', "NA", "#1.tif"]
    sizes = rng.uniform(0.1, 9, 5).round(2)
    mark, margin = rng.choice([".", ","]), [""] * rng.integers(2)
    case = rng.choice([str.lower, str.upper, str.title])
    rows = [[case("image "), case("pixel size (um)"), "notes"]]
    for name, size in zip(names, sizes, strict=True):
        rows += [[name, str(size).replace(".", mark)], ["", "", ""], []][: rng.integers(1, 4)]
    rows = [["Image", "of 3 May; good, mostly"], []][: rng.integers(3)] + rows
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice([",", ";", "\t"]),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows(margin + row + margin for row in rows)
    table = read(tmp_path, text.getvalue(), rng.choice(["utf-8", "utf-8-sig"]))
    assert table.text("image") == names
    assert table.numbers("pixel_size_um").tolist() == sizes.tolist()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("image,pixel size µm\na,1.234", 1.234),
        ("image;pixel size µm\na;1,234", 1.234),
        ("image;pixel size µm\na;1.234\nb;0.5", 1.234),
        ("image;pixel size µm\na;1,5E-01", 0.15),
    ],
)
def test_the_decimal_mark_follows_the_tables_own_evidence(tmp_path, text, value):
    assert read(tmp_path, text).numbers("pixel_size_um")[0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image;pixel_size_um\na;0,5\nb;1.234", "line 3.*decimals or thousands"),
        ('image,pixel_size_um\na,"1,234"', "decimals or thousands"),
        ("image,pixel_size_um\n\na,0,5", "line 3.*more cells"),
        ("image,pixel_size_um,\na,0,5,", "more cells"),
        ("image,pixel_size_um\na,5 nm", "line 2.*'5 nm'"),
        ('image,pixel_size_um\n"a,1\nb,2\n', "quote"),
        ("image,Image\na,b", "two columns named image"),
        ("a.tif,0.5", "no header"),
        ("", "no header"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text).numbers("pixel_size_um")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(tmp_path, "image;pixel size (µm)\né.tif;2", encoding)


def test_every_column_is_kept_under_its_heading_as_written(tmp_path):
    table = read(tmp_path, "Image,CD4+,CD4-,Note,note,%\na.tif,1,2,3,4,5")
    assert table.headings == ["Image", "CD4+", "CD4-", "Note", "note", "%"]
    assert table.rows == [["a.tif", *"12345"]]


def test_a_workbook_gives_the_table_on_whichever_sheet_has_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("May")
    rows = [
        ["Image", "Pixel size (µm)", "Donor", "Day"],
        ["é.tif", 1.234, 12, datetime.date(2024, 5, 3)],
    ]
    for row in [["Title"], [], *rows, ["007", "big"]]:
        sheet.append([None, *row])
    sheet.merge_cells("D4:D5")
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx", KNOWN)
    assert table.rows[0] == ["", "é.tif", "1.234", "12", "2024-05-03"]
    assert table.text("donor") == ["12", "12"]
    with pytest.raises(InputError, match=r"row 5.*'big'"):
        table.numbers("pixel_size_um")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="sheets May and May Copy"):
        read_table(tmp_path / "a.xlsx", KNOWN)


def test_a_formulas_error_in_a_workbook_is_not_taken_for_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Image", "Pixel size (µm)"])
    book.active.append(["a.tif", "#DIV/0!"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="row 2: pixel_size_um is '#DIV/0!'"):
        read_table(tmp_path / "a.xlsx", KNOWN).numbers("pixel_size_um")


def test_text_that_imagej_saved_as_xls_is_read(tmp_path):
    (tmp_path / "Results.xls").write_text(" \tImage\n1\ta.tif\n")
    assert read_table(tmp_path / "Results.xls", KNOWN).text("image") == ["a.tif"]


def test_a_huge_table_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="too large"):
        read(tmp_path, "image\na.tif\nb.tif")


def test_names_are_not_written_as_formulas(tmp_path):
    names = ["=1+1", "@a", "-b", "+c", "d\re", "007", "-5", "+"]
    write_table(tmp_path / "a.csv", pd.DataFrame({"name": names, "x": -1.5}))
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["'=1+1", "'@a", "'-b", "'+c", "d\re", "007", "-5", "+"]
    assert {row["x"] for row in rows} == {"-1.5"}
