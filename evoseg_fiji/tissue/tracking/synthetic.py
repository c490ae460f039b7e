"""A generated film of a drifting ball of dividing cells, with exact truth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from evoseg_fiji.core.model import Array, Stack


@dataclass(frozen=True)
class FilmFrame:
    """One frame of `make_film`."""

    stack: Stack
    truth: Array
    """A cell keeps its label until it divides."""
    parents: dict[int, int]
    """The mother of each cell that has been born so far."""


def make_film(
    frames: int = 5,
    cells: int = 12,
    *,
    divisions: int = 3,
    cell_size: float = 20.0,
    drift: float = 2.0,
    seed: int = 0,
) -> Iterator[FilmFrame]:
    """Draw the frames one at a time, with a Z scale of 2.

    Parameters
    ----------
    frames, cells
        The film's length, and the cells in its first frame.
    divisions
        Spread evenly over the film. The largest cell divides, and the ball does not grow.
    cell_size
        A cell's width in the first frame, in xy pixels.
    drift
        In xy pixels per frame, round a circle.
    seed
        The same value gives the same film.
    """
    rng, z_scale = np.random.default_rng(seed), 2.0
    radius, orbit = cell_size / 2 * cells ** (1 / 3), cell_size / 2
    half = np.array([radius + 8, radius + orbit + 8, radius + orbit + 8])
    shape = (2 * half / (z_scale, 1, 1)).astype(int)
    voxels = np.indices(shape).reshape(3, -1).T * (z_scale, 1, 1) - half
    ball = voxels[np.linalg.norm(voxels, axis=1) < radius]
    sites = rng.choice(ball, cells, replace=False)
    for _ in range(15):
        sites = _centred(sites, ball[::7], 1)
    labels, parents = list(range(1, cells + 1)), dict[int, int]()
    for frame in range(frames):
        while frame * divisions > len(parents) // 2 * (frames - 1):
            owners = KDTree(sites).query(ball)[1]
            mother = int(np.bincount(owners).argmax())
            axis = np.linalg.eigh(np.cov(ball[owners == mother].T))[1][:, -1] * cell_size / 8
            daughters = [max(labels) + 1, max(labels) + 2]
            parents |= dict.fromkeys(daughters, labels.pop(mother))
            sites = np.vstack([np.delete(sites, mother, 0), sites[mother] + [axis, -axis]])
            labels += daughters
        sites = _centred(sites, ball[::7], 0.3) + rng.normal(0, cell_size / 60, sites.shape)
        angle = frame * drift / orbit
        points = voxels - orbit * np.array([0, np.cos(angle), np.sin(angle)])
        distances, nearest = KDTree(sites).query(points, 2)
        apart = np.linalg.norm(sites[nearest[:, 0]] - sites[nearest[:, 1]], axis=1)
        to_wall = np.diff(distances**2)[:, 0] / (2 * apart)
        depth = radius - np.linalg.norm(points, axis=1)
        light = np.exp(-(np.minimum(to_wall, depth) ** 2)) + 0.1 * (depth > 0) + 0.02
        image = rng.poisson(100 * ndimage.gaussian_filter(light.reshape(shape), 0.7))
        truth = (np.array(labels)[nearest[:, 0]] * (depth > 0)).reshape(shape).astype(np.uint16)
        yield FilmFrame(Stack(image.astype(np.uint16), z_scale, 0.5, "film"), truth, dict(parents))


def _centred(sites: Array, points: Array, share: float) -> Array:
    """Each site moved by `share` of the way to the centre of its Voronoi cell."""
    owners = KDTree(sites).query(points)[1]
    sums = np.stack([np.bincount(owners, axis, len(sites)) for axis in points.T], 1)
    centres = (sums + sites) / (np.bincount(owners, minlength=len(sites)) + 1)[:, None]
    return np.asarray(sites + share * (centres - sites))
