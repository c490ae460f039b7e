"""Moving surfaces onto the membrane, as the stack itself shows it."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from evoseg_fiji.core.model import Array, Stack, Surfaces
from evoseg_fiji.engines.binned import Binned

OFFSETS = np.linspace(-0.5, 1.5, 17, dtype=np.float32)
"""Where the membrane is sought along a surfel's normal, in d0."""
EXPECTED = 0.25
"""Where it is expected, in d0."""
STIFFNESS = 1.0
"""The share of a cell's membrane contrast that it costs to move one d0 from the expected place."""
RIM = 0.5
"""A border goes this far beyond the membrane's centre, in voxels, to take in the voxels on it."""


def _cell_medians(values: Array, cells: Array) -> Array:
    """Indexed by label; 0 for a label with no surfel."""
    counts = np.bincount(cells)
    middles = np.minimum(np.cumsum(counts) - counts + counts // 2, len(cells) - 1)
    return np.where(counts, values[np.lexsort((values, cells))[middles]], 0)


def _averager(surfaces: Surfaces, d0: float) -> sparse.csr_array:
    """The matrix that averages each surfel with its neighbours of the same cell."""
    count = len(surfaces)
    points = np.column_stack([surfaces.positions, surfaces.cells * 2.0 * d0])
    pairs = KDTree(points, balanced_tree=False).query_pairs(1.6 * d0, output_type="ndarray")
    own = np.arange(count, dtype=np.int32)
    rows, columns = np.hstack([pairs.T, pairs.T[::-1], [own, own], [own, own]], dtype=np.int32)
    weights = (1 / np.bincount(rows)).astype(np.float32)[rows]
    return sparse.csr_array((weights, (rows, columns)), shape=(count, count))


def on_membrane(surfaces: Surfaces, d0: float, stack: Stack) -> Surfaces:
    """Move each surfel to the ridge of the unfiltered image, averaged along the surface only."""
    positions, normals, cells = surfaces.positions, surfaces.normals, surfaces.cells
    average, image = _averager(surfaces, d0), Binned(stack)
    profiles = np.stack([image.sample(positions + t * d0 * normals) for t in OFFSETS], axis=1)
    profiles = average @ (average @ profiles)
    contrast = _cell_medians(profiles.max(1) - profiles[:, 0], cells)[cells, None]
    profiles -= (STIFFNESS * contrast + 1e-20) * (OFFSETS - EXPECTED) ** 2
    shifts = average @ OFFSETS[profiles.argmax(1)] * d0
    shifts += RIM * np.linalg.norm(normals * np.array(stack.spacing[::-1], np.float32), axis=1)
    return Surfaces(positions + shifts[:, None] * normals, normals, cells)
