"""The settings of the cornea workflow, shared by Python, the command line and Fiji's menus."""

from dataclasses import field
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.instruments import pixel_size_of
from evoseg_fiji.core.settings import Share, settings_class

_PIXEL_SIZES = (0.02, 20.0)  # µm; a cell is 1,000 pixels wide at the one, and 1 at the other

Preset = Literal["auto", "paper"]
Weighting = Literal["none", "n", "log", "sqrt", "table"]
Polarity = Literal["dark", "bright"]


@settings_class
class CorneaPaperSettings:
    """The constants of the published method, used by `--preset paper`."""

    weighting: Weighting = "table"
    """How fitness depends on the corner count n: not at all, over n, log n or √n, or Table 5."""
    borders: Polarity = "dark"
    """Whether the borders are darker or brighter than the cells."""
    sharp_radius: PositiveInt = 3
    """Radius in pixels within which the range of intensity is taken."""
    sharp_contrast: Share = 0.05
    """A pixel is sharp if that range exceeds this share of the image's range."""
    area_radius: PositiveInt = 15
    """Radius in pixels within which sharp pixels are counted."""
    area_share: Share = 0.5
    """A pixel lies in the sharp area if at least this share of those are sharp."""
    dilation_radius: NonNegativeInt = 1
    """Radius in pixels by which the borders are widened."""
    threshold: Share | None = None
    """Border level, from 0 (black) to 1 (white). Default: from the local mean and spread."""
    reward: PositiveFloat = 1.0
    """α1, earned by each cell pixel that the polygon covers."""
    penalty: PositiveFloat = 0.95
    """α2, paid for each cell pixel it misses and each pixel it covers outside the cell."""
    move_probability: Share = 0.2
    """Chance that a mutation moves a given corner."""
    count_probability: Share = 0.5
    """Chance that a mutation adds or deletes a corner."""


@settings_class
class CorneaSettings:
    """Everything that decides the result for a given image, region and edits."""

    pixel_size: PositiveFloat | None = None
    """Pixel width in µm. Default: from the file. Without one there is no density."""
    series: PositiveInt | None = None
    """Which image of a file that holds several, from 1. Default: each of them."""
    instrument: str | None = None
    """Take the pixel size that is saved under this name; see `evoseg instrument`."""
    preset: Preset = "auto"
    """The method: ours, or the published one."""
    min_density: PositiveFloat = 2000.0
    """The density in cells/mm² that the verdict compares with."""
    generations: PositiveInt = 100
    """The most generations of the evolution strategy for each cell."""
    parents: PositiveInt = 1
    """μ, the polygons that survive a generation."""
    offspring: PositiveInt = 10
    """λ, the polygons made in a generation."""
    random_seed: NonNegativeInt = 0
    """The same value gives the same result."""
    paper: CorneaPaperSettings = field(default_factory=CorneaPaperSettings)

    def __post_init__(self) -> None:
        if self.instrument:
            object.__setattr__(self, "pixel_size", pixel_size_of(self.instrument, self.pixel_size))
        if self.pixel_size and not _PIXEL_SIZES[0] <= self.pixel_size <= _PIXEL_SIZES[1]:
            raise InputError(
                f"A pixel size of {self.pixel_size:g} µm cannot show endothelial cells. Check the "
                "unit: give the width of one pixel in µm, such as 0.8 for 800 nm or 0.0008 mm."
            )
