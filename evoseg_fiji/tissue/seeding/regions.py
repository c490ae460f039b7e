"""A rough partition of a stack into the spaces between its membranes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import components, find_faces
from evoseg_fiji.tissue.seeding.grid import compress, curvature
from evoseg_fiji.tissue.seeding.kernels import descend

RADIUS = 5.0
"""A typical cell's radius on the grid, in voxels. The lengths below are in those voxels too."""
RIDGE_SIGMA = 1.1
CONTRAST_SIGMA = 3.0
CONTRAST_FLOOR = 0.4
"""Keeps the noise of empty places from being amplified; a share of the tissue's contrast."""
STRONGEST_WALL = 1.5
BASIN_SIGMA = 1.3
WALL = 0.9
"""The mean strength from which a contact is a membrane: most have 1.2, and cytoplasm has 0.5."""
SIZE_WEIGHT = 0.2
"""How much fainter a membrane may be if there is room for a cell on both of its sides."""
CELL_VOLUME = 1300.0
PRIOR_AREA = 3.0
"""Every contact counts this many more faces of strength 1, so that a pinhole joins nothing."""


@dataclass(frozen=True)
class Contacts:
    """Each pair of touching regions once, with sums over the voxel faces between them."""

    first: Array
    second: Array
    area: Array
    wall: Array
    light: Array

    @property
    def strength(self) -> Array:
        return np.asarray((self.wall + PRIOR_AREA) / (self.area + PRIOR_AREA))

    def renamed(self, names: Array) -> "Contacts":
        """The contacts that remain once region k is called `names[k]`."""
        first, second = names[self.first].astype(np.int64), names[self.second]
        apart = np.flatnonzero(first != second)
        keys = (np.minimum(first, second) * len(names) + np.maximum(first, second))[apart]
        keys, pair = np.unique(keys, return_inverse=True)
        area, wall, light = (
            np.bincount(pair, v[apart]) for v in (self.area, self.wall, self.light)
        )
        return Contacts(keys // len(names), keys % len(names), area, wall, light)

    def total(self, values: Array, count: int) -> Array:
        """The sum of `values` over each region's contacts."""
        return np.bincount(self.first, values, count) + np.bincount(self.second, values, count)

    def facing(self, values: Array) -> Array:
        """For each region, the sum of its neighbours' `values`, each times the area they share."""
        ahead = np.bincount(self.first, self.area * values[self.second], len(values))
        return ahead + np.bincount(self.second, self.area * values[self.first], len(values))


@dataclass(frozen=True)
class Regions:
    """Regions numbered from 0 that fill the grid."""

    labels: Array
    volumes: Array
    contacts: Contacts

    def __len__(self) -> int:
        return len(self.volumes)


def split_into_basins(data: Array) -> Regions:
    """Cut the grid along every ridge, true or not. A cell falls into several basins."""
    light = compress(data)
    walls = _walls(light)
    labels = np.empty(data.shape, np.int32)
    count = descend(ndimage.gaussian_filter(walls, BASIN_SIGMA, truncate=3), labels.reshape(-1))
    volumes = np.zeros(count)
    slabs = []
    for z in range(0, len(labels), 4):  # in slabs, to bound the memory
        volumes += np.bincount(labels[z : z + 4].ravel(), minlength=count)
        faces = _faces(labels[z : z + 5], walls[z : z + 5], light[z : z + 5], 4)
        slabs.append(vars(faces.renamed(np.arange(count))).values())
    contacts = Contacts(*map(np.concatenate, zip(*slabs, strict=True)))
    return Regions(labels, volumes, contacts.renamed(np.arange(count)))


def _walls(light: Array) -> Array:
    """How much each voxel looks like a membrane, relative to the membranes around it."""
    ridges = np.maximum(-curvature(light, RIDGE_SIGMA), 0)
    contrast = np.sqrt(ndimage.gaussian_filter(ridges * ridges, CONTRAST_SIGMA, truncate=2.5))
    contrast += np.float32(CONTRAST_FLOOR * np.percentile(contrast[::2, ::2, ::2], 99) + 1e-20)
    ridges *= 1 + CONTRAST_FLOOR
    ridges /= contrast
    return np.minimum(ridges, STRONGEST_WALL, out=ridges)


def _faces(labels: Array, walls: Array, light: Array, slices: int) -> Contacts:
    """The faces between regions that follow a voxel of the first `slices` slices."""
    faces = find_faces(labels)
    first, second, _ = faces.take(faces.first < slices * labels[0].size)
    means = [(image.take(first) + image.take(second)) / 2 for image in (walls, light)]
    return Contacts(labels.take(first), labels.take(second), np.ones(len(first)), *means)


def join_basins(basins: Regions, anchors: Array | None = None) -> Regions:
    """Join basins across their weakest contacts until only membranes part them.

    Basins listed in `anchors` are never joined to each other.
    """
    names, volumes, contacts = np.arange(len(basins)), basins.volumes, basins.contacts
    for level in np.linspace(0.3, WALL, 11):
        while True:
            count = len(volumes)
            anchored = np.zeros(count, bool)
            if anchors is not None:
                anchored[names[anchors]] = True
            movers, targets = _moves(contacts, volumes, anchored, level)
            if not len(movers):
                break
            joined = components(movers, targets, count)
            names, volumes = joined[names], np.bincount(joined, volumes)
            contacts = contacts.renamed(joined)
    return Regions(names.astype(np.int32)[basins.labels], volumes, contacts)


def _moves(
    contacts: Contacts, volumes: Array, anchored: Array, level: float
) -> tuple[Array, Array]:
    """Each region that joins a neighbour now, and that neighbour.

    Across a contact the smaller region moves, unless it is anchored. It makes one move, across its
    weakest contact, so no chain of moves links two anchors.
    """
    small = np.minimum(volumes[contacts.first], volumes[contacts.second])
    doubt = contacts.strength + SIZE_WEIGHT * np.minimum(small / (CELL_VOLUME / 2), 1)
    weak = np.flatnonzero(doubt < level)
    weak = weak[np.argsort(doubt[weak], kind="stable")]
    first, second = contacts.first[weak], contacts.second[weak]
    rank = np.where(anchored, np.inf, volumes)
    movers = np.where(rank[first] <= rank[second], first, second)
    targets = first + second - movers
    allowed = ~anchored[movers] & ~(anchored[targets] & (volumes[movers] > 8 * CELL_VOLUME))
    movers, rows = np.unique(movers[allowed], return_index=True)
    return movers, targets[allowed][rows]
