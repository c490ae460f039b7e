"""What the border network sees in an image, read at two scales and orientations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array
from evoseg_fiji.cornea.focus import CLEAR
from evoseg_fiji.cornea.mosaic import FEWEST_CELLS
from evoseg_fiji.cornea.network import BORDERS, CENTRE_MASS, fitted_shape, resize, resize_nearest
from evoseg_fiji.networks.inference import predict

CELL_WIDTH = 17.5
"""The scale of the maps, in pixels."""

_READINGS = ((14.5, 0), (17.0, 1))  # the cell width shown to the network, and quarter turns
_NARROWEST = 7.0  # pixels: narrower cells have no borders left to enlarge
_MOST_PIXELS = 24e6  # enlarging stops here, to bound memory
_MOST_TRIES = 3
_NEAR_ENOUGH = 0.05
_PEAK = 0.12  # the least chance of a cell's centre that starts a region
_APART = 7  # pixels: the square within which only the highest peak counts


@dataclass(frozen=True)
class Maps:
    """Maps cover the whole image at a scale of their own. Points are (y, x) from 0 to 1."""

    height: Array
    """From 0 at the cells' centres to 1 on their borders."""
    expected: Array
    """Its sum over an area is the number of cells that the network expects there."""
    clarity: Array
    """From 0 where the network cannot place the borders to 1 where it is sure of them. It has a
    quarter of the resolution of `height`, at which a cell is about four pixels wide."""
    bareness: Array
    """The chance that cells are missing, at the resolution of `clarity`."""
    centres: Array
    """One point for each possible cell."""

    def cell_width(self, pixels: int, fewest: int = FEWEST_CELLS) -> float | None:
        """Of the clear cells in an image of this many pixels, if there are at least `fewest`."""
        if np.count_nonzero(at(self.clarity, self.centres) > CLEAR) < fewest:
            return None
        # In unclear parts the network sees cells of the width that it expects, so they count less.
        weights = np.maximum(self.clarity - CLEAR, 0)
        cells = np.average(resize(self.expected, weights.shape), weights=weights)
        return float(np.sqrt(pixels / self.expected.size / cells))


def read_maps(image: Array, cell_width: float, poll: Callable[[], None] = lambda: None) -> Maps:
    """The mean of the network's readings of an image.

    Parameters
    ----------
    image
        From 0 to 1, with dark borders.
    cell_width
        The square root of a typical cell's area, in pixels. If the cells turn out larger or
        smaller than this, the image is read again at their scale.
    poll
        Called now and then. It may raise to cancel.
    """
    for _ in range(_MOST_TRIES):
        maps = _read_at(image, cell_width, poll)
        ratio = (maps.cell_width(image.size) or cell_width) / cell_width
        if abs(np.log(ratio)) < _NEAR_ENOUGH:
            break
        cell_width *= ratio**1.5  # the network leans towards the width that it expects
    return maps


def _read_at(image: Array, cell_width: float, poll: Callable[[], None]) -> Maps:
    zoom = CELL_WIDTH / max(cell_width, _NARROWEST)
    zoom = min(zoom, max(1, (_MOST_PIXELS / image.size) ** 0.5))
    shape = fitted_shape(image.shape, zoom)
    mean = np.zeros((4, *shape), np.float32)
    for width, turns in _READINGS:
        shown = np.rot90(resize(image, fitted_shape(shape, width / CELL_WIDTH)), turns)
        for index, turned in enumerate(predict(BORDERS, shown, poll)):
            one = resize(np.rot90(turned, -turns), shape)
            mean[index] += one / len(_READINGS)
            if index == 1:
                mean[3] += one * (shown.size / one.size / CENTRE_MASS / len(_READINGS))
        del shown, turned, one  # hundreds of megabytes, for a large image
    border, centre, bareness, expected = mean
    clarity = _clarity(border)
    height = (border - centre + 1) / 2
    bareness = resize(bareness, clarity.shape)
    return Maps(height, expected.copy(), clarity, bareness, _peaks(centre))


def clearer_of(fine: Maps, coarse: Maps) -> Maps:
    """For a field with two sizes of cell: in each place, the maps that are clearer there."""
    shape = fine.clarity.shape
    clarity, bareness = (resize(v, shape) for v in (coarse.clarity, coarse.bareness))
    better = ndimage.gaussian_filter(clarity - fine.clarity, 4) > 0
    centres = [fine.centres[~at(better, fine.centres)], coarse.centres[at(better, coarse.centres)]]
    height, expected = (resize(v, fine.height.shape) for v in (coarse.height, coarse.expected))
    use_coarse = resize_nearest(better, height.shape)
    return Maps(
        np.where(use_coarse, height, fine.height),
        np.where(use_coarse, expected * (coarse.height.size / height.size), fine.expected),
        np.where(better, clarity, fine.clarity),
        np.where(better, bareness, fine.bareness),
        np.concatenate(centres),
    )


def expected_in(regions: Array, maps: Maps, count: int) -> Array:
    """How many cells the network expects in each of `count` regions: about 1 if it is sure."""
    owners = resize_nearest(regions, maps.expected.shape)
    return np.bincount(owners.ravel(), maps.expected.ravel(), count)


def pixels_of(points: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """The index of the points in a map or image of this shape."""
    return tuple((points * shape).astype(int).T)


def at(image: Array, points: Array) -> Array:
    """The values of a map or image at the points."""
    return np.asarray(image[pixels_of(points, image.shape)])


def _peaks(centre: Array) -> Array:
    smooth = ndimage.uniform_filter(centre, 3)
    peaks = (smooth > _PEAK) & (smooth == ndimage.maximum_filter(smooth, _APART))
    return np.asarray((np.argwhere(peaks) + 0.5) / centre.shape)


def _clarity(border: Array) -> Array:
    """The local variance of the border map over that of a perfect one.

    A network that is unsure spreads each border out, so this is also the share of the true map
    that it explains.
    """
    shape = tuple(side // 4 for side in border.shape)
    mean, square = (ndimage.gaussian_filter(resize(v, shape), 2.3) for v in (border, border**2))
    # A border's profile is a Gaussian, whose square has 1/√2 of its integral.
    return np.asarray((square - mean**2) / np.maximum(mean * 0.5**0.5 - mean**2, 0.03))
