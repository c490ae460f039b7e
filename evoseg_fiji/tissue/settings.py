"""The settings of the 3D workflow, shared by Python, the command line and Fiji's menus."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from evoseg_fiji.errors import InputError

EngineName = Literal["builtin", "limeseg", "hybrid", "cuda"]


@dataclass(frozen=True, kw_only=True)
class PaperSettings:
    """The constants of the published genetic algorithm, used by `--preset paper`."""

    d0_bounds: tuple[float, float] = (1.0, 20.0)
    """Lowest and highest D_0, in xy pixels."""
    pressure_bounds: tuple[float, float] = (-0.03, 0.03)
    """Lowest and highest F_pressure."""
    range_bounds: tuple[float, float] = (0.5, 10.0)
    """Lowest and highest range, in D_0."""
    initial_population: int | None = None
    """Random individuals in the first generation. Default: 4 times the population, so 200."""
    elites: int = 2
    """Best individuals that pass unchanged to the next generation."""
    roulette_probability: float = 0.5
    """Chance that a parent is picked by roulette and not by tournament."""
    tournament_size: int = 2
    """Individuals in a tournament."""
    tournament_probability: float = 0.85
    """Chance that the best individual wins a tournament."""
    mutation_share: float = 0.25
    """Share of the offspring made by mutation; the rest come from crossover."""
    mutation_probabilities: tuple[float, float, float] = (1.0, 0.3, 0.3)
    """Chance that a mutation changes D_0, F_pressure and the range."""
    mutation_widths: tuple[float, float, float] = (0.5, 0.05, 0.25)
    """Largest change of D_0, F_pressure and the range in one mutation."""
    crossover_weights: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Odds of point crossover, point crossover with mutation, and BLX-α."""
    blx_alpha: float = 0.1
    """How far BLX-α reaches beyond the parents."""
    time_limit: float = 15.0
    """Seconds allowed to a run in the first generation."""
    time_limit_growth: float = 0.8
    """Seconds added to that limit in each later generation."""


@dataclass(frozen=True, kw_only=True)
class SegmentSettings:
    """Everything that decides the result for a given image and seeds."""

    channel: int | None = None
    """The membrane channel, from 1. Needed if the file has several."""
    nuclei: int | None = None
    """A nuclear channel, from 1, for automatic seeds."""
    frame: int | None = None
    """The time frame, from 1. Needed if the file has several."""
    z_scale: float | None = None
    """Voxel depth divided by voxel width. Default: from the file."""
    pixel_size: float | None = None
    """Voxel width in µm. Default: from the file."""
    seed_units: Literal["pixels", "calibrated"] | None = None
    """The units of a Fiji Results table of seeds, needed if the image is calibrated."""
    engine: EngineName | None = None
    """What grows the surfaces. Default: limeseg with a Fiji, builtin without."""
    fiji: Path | None = None
    """A Fiji folder with LimeSeg. Default: $EVOSEG_FIJI."""
    preset: Literal["auto", "paper"] = "auto"
    """The search: ours, or the published one."""
    d0: float | None = None
    """Pin the surfel spacing D_0, in xy pixels."""
    pressure: float | None = None
    """Pin the pressure F_pressure."""
    range: float | None = None
    """Pin the search range, in D_0."""
    start_from: tuple[float, float, float] | None = None
    """D_0, pressure and range at which the search starts."""
    steps: int | None = None
    """Growth steps of one run, unless it converges earlier. Default: from the preset."""
    raw: bool = False
    """Give exactly the inside of the surfaces: no seed changes, filters, gap closing or repair."""
    generations: int | None = None
    """The most generations. Default: from the preset."""
    population: int | None = None
    """Individuals in a generation. Default: from the preset."""
    max_surfels: int = 10_000_000
    """A run is cut off above this many surfels."""
    time_limit: float = 3600.0
    """A run is cut off after this many seconds."""
    random_seed: int = 0
    """The same value gives the same result."""
    paper: PaperSettings = field(default_factory=PaperSettings)
