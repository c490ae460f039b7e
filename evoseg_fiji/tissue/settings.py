"""The settings of the 3D workflow, shared by Python, the command line and Fiji's menus."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from evoseg_fiji.core import checks
from evoseg_fiji.core.errors import InputError

EngineName = Literal["builtin", "limeseg", "hybrid", "cuda"]
Preset = Literal["auto", "paper"]
SeedUnits = Literal["pixels", "calibrated"]

STRONGEST_PRESSURE = 0.3
"""A surfel cannot move further than this in a step."""
LONGEST_RANGE = 1000
MAX_SURFELS, TIME_LIMIT = 5_000_000, 3600.0


def _three(values: tuple[float, ...], highest: float = float("inf")) -> bool:
    return len(values) == 3 and all(checks.is_number(v) and 0 <= v <= highest for v in values)


def _ordered(bounds: tuple[float, ...]) -> bool:
    return len(bounds) == 2 and all(map(checks.is_number, bounds)) and bounds[0] <= bounds[1]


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

    def __post_init__(self) -> None:
        need = checks.need
        need(self, "d0_bounds pressure_bounds range_bounds", _ordered, "two numbers, low then high")
        need(self, "d0_bounds range_bounds", lambda bounds: bounds[0] > 0, "above 0")
        checks.need_whole(self, "initial_population tournament_size", 1)
        checks.need_whole(self, "elites", 0)
        shares = "roulette_probability tournament_probability mutation_share blx_alpha"
        checks.need_between(self, shares, 0, 1)
        need(self, "mutation_probabilities", lambda v: _three(v, 1), "three numbers from 0 to 1")
        need(self, "mutation_widths crossover_weights", _three, "three numbers, none negative")
        need(self, "crossover_weights", any, "above 0 for at least one crossover")
        checks.need_positive(self, "time_limit")
        checks.need_between(self, "time_limit_growth", 0, 3600)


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
    seed_units: SeedUnits | None = None
    """The units of a Fiji Results table of seeds, needed if the image is calibrated."""
    engine: EngineName | None = None
    """What grows the surfaces. Default: limeseg with a Fiji, builtin without."""
    fiji: Path | None = None
    """A Fiji folder with LimeSeg. Default: $EVOSEG_FIJI."""
    preset: Preset = "auto"
    """The search: ours, or the published one."""
    d0: float | None = None
    """Pin the surfel spacing D_0, in xy pixels."""
    pressure: float | None = None
    """Pin the pressure F_pressure."""
    range: float | None = None
    """Pin the search range, in D_0."""
    start_from: tuple[float, float, float] | None = None
    """D_0, pressure and range at which the search starts."""
    steps: int = 600
    """Growth steps of one run, unless it converges earlier."""
    raw: bool = False
    """Give exactly the inside of the surfaces: no seed changes, filters, gap closing or repair."""
    generations: int | None = None
    """The most generations. Default: 10, or 100 with the paper preset."""
    population: int | None = None
    """Individuals in a generation. Default: 6, or 50 with the paper preset."""
    max_surfels: int = MAX_SURFELS
    """A trial is cut off above this many surfels; the final run only if you change it."""
    time_limit: float = TIME_LIMIT
    """A trial is cut off after this many seconds; the final run only if you change it."""
    random_seed: int = 0
    """The same value gives the same result."""
    paper: PaperSettings = field(default_factory=PaperSettings)

    def __post_init__(self) -> None:
        checks.need_choice(self, "engine", EngineName)
        checks.need_choice(self, "preset", Preset)
        checks.need_choice(self, "seed_units", SeedUnits)
        checks.need_whole(self, "channel nuclei frame generations max_surfels", 1)
        checks.need_whole(self, "steps random_seed", 0)
        checks.need_whole(self, "population", 2)
        checks.need_positive(self, "z_scale pixel_size d0 range time_limit")
        checks.need_between(self, "pressure", -STRONGEST_PRESSURE, STRONGEST_PRESSURE)
        checks.need_between(self, "range", 0, LONGEST_RANGE)
        rule = "three numbers: a D_0 above 0, a pressure and a range above 0"
        checks.need(
            self,
            "start_from",
            lambda v: len(v) == 3 and _three((v[0], abs(v[1]), v[2])) and v[0] * v[2] > 0,
            rule,
        )
        if self.preset == "paper" and self.paper.elites >= self.population_size:
            raise InputError(
                f"A population of {self.population_size} leaves no room beside "
                f"{self.paper.elites} elites. Raise --population or lower --paper-elites."
            )

    @property
    def pins(self) -> tuple[float | None, float | None, float | None]:
        return self.d0, self.pressure, self.range

    @property
    def most_generations(self) -> int:
        return self.generations or (100 if self.preset == "paper" else 10)

    @property
    def population_size(self) -> int:
        return self.population or (50 if self.preset == "paper" else 6)

    @property
    def is_raw(self) -> bool:
        """The paper's method has no filter, seed change or repair either."""
        return self.raw or self.preset == "paper"
