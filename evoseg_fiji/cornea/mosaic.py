"""An image divided into regions, some of which are counted as cells."""

from dataclasses import dataclass

import numpy as np

from evoseg_fiji.core.model import Array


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
    interiors: Array | None = None
    """The pixels to which polygons are fitted, if these are not the whole regions."""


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
