"""Surfaces to labels.

Near a surface, the side of the nearest surfel decides. Any other voxel looks along the six axis
directions and goes with the majority of what it sees, so a hole in a surface does no harm.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from evoseg_fiji.core.jit import kernel
from evoseg_fiji.core.model import Array, Surfaces

_COVER = 0.7
"""Every point of a whole surface is within this many d0 of a surfel."""
_LEVELS = 40.0
"""Steps per d0 in which a voxel's height above a surface is kept, as int8."""
_DEEP, _UNSEEN = -127, 127


@kernel
def _heights(points: Array, normals: Array, spacing: Array, half: Array, out: Array) -> None:
    """For the voxels within `half` of a surfel, the height above the nearest one's plane."""
    nearest = np.full(out.shape, np.inf, np.float32)
    flat, heights = nearest.reshape(-1), out.reshape(-1)
    depth, rows, columns = out.shape
    for s in range(len(points)):
        z, y, x = points[s, 0], points[s, 1], points[s, 2]
        nz, ny, nx = normals[s, 0], normals[s, 1], normals[s, 2]
        left, right = max(math.ceil(x - half[2]), 0), min(math.floor(x + half[2]) + 1, columns)
        for i in range(max(math.ceil(z - half[0]), 0), min(math.floor(z + half[0]) + 1, depth)):
            dz = (np.float32(i) - z) * spacing[0]
            for j in range(max(math.ceil(y - half[1]), 0), min(math.floor(y + half[1]) + 1, rows)):
                dy = (np.float32(j) - y) * spacing[1]
                for k in range(left, right):
                    dx = (np.float32(k) - x) * spacing[2]
                    at = np.uint64((i * rows + j) * columns + k)
                    distance = dz * dz + dy * dy + dx * dx
                    height = dz * nz + dy * ny + dx * nx
                    heights[at] = height if distance < flat[at] else heights[at]
                    flat[at] = min(distance, flat[at])


@kernel
def _look(sides: Array, votes: Array, first: int, last: int) -> None:
    """Add to `votes` the first side that each voxel sees in either direction along axis 1."""
    outer, length, inner = sides.shape
    seen = np.empty(inner, np.int8)
    for a in range(outer):
        for backwards in range(2):
            seen[:] = last if backwards else first
            for step in range(length):
                b = np.uint64(length - 1 - step if backwards else step)
                for c in range(inner):
                    seen[c] = sides[a, b, c] if sides[a, b, c] else seen[c]
                    votes[a, b, c] += seen[c]


@kernel
def _claim(
    heights: Array, votes: Array, reach: float, label: int, labels: Array, best: Array, at: Array
) -> None:
    """Give the cell the voxels that are lower above its surface than above any other so far."""
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            own, lowest = labels[at[0] + i, at[1] + j, at[2] :], best[at[0] + i, at[1] + j, at[2] :]
            for k in range(heights.shape[2]):
                height = heights[i, j, k]
                if math.isnan(height):
                    level = _DEEP if votes[i, j, k] > 0 else _UNSEEN
                else:
                    level = int(min(max(height * _LEVELS, _DEEP), _UNSEEN - 1))
                    level = level if height <= reach else _UNSEEN
                if level < lowest[k]:
                    own[k], lowest[k] = label, level


def surfel_spacing(surfaces: Surfaces) -> float:
    """The d0 of surfaces that came without one, from the distances between their surfels."""
    points = surfaces.positions[surfaces.cells == np.bincount(surfaces.cells).argmax()]
    return float(np.median(KDTree(points).query(points, [min(4, len(points))])[0])) or 1.0


def surfaces_to_labels(
    surfaces: Surfaces,
    shape: tuple[int, ...],
    z_scale: float,
    reach: float = 0.0,
    *,
    d0: float | None = None,
) -> Array:
    """The label image of the cells that `surfaces` enclose.

    Parameters
    ----------
    shape, z_scale
        The (z, y, x) grid of the image.
    reach
        Each cell extends this many xy pixels beyond its surface, the nearest surface first.
        Half of d0 closes the gaps between neighbours.
    d0
        The surfels' spacing in xy pixels, if known.
    """
    size = np.array(shape)
    labels = np.zeros(size, np.uint16 if surfaces.cells.max(initial=0) < 2**16 else np.uint32)
    if not len(surfaces):
        return labels
    d0 = d0 or surfel_spacing(surfaces)
    spacing = np.array([z_scale, 1, 1]) / d0
    half = (np.maximum(spacing, reach / d0) + _COVER) / spacing
    best = np.full(size, _UNSEEN, np.int8)

    order = np.argsort(surfaces.cells.astype(labels.dtype), kind="stable")
    points = (surfaces.positions[order, ::-1] / (spacing * d0)).astype(np.float32)
    normals = np.ascontiguousarray(surfaces.normals[order, ::-1], np.float32)
    cells = surfaces.cells[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    lows = np.clip(np.ceil(np.minimum.reduceat(points, starts) - half), 0, size).astype(int)
    highs = np.clip(np.floor(np.maximum.reduceat(points, starts) + half) + 1, 0, size).astype(int)
    spacing, half = spacing.astype(np.float32), half.astype(np.float32)

    for start, stop, low, high in zip(starts, [*starts[1:], len(cells)], lows, highs, strict=True):
        heights = np.full(high - low, np.nan, np.float32)
        own = points[start:stop] - low.astype(np.float32)
        _heights(own, normals[start:stop], spacing, half, heights)
        sides = (heights <= 0).view(np.int8) - (heights > 0).view(np.int8)
        votes = np.zeros_like(sides)
        for axis, extent in enumerate(sides.shape):
            # Seeing nothing counts as outside, but the image's edge abstains: it may cut the cell.
            lines = (math.prod(sides.shape[:axis]), extent, math.prod(sides.shape[axis + 1 :]))
            first, last = -int(low[axis] > 0), -int(high[axis] < size[axis])
            _look(sides.reshape(lines), votes.reshape(lines), first, last)
        _claim(heights, votes, reach / d0 + 1e-4, int(cells[start]), labels, best, low)
    return labels
