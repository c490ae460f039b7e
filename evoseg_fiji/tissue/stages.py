"""The one choice of stages: the default, `--raw`, or the paper's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evoseg_fiji.core.model import Array, Seeds, Stack
from evoseg_fiji.engines.binned import Binned
from evoseg_fiji.tissue.labelling.borders import finished_labels
from evoseg_fiji.tissue.labelling.labels import surfaces_to_labels
from evoseg_fiji.tissue.search.finals import Growth, repair_cells
from evoseg_fiji.tissue.search.fitness import MEMBRANE_OFFSET, RidgeFitness
from evoseg_fiji.tissue.search.problem import VIABLE_RADIUS, Problem
from evoseg_fiji.tissue.search.smoothing import blur_sigmas, smoothed
from evoseg_fiji.tissue.search.strategies import GuidedSearch, PaperSearch, Strategy
from evoseg_fiji.tissue.seeding import size_seeds, tidy_seeds
from evoseg_fiji.tissue.settings import SegmentSettings


@dataclass(frozen=True)
class Stages:
    """The steps in which the methods differ."""

    fit_seeds: Callable[[Stack, Seeds], tuple[Seeds, Array]]
    """The user's seeds as they are grown, and for each the id of the seed it doubles, or 0."""
    problem: Callable[[Stack, Seeds, float, SegmentSettings], Problem]
    strategy: Callable[[Problem], Strategy]
    repair: Callable[..., Growth]
    label: Callable[[Problem, Growth], Array]
    blur: Callable[[Stack, float], tuple[float, float, float] | None]
    """What was done to the image that the surfels see."""


def choose_stages(settings: SegmentSettings) -> Stages:
    """The stages that `preset` and `raw` stand for."""
    if settings.preset == "paper":
        return PAPER
    return RAW if settings.raw else DEFAULT


def _filtered(stack: Stack, seeds: Seeds, radius: float, settings: SegmentSettings) -> Problem:
    fitness = RidgeFitness.around(smoothed(stack, radius, binning=True), seeds, radius)

    def image_for(engine: str) -> Binned:
        """LimeSeg gets full size, so that its dialog can repeat the run."""
        return smoothed(stack, radius, binning=False) if engine == "limeseg" else fitness.image

    return Problem(
        stack, settings, seeds, radius, fitness, image_for, VIABLE_RADIUS, MEMBRANE_OFFSET
    )


def _unfiltered(stack: Stack, seeds: Seeds, radius: float, settings: SegmentSettings) -> Problem:
    problem = _filtered(stack, seeds, radius, settings)
    return replace(problem, image_for=lambda _: Binned(stack), least_radius=0, gap=0)


def _inside(problem: Problem, growth: Growth) -> Array:
    (surfaces, d0), stack = growth.runs[0], problem.stack
    return surfaces_to_labels(surfaces, stack.data.shape, stack.z_scale, d0=d0)


def _finished(problem: Problem, growth: Growth) -> Array:
    return finished_labels(growth.runs, problem.stack, problem.fitness.image, problem.radius)


DEFAULT = Stages(tidy_seeds, _filtered, GuidedSearch, repair_cells, _finished, blur_sigmas)
RAW = Stages(
    fit_seeds=lambda stack, seeds: (size_seeds(stack, seeds), np.zeros(len(seeds), int)),
    problem=_unfiltered,
    strategy=GuidedSearch,
    repair=lambda growth, *_: growth,
    label=_inside,
    blur=lambda *_: None,
)
PAPER = replace(RAW, strategy=PaperSearch)
