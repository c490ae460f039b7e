"""What `analyze_cornea` returns."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roifile import ImagejRoi

from evoseg_fiji.cornea import summary
from evoseg_fiji.cornea.field import Field
from evoseg_fiji.export.cornea import polygon_rois, write_field
from evoseg_fiji.export.report.cornea import field_thumbnail, write_pooled_report
from evoseg_fiji.export.windows.show import Shown, show_cornea
from evoseg_fiji.results.editing import CorneaEdits
from evoseg_fiji.results.saving import BaseResult


class CorneaResult(BaseResult):
    """The indices of one field, or of several pooled."""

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
        return summary.summary_row(self.record)

    def describe(self) -> str:
        return summary.describe(self.record)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.describe()}>"


class CorneaField(Field, CorneaEdits, CorneaResult):
    """The cells of one image of a cornea. Images are indexed (y, x)."""

    def rois(self) -> list[ImagejRoi]:
        """The polygons, named by label and coloured by corner count."""
        return polygon_rois(self)

    def show(self, ij: Any) -> Shown:
        """Open the polygons on the image, the labels and the table in the live Fiji `ij`."""
        return show_cornea(self, ij)

    def write(self, folder: Path) -> None:
        write_field(folder, self)


@dataclass(repr=False, eq=False)
class PooledCornea(CorneaResult):
    """Several fields of one cornea."""

    record: dict[str, Any]
    """The contents of `result.json`."""
    fields: tuple[CorneaField, ...] = ()
    """The fields' own results."""

    def write(self, folder: Path) -> None:
        thumbnails = {field.name: field_thumbnail(field) for field in self.fields}
        write_pooled_report(folder, self.record, thumbnails)

    def save(self, out: str | os.PathLike[str] | None = None, overwrite: bool = False) -> Path:
        """Save each field and the pool, as `CorneaField.save` does; returns the pool's folder."""
        for field in self.fields:
            field.save(out, overwrite)
        return super().save(out, overwrite)
