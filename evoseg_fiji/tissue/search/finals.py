"""Growing all the cells with the search's best parameters, and the poor ones again."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from evoseg_fiji.core.errors import EngineError, InputError
from evoseg_fiji.core.model import Array, Params, Surfaces
from evoseg_fiji.engines.protocol import Poll
from evoseg_fiji.tissue.search.evolve import Search
from evoseg_fiji.tissue.search.fitness import CellScores
from evoseg_fiji.tissue.search.problem import VIABLE_RADIUS, Problem
from evoseg_fiji.tissue.search.runner import Runner, Scored
from evoseg_fiji.tissue.search.strategies import Strategy
from evoseg_fiji.tissue.settings import MAX_SURFELS

POOR = 0.75
"""A cell is grown again if its fitness is below this share of the median."""
MOST_REGROWN = 0.15
"""Of all cells, the worst first."""
GAIN = 1.15
"""A new surface replaces the old one only if it is this many times as fit."""
COMPANIONS = 6
"""Neighbours that grow along, so that a missing membrane still meets another surface."""


class Growth(NamedTuple):
    """The surfaces that the labels are made from."""

    runs: list[tuple[Surfaces, float]]
    """Each with its d0. No cell is in two of them."""
    scores: CellScores
    """For each grown seed."""
    regrown: Array


def grow_winner(
    problem: Problem, strategy: Strategy, search: Search, runner: Runner, poll: Poll
) -> tuple[Params, Scored]:
    """The fittest of the search's best individuals, grown from all seeds.

    With no evaluations it is the strategy's first guess. A run of the search that was on all the
    seeds and on the last engine is not made again.
    """
    finalists = search.ranking()[: strategy.finalists if search.complete else 1] or [strategy.guess]
    alike = len(strategy.seeds) == len(problem.seeds) and problem.settings.engine != "hybrid"
    if alike and search.best_run and search.best_run[0] == finalists[0]:
        ending = search.best_run[1].score.ending
        if ending in ("converged", "steps") or (strategy.by_volume and ending != "surfels"):
            return search.best_run
    trials = [strategy.final_trial(params, search.scores.get(params)) for params in finalists]
    results = runner.run(trials, poll)
    return max(zip(finalists, results, strict=True), key=lambda pair: pair[1].score.value)


def check_delivered(problem: Problem, params: Params, run: Scored, has_cells: bool) -> None:
    """Raise an error that names the cause if the final run is no result."""
    if run.score.ending == "failed":
        raise EngineError(f"The run failed: {run.score.error}")
    if run.score.ending == "surfels" and problem.settings.max_surfels == MAX_SURFELS:
        raise InputError(
            f"With D_0 {params.d0:g} the cells need more surfels than fit in memory. "
            "Raise --d0, or crop the stack."
        )
    if has_cells:
        return
    if run.score.ending == "surfels":
        raise InputError(
            f"D_0 {params.d0:g} needs more surfels than --max-surfels allows. Raise either."
        )
    cause = "Check the Z scale, and that the stack is as deep as a cell and has bright membranes."
    if params.d0 > (coarsest := problem.radius / VIABLE_RADIUS):
        cause = f"Seeds of radius {problem.radius:.3g} px need a D_0 below {coarsest:.2g}."
    elif params.pressure < 0:
        cause = "A negative pressure shrinks the seeds."
    raise InputError(
        f"No cell survived with D_0 {params.d0:g} and pressure {params.pressure:g}. {cause}"
    )


def repair_cells(
    growth: Growth, params: Params, problem: Problem, runner: Runner, poll: Poll
) -> Growth:
    """`growth`, which is one run, with the poorest cells replaced where another does better."""
    seeds, fitness = problem.seeds, growth.scores.fitness
    worst = np.argsort(fitness, kind="stable")[: int(np.ceil(MOST_REGROWN * len(seeds)))]
    poor = np.sort(worst[fitness[worst] < POOR * np.median(fitness)])
    if not len(poor):
        return growth
    d0, pressure, reach = params
    others = [  # for a cell that vanished, stalled, leaked or jumped a membrane
        Params(0.7 * d0, pressure, reach / 0.7),
        Params(1.3 * d0, 0.033, max(reach, 8)),
        Params(d0, pressure / 2, max(reach, 6)),
        Params(d0, 0.033, reach / 2),
    ]
    points = seeds.centres * problem.stack.spacing
    group = np.union1d(poor, KDTree(points).query(points[poor], min(COMPANIONS + 1, len(seeds)))[1])
    trials = [problem.trial(p, seeds.take(group), racing=True, final=True) for p in others]
    results = runner.run(trials, poll)

    at = np.searchsorted(group, poor)
    choices = np.argmax([GAIN * fitness[poor], *(r.cells.fitness[at] for r in results)], axis=0)
    scores, regrown, runs = np.array(growth.scores), growth.regrown.copy(), []
    for k, (variant, result) in enumerate(zip(others, results, strict=True), 1):
        if (won := choices == k).any():
            scores[:, poor[won]] = np.array(result.cells)[:, at[won]]
            regrown[poor[won]] = True
            new = result.surfaces
            runs.append((new.take(np.isin(new.cells, seeds.ids[poor[won]])), variant.d0))
    old = growth.runs[0][0]
    kept = old.take(~np.isin(old.cells, seeds.ids[regrown]))
    return Growth([(kept, params.d0), *runs], CellScores(*scores), regrown)
