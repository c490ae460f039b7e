"""Judging single cells, and growing the poor ones again on their own terms."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from evoseg_fiji.core.model import Array, Params, Surfaces
from evoseg_fiji.engines.protocol import Poll
from evoseg_fiji.tissue.search.fitness import CellScores
from evoseg_fiji.tissue.search.problem import Problem
from evoseg_fiji.tissue.search.runner import Runner
from evoseg_fiji.tissue.search.scoring import Task

POOR = 0.75
"""A cell is grown again if its fitness is below this share of the median."""
MOST_REGROWN = 0.15
"""Of all cells, the worst first."""
GAIN = 1.15
"""A new surface replaces the old one only if it is this many times as fit."""
COMPANIONS = 6
"""Neighbours that grow along, so that a missing membrane still meets another surface."""


class Cells(NamedTuple):
    """The surfaces that the labels are made from."""

    runs: list[tuple[Surfaces, float]]
    """Each with its d0. No cell is in two of them."""
    scores: CellScores
    """For each grown seed."""
    regrown: Array


def variants(params: Params) -> list[Params]:
    """For a cell that vanished, stalled, leaked or jumped a membrane."""
    d0, pressure, reach = params
    return [
        Params(0.7 * d0, pressure, reach / 0.7),
        Params(1.3 * d0, 0.033, max(reach, 8)),
        Params(d0, pressure / 2, max(reach, 6)),
        Params(d0, 0.033, reach / 2),
    ]


def repaired(cells: Cells, params: Params, problem: Problem, runner: Runner, poll: Poll) -> Cells:
    """`cells`, which is one run, with the poorest replaced where another run does them better."""
    rows, fitness = problem.rows, cells.scores.fitness
    worst = np.argsort(fitness, kind="stable")[: int(np.ceil(MOST_REGROWN * len(rows)))]
    poor = np.sort(worst[fitness[worst] < POOR * np.median(fitness)])
    if not len(poor):
        return cells
    others = variants(params)
    points = problem.seeds.centres[rows] * problem.stack.spacing
    group = np.union1d(poor, KDTree(points).query(points[poor], min(COMPANIONS + 1, len(rows)))[1])
    tasks = [
        Task(problem.trial(p, rows[group], racing=True, final=True), rows[group], True)
        for p in others
    ]
    results = runner.run(tasks, poll)

    at = np.searchsorted(group, poor)
    choices = np.argmax([GAIN * fitness[poor], *(r.cells.fitness[at] for r in results)], axis=0)
    scores, regrown, runs = np.array(cells.scores), cells.regrown.copy(), []
    for k, (variant, result) in enumerate(zip(others, results, strict=True), 1):
        if (won := choices == k).any() and (new := result.surfaces) is not None:
            scores[:, poor[won]] = np.array(result.cells)[:, at[won]]
            regrown[poor[won]] = True
            runs.append((new.take(np.isin(new.cells, rows[poor[won]] + 1)), variant.d0))
    old = cells.runs[0][0]
    kept = old.take(~np.isin(old.cells, rows[regrown] + 1))
    return Cells([(kept, params.d0), *runs], CellScores(*scores), regrown)


def confidence(scores: CellScores) -> Array:
    """From 0 to 1: the share of a cell's surface on a membrane, lowered for an unusual volume.

    Volumes within a factor of 2 of the median cost nothing; a factor of 4 halves it.
    """
    alive = scores.volume > 0
    if not alive.any():
        return np.zeros(len(alive))
    ratio = scores.volume.clip(1e-9) / np.median(scores.volume[alive])
    return np.asarray(scores.support * np.minimum(2 * np.minimum(ratio, 1 / ratio), 1))
