"""An image divided into regions, some of which are counted as cells."""

from dataclasses import dataclass, replace

import numpy as np

from evoseg_fiji.core.model import Array

FEWEST_CELLS = 10
"""Fewer cells than this may be a chance pattern."""


@dataclass(frozen=True)
class Mosaic:
    """What either preset finds before any polygon is fitted. Images are indexed (y, x)."""

    regions: Array
    """Possible cells, touching with no gap; 0 where there is none."""
    counted: Array
    """For each region number, whether it is a whole, clearly seen cell."""
    sharp: Array
    """Where cells, or their absence, can be seen."""
    bare: Array
    """The part of the sharp area that has no cells: bare patches and guttae."""
    guttae: Array | None = None
    """Where guttae are, inside the sharp area or outside it."""
    expected: Array | None = None
    """For each region number, how many cells the border network expects in it."""

    @property
    def labels(self) -> Array:
        """The counted cells under their region numbers, and 0 elsewhere."""
        return np.asarray(self.regions * self.counted[self.regions])

    @property
    def mean_area(self) -> float:
        """Of the counted cells, in pixels."""
        return float(areas_of(self.regions, len(self.counted))[self.counted].mean())

    def within(self, region: Array) -> "Mosaic":
        """Only what lies wholly in a mask. With too few cells left, nothing is readable."""
        counted = self.counted & whole_regions(self.regions, len(self.counted), region)
        readable = counted.sum() >= FEWEST_CELLS
        sharp = self.sharp & region & readable
        return replace(self, counted=counted & readable, sharp=sharp, bare=self.bare & sharp)

    def numbered(self) -> "Mosaic":
        """The same regions, with the numbers from 1 on given to the counted cells."""
        order = np.r_[0, 1 + np.argsort(~self.counted[1:], kind="stable")]
        numbers = np.argsort(order).astype(np.int32)
        expected = None if self.expected is None else self.expected[order]
        return replace(
            self, regions=numbers[self.regions], counted=self.counted[order], expected=expected
        )


def areas_of(regions: Array, count: int = 0) -> Array:
    """The pixels in each region, for at least `count` region numbers."""
    return np.bincount(regions.ravel(), minlength=count)


def whole_regions(regions: Array, count: int, within: Array | None = None) -> Array:
    """For each region number, whether it keeps clear of the image's edge and stays `within`."""
    whole = np.ones(count, bool)
    for cut in (0, regions[0], regions[-1], regions[:, 0], regions[:, -1]):
        whole[cut] = False
    if within is not None:
        whole[regions[~within]] = False
    return whole
