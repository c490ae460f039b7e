"""How far a density may be off because cells were outlined wrongly.

The constants were fitted to images that people outlined: see docs/cornea-accuracy.md.
"""

import numpy as np

from evoseg_fiji.cornea.maps import Maps, at
from evoseg_fiji.cornea.mosaic import Mosaic

_LEAST = 1.9  # percent: how far people differ between two images of one place
_DISPUTED = 0.1
_BARE = 0.15


def outlining_error(mosaic: Mosaic, maps: Maps) -> float:
    """The standard deviation of the density, in percent, that no number of cells averages out.

    A counted cell is disputed if some reading has no centre in it, or several. A few such cells
    cancel out. Where there are many, the readings also share mistakes, so the error grows with
    the square of their share. Cells squeezed between guttae are easily missed by every reading.
    """
    count = len(mosaic.counted)
    centres = [np.bincount(at(mosaic.regions, one), minlength=count) for one in maps.readings]
    disputed = 100 * (np.array(centres)[:, mosaic.counted] != 1).any(0).mean()
    bare = 100 * np.count_nonzero(mosaic.bare) / np.count_nonzero(mosaic.sharp)
    return float(
        np.linalg.norm([_LEAST, min(_DISPUTED * disputed**2, 1.5 * disputed), _BARE * bare])
    )
