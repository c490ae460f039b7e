"""Telling the lumen of a tube or cyst from the space around it."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import reaching
from evoseg_fiji.tissue.measuring.walls import EDGE, LUMEN, OUTSIDE

GRID = 12
"""The background is classified on a grid with about this many voxels across a cell."""
ENCLOSED, EXPOSED = 7, 2
"""Of the 13 lines through a voxel, at least and at most so many end in tissue both ways."""
SMALLEST_PIECE = 0.05
"""A cavity with less than this share of the largest one's volume is not lumen."""
CLEARLY_FEWER = 0.9


@dataclass(frozen=True)
class Sides:
    """The two sides of an epithelium."""

    voxels: Array
    """LUMEN, OUTSIDE, EDGE or 0, in the shape of the labels."""
    rim: set[int]
    """The cells at which lumen and outside meet: at an open end, or around a missing cell."""


def find_sides(
    labels: Stack, diameter: float, mask: Array | None = None, no_data: Array | None = None
) -> Sides:
    """Divide the background, starting from a lumen `mask` if there is one.

    The lumen is first taken to be closed by the cells and the image's edge. If that leaves
    clearly fewer cells between lumen and outside, it is taken to be open, as at a tube's end, and
    to stop where the cells no longer enclose it.
    """
    steps = [max(1, round(diameter / GRID / length)) for length in labels.spacing]
    steps = np.minimum(steps, labels.data.shape).tolist()
    grid = tuple(slice(step // 2, None, step) for step in steps)
    cells = labels.data[grid]
    given = np.zeros(cells.shape, bool) if mask is None else mask[grid]
    empty = (cells == 0) & ~given
    enclosure = _enclosure(~empty)
    if no_data is not None:
        empty &= ~no_data[grid]
    exposed, enclosed = empty & (enclosure <= EXPOSED), empty & (enclosure >= ENCLOSED)

    def complete(lumen: Array) -> tuple[Array, Array]:
        """Lumen and outside, once cavities that open only into the lumen are added to it."""
        outside = reaching(empty & ~lumen, exposed)
        return reaching((empty | given) & ~outside, lumen), outside

    def spanning(lumen: Array, outside: Array) -> int:
        return len(_cells_at(lumen, cells) & _cells_at(outside, cells))

    if mask is None:
        sealed = empty & ~reaching(empty, exposed)
        closed, opened = _large_pieces(sealed), _large_pieces(sealed | enclosed)
    else:
        closed, opened = reaching(given | empty, given), reaching(given | enclosed, given)
    lumen, outside = complete(closed)
    if (count := spanning(lumen, outside)) < CLEARLY_FEWER * len(np.unique(cells[cells > 0])):
        other = complete(opened)
        if count < CLEARLY_FEWER * spanning(*other):
            lumen, outside = other
    seam = (lumen & ndimage.binary_dilation(outside)) | (outside & ndimage.binary_dilation(lumen))
    taken = labels.data if no_data is None else (labels.data != 0) | no_data
    voxels = _refined(np.int8(LUMEN) * lumen + np.int8(OUTSIDE) * outside, steps, taken, mask)
    if no_data is not None:
        voxels[no_data & (labels.data == 0)] = EDGE
    return Sides(voxels, _cells_at(seam, cells))


def _refined(coarse: Array, steps: list[int], labels: Array, mask: Array | None) -> Array:
    """The grid's sides at full size, spread into the background that is too fine for the grid."""
    z, y, x = (
        np.minimum(np.arange(n) // step, size - 1)
        for n, step, size in zip(labels.shape, steps, coarse.shape, strict=True)
    )
    sides = np.empty(labels.shape, np.int8)
    missed = []
    for at, plane in enumerate(sides):
        plane[:] = coarse[z[at]][y][:, x] * (labels[at] == 0)
        if mask is not None:
            plane[mask[at]] = LUMEN
        missed.append(np.flatnonzero((plane == 0) & (labels[at] == 0)) + at * plane.size)
    flat, waiting = sides.ravel(), np.concatenate(missed)
    while len(waiting):
        beside = np.zeros(len(waiting), np.int8)
        for stride, size in zip(sides.strides, labels.shape, strict=True):
            position = waiting // stride % size
            beside = np.minimum(beside, flat[waiting - stride * (position > 0)])
            beside = np.minimum(beside, flat[waiting + stride * (position < size - 1)])
        if not beside.any():
            break
        flat[waiting] = beside
        waiting = waiting[beside == 0]
    return sides


def _enclosure(solid: Array) -> Array:
    """How many of the 13 lattice lines through each voxel meet `solid` in both directions."""
    count = np.zeros(solid.shape, np.uint8)
    for direction in product((-1, 0, 1), repeat=3):
        if direction > (0, 0, 0):
            count += _shadow(solid, direction) & _shadow(solid, tuple(-d for d in direction))
    return count


def _shadow(solid: Array, direction: tuple[int, ...]) -> Array:
    """The voxels that lie in `solid` or behind it, for light that travels along `direction`."""
    shade = solid.copy()
    lead = next(axis for axis, step in enumerate(direction) if step)
    planes = np.moveaxis(shade, lead, 0)[:: direction[lead]]
    shifts = [step for axis, step in enumerate(direction) if axis != lead]
    ends = {1: slice(1, None), 0: slice(None), -1: slice(-1)}
    target, source = (tuple(ends[sign * shift] for shift in shifts) for sign in (1, -1))
    for previous, plane in pairwise(planes):
        plane[target] |= previous[source]
    return shade


def _large_pieces(space: Array) -> Array:
    pieces = ndimage.label(space)[0]
    sizes = np.bincount(pieces[space], minlength=1)
    kept: Array = (sizes > SMALLEST_PIECE * sizes.max())[pieces]
    return kept


def _cells_at(space: Array, cells: Array) -> set[int]:
    return set(np.unique(cells[ndimage.binary_dilation(space)]).tolist()) - {0}
