"""The per-voxel loops of seeding."""

import math

from evoseg_fiji.core.jit import kernel
from evoseg_fiji.core.model import Array


@kernel
def least_curvature(image: Array, out: Array) -> None:
    """The Hessian's smallest eigenvalue: below 0 on a bright sheet, above 0 in a dark pocket."""
    depth, height, width = image.shape
    for z in range(depth):
        z0, z1 = max(z - 1, 0), min(z + 1, depth - 1)
        for y in range(height):
            y0, y1 = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                x0, x1 = max(x - 1, 0), min(x + 1, width - 1)
                twice = 2.0 * image[z, y, x]
                zz = image[z0, y, x] + image[z1, y, x] - twice
                yy = image[z, y0, x] + image[z, y1, x] - twice
                xx = image[z, y, x0] + image[z, y, x1] - twice
                zy = (image[z1, y1, x] - image[z1, y0, x] - image[z0, y1, x] + image[z0, y0, x]) / 4
                zx = (image[z1, y, x1] - image[z1, y, x0] - image[z0, y, x1] + image[z0, y, x0]) / 4
                yx = (image[z, y1, x1] - image[z, y1, x0] - image[z, y0, x1] + image[z, y0, x0]) / 4
                # The trigonometric solution of the characteristic cubic.
                mean = (zz + yy + xx) / 3
                zz, yy, xx = zz - mean, yy - mean, xx - mean
                spread = math.sqrt(
                    (zz * zz + yy * yy + xx * xx + 2 * (zy * zy + zx * zx + yx * yx)) / 6
                )
                det = zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
                cosine = min(max(det / (2 * spread * spread * spread + 1e-300), -1.0), 1.0)
                out[z, y, x] = mean + 2 * spread * math.cos((math.acos(cosine) + 2 * math.pi) / 3)


@kernel
def descend(height: Array, basins: Array) -> int:
    """Number, from 0, the minimum that each voxel runs down to. Returns how many there are."""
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
