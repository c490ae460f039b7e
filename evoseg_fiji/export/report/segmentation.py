"""The page of a 3D segmentation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import Box, cell_boxes
from evoseg_fiji.export.report.charts import BLUE, GREY, ORANGE, Chart, Series, histogram
from evoseg_fiji.export.report.measurement import measures_section
from evoseg_fiji.export.report.page import write_page
from evoseg_fiji.export.report.scene import scene
from evoseg_fiji.export.report.slices import Slicer
from evoseg_fiji.tissue.measuring.agreement import Comparison, compare_labels
from evoseg_fiji.tissue.model import Tissue
from evoseg_fiji.tissue.notices import describe

GENES = {"d0": "D₀, px", "pressure": "Pressure", "range": "Range, D₀"}
MOST_CLOSE_UPS = 24


def write_report(path: Path, result: Tissue) -> None:
    """Write one page that needs no other file and no network."""
    stack, labels, truth, cells = result.stack, result.labels, result.truth, result.cells
    tissue, slicer = result.record["tissue"], Slicer(stack)
    doubtful = cells[cells["status"] != "ok"].sort_values("confidence", kind="stable")
    facts = {
        "Cells": tissue["cells"],
        "To check": len(doubtful),
        **dict(zip(GENES.values(), result.params, strict=True)),
        "Engine": result.record["engine"],
        "Evaluations": result.record["evaluations"],
    }
    scenes = {"Result": scene(replace(stack, data=labels), tissue["cells"])}
    partners, validation = {}, []
    if truth is not None:
        match = compare_labels(labels, truth)
        partners = dict(zip(match.true_labels.tolist(), match.partners.tolist(), strict=True))
        facts |= {"Jaccard per cell": match.cells, "Jaccard of the foreground": match.foreground}
        scenes["Truth"] = scene(replace(stack, data=truth), len(partners), partners)
        validation = _validation_charts(result.history, match)
    write_page(
        path,
        "segmentation.html",
        title=f"Segmentation of {stack.name}",
        complete=result.record["complete"],
        facts=facts,
        outcome=describe(result.record).splitlines(),
        doubtful=_with_seeds(result, doubtful),
        close_ups=_close_ups(result, doubtful, slicer),
        sections=[slicer.series(axis, labels, truth, partners) for axis in range(3)],
        scenes=scenes,
        search=_search_charts(result),
        validation=validation,
        measures=measures_section(cells, tissue),
    )


def _with_seeds(result: Tissue, cells: pd.DataFrame) -> pd.DataFrame:
    """Each cell's verdict and where its seed is, with slices counted from 1 as in Fiji."""
    z, y, x = result.seeds.centres[cells.index].round().astype(int).T
    return cells[["label", "status", "confidence"]].assign(seed_x=x, seed_y=y, seed_slice=z + 1)


def _close_ups(result: Tissue, cells: pd.DataFrame, slicer: Slicer) -> list[dict[str, Any]]:
    """A picture of each cell, or of its seed if it has no voxels."""
    boxes = cell_boxes(result.labels) if len(cells) else {}
    pictures = []
    for label, status in cells[["label", "status"]].head(MOST_CLOSE_UPS).to_numpy():
        if box := boxes.get(label):
            view = slicer.close_up(result.labels[box] == label, box)
        else:
            view = slicer.close_up(*_seed_disc(result, label))
        pictures.append({"label": label, "status": status, **view})
    return pictures


def _seed_disc(result: Tissue, label: int) -> tuple[Array, Box]:
    last = [size - 1 for size in result.labels.shape]
    row = result.seeds.ids.tolist().index(label)
    z, y, x = result.seeds.centres[row].round().clip(0, last).astype(int).tolist()
    radius = result.seeds.radii[row]
    reach = round(2 * radius)
    rows, columns = (
        slice(max(at - reach, 0), min(at + reach, end) + 1)
        for at, end in zip((y, x), last[1:], strict=True)
    )
    ys, xs = np.ogrid[rows, columns]
    return np.hypot(ys - y, xs - x)[None] <= radius, (slice(z, z + 1), rows, columns)


def _search_charts(result: Tissue) -> list[Chart]:
    history, trials = result.history, result.trials
    if len(trials) < 2:
        return []
    lines = [
        Series(history["generation"], history[f"{name}_fitness"], "line", name, colour)
        for name, colour in (("mean", GREY), ("best", BLUE))
    ]
    charts = [Chart("Fitness by generation", "Generation", "Fitness", lines)]
    winner = trials[(trials[list(GENES)] == list(result.params)).all(axis=1)].tail(1)
    for gene, name in GENES.items():
        dots = [
            Series(trials[gene], trials["fitness"], "dots", "tried", GREY),
            Series(winner[gene], winner["fitness"], "dots", "winner", ORANGE),
        ]
        charts.append(Chart(name.split(",")[0], name, "Fitness", dots))
    return charts


def _validation_charts(history: pd.DataFrame, match: Comparison) -> list[Chart]:
    """The paper's figures 2A and 2B, and the spread over the cells."""
    charts = []
    for who, title in (("mean", "Mean individual"), ("best", "Best individual")):
        if f"{who}_jaccard_cells" in history:
            lines = [
                Series(
                    history["generation"], history[f"{who}_jaccard_{kind}"], "line", name, colour
                )
                for kind, name, colour in (
                    ("foreground", "foreground", GREY),
                    ("cells", "per cell", BLUE),
                )
            ]
            charts.append(Chart(title, "Generation", "Jaccard index", lines))
    return [*charts, histogram("Final cells", "Jaccard index", match.jaccards, "True cells")]
