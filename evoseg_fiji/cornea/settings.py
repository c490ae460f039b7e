"""The settings of the cornea workflow, shared by Python, the command line and Fiji's menus."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, get_args

from evoseg_fiji.errors import InputError

Preset = Literal["auto", "paper"]
Weighting = Literal["none", "n", "log", "sqrt", "table"]
Polarity = Literal["dark", "bright"]


def _need(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{name} must be {rule}, not {value!r}.")


def _need_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        holds = isinstance(value, Real) and 0 < float(value) < math.inf
        _need(holds, name, value, "a number above 0")


def _need_whole(settings: object, least: int, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        _need(
            isinstance(value, Integral) and int(value) >= least,
            name,
            value,
            f"a whole number ≥ {least}",
        )


def _need_choice(settings: object, name: str, choices: object) -> None:
    value = getattr(settings, name)
    _need(value in get_args(choices), name, value, "one of " + ", ".join(get_args(choices)))


@dataclass(frozen=True, kw_only=True)
class CorneaPaperSettings:
    """The constants of the published method, used by `--preset paper`."""

    weighting: Weighting = "table"
    """How fitness depends on the corner count n: not at all, over n, log n or √n, or Table 5."""
    borders: Polarity = "dark"
    """Whether the borders are darker or brighter than the cells."""
    sharp_radius: int = 3
    """Radius in pixels within which the range of intensity is taken."""
    sharp_contrast: float = 0.05
    """A pixel is sharp if that range exceeds this share of the image's range."""
    area_radius: int = 15
    """Radius in pixels within which sharp pixels are counted."""
    area_share: float = 0.5
    """A pixel lies in the sharp area if at least this share of those are sharp."""
    dilation_radius: int = 1
    """Radius in pixels by which the borders are widened."""
    threshold: float | None = None
    """Border level, from 0 (black) to 1 (white). Default: from the local mean and spread."""
    reward: float = 1.0
    """α1, earned by each cell pixel that the polygon covers."""
    penalty: float = 0.95
    """α2, paid for each cell pixel it misses and each pixel it covers outside the cell."""
    move_probability: float = 0.3
    """Chance that a mutation moves a given corner."""
    count_probability: float = 0.2
    """Chance that a mutation adds or deletes a corner."""

    def __post_init__(self) -> None:
        _need_choice(self, "weighting", Weighting)
        _need_choice(self, "borders", Polarity)
        _need_whole(self, 1, "sharp_radius", "area_radius")
        _need_whole(self, 0, "dilation_radius")
        _need_positive(self, "reward", "penalty")
        shares = "sharp_contrast area_share threshold move_probability count_probability"
        for name in shares.split():
            value = getattr(self, name)
            _need(value is None or 0 <= value <= 1, name, value, "between 0 and 1")


@dataclass(frozen=True, kw_only=True)
class CorneaSettings:
    """Everything that decides the result for a given image, region and edits."""

    pixel_size: float | None = None
    """Pixel width in µm. Default: from the file. Without one there is no density."""
    preset: Preset = "auto"
    """The method: ours, or the published one."""
    min_density: float = 2000.0
    """The density in cells/mm² that the verdict compares with."""
    generations: int = 100
    """The most generations of the evolution strategy for each cell."""
    parents: int = 1
    """μ, the polygons that survive a generation."""
    offspring: int = 10
    """λ, the polygons made in a generation."""
    random_seed: int = 0
    """The same value gives the same result."""
    paper: CorneaPaperSettings = field(default_factory=CorneaPaperSettings)

    def __post_init__(self) -> None:
        _need_choice(self, "preset", Preset)
        _need_positive(self, "min_density")
        if self.pixel_size is not None:
            _need_positive(self, "pixel_size")
        _need_whole(self, 1, "generations", "parents", "offspring")
        _need_whole(self, 0, "random_seed")
