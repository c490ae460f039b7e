"""The basins of a height map, by steepest descent: many times quicker than flooding."""

from evoseg_fiji.core.jit import kernel
from evoseg_fiji.core.model import Array


@kernel
def descend(height: Array, basins: Array) -> int:
    """Number, from 0, the minimum that each voxel runs down to, and return their count."""
    depth, rows, columns = height.shape
    for z in range(depth):
        for y in range(rows):
            for x in range(columns):
                here = (z * rows + y) * columns + x
                lowest, target = height[z, y, x], here
                # Ties go to the earlier voxel, so that a plateau drains to few minima.
                if x > 0 and height[z, y, x - 1] <= lowest:
                    lowest, target = height[z, y, x - 1], here - 1
                if y > 0 and height[z, y - 1, x] <= lowest:
                    lowest, target = height[z, y - 1, x], here - columns
                if z > 0 and height[z - 1, y, x] <= lowest:
                    lowest, target = height[z - 1, y, x], here - rows * columns
                if x + 1 < columns and height[z, y, x + 1] < lowest:
                    lowest, target = height[z, y, x + 1], here + 1
                if y + 1 < rows and height[z, y + 1, x] < lowest:
                    lowest, target = height[z, y + 1, x], here + columns
                if z + 1 < depth and height[z + 1, y, x] < lowest:
                    target = here + rows * columns
                basins[here] = target
    # A voxel whose basin is known holds -1 minus its number.
    count = 0
    for start in range(len(basins)):
        end = start
        while basins[end] >= 0 and basins[end] != end:
            end = basins[end]
        if basins[end] == end:
            count += 1
            basins[end] = -count
        at = start
        while basins[at] >= 0:
            following = basins[at]
            basins[at] = basins[end]
            at = following
    for voxel in range(len(basins)):
        basins[voxel] = -1 - basins[voxel]
    return count
