"""What each cell's surface borders on: other cells, the lumen, the outside or the image's edge."""

import math
from dataclasses import dataclass, field

import numpy as np

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import Box, Faces, find_faces, flat_steps, with_margin
from evoseg_fiji.tissue.measuring.faces import face_areas

EDGE, LUMEN, OUTSIDE = -1, -2, -3
"""Stand-ins for labels. 0 is background that is neither lumen nor outside."""

MARGIN = 4
"""Voxels around a cell from which the slope of the tissue's surface is read."""


@dataclass(frozen=True)
class Walls:
    """One cell's surface. Lengths are in xy pixels."""

    surface: float
    areas: dict[int, float]
    """By the label on the other side."""
    apical: dict[int, int] = field(default_factory=dict)
    """By neighbour, the voxel edges along which their wall meets the lumen."""
    basal: dict[int, int] = field(default_factory=dict)
    """The same for the outside."""
    height: float = math.nan
    """From the centroid of the apical surface to that of the basal one."""


def find_walls(labels: Stack, label: int, box: Box, sides: Array | None = None) -> Walls:
    """Measure one cell. `sides` is LUMEN, OUTSIDE or 0 for each voxel, and overrides labels."""
    around = with_margin(labels.data, box, MARGIN, EDGE)
    if sides is not None:
        side = with_margin(sides, box, MARGIN, 0)
        np.copyto(around, side, where=side != 0)
    cell = around == label
    low, high, axis = find_faces(cell)
    inner, outer = np.where(cell.take(low), (low, high), (high, low))
    faces = Faces(inner, outer, axis)
    facing = around.ravel()[faces.second]
    partners, wall = np.unique(facing, return_inverse=True)
    sums = np.bincount(wall, face_areas(cell, faces, labels.spacing))
    areas = dict(zip(partners.tolist(), sums.tolist(), strict=True))
    surface = sum(areas.values())
    if sides is None:
        return Walls(surface, areas)
    centroids = np.full((2, 3), np.nan)
    for centroid, space in zip(centroids, (LUMEN, OUTSIDE), strict=True):
        if space in areas:
            # The tissue's surface runs on smoothly where the cell's own turns a corner.
            tissue = np.zeros_like(cell)
            tissue[1:-1, 1:-1, 1:-1] = around[1:-1, 1:-1, 1:-1] != space
            free = faces.take(facing == space)
            weights = face_areas(tissue, free, labels.spacing)
            areas[space] = float(weights.sum())
            centres = np.mean(np.unravel_index(np.stack([free.first, free.second]), cell.shape), 1)
            centroid[:] = centres @ weights / areas[space] * labels.spacing
    apical, basal = _junctions(around, faces.take(facing > 0))
    return Walls(surface, areas, apical, basal, math.dist(*centroids))


def _junctions(around: Array, lateral: Faces) -> list[dict[int, int]]:
    """Count, by neighbour, the edges of lateral faces that lie at the lumen and at the outside."""
    flat = around.ravel()
    along = flat_steps(around)[(lateral.axis + np.array([[1], [2]])) % 3]
    along = np.concatenate([along, -along])
    beside_inner, beside_outer = flat[lateral.first + along], flat[lateral.second + along]
    counts = []
    for side in (LUMEN, OUTSIDE):
        face = np.nonzero((beside_inner == side) | (beside_outer == side))[1]
        neighbours, edges = np.unique(flat[lateral.second[face]], return_counts=True)
        counts.append(dict(zip(neighbours.tolist(), edges.tolist(), strict=True)))
    return counts
