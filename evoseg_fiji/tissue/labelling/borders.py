"""From surfaces to finished labels: borders moved onto the membrane, and gaps closed."""

import math

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from evoseg_fiji.core.jit import kernel
from evoseg_fiji.core.model import Array, Stack, Surfaces
from evoseg_fiji.engines.binned import Binned
from evoseg_fiji.tissue.labelling.labels import surfaces_to_labels
from evoseg_fiji.tissue.search.fitness import FLANK

OFFSETS = np.linspace(-0.5, 1.5, 17, dtype=np.float32)
"""Where the membrane is sought along a surfel's normal, in d0."""
EXPECTED = 0.25
"""Where it is expected, in d0."""
STIFFNESS = 2.0
"""The share of a cell's membrane contrast that it costs to move one d0 from the expected place."""
RIM = 0.5
"""A border goes this far beyond the membrane's centre, in voxels, to take in the voxels on it."""
SLIT = 0.75
"""Gaps between two cells up to this many d0 wide are shared out."""
GLARE = 3.0
"""Times a cell's own membrane contrast."""
LEAST_LUMEN = 0.3
"""In typical cell volumes."""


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


@kernel
def _close_slits(lines: Array, widest: int) -> None:
    """Along axis 1, split each short run of background between two different cells."""
    outer, length, inner = lines.shape
    last = np.empty(inner, np.int64)
    for a in range(outer):
        last[:] = -widest - 2
        for b in range(length):
            for c in range(inner):
                if lines[a, b, c]:
                    before = last[c]
                    if 1 < b - before <= widest + 1 and lines[a, before, c] != lines[a, b, c]:
                        for k in range(before + 1, b):
                            lines[a, k, c] = lines[a, before if 2 * k < before + b else b, c]
                    last[c] = b


def close_slits(labels: Array, spacing: tuple[float, float, float], width: float) -> None:
    """Make neighbours touch across gaps of up to `width` xy pixels, or one pixel."""
    for axis, size in enumerate(spacing):
        lines = labels.reshape(math.prod(labels.shape[:axis]), labels.shape[axis], -1)
        _close_slits(lines, int(max(width, 1) / size))


def clear_lumen(labels: Array, surfaces: Surfaces, blurred: Binned, radius: float) -> None:
    """Take from the cells any large body that is far brighter than their membranes.

    A narrow lumen lined with stained microvilli looks like one thick membrane, and cells would
    otherwise grow to its middle.
    """
    positions, cells = surfaces.positions, surfaces.cells
    inner = _cell_medians(blurred.sample(positions - FLANK * radius * surfaces.normals), cells)
    membrane = _cell_medians(blurred.sample(positions), cells)
    limits = np.where(membrane > inner, inner + GLARE * (membrane - inner), np.inf)
    owners = labels[tuple(slice(None, None, factor) for factor in blurred.factors)]
    bodies, _ = ndimage.label(blurred.stack.data > limits.astype(np.float32)[owners])
    volumes = np.bincount(owners.ravel(), minlength=2)[1:]
    large = np.bincount(bodies.ravel()) > LEAST_LUMEN * np.median(volumes)
    large[0] = False
    if large.any():
        fz, fy, fx = blurred.factors
        rows, columns = np.ogrid[: labels.shape[1], : labels.shape[2]]
        for z, plane in enumerate(labels):
            plane[large[bodies[z // fz]][rows // fy, columns // fx]] = 0


def finished_labels(
    runs: list[tuple[Surfaces, float]], stack: Stack, blurred: Binned, radius: float
) -> Array:
    """The labels of one or more runs, each with its d0. A later run's cells lie on top."""
    moved = [on_membrane(surfaces, d0, stack) for surfaces, d0 in runs]
    labels = surfaces_to_labels(moved[0], stack.data.shape, stack.z_scale, d0=runs[0][1])
    for surfaces, (_, d0) in zip(moved[1:], runs[1:], strict=True):
        top = surfaces_to_labels(surfaces, stack.data.shape, stack.z_scale, d0=d0)
        np.copyto(labels, top, where=top > 0)
    close_slits(labels, stack.spacing, SLIT * runs[0][1])
    clear_lumen(labels, Surfaces.joined(moved), blurred, radius)
    return labels
