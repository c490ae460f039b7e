"""The default way from an image to cells: the border network's maps, then a watershed."""

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.core.regions import components, contacts
from evoseg_fiji.cornea.flood import flood
from evoseg_fiji.cornea.focus import CLEAR, Focus, assess
from evoseg_fiji.cornea.mosaic import FEWEST_CELLS, Mosaic, areas_of, whole_regions
from evoseg_fiji.cornea.network import BORDERS, fitted_shape, resize, resize_nearest
from evoseg_fiji.cornea.survey import Survey
from evoseg_fiji.networks.inference import predict

_CELL_WIDTH = 17.5  # in pixels: what the image is scaled to for the network
_NARROWEST = 7.0  # pixels: narrower cells have no borders left to enlarge
_MOST_PIXELS = 24e6  # enlarging stops here, to bound memory
_PEAK = 0.2  # the least chance of a cell's centre that starts a region
_VOID = 0.03  # below this clarity no region grows
_MOST_BARE = 0.3  # a cell with a larger share of bare pixels is not whole
_MOST_HIDDEN = 0.08
_ENOUGH = 1.6  # Σ (clarity − CLEAR)² of a readable image: 10 cells at 0.7, or 160 at 0.4


def find_cells(image: Array, found: Survey, progress: OnProgress = silent) -> Mosaic:
    """Divide an image from 0 to 1 into cells, and decide which of them can be trusted."""
    height, markers, focus = _read(image, found, progress)
    regions = flood(height, markers)
    np.maximum(regions, 0, out=regions)

    count = int(regions.max()) + 1
    coarse = resize_nearest(regions, focus.clarity.shape).ravel()
    clarity, bare, hidden = (
        np.bincount(coarse, values.ravel(), count) / np.maximum(areas_of(coarse, count), 1)
        for values in (focus.clarity, focus.bare, focus.hidden)
    )
    counted = whole_regions(regions, count) & (clarity > CLEAR)
    counted &= (bare < _MOST_BARE) & (hidden < _MOST_HIDDEN)
    counted &= _patch_sizes(regions, counted) >= FEWEST_CELLS
    counted &= ((clarity[counted] - CLEAR) ** 2).sum() >= _ENOUGH

    sharp = resize_nearest(focus.sharp, image.shape) | counted[regions]
    return Mosaic(regions, counted, sharp, resize_nearest(focus.bare, image.shape))


def _read(image: Array, found: Survey, progress: OnProgress) -> tuple[Array, Array, Focus]:
    """The watershed's heights and markers, and the focus. The full maps are too large to keep."""
    zoom = _CELL_WIDTH / max(found.cell_width, _NARROWEST)
    zoom = min(zoom, max(1, (_MOST_PIXELS / image.size) ** 0.5))
    scaled = resize(image, fitted_shape(image.shape, zoom))
    if found.bright_borders:
        scaled = 1 - scaled
    border, centre, bareness = predict(BORDERS, scaled, lambda: progress(Progress("Finding cells")))
    focus = assess(border, bareness, scaled)
    void = ndimage.binary_erosion(focus.bare, iterations=2, border_value=1) | (
        focus.clarity < _VOID
    )
    markers = _markers(centre, resize_nearest(void, image.shape))
    return resize((border - centre + 1) / 2, image.shape), markers, focus


def _markers(centre: Array, void: Array) -> Array:
    """An image like `void` with a number at each peak and -1 in the void."""
    smooth = ndimage.uniform_filter(centre, 3)
    highest = ndimage.maximum_filter(smooth, footprint=np.hypot(*np.ogrid[-3:4, -3:4]) < 3.2)
    y, x = np.nonzero((smooth > _PEAK) & (smooth == highest))
    y = ((y + 0.5) * void.shape[0] / centre.shape[0]).astype(int)
    x = ((x + 0.5) * void.shape[1] / centre.shape[1]).astype(int)
    markers = np.negative(void, dtype=np.int32)
    markers[y, x] = np.where(void[y, x], -1, np.arange(1, len(y) + 1))
    return markers


def _patch_sizes(regions: Array, counted: Array) -> Array:
    """For each region, how many counted cells hang together with it."""
    first, second = contacts(regions)
    both = counted[first] & counted[second]
    patches = components(first[both], second[both], len(counted))
    return np.asarray(np.bincount(patches)[patches])
