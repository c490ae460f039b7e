"""What a 3D segmentation returns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evoseg_fiji.export.meshes import write_meshes
from evoseg_fiji.export.output import save_result
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.io.limeseg_state import write_state
from evoseg_fiji.io.seeds import write_seeds
from evoseg_fiji.io.sphere_seg import write_dialog_seeds
from evoseg_fiji.io.tables import write_table
from evoseg_fiji.tissue import notices
from evoseg_fiji.tissue.measuring.cells import single_figures
from evoseg_fiji.tissue.model import Tissue


@dataclass(frozen=True, repr=False)
class Segmentation(Tissue):
    """The cells of one stack, and how they were found."""

    def __repr__(self) -> str:
        return f"<Segmentation of {self.stack.name}: {len(self.cells)} seeds, {self.params}>"

    def describe(self) -> str:
        """The outcome in a few lines, with the values to type into LimeSeg's own dialog."""
        return notices.describe(self.record)

    def show(self, ij: Any, *, surfaces: bool = False) -> Any:
        """Open the labels and the table in Fiji; with `surfaces`, also hand those to LimeSeg."""
        from evoseg_fiji.export.windows.show import show_segmentation

        return show_segmentation(self, ij, surfaces=surfaces)

    def save(self, out: str | Path, *, overwrite: bool = False) -> Path:
        """Write all files to a folder in `out` that is named after the image, and return it."""
        return save_result(self, Path(out) / self.stack.name, overwrite=overwrite)

    def summary(self) -> dict[str, Any]:
        """The image's row in `summary.csv`."""
        record, counts = self.record, self.record["cells"]
        return {
            "cells": counts["ok"] + counts["doubtful"],
            **{status: counts[status] for status in ("doubtful", "lost", "double")},
            "engine": record["engine"],
            **record["params"],
            "evaluations": record["evaluations"],
            **single_figures(record["tissue"]),
            **record.get("validation", {}),
        }

    def write(self, folder: Path) -> None:
        """Write all files but `result.json` into an empty folder."""
        from evoseg_fiji.export.report.segmentation import write_report

        labels, settings = replace(self.stack, data=self.labels), self.record["settings"]
        write_labels(folder / "labels.tif", labels)
        for name in ("cells", "contacts", "history", "trials"):
            write_table(folder / f"{name}.csv", getattr(self, name))
        write_seeds(folder / "seeds.zip", self.seeds)
        grown = self.seeds.take((self.cells["status"] != "double").to_numpy())
        write_dialog_seeds(folder / "limeseg_seeds.zip", grown)
        write_meshes(folder / "meshes", labels)
        write_state(
            folder / "limeseg",
            self.surfaces,
            self.params,
            self.stack.z_scale,
            shape=self.labels.shape,
            channel=settings["channel"] or 1,
            frame=settings["frame"] or 1,
        )
        write_report(folder / "report.html", self)
