import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from evoseg_fiji.core.model import Params
from evoseg_fiji.export.report.page import number
from evoseg_fiji.export.report.segmentation import write_report
from evoseg_fiji.synthetic import make_tube
from evoseg_fiji.tissue.measuring.cells import measure_cells

NAME = 'Drüse <b>1</b> & "2"'
USE_THE_PAGE = """async () => {
const [result, truth] = document.querySelectorAll("canvas");
const pixels = (canvas) => canvas.getContext("2d").getImageData(0, 0, 640, 520).data;
const differing = (a, b) => a.filter((value, at) => value != b[at]).length / a.length;
const layers = () => [...document.querySelectorAll(".section img")].map((image) => image.src);
const set = (id, value) => {
  const control = Object.assign(document.getElementById(id), { value });
  for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
};
const seen = { heading: document.querySelector("h1").textContent };
const before = pixels(result);
seen.covered = before.filter((value, at) => at % 4 == 3 && value).length / (640 * 520);
seen.unlikeTruth = differing(before, pixels(truth));
const box = result.getBoundingClientRect();
const middle = { clientX: box.x + box.width / 2, clientY: box.y + box.height / 2 };
result.dispatchEvent(new PointerEvent("pointermove", middle));
seen.pointed = document.getElementById("pointed").value;
result.dispatchEvent(new PointerEvent("pointermove", { buttons: 1, movementX: 90 }));
await new Promise(requestAnimationFrame);
seen.turned = differing(before, pixels(result));
seen.unlikeTruthOnceTurned = differing(pixels(result), pixels(truth));
const first = layers();
seen.sameOutlines = first[1] == first[3];
set("depth", 2);
seen.layersChanged = layers().filter((source, at) => source != first[at]).length;
set("plane", "xz");
seen.place = document.getElementById("place").value;
await Promise.all([...document.images].map((image) => image.decode()));
seen.blankImages = [...document.images].filter((image) => !image.naturalWidth).length;
seen.charts = [...document.querySelectorAll("svg")].map((svg) => svg.ariaLabel);
return seen;
}"""


@pytest.fixture(scope="module")
def tube():
    return make_tube(12, cell_size=16)


def segmentation(tube, labels, verdicts=(), runs=6, truth=None, complete=True):
    measures = measure_cells(replace(tube.stack, data=labels))
    cells = pd.DataFrame({"label": np.arange(1, 13), "status": "ok", "confidence": 0.9})
    for label, *verdict in verdicts:
        cells.loc[label - 1, ["status", "confidence"]] = verdict
    rising = np.linspace(0.5, 1, runs)
    trials = pd.DataFrame(dict.fromkeys(["d0", "pressure", "range", "fitness"], rising))
    trials.loc[0, "fitness"] = -np.inf
    scores = ["fitness"] + ["jaccard_cells", "jaccard_foreground"] * (truth is not None)
    history = pd.DataFrame({f"{who}_{s}": rising for who in ("best", "mean") for s in scores})
    return SimpleNamespace(
        stack=replace(tube.stack, name=NAME),
        labels=labels,
        params=Params(1, 1, 1),
        seeds=tube.seeds,
        cells=cells.merge(measures.cells, on="label", how="left"),
        history=history.assign(generation=range(runs)),
        trials=trials,
        record={
            **dict.fromkeys(["blur_zyx", "ending", "runs_failed"]),
            "params": Params(1, 1, 1)._asdict(),
            "cells": {"ok": 12, "doubtful": 0},
            "z_scale": 2,
            "steps": 100,
            "runs_cut_by_clock": 2,
            "engine": "builtin",
            "evaluations": runs,
            "complete": complete,
            "tissue": measures.tissue,
        },
        truth=truth,
    )


def page_of(result, folder):
    write_report(folder / "report.html", result)
    return (folder / "report.html").read_text("utf-8")


def test_the_page_works_in_a_browser_with_truth_in_matched_colours(tube, tmp_path, browse):
    renamed = np.where(tube.truth, tube.truth + 500, 0)
    page_of(segmentation(tube, tube.truth, [(4, "doubtful", 0.3)], truth=renamed), tmp_path)
    seen = browse(tmp_path / "report.html").evaluate(USE_THE_PAGE)
    assert seen["heading"] == f"Segmentation of {NAME}"
    assert 0.2 < seen["covered"] < 0.8
    assert seen["turned"] > 0.1
    assert seen["unlikeTruth"] == seen["unlikeTruthOnceTurned"] == 0
    assert re.fullmatch(r"Cell \d+", seen["pointed"])
    assert seen["sameOutlines"]
    assert (seen["layersChanged"], seen["blankImages"]) == (4, 0)
    assert seen["place"].startswith("y = ")
    wanted = {"Fitness by generation", "Pressure", "Mean individual", "Best individual"}
    assert wanted | {"Apical polygons"} <= set(seen["charts"])


def test_the_least_confident_cells_come_first(tube, tmp_path):
    labels = np.where(np.isin(tube.truth, (3, 9)), 0, tube.truth)
    verdicts = [(2, "doubtful", 0.4), (3, "lost", 0), (7, "doubtful", 0.2), (9, "double", 0)]
    page = page_of(segmentation(tube, labels, verdicts), tmp_path)
    order = ["3: lost", "9: double", "7: doubtful", "2: doubtful"]
    assert re.findall(r"<figcaption>(\d+: \w+)", page) == order
    assert not re.search(r'[ >"](nan|inf|&lt;NA)\b', page)


def test_an_interrupted_single_run_with_no_cell_still_gets_a_page(tube, tmp_path, browse):
    verdicts = [(label, "lost", 0) for label in range(1, 13)]
    page_of(segmentation(tube, tube.truth * 0, verdicts, runs=1, complete=False), tmp_path)
    text = browse(tmp_path / "report.html").inner_text("body")
    assert "interrupted" in text
    assert "no search" in text
    assert "The clock cut 2 runs" in text


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.012345, "0.0123"), (150305.2, "150,305"), (0.0, "0"), (np.nan, "–"), (True, "yes")],
)
def test_numbers_are_shown_without_exponents(value, text):
    assert number(value) == text
