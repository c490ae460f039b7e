"""The two searches: ours, and the published one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from evoseg_fiji.core.model import Array, Params, Seeds
from evoseg_fiji.engines.protocol import Trial
from evoseg_fiji.evolution.genes import Gene, Optimiser, typeable
from evoseg_fiji.evolution.guided import GuidedAlgorithm
from evoseg_fiji.evolution.paper import PaperAlgorithm, Rules
from evoseg_fiji.tissue.search.fitness import volume_times_count
from evoseg_fiji.tissue.search.problem import VIABLE_RADIUS, Problem
from evoseg_fiji.tissue.search.runner import Score

SAMPLE_SIZE, PATCHES = 24, 2
"""Individuals race on this many cells, in this many patches of neighbours."""
MANY_CELLS = 200
"""With more, only the best individual is grown from all seeds; otherwise the best two."""


class Strategy(Protocol):
    """What is searched, on which cells, and how individuals are compared."""

    genes: list[Gene]
    guess: Params
    """Where the search starts; with all genes pinned, the answer."""
    seeds: Seeds
    """The seeds that each individual grows."""
    optimiser: Optimiser
    generations: int
    expected_runs: int
    finalists: int
    by_volume: bool
    """Whether a run's score is its volume, and not its ridge fitness."""
    notices: list[str]

    def trial(self, params: Params, generation: int) -> Trial:
        """An individual's run in the search."""

    def final_trial(self, params: Params, score: Score | None) -> Trial:
        """An individual's run on all seeds, given its score in the search."""

    def fitnesses(self, scores: Sequence[Score]) -> Array:
        """Of a whole generation."""


class GuidedSearch:
    """A few dozen individuals race on a sample of the cells, within bounds set by their size."""

    by_volume = False

    def __init__(self, problem: Problem) -> None:
        self._problem, settings, radius = problem, problem.settings, problem.radius
        # Surfels much closer together than the slices would follow the steps between them.
        finest = np.clip(problem.stack.z_scale / 2, 0.22 * radius, 0.35 * radius)
        d0 = Gene(typeable(finest), typeable(0.55 * radius), log=True)
        free = [d0, Gene(0.005, 0.035), Gene(3, 10, log=True)]
        if start := settings.start_from:
            free = list(map(Gene.including, free, start))
        self.genes, self.guess = _pinned(free, problem)
        self.seeds = _patches(problem.seeds, problem.stack.spacing)
        size = settings.population_size
        self.optimiser: Optimiser = GuidedAlgorithm(
            self.genes, self.guess, size, settings.random_seed
        )
        self.generations = settings.generations or 10
        self.expected_runs = size * min(self.generations, 5)
        self.finalists = 2 if len(self.seeds) < len(problem.seeds) <= MANY_CELLS else 1
        if settings.engine == "hybrid" and len(problem.seeds) <= MANY_CELLS:
            self.finalists = 2
        self.notices: list[str] = []

    def trial(self, params: Params, generation: int) -> Trial:
        return self._problem.trial(params, self.seeds, racing=True)

    def final_trial(self, params: Params, score: Score | None) -> Trial:
        return self._problem.trial(params, self._problem.seeds, final=True)

    def fitnesses(self, scores: Sequence[Score]) -> Array:
        return np.array([score.value for score in scores])


class PaperSearch:
    """Applied Sciences 2021, 11, 6410: all seeds, volume as fitness, and a budget that grows."""

    by_volume, finalists = True, 1

    def __init__(self, problem: Problem) -> None:
        self._problem, self.seeds, settings = problem, problem.seeds, problem.settings
        paper, size = settings.paper, settings.population_size
        free = [Gene(*b) for b in (paper.d0_bounds, paper.pressure_bounds, paper.range_bounds)]
        self.genes, self.guess = _pinned(free, problem)
        rules = Rules.of(paper)._replace(initial_population=paper.initial_population or 4 * size)
        self.optimiser: Optimiser = PaperAlgorithm(
            self.genes, rules, size, settings.random_seed, settings.start_from
        )
        self.generations = settings.generations or 100
        self.expected_runs = size * self.generations
        self.notices: list[str] = []
        d0, coarsest = self.genes[0], problem.radius / VIABLE_RADIUS
        if d0.low < d0.high and d0.share(coarsest) < 0.5:
            self.notices.append(
                f"Most of the D_0 range, {d0.low:g} to {d0.high:g} px, is too coarse for these "
                f"seeds: above {coarsest:.2g} px they tend to vanish. Lower --paper-d0-bounds, or "
                "use the auto preset."
            )

    def trial(self, params: Params, generation: int) -> Trial:
        trial, paper = self._problem.trial(params, self.seeds), self._problem.settings.paper
        share = (generation - 1) / (self.generations - 1) if self.generations > 1 else 1
        seconds = paper.time_limit + paper.time_limit_growth * 99 * share  # Equation 1
        # A step is in proportion to D_0, so this lets every individual travel equally far.
        steps = round(seconds * paper.steps_per_second * self._problem.radius / params.d0)
        return replace(trial, steps=min(steps, trial.steps))

    def final_trial(self, params: Params, score: Score | None) -> Trial:
        trial = self._problem.trial(params, self.seeds, final=True)
        return replace(trial, steps=score.steps) if score else trial

    def fitnesses(self, scores: Sequence[Score]) -> Array:
        return volume_times_count(*np.array([(s.value, s.cells) for s in scores]).T)


def _pinned(free: list[Gene], problem: Problem) -> tuple[list[Gene], Params]:
    """The genes with the user's pins, and the first guess within them."""
    settings = problem.settings
    pairs = zip(free, settings.pins, strict=True)
    genes = [gene if pin is None else Gene(float(pin), float(pin)) for gene, pin in pairs]
    start = settings.start_from or (typeable(0.3 * problem.radius), 0.015, 4.0)
    return genes, Params(*map(Gene.clip, genes, start))


def _patches(seeds: Seeds, spacing: tuple[float, ...]) -> Seeds:
    """A few patches of neighbouring seeds along the tissue; all, if there are not many more."""
    if len(seeds) <= 1.25 * SAMPLE_SIZE:
        return seeds
    points = seeds.centres * spacing
    centred = points - points.mean(0)
    along = np.argsort(centred @ np.linalg.svd(centred, full_matrices=False)[2][0])
    chosen = np.zeros(len(seeds), bool)
    for patch in range(PATCHES):
        middle = points[along[(2 * patch + 1) * len(seeds) // (2 * PATCHES)]]
        distances = np.where(chosen, np.inf, np.linalg.norm(points - middle, axis=1))
        chosen[np.argsort(distances, kind="stable")[: SAMPLE_SIZE // PATCHES]] = True
    return seeds.take(chosen)
