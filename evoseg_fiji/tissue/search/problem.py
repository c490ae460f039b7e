"""One stack made ready for a search: its seeds, its scale, and the runs that they imply."""

import math
from dataclasses import dataclass, replace

import numpy as np

from evoseg_fiji.core.executor.resources import usable_memory
from evoseg_fiji.core.model import Array, Params, Seeds, Stack
from evoseg_fiji.engines.binned import Binned
from evoseg_fiji.engines.protocol import Trial
from evoseg_fiji.evolution.genes import Gene, typeable
from evoseg_fiji.tissue import seeding
from evoseg_fiji.tissue.coverage import Coverage, find_coverage
from evoseg_fiji.tissue.limits import BYTES_PER_SURFEL, check_scale
from evoseg_fiji.tissue.search.fitness import RidgeFitness
from evoseg_fiji.tissue.search.smoothing import smoothed
from evoseg_fiji.tissue.settings import MAX_SURFELS, TIME_LIMIT, SegmentSettings

VIABLE_RADIUS = 2.6
"""In d0. A smaller sphere can vanish while it relaxes."""
AREA_LIMIT = 200
"""Surface per seed, in squared seed radii, beyond which a run is leaking; cells have about 50."""
SAMPLE_SIZE, PATCHES = 24, 2
"""Individuals race on this many cells, in this many patches of neighbours."""


@dataclass(frozen=True)
class Problem:
    stack: Stack
    """The part of `source` that holds data. Seeds and surfaces are in its frame."""
    settings: SegmentSettings
    seeds: Seeds
    """All of them, each with a radius."""
    double_of: Array
    """For each seed, the label of an earlier seed in the same cell, or 0."""
    radius: float
    """The typical seed radius, in xy pixels: the unit of every default length."""
    fitness: RidgeFitness
    source: Stack
    coverage: Coverage

    @classmethod
    def prepare(
        cls, stack: Stack, seeds: Seeds | None, nuclei: Array | None, settings: SegmentSettings
    ) -> "Problem":
        check_scale(stack.name, stack.data.shape, stack.z_scale)
        source, doubles, coverage = stack, None, find_coverage(stack, seeds)
        stack = coverage.crop(source)
        if seeds is not None:
            seeds = coverage.crop_seeds(seeds)
        if nuclei is not None and nuclei.shape == source.data.shape:
            nuclei = coverage.crop(replace(source, data=nuclei)).data
        if seeds is None:
            seeds = seeding.find_seeds(stack, nuclei)
        elif settings.is_raw:
            seeds = seeding.size_seeds(stack, seeds)
        else:
            seeds, doubles = seeding.tidy_seeds(stack, seeds)
        radius = float(np.median(seeds.radii))
        fitness = RidgeFitness.around(smoothed(stack, radius, binning=True), seeds, radius)
        doubles = np.zeros(len(seeds), int) if doubles is None else doubles
        return cls(stack, settings, seeds, doubles, radius, fitness, source, coverage)

    @property
    def rows(self) -> Array:
        """The seeds that are grown."""
        return np.flatnonzero(self.double_of == 0)

    def image_for(self, engine: str) -> Binned:
        """What the surfels see. LimeSeg gets full size, so that its dialog can repeat the run."""
        if self.settings.is_raw:
            return Binned(self.stack)
        if engine == "limeseg":
            return smoothed(self.stack, self.radius, binning=False)
        return self.fitness.image

    def genes(self) -> list[Gene]:
        """The bounds of d0, pressure and range, with the user's pins."""
        paper = self.settings.paper
        if self.settings.preset == "paper":
            free = [Gene(*b) for b in (paper.d0_bounds, paper.pressure_bounds, paper.range_bounds)]
        else:
            # Surfels much closer together than the slices would follow the steps between them.
            finest = np.clip(self.stack.z_scale / 2, 0.22 * self.radius, 0.35 * self.radius)
            d0 = Gene(typeable(finest), typeable(0.55 * self.radius), log=True)
            free = [d0, Gene(0.005, 0.035), Gene(3, 10, log=True)]
            if start := self.settings.start_from:
                free = [
                    g._replace(low=min(g.low, v), high=max(g.high, v))
                    for g, v in zip(free, start, strict=True)
                ]
        pins = self.settings.pins
        return [
            g if v is None else Gene(float(v), float(v)) for g, v in zip(free, pins, strict=True)
        ]

    def guess(self) -> Params:
        """Where the search starts: the customary pressure, and lengths from the seeds."""
        start = self.settings.start_from or (typeable(0.3 * self.radius), 0.015, 4.0)
        return Params(*map(Gene.clip, self.genes(), start))

    def sample(self) -> Array:
        """The rows of a few patches of neighbouring seeds; all, if there are not many more."""
        rows = self.rows
        if len(rows) <= 1.25 * SAMPLE_SIZE:
            return rows
        points = self.seeds.centres[rows] * self.stack.spacing
        centred = points - points.mean(0)
        along = np.argsort(centred @ np.linalg.svd(centred, full_matrices=False)[2][0])
        chosen = np.zeros(len(rows), bool)
        for patch in range(PATCHES):
            middle = points[along[(2 * patch + 1) * len(rows) // (2 * PATCHES)]]
            distances = np.where(chosen, np.inf, np.linalg.norm(points - middle, axis=1))
            chosen[np.argsort(distances, kind="stable")[: SAMPLE_SIZE // PATCHES]] = True
        return np.asarray(rows[chosen])

    def seeds_for(self, params: Params) -> Seeds:
        """All the seeds, at the size at which a run starts them."""
        if self.settings.is_raw:
            return self.seeds
        return Seeds(self.seeds.centres, np.maximum(self.seeds.radii, VIABLE_RADIUS * params.d0))

    def trial(
        self, params: Params, rows: Array, *, racing: bool = False, final: bool = False
    ) -> Trial:
        """A run of some seeds. A racing one ends once it leaks or has lost a third of its cells.

        A final one may be delivered, so the default limits give way to the machine's memory.
        """
        settings, seeds = self.settings, self.seeds_for(params).take(rows)
        cap, least = settings.max_surfels, 1
        seconds = math.inf if final and settings.time_limit == TIME_LIMIT else settings.time_limit
        if final and cap == MAX_SURFELS:
            cap = max(usable_memory() // BYTES_PER_SURFEL, 1)
        if racing:
            area = AREA_LIMIT * float((seeds.radii.clip(self.radius) ** 2).sum())
            cap, least = min(cap, int(area / params.d0**2)), max(2 * len(rows) // 3, 1)
        return Trial(params, seeds, settings.steps, cap, least, seconds)
