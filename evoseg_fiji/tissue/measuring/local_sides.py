"""Divides the background round an edit into lumen and outside, without going over the whole stack.

It follows the rules of `find_sides` for an open lumen. Round a closed one they give the same sides.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from evoseg_fiji.core.jit import kernel
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import Box, reaching, widened
from evoseg_fiji.tissue.measuring.lumen import ENCLOSED, Sides
from evoseg_fiji.tissue.measuring.walls import LUMEN, OUTSIDE

REACH = 0.5
"""In cell diameters: how far beyond the edited cells the sides are found anew."""
_LINES = np.array([line for line in product((-1, 0, 1), repeat=3) if line > (0, 0, 0)])


def sides_after_edit(
    sides: Sides, labels: Stack, box: Box, mask: Array | None, no_data: Array | None
) -> Sides | None:
    """`sides` after the labels in `box` have changed, or None if that may reach further."""
    grid = tuple(slice(step // 2, None, step) for step in sides.steps)
    on_grid = (slice(s.start // n, s.stop // n + 1) for s, n in zip(box, sides.steps, strict=True))
    reach = REACH * sides.diameter / np.multiply(sides.steps, labels.spacing)
    window = widened(tuple(on_grid), reach)
    cells, old = labels.data[grid], sides.grid[window]
    marked = np.broadcast_to(False, cells.shape) if mask is None else mask[grid]
    given = marked[window]
    empty = (cells[window] == 0) & ~given
    if no_data is not None:
        empty &= ~no_data[grid][window]

    # The window's faces keep their sides, but for those at the image's edge.
    rim = np.ones(old.shape, bool)
    ends = zip(window, cells.shape, strict=True)
    rim[tuple(slice(int(s.start > 0), -1 if s.stop < n else None) for s, n in ends)] = False
    enclosed = empty.copy()
    enclosed[empty] = _enclosed(
        cells, marked, np.argwhere(empty) + np.array([side.start for side in window]), _LINES
    )
    lumen = reaching(enclosed | given, given | (rim & (old == LUMEN)))
    outside = reaching(empty & ~lumen, rim & (old == OUTSIDE))
    lumen = reaching((empty | given) & ~outside, given | lumen | (rim & (old == LUMEN)))
    new = np.int8(LUMEN) * lumen + np.int8(OUTSIDE) * outside
    if (new != old)[rim].any():
        return None

    whole = sides.grid.copy()
    whole[window] = new
    # A lumen that the image's edge closes ends elsewhere while the layer has a hole.
    bounded = no_data is not None or any((whole.take([0, -1], k) == LUMEN).any() for k in range(3))
    if bounded and _meet(old) != _meet(new) and _meet(sides.grid) != _meet(whole):
        return None
    return replace(sides, grid=whole)


def _meet(grid: Array) -> bool:
    """Whether the lumen opens into the outside."""
    planes = (grid.swapaxes(0, axis) for axis in range(3))
    return any((rows[1:] + rows[:-1] == LUMEN + OUTSIDE).any() for rows in planes)


@kernel
def _enclosed(cells: Array, marked: Array, voxels: Array, lines: Array) -> Array:
    """Whether `ENCLOSED` of the `lines` through each voxel meet a cell or the mask both ways."""
    depth, height, width = cells.shape
    enclosed = np.zeros(len(voxels), np.bool_)
    for k in range(len(voxels)):
        closed = 0
        for number in range(len(lines)):
            met = True
            for sign in (1, -1):
                z, y, x = voxels[k, 0], voxels[k, 1], voxels[k, 2]
                while met and not (cells[z, y, x] or marked[z, y, x]):
                    z += sign * lines[number, 0]
                    y += sign * lines[number, 1]
                    x += sign * lines[number, 2]
                    met = 0 <= z < depth and 0 <= y < height and 0 <= x < width
            closed += met
            if closed == ENCLOSED or closed + len(lines) - 1 - number < ENCLOSED:
                break
        enclosed[k] = closed == ENCLOSED
    return enclosed
