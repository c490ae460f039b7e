"""A stack resampled to cubic voxels, so that seeding costs the same for any size of cell."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.tissue.seeding.kernels import least_curvature


@dataclass(frozen=True)
class Grid:
    """Intensities on voxels that are `step` xy pixels long, to within rounding, along each axis."""

    data: Array
    step: float
    zoom: Array
    """Voxels of the stack per voxel of the grid, along (z, y, x)."""

    def from_stack(self, points: Array) -> Array:
        """The grid's voxels that hold points of the stack."""
        voxels = np.floor((points + 0.5) / self.zoom).astype(np.intp)
        return np.clip(voxels, 0, np.array(self.data.shape) - 1)

    def to_stack(self, points: Array) -> Array:
        """Points of the grid in the stack's voxels."""
        return np.asarray((points + 0.5) * self.zoom - 0.5)


def make_grid(stack: Stack, step: float) -> Grid:
    """Average or interpolate `stack` to voxels of `step` xy pixels, one slice at a time."""
    old = np.array(stack.data.shape)
    new = np.maximum(np.rint(old * stack.spacing / step).astype(int), 3)
    along_z, along_y, along_x = map(_resampler, old, new)
    planes = np.empty((old[0], new[1], new[2]), np.float32)
    for z, plane in enumerate(stack.data):
        planes[z] = (along_x @ (along_y @ plane.astype(np.float32)).T).T
    return Grid((along_z @ planes.reshape(old[0], -1)).reshape(new), step, old / new)


def _resampler(old: int, new: int) -> sparse.csr_array:
    """Row k averages the old voxels that new voxel k covers, or interpolates if it covers none."""
    width = max(old / new, 1.0)
    starts = (np.arange(new) + 0.5) * old / new - width / 2
    columns = np.floor(starts).astype(int)[:, None] + np.arange(int(width) + 2)
    overlap = np.minimum(columns + 1, starts[:, None] + width) - np.maximum(
        columns, starts[:, None]
    )
    weights = (overlap.clip(0) / width).astype(np.float32)
    rows = np.broadcast_to(np.arange(new)[:, None], columns.shape)
    places = (rows.ravel(), columns.clip(0, old - 1).ravel())
    return sparse.csr_array((weights.ravel(), places), shape=(new, old))


def compress(data: Array) -> Array:
    """Brightness on a logarithmic scale that depends on neither gain nor offset."""
    floor = np.percentile(ndimage.uniform_filter(data[::2, ::2, ::2], 2), 5)
    above = np.maximum(data - np.float32(floor), 0)
    return np.asarray(np.log1p(above / max(above.mean(), np.float32(1e-30))))


def curvature(data: Array, sigma: float) -> Array:
    """The least curvature after a blur of `sigma` voxels. Membranes make it negative."""
    out = np.empty_like(data)
    least_curvature(ndimage.gaussian_filter(data, sigma, truncate=3), out)
    return out
