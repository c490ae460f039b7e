"""Growing and scoring individuals: the work that is sent to processes or a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evoseg_fiji.core.executor.resources import usable_cpus
from evoseg_fiji.core.model import Array, Surfaces
from evoseg_fiji.core.threads import thread_map
from evoseg_fiji.engines.binned import Binned, BinnedEngine
from evoseg_fiji.engines.choice import open_engine
from evoseg_fiji.engines.protocol import Ending, Outcome, Poll, Trial
from evoseg_fiji.tissue.labelling.labels import surfaces_to_labels
from evoseg_fiji.tissue.measuring.compare import compare
from evoseg_fiji.tissue.search.fitness import MEMBRANE_OFFSET, CellScores, RidgeFitness

AT_ONCE = 64
"""Bounds the surfaces in memory."""


class Task(NamedTuple):
    trial: Trial
    rows: Array
    """Which of all the seeds the trial grows."""
    keep: bool = False
    """Whether the surfaces are wanted even if another task scores higher."""


class Score(NamedTuple):
    """What the search and its checkpoint keep of a run."""

    value: float
    """The ridge fitness, or with the paper preset the total volume in voxels."""
    cells: int
    surfels: int
    ending: Ending
    steps: int
    seconds: float
    jaccard_foreground: float = np.nan
    jaccard_cells: float = np.nan
    error: str = ""


class Scored(NamedTuple):
    score: Score
    cells: CellScores
    """For each of the task's rows."""
    surfaces: Surfaces | None
    """With the labels of all the seeds."""
    versions: dict[str, str]


@dataclass(frozen=True)
class ScorerPlan:
    """Called once in each worker, to which it carries the images."""

    engine: str
    image: Binned
    fitness: RidgeFitness
    shape: tuple[int, ...]
    z_scale: float
    by_volume: bool
    raw: bool
    truth: Array | None
    fiji: Path | None
    ij: Any

    def __call__(self) -> "Scorer":
        return Scorer(self)


class Scorer:
    def __init__(self, plan: ScorerPlan) -> None:
        self._plan = plan
        engine = open_engine(plan.engine, plan.image.stack, plan.fiji, plan.ij)
        self._engine = BinnedEngine(engine, plan.image)
        self._versions = self._engine.versions()
        self._threads = usable_cpus()
        self.close = self._engine.close

    def run(self, items: Sequence[Task], poll: Poll) -> list[Scored]:
        results: list[Scored] = []
        for start in range(0, len(items), AT_ONCE):
            tasks = items[start : start + AT_ONCE]
            outcomes = self._engine.evaluate([task.trial for task in tasks], poll)
            scored = thread_map(
                self._score, list(zip(tasks, outcomes, strict=True)), poll, self._threads
            )
            best = max(result.score.value for result in scored)
            for task, result in zip(tasks, scored, strict=True):
                wanted = task.keep or result.score.value == best
                results.append(result if wanted else result._replace(surfaces=None))
        return results

    def _score(self, run: tuple[Task, Outcome], poll: Poll) -> Scored:
        (task, outcome), plan = run, self._plan
        d0, surfaces = task.trial.params.d0, outcome.surfaces
        cells = plan.fitness(surfaces, task.trial.params, len(task.rows))
        value, count = float(cells.fitness.mean()), np.count_nonzero(np.bincount(surfaces.cells))
        jaccards = np.nan, np.nan
        if plan.by_volume or plan.truth is not None:
            reach = 0 if plan.raw else MEMBRANE_OFFSET * d0
            labels = surfaces_to_labels(surfaces, plan.shape, plan.z_scale, reach, d0=d0)
            if plan.by_volume:
                value = float(np.count_nonzero(labels))
            if plan.truth is not None:
                match = compare(labels, plan.truth)
                jaccards = match.foreground, match.cells
        facts = len(surfaces), outcome.ending, outcome.steps, outcome.seconds
        score = Score(value, int(count), *facts, *jaccards, outcome.error)
        relabelled = replace(surfaces, cells=(task.rows + 1).astype(np.int32)[surfaces.cells - 1])
        return Scored(score, cells, relabelled, self._versions)
