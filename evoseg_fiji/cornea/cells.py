"""The default way from the border network's maps to cells: a watershed, and what to count."""

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import find_faces
from evoseg_fiji.cornea.flood import flood
from evoseg_fiji.cornea.focus import CLEAR, assess
from evoseg_fiji.cornea.maps import Maps, at, pixels_of
from evoseg_fiji.cornea.mosaic import FEWEST_CELLS, Mosaic, areas_of, whole_regions
from evoseg_fiji.cornea.network import resize, resize_nearest

_VOID = 0.03  # below this clarity no region grows
_WEAKEST_BORDER = 0.43  # of the height of the two regions' other borders
_MOST_BARE = 0.3  # a cell with a larger share of bare pixels is not whole
_MOST_HIDDEN = 0.08
_ENOUGH = 1.6  # Σ (clarity − CLEAR)² of a readable image: 10 cells at 0.7, or 160 at 0.4


def find_cells(image: Array, maps: Maps, guttae: Array) -> Mosaic:
    """Divide an image into cells, and decide which of them can be trusted.

    Parameters
    ----------
    image
        From 0 to 1.
    maps
        The network's reading of it.
    guttae
        A mask of the image's shape. These areas are bare, whatever the maps say.
    """
    coarse_shape = maps.clarity.shape
    bareness = np.maximum(maps.bareness, resize_nearest(guttae, coarse_shape))
    focus = assess(maps.clarity, bareness, resize(image, coarse_shape))
    void = ndimage.binary_erosion(focus.bare, iterations=2, border_value=1) | (maps.clarity < _VOID)
    markers = np.negative(resize_nearest(void, image.shape), dtype=np.int32)
    centres = maps.centres[at(markers, maps.centres) == 0]
    markers[pixels_of(centres, image.shape)] = np.arange(1, len(centres) + 1)
    height = resize(maps.height, image.shape)
    regions = _join_weak(np.maximum(flood(height, markers), 0), height)

    count = len(centres) + 1
    coarse = resize_nearest(regions, coarse_shape).ravel()
    clarity, bare, hidden = (
        np.bincount(coarse, values.ravel(), count) / np.maximum(areas_of(coarse, count), 1)
        for values in (maps.clarity, focus.bare, focus.hidden)
    )
    counted = whole_regions(regions, count) & (clarity > CLEAR)
    counted &= (bare < _MOST_BARE) & (hidden < _MOST_HIDDEN)
    counted &= _patch_sizes(regions, counted) >= FEWEST_CELLS
    counted &= ((clarity[counted] - CLEAR) ** 2).sum() >= _ENOUGH

    sharp = resize_nearest(focus.sharp, image.shape) | counted[regions]
    guttae = guttae & ~counted[regions]
    no_cells = resize_nearest(focus.bare, image.shape) | (guttae & sharp)
    return Mosaic(regions, counted, sharp, no_cells, guttae)


def _join_weak(regions: Array, height: Array) -> Array:
    """Join pairs of regions with hardly a border between them: halves of a large cell."""
    count, sides = int(regions.max()) + 1, find_faces(regions)[:2]
    low, high = np.sort([regions.ravel()[side] for side in sides], 0).astype(np.int64)
    pairs, pair_of = np.unique(low * count + high, return_inverse=True)
    first, second = np.divmod(pairs, count)
    ridge = np.maximum(*(height.ravel()[side] for side in sides)) - 0.5

    def with_others(amounts: Array) -> tuple[Array, Array]:
        """Each border's own amount, and the sum over the other borders of its two regions."""
        total = np.bincount(first, amounts, count) + np.bincount(second, amounts, count)
        return amounts, total[first] + total[second] - 2 * amounts

    own, others = with_others(np.bincount(pair_of, ridge))
    length, other_length = with_others(np.bincount(pair_of))
    strength = own / length / np.maximum(others / np.maximum(other_length, 1), 0.05)
    weak = np.argsort(strength)[: np.count_nonzero(strength < _WEAKEST_BORDER)]
    numbers, joined = np.arange(count, dtype=np.int32), {0}
    for one, other in zip(first[weak], second[weak], strict=True):
        if joined.isdisjoint((one, other)):
            numbers[other] = one
            joined |= {one, other}
    return np.asarray(numbers[regions])


def _patch_sizes(regions: Array, counted: Array) -> Array:
    """For each region, how many counted cells hang together with it."""
    patches = np.zeros(len(counted), int)
    patches[regions] = ndimage.label(counted[regions])[0]
    return np.asarray(np.bincount(patches)[patches])
