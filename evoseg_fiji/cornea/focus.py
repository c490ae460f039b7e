"""Where cells can be read, and where there are none, from the border network's maps.

The results have a quarter of the maps' resolution, at which a cell is about five pixels wide.
"""

import numpy as np
from scipy import ndimage

from evoseg_fiji.cornea.network import resize
from evoseg_fiji.model import Array

CLEAR = 0.3
"""The clarity above which cells are counted."""

_BARE_RIM = 0.6
_EXTREME = 0.15  # this near to black or white, and twice as far from the tissue
_FULL_LENGTH = 0.85


def clarity(border: Array) -> Array:
    """From 0 where the network cannot place the borders to 1 where it is sure of them.

    This is the local variance of the border map over that of a perfect one. A network that is
    unsure spreads each border out, so it is also the share of the true map that it explains.
    """
    shape = tuple(max(side // 4, 1) for side in border.shape)
    mean, square = (ndimage.gaussian_filter(resize(v, shape), 2.3) for v in (border, border**2))
    # A border's profile is a Gaussian, whose square has 1/√2 of its integral.
    return np.asarray((square - mean**2) / np.maximum(mean * 0.5**0.5 - mean**2, 0.03))


def sharp_and_bare(clear: Array, bareness: Array, image: Array) -> tuple[Array, Array]:
    """The sharp area, and the bare part of it. `image` runs from 0 to 1."""
    tissue = (clear > CLEAR) & (bareness <= 0.5)
    blind = _frames_and_glare(image, tissue)
    bare = (bareness > 0.5) & ~blind

    # From the middle of a wide patch the network sees no rim, so the rim decides for all of it.
    unknown, count = ndimage.label(~tissue & ~bare & ~blind)
    by_bare, by_tissue = (
        np.bincount(unknown[ndimage.binary_dilation(side)], minlength=count + 1)
        for side in (bare, tissue)
    )
    bare |= (by_bare > _BARE_RIM * (by_bare + by_tissue))[unknown] & (unknown > 0)

    # Patches far from any readable cell lie outside the sharp area.
    patches, count = ndimage.label(bare)
    near = np.bincount(patches[ndimage.maximum_filter(tissue, 9)], minlength=count + 1) > 0
    bare &= near[patches]
    return tissue | bare, bare


def _frames_and_glare(image: Array, tissue: Array) -> Array:
    """Black or white areas that run the image's whole length. They hide cells, but lack none."""
    usual = np.median(image[tissue]) if tissue.any() else 0.5
    extreme = (np.abs(image - 0.5) > 0.5 - _EXTREME) & (np.abs(image - usual) > 2 * _EXTREME)
    areas, count = ndimage.label(extreme & ~tissue)
    long = np.zeros(count + 1, bool)
    for number, box in enumerate(ndimage.find_objects(areas), 1):
        long[number] = np.max(np.divide(areas[box].shape, image.shape)) > _FULL_LENGTH
    return np.asarray(ndimage.maximum_filter(long[areas], 5) & ~tissue)
