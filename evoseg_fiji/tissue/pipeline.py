"""From a prepared stack to its result: search, final runs, repair, labels and measures."""

import platform
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from evoseg_fiji.core.errors import EngineError, InputError
from evoseg_fiji.core.model import Array, Params, Surfaces
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.engines.protocol import Poll
from evoseg_fiji.results.segmentation import Segmentation
from evoseg_fiji.tissue import notices
from evoseg_fiji.tissue.labelling.borders import finished_labels
from evoseg_fiji.tissue.labelling.labels import surfaces_to_labels
from evoseg_fiji.tissue.labelling.repair import Cells, confidence, repaired
from evoseg_fiji.tissue.measuring.cells import Measures, measure_cells
from evoseg_fiji.tissue.measuring.compare import compare
from evoseg_fiji.tissue.search import Checkpoint, Search
from evoseg_fiji.tissue.search.problem import Problem
from evoseg_fiji.tissue.search.runner import Runner
from evoseg_fiji.tissue.search.scoring import Scored, Task
from evoseg_fiji.tissue.search.smoothing import blur_sigmas
from evoseg_fiji.tissue.settings import MAX_SURFELS

FINALISTS, MANY_CELLS = 2, 200
"""The best individuals of a sample are grown from all seeds; with many cells, only the best."""
DOUBTFUL = 0.7
"""Cells with a lower confidence are flagged."""
LIBRARIES = ("evoseg-fiji", "numpy", "scipy", "scikit-image")


@dataclass(frozen=True)
class Means:
    """Where runs take place. None of it changes the result."""

    ij: Any = None
    workers: int = 1
    client: Any = None


