"""What the cornea workflow returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from roifile import ImagejRoi

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.export.output import save_result
from evoseg_fiji.export.report import cornea as report
from evoseg_fiji.export.report.cornea_overlay import colour_of, draw_overlay
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.io.planes import Plane
from evoseg_fiji.io.rois import polygon_roi, write_rois
from evoseg_fiji.io.tables import write_table

_SUMMARY = [
    "readable",
    "verdict",
    "density",
    "density_interval",
    "density_with_bare",
    "density_with_bare_interval",
    "bare_percent",
    "cells",
    "counted_area_mm2",
    "mean_area_um2",
    "mean_area_px",
    "cv_percent",
    "hexagonality_percent",
    "pixel_size",
    "reason",
]


@dataclass(frozen=True, repr=False, eq=False)
class CorneaResult(ABC):
    """The indices of one field, or of several pooled."""

    record: dict[str, Any]
    """The contents of `result.json`."""

    @property
    def name(self) -> str:
        return str(self.record["sample"])

    @property
    def readable(self) -> bool:
        return bool(self.record["readable"])

    @property
    def density(self) -> float | None:
        """Cells/mm² of the counted cells. None if unreadable, or without a pixel size."""
        density: float | None = self.record["density"]
        return density

    @property
    def verdict(self) -> str:
        """`above`, `below` or `undecided`: the density with bare patches against the minimum."""
        return str(self.record["verdict"])

    def summary(self) -> dict[str, Any]:
        """The row of `summary.csv`."""
        row: dict[str, Any] = {}
        for name in _SUMMARY:
            if name.endswith("_interval"):
                ends = (name.replace("interval", end) for end in ("low", "high"))
                row |= dict(zip(ends, self.record[name] or (None, None), strict=True))
            else:
                row[name] = self.record[name]
        return row

    def describe(self) -> str:
        """The result in one line."""
        record = self.record
        if not self.readable:
            return "unreadable, so there is no density"
        parts = [f"{record['cells']:,} cells"]
        if self.density is not None:
            parts.append(f"{self.density:,.0f} cells/mm²")
            if record["bare_percent"] >= 0.05:
                parts.append(f"{record['density_with_bare']:,.0f} with bare patches")
        parts += [
            f"CV {record['cv_percent']:.0f}%",
            f"{record['hexagonality_percent']:.0f}% hexagons",
        ]
        if (reference := record.get("reference")) and reference["judged"]:
            shares = (
                reference[f"{kind}_percent"] for kind in ("exact", "within_one", "always_six")
            )
            parts.append("corners {:.1f}% exact, {:.1f}% ±1 (always 6: {:.1f}%)".format(*shares))
        return f"{', '.join(parts)}; {self.verdict}: {record['reason']}"

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Write every file but `result.json` into an empty folder."""

    def save(self, out: str | Path, overwrite: bool = False) -> Path:
        """Write all files into `out/<name>/`, and return that folder."""
        return save_result(self, Path(out) / self.name, overwrite=overwrite)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.describe()}>"


@dataclass(frozen=True, repr=False, eq=False)
class CorneaField(CorneaResult):
    """The cells of one image. Images are indexed (y, x)."""

    plane: Plane
    """The image as it was read."""
    image: Array
    """The intensity, stretched to 8 bits for display."""
    labels: Array
    """The counted cells, numbered from 1."""
    cells: pd.DataFrame
    """One row per counted cell: `label`, `corners`, `neighbours`, then the measures."""
    polygons: list[Array]
    """Each row's (y, x) corners, with pixel centres at whole numbers."""
    sharp: Array
    bare: Array
    history: pd.DataFrame
    """One row per generation: the mean and the 10th and 90th percentile of the cells' fitness."""
    regions: Array | None = None
    guttae: Array | None = None

    def rois(self) -> list[ImagejRoi]:
        """The polygons, named by label and coloured by corner count."""
        rois = []
        for label, corners in zip(self.cells["label"], self.polygons, strict=True):
            rois.append(polygon_roi(corners, f"cell-{label:05d}"))
            rois[-1].stroke_color = bytes((255, *colour_of(len(corners))))
        return rois

    def show(self, ij: Any) -> Any:
        """Open the polygons on the image, the labels and the table in the live Fiji `ij`."""
        from evoseg_fiji.export.windows.show import show_cornea

        return show_cornea(self, ij)

    def write(self, folder: Path) -> None:
        write_labels(folder / "labels.tif", Stack(self.labels, 1.0, self.record["pixel_size"]))
        write_table(folder / "cells.csv", self.cells)
        write_rois(folder / "polygons.zip", self.rois())
        draw_overlay(self).save(folder / "overlay.png", compress_level=1)
        report.write_field_report(folder / "report.html", self)


@dataclass(frozen=True, repr=False, eq=False)
class PooledCornea(CorneaResult):
    """Several fields of one cornea."""

    fields: tuple[CorneaField, ...] = ()
    """Empty if the pool was made from stored records."""

    def write(self, folder: Path) -> None:
        report.write_pooled_report(folder / "report.html", self.record)

    def save(self, out: str | Path, overwrite: bool = False) -> Path:
        """Write each field's folder and the pool's into `out`, and return the pool's."""
        for field in self.fields:
            field.save(out, overwrite)
        return super().save(out, overwrite)
