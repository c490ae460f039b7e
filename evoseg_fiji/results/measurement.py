"""What `measure` returns."""

from pathlib import Path
from typing import Any

import pandas as pd

from evoseg_fiji.export.meshes import write_meshes
from evoseg_fiji.export.output import save_result
from evoseg_fiji.export.report.measurement import write_measurement_report
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.io.tables import write_table
from evoseg_fiji.tissue.measuring import Measured
from evoseg_fiji.tissue.measuring.cells import single_figures


class Measurement(Measured):
    """The measures of one label image."""

    @property
    def cells(self) -> pd.DataFrame:
        return self.measures.cells

    def summary(self) -> dict[str, Any]:
        return single_figures(self.measures.tissue)

    def describe(self) -> str:
        """The main figures and any notes, as one line."""
        tissue = self.measures.tissue
        unit = "µm" if self.labels.pixel_size else "pixels, as the pixel size is unknown"
        sentences = [f"{tissue['cells']} cells, measured in {unit}."]
        if tissue.get("interior_cells"):
            sentences.append(
                f"{tissue['scutoid_share']:.0%} of the layer's {tissue['interior_cells']} "
                "interior cells are scutoids."
            )
        return " ".join(sentences + tissue["notes"])

    def write(self, folder: Path) -> None:
        if "limeseg" in self.record:
            write_labels(folder / "labels.tif", self.labels)
        write_table(folder / "cells.csv", self.cells)
        write_table(folder / "contacts.csv", self.measures.contacts)
        write_meshes(folder / "meshes", self.labels)
        tissue = self.measures.tissue
        write_measurement_report(folder / "report.html", self.labels, self.cells, tissue)

    def save(self, out: str | Path, overwrite: bool = False) -> Path:
        """Write all files into `out/<name>/`, which is returned."""
        return save_result(self, Path(out) / self.labels.name, overwrite=overwrite)
