"""The grid in which both of our engines look for a surfel's neighbours."""

from typing import NamedTuple

FEWEST_BINS = 256


class Bins(NamedTuple):
    """An endless grid, folded onto a power of two of bins.

    Neighbours in x stay adjacent, and rows are strewn evenly (by powers of the plastic number), so
    tissue of any extent needs no survey. Surfels that share a bin by folding are out of reach.
    """

    size: int
    row: int
    plane: int

    @classmethod
    def holding(cls, surfels: int) -> "Bins":
        size = max(1 << (2 * surfels).bit_length(), FEWEST_BINS)
        return cls(size, int(0.7548776662 * size), int(0.5698402910 * size))
