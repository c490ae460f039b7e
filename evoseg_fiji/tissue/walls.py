"""What each cell's surface borders on: other cells, the lumen, the outside or the image's edge."""

from dataclasses import dataclass, field

import numpy as np

from evoseg_fiji.model import Array, Stack
from evoseg_fiji.regions import Box, with_margin
from evoseg_fiji.tissue.faces import Faces, find_faces

EDGE, LUMEN, OUTSIDE = -1, -2, -3
"""Stand-ins for labels. 0 is background that is neither lumen nor outside."""

HEIGHT_SAMPLES = 48


@dataclass(frozen=True)
class Walls:
    """One cell's surface. Lengths are in xy pixels."""

    areas: dict[int, float]
    """By the label on the other side."""
    apical: dict[int, int] = field(default_factory=dict)
    """By neighbour, the voxel edges along which their wall meets the lumen."""
    basal: dict[int, int] = field(default_factory=dict)
    """The same for the outside."""
    height: float = np.nan


def find_walls(labels: Stack, label: int, box: Box, sides: Array | None = None) -> Walls:
    """Survey one cell. `sides` is LUMEN, OUTSIDE or 0 for each voxel, and overrides the labels."""
    around = with_margin(labels.data, box, EDGE)
    if sides is not None:
        side = with_margin(sides, box, 0)
        np.copyto(around, side, where=side != 0)
    faces = find_faces(around == label, labels.spacing)
    facing = around.ravel()[faces.outer]
    partners, wall = np.unique(facing, return_inverse=True)
    areas = dict(zip(partners.tolist(), np.bincount(wall, faces.area).tolist(), strict=True))
    if sides is None:
        return Walls(areas)
    lateral = Faces(*(column[facing > 0] for column in faces))
    apical, basal = (
        _centres(faces, facing == side, around.shape) * labels.spacing for side in (LUMEN, OUTSIDE)
    )
    at_lumen, at_outside = _junctions(around, lateral)
    return Walls(areas, at_lumen, at_outside, _distance(apical, basal))


def _junctions(around: Array, lateral: Faces) -> list[dict[int, int]]:
    """Count, by neighbour, the edges of lateral faces that lie at the lumen and at the outside."""
    flat = around.ravel()
    strides = np.array(around.strides) // around.itemsize
    along = strides[(lateral.axis + np.array([[1], [2]])) % 3]
    along = np.concatenate([along, -along])
    beside_inner, beside_outer = flat[lateral.inner + along], flat[lateral.outer + along]
    counts = []
    for side in (LUMEN, OUTSIDE):
        face = np.nonzero((beside_inner == side) | (beside_outer == side))[1]
        neighbours, edges = np.unique(flat[lateral.outer[face]], return_counts=True)
        counts.append(dict(zip(neighbours.tolist(), edges.tolist(), strict=True)))
    return counts


def _centres(faces: Faces, chosen: Array, shape: tuple[int, ...]) -> Array:
    ends = np.unravel_index(np.stack([faces.inner[chosen], faces.outer[chosen]]), shape)
    centres: Array = np.stack(ends, axis=-1).mean(axis=0)
    return centres


def _distance(starts: Array, targets: Array) -> float:
    """The median distance from a sample of `starts` to the nearest of `targets`."""
    if not len(starts) or not len(targets):
        return np.nan
    starts = starts[np.linspace(0, len(starts) - 1, HEIGHT_SAMPLES).astype(int)]
    nearest = targets[((targets**2).sum(1) - 2 * starts @ targets.T).argmin(1)]
    return float(np.median(np.linalg.norm(nearest - starts, axis=1)))
