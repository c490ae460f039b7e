"""How far a density may be off because cells were outlined wrongly.

The constants were fitted to images that people outlined: see docs/cornea-accuracy.md.
"""

import numpy as np

from evoseg_fiji.core.model import Array
from evoseg_fiji.cornea.maps import Maps, expected_in
from evoseg_fiji.cornea.mosaic import Mosaic

_LEAST = 1.9  # percent: how far people differ between two images of one place
_SURE = 0.2  # cells: how far from 1 the count expected in an outline may be
_DOUBTFUL = (0.08, 0.7)  # the error per squared percent of doubtful cells, and its most per percent
_BARE = 0.15


def doubtful_cells(mosaic: Mosaic, maps: Maps) -> Array:
    """For each region, whether the network expects clearly more or less than one cell in it."""
    return np.asarray(np.abs(expected_in(mosaic.regions, maps, len(mosaic.counted)) - 1) > _SURE)


def outlining_error(mosaic: Mosaic, maps: Maps) -> float:
    """The standard deviation of the density, in percent, that no number of cells averages out.

    The mistakes among a few doubtful cells cancel out. Where there are many, they lean one way,
    so the error grows with the square of their share. Cells squeezed between guttae are missed
    with no sign of doubt.
    """
    doubtful = 100 * doubtful_cells(mosaic, maps)[mosaic.counted].mean()
    bare = 100 * np.count_nonzero(mosaic.bare) / np.count_nonzero(mosaic.sharp)
    misread = min(_DOUBTFUL[0] * doubtful**2, _DOUBTFUL[1] * doubtful)
    return float(np.linalg.norm([_LEAST, misread, _BARE * bare]))
