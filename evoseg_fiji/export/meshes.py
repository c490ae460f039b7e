"""A closed triangle mesh for each cell of a label image."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.measure import marching_cubes

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import ball_diameter, cell_boxes
from evoseg_fiji.io.ply import write_ply

DETAIL = 48
"""Exported meshes have about this many triangles across a cell, unless voxels are coarser."""
SMOOTHING = 0.6
"""In the longest side of a grid's voxel."""


class Mesh(NamedTuple):
    vertices: Array
    """Columns are x, y, z in xy pixels, with the first voxel's centre at 0."""
    triangles: Array
    """Anticlockwise when seen from outside."""


def write_meshes(folder: Path, labels: Stack) -> None:
    """Create `folder` with a `cell_<label>.ply` for each cell, in µm if the pixel size is known."""
    folder.mkdir()
    unit = "units: micrometres" if labels.pixel_size else "units: xy pixels"
    for label, mesh in cell_meshes(labels):
        vertices = mesh.vertices * (labels.pixel_size or 1)
        write_ply(folder / f"cell_{label}.ply", "x y z", vertices, mesh.triangles, unit)


def cell_meshes(labels: Stack, detail: float = DETAIL) -> Iterator[tuple[int, Mesh]]:
    """Each label with its mesh, which is closed even where the image's edge cuts the cell."""
    spacing = np.array(labels.spacing)
    for label, box in cell_boxes(labels.data).items():
        mask = labels.data[box] == label
        diameter = ball_diameter(np.count_nonzero(mask) * labels.z_scale)
        steps = np.clip(np.rint(diameter / detail / spacing), 1, mask.shape).astype(int)
        grid, triangles = _surface(_fill(mask, steps), steps * spacing)
        voxels = grid * steps + (steps - 1) / 2 + [side.start for side in box]
        yield label, Mesh((voxels * spacing)[:, ::-1], triangles)


def _fill(mask: Array, steps: Array) -> Array:
    """The share of each block of `steps` voxels that the mask fills."""
    share: Array = mask.astype(np.float32)
    for axis, step in enumerate(steps):
        if step > 1:
            starts = np.arange(0, share.shape[axis], step)
            share = np.add.reduceat(share, starts, axis) / np.float32(step)
    return share


def _surface(share: Array, spacing: Array) -> tuple[Array, Array]:
    """A smooth surface with every grid point on its proper side, so thin parts are not lost."""
    padded = np.zeros(np.add(share.shape, 2), np.float32)
    padded[1:-1, 1:-1, 1:-1] = share
    sigma = SMOOTHING * spacing.max() / spacing
    smooth = gaussian_filter(padded, sigma, mode="constant", truncate=2.5)
    # Smoothing shrinks a convex shape. The level that leaves as many points inside makes up for it.
    outside = padded.size - max(round(float(share.sum())), 1)
    level = np.partition(smooth.ravel(), [outside - 1, outside])[outside - 1 : outside + 1].mean()
    height = smooth - level
    inside = padded >= min(0.5, share.max())
    # Unequal limits: marching cubes leaves holes where a face's two diagonals tie.
    field = np.where(inside, np.maximum(height, 0.031), np.minimum(height, -0.029))
    vertices, triangles, _, _ = marching_cubes(field, 0)
    return vertices - 1, triangles
