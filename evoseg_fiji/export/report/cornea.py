"""The one-page report of a cornea."""

from pathlib import Path
from typing import Any

import numpy as np

from evoseg_fiji.cornea.field import Field
from evoseg_fiji.export.report import cornea_overlay as overlay
from evoseg_fiji.export.report.charts import GREY, Chart, Series, histogram
from evoseg_fiji.export.report.page import picture, write_page


def write_field_report(path: Path, field: Field) -> None:
    """The indices, pictures and charts of one image."""
    record, longest, charts = field.record, max(field.image.shape), []
    if record["readable"]:
        column, unit = ("area_um2", "µm²") if record["pixel_size"] else ("area_px", "pixels")
        generation, mean, low, high = field.history.to_numpy().T
        curves = [Series(generation, end, colour=GREY) for end in (low, high)]
        charts = [
            _corner_chart(record),
            histogram("Cell areas", f"Area ({unit})", field.cells[column]),
            Chart(
                "Fitness: mean, and middle 80%",
                "Generation",
                "Fitness",
                [*curves, Series(generation, mean)],
            ),
        ]
    pictures = {
        "polygons": overlay.draw_overlay(field, min(1100 / longest, 2.5)),
        "sharp": overlay.draw_sharp_area(field, min(700 / longest, 2.5)),
    }
    _write(
        path, record, charts, {k: picture(np.asarray(v), lossy=True) for k, v in pictures.items()}
    )


def write_pooled_report(path: Path, record: dict[str, Any]) -> None:
    """The indices of several fields together, and of each."""
    charts = [_corner_chart(record)] if record["readable"] else []
    if record["density"] is not None:
        lower = [field["density_with_bare"] or np.nan for field in record["fields"]]
        series = [
            Series([1, len(lower)], [record["min_density"]] * 2, name="minimum", colour=GREY),
            Series(np.arange(len(lower)) + 1, lower, "dots"),
        ]
        charts.append(Chart("Density with bare patches", "Field", "Cells/mm²", series))
    _write(path, record, charts, None)


def _corner_chart(record: dict[str, Any]) -> Chart:
    bars = [
        Series([int(corners)], [cells], "bars", colour=_css(overlay.colour_of(int(corners))))
        for corners, cells in record["corner_counts"].items()
    ]
    return Chart("Corner counts", "Corners", "Cells", bars)


def _css(colour: tuple[int, int, int]) -> str:
    return "#" + bytes(colour).hex()


def _write(
    path: Path, record: dict[str, Any], charts: list[Chart], pictures: dict[str, str] | None
) -> None:
    write_page(
        path,
        "cornea.html",
        title=f"Corneal endothelium: {record['sample']}",
        r=record,
        charts=charts,
        pictures=pictures,
        colours={corners: _css(colour) for corners, colour in overlay.COLOURS.items()},
        bare_colour=_css(overlay.BARE),
        not_sharp_colour=_css(overlay.NOT_SHARP),
    )