class Workflow:
    """One call of `segment`, after its inputs have been read."""

    def __init__(
        self,
        problem: Problem,
        truth: Array | None,
        means: Means,
        progress: OnProgress,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._problem, self._settings = problem, problem.settings
        self._truth, self._means, self._progress = truth, means, progress
        engine = str(self._settings.engine)
        self._searcher, self._finisher = (
            ("builtin", "limeseg") if engine == "hybrid" else (engine, engine)
        )
        self._pinned = None not in self._settings.pins
        racing = self._settings.preset == "auto"
        self._search = Search(problem, problem.sample() if racing else problem.rows, checkpoint)
        self._runners: dict[str, Runner] = {}
        self._open = ExitStack()
        self._complete = True

    def run(self, lumen: Array | None, started: float) -> Segmentation:
        """After a KeyboardInterrupt the best so far is finished; a second one is passed on."""
        problem, stack = self._problem, self._problem.stack
        for notice in notices.before_search(problem, len(self._search.rows)):
            self._progress(Progress("Preparing", notice=notice))
        with self._open:
            try:
                if not self._pinned:
                    self._search.run(self._runner(self._searcher), self._progress)
                several = self._settings.preset == "auto" and len(problem.rows) <= MANY_CELLS
                params, winner = self._winner(FINALISTS if several else 1)
            except KeyboardInterrupt:
                if not self._search.entries:
                    raise
                self._interrupted()
                params, winner = self._winner(1)
            surfaces = self._surfaces(params, winner)
            cells = Cells([(surfaces, params.d0)], winner.cells, np.zeros(len(problem.rows), bool))
            try:
                if self._complete and not self._settings.is_raw:
                    runner = self._runner(self._finisher)
                    cells = repaired(cells, params, problem, runner, self._poll("Repairing cells"))
                self._progress(Progress("Labelling and measuring"))
            except KeyboardInterrupt:
                self._interrupted()

        if self._settings.is_raw:
            labels = surfaces_to_labels(surfaces, stack.data.shape, stack.z_scale, d0=params.d0)
        else:
            labels = finished_labels(cells.runs, stack, problem.fitness.image, problem.radius)
        coverage = problem.coverage
        labels = coverage.restore(labels)
        if not labels.any():
            raise InputError(notices.nothing_survived(problem, params, winner.score))
        measures = measure_cells(replace(stack, data=labels), lumen=lumen)
        table = self._cell_table(cells, measures)
        record = self._record(params, winner, labels, table, measures)
        record["seconds"]["total"] = time.perf_counter() - started
        return Segmentation(
            stack=problem.source,
            labels=labels,
            params=params,
            seeds=coverage.restore_seeds(problem.seeds_for(params)),
            surfaces=coverage.restore_surfaces(surfaces, stack.z_scale),
            cells=table,
            contacts=measures.contacts,
            history=self._search.history(),
            trials=self._search.trials(),
            record=record,
            truth=self._truth,
        )

    def _runner(self, engine: str) -> Runner:
        if engine not in self._runners:
            problem, truth, means = self._problem, self._truth, self._means
            searching = not self._pinned and engine == self._searcher
            truth = truth[problem.coverage.box] if searching and truth is not None else None
            if truth is not None and len(self._search.rows) < len(problem.rows):
                voxels = problem.seeds.centres[self._search.rows].round().astype(int)
                sampled = truth[tuple(voxels.clip(0, np.array(truth.shape) - 1).T)]
                truth = truth * np.isin(truth, sampled) if sampled.any() else None
            if self._pinned or (engine == "limeseg" and means.ij is not None):
                means = Means(means.ij)
            runner = Runner(problem, engine, truth, means.ij, means.workers, means.client)
            self._runners[engine] = self._open.enter_context(closing(runner))
        return self._runners[engine]

    def _poll(self, stage: str) -> Poll:
        return lambda: self._progress(Progress(stage))

    def _interrupted(self) -> None:
        """From here on the callback is left alone, as it may go on asking to cancel."""
        self._complete, self._progress = False, silent

    def _winner(self, count: int) -> tuple[Params, Scored]:
        """The best of the search's top individuals, grown from all seeds by the last engine."""
        search, problem = self._search, self._problem
        finalists = [problem.guess()] if self._pinned else search.ranking()[:count]
        if len(search.rows) == len(problem.rows) and self._searcher == self._finisher:
            finalists = finalists[:1]
            if search.best and search.best[0] == finalists[0]:
                ending, paper = search.best[1].score.ending, self._settings.preset == "paper"
                if ending in ("converged", "steps") or (paper and ending != "surfels"):
                    return search.best
        tasks = [Task(search.final_trial(params), problem.rows) for params in finalists]
        results = self._runner(self._finisher).run(tasks, self._poll("Growing all cells"))
        return max(zip(finalists, results, strict=True), key=lambda pair: pair[1].score.value)

    def _surfaces(self, params: Params, winner: Scored) -> Surfaces:
        if winner.score.ending == "failed":
            raise EngineError(f"The run failed: {winner.score.error}")
        if winner.score.ending == "surfels" and self._settings.max_surfels == MAX_SURFELS:
            raise InputError(
                f"With D_0 {params.d0:g} the cells need more surfels than fit in memory. "
                "Raise --d0, or crop the stack."
            )
        if winner.surfaces is None or not len(winner.surfaces):
            raise InputError(notices.nothing_survived(self._problem, params, winner.score))
        return winner.surfaces

    def _cell_table(self, cells: Cells, measures: Measures) -> pd.DataFrame:
        problem = self._problem
        table = pd.DataFrame({"label": np.arange(1, len(problem.seeds) + 1), "status": "ok"})
        trust, regrown = np.zeros(len(table)), np.zeros(len(table), bool)
        trust[problem.rows], regrown[problem.rows] = confidence(cells.scores), cells.regrown
        lost = ~table["label"].isin(measures.cells["label"]).to_numpy()
        flags = [problem.double_of > 0, lost, trust < DOUBTFUL]
        table["status"] = np.select(flags, ["double", "lost", "doubtful"], "ok")
        table["confidence"] = np.where(lost, 0, trust.round(3))
        table["regrown"] = regrown
        table["double_of"] = pd.Series(problem.double_of, dtype="Int64").replace(0, pd.NA)
        return table.merge(measures.cells, "left", "label")

    def _record(
        self, params: Params, winner: Scored, labels: Array, table: pd.DataFrame, measures: Measures
    ) -> dict[str, Any]:
        problem, search, score = self._problem, self._search, winner.score
        stack, statuses = problem.stack, table["status"].value_counts()
        versions = {"python": platform.python_version()} | {
            name: version(name) for name in LIBRARIES
        }
        for runner in self._runners.values():
            versions |= runner.versions
        scores = [entry.score for entry in search.entries]
        record = {
            "complete": self._complete,
            "engine": self._settings.engine,
            "params": params._asdict(),
            "first_guess": search.entries[0].params._asdict() if search.entries else None,
            "blur_zyx": None if self._settings.is_raw else blur_sigmas(stack, problem.radius),
            "z_scale": stack.z_scale,
            "pixel_size": stack.pixel_size,
            "fitness": float(winner.cells.fitness.mean()),
            "ending": score.ending,
            "steps": score.steps,
            "surfels": score.surfels,
            "cells": {s: int(statuses.get(s, 0)) for s in ("ok", "doubtful", "lost", "double")},
            "evaluations": max(len(scores), 1),
            "searched_cells": 0 if self._pinned else len(search.rows),
            "runs_cut_by_clock": sum(s.ending == "time" for s in scores or [score]),
            "runs_failed": sum(s.ending == "failed" for s in scores),
            "resumed_from_generation": search.resumed_from,
            "seconds": {"engine": sum(runner.seconds for runner in self._runners.values())},
            "tissue": measures.tissue,
            "settings": asdict(self._settings),
            "versions": versions,
        }
        if self._truth is not None:
            record["validation"] = compare(labels, self._truth).summary()
        return record
