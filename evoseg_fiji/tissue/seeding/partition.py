"""The cells that the evidence shows by itself, with no surfaces grown."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from evoseg_fiji.core.model import Array, Seeds
from evoseg_fiji.core.regions import cell_boxes, find_faces
from evoseg_fiji.tissue.evidence.maps import Evidence
from evoseg_fiji.tissue.seeding.basins import descend

WALL = 0.66
"""The mean of the membrane map from which a contact parts two cells."""
SMALLEST = 0.15
"""The least volume of a cell, relative to the typical one."""
SIGMA = 1.0
SURE = 0.75
"""The least mean of the cell map over a cell."""


@dataclass(frozen=True)
class Contacts:
    """Each pair of touching regions once, with the voxel faces between them."""

    first: Array
    second: Array
    area: Array
    wall: Array
    """The mean of the membrane map over those faces, from 0 to 1."""

    @classmethod
    def between(cls, labels: Array, membrane: Array) -> "Contacts":
        """The contacts between the labels above 0."""
        low, high, _ = find_faces(labels)
        first, second = labels.ravel()[low], labels.ravel()[high]
        inner = (first > 0) & (second > 0)
        wall = np.maximum(membrane.ravel()[low[inner]], membrane.ravel()[high[inner]]) / 255
        faces = cls(first[inner], second[inner], np.ones_like(wall), wall)
        return faces.renamed(np.arange(labels.max() + 1))

    def renamed(self, names: Array) -> "Contacts":
        """The contacts that remain once region k is called `names[k]`."""
        first, second = names[self.first].astype(np.int64), names[self.second]
        apart = first != second
        keys = (np.minimum(first, second) * len(names) + np.maximum(first, second))[apart]
        keys, pair = np.unique(keys, return_inverse=True)
        area = np.bincount(pair, self.area[apart])
        wall = np.bincount(pair, (self.area * self.wall)[apart]) / area
        return Contacts(keys // len(names), keys % len(names), area, wall)


def partition(evidence: Evidence, seeds: Seeds | None = None) -> Array:
    """Divide the tissue into cells at the membranes of the evidence.

    The tissue is cut along every ridge, and the pieces are joined across their weakest contacts
    until only membranes part them.

    Parameters
    ----------
    evidence
        The maps to divide.
    seeds
        Points that each lie in a cell of their own, whatever the evidence says.

    Returns
    -------
    ndarray
        int32 labels on the evidence's grid, with 0 for lumen and outside. Seed k has label k + 1,
        which is missing if the seed lies beyond the tissue. Cells with no seed follow.
    """
    height = evidence.membrane.astype(np.float32) - evidence.depth
    ndimage.gaussian_filter(height, SIGMA, output=height, truncate=2.5)
    basins = np.empty(height.shape, np.int32)
    count = descend(height, basins.reshape(-1)) + 1
    basins += 1
    basins *= evidence.cell > 127
    voxels = np.empty((0, 3), int) if seeds is None else evidence.voxels(seeds.centres)
    count = _part_shared_basins(basins, count, height, voxels)
    homes = basins[tuple(voxels.T)]

    tissue = basins > 0
    volumes = np.bincount(basins[tissue], minlength=count)
    sureness = np.bincount(basins[tissue], evidence.cell[tissue], count) / 255
    smallest = SMALLEST * np.pi / 6 * (evidence.cell_size / evidence.grid.step) ** 3
    names = _joined(Contacts.between(basins, evidence.membrane), volumes, homes, smallest)
    volumes, sureness = (np.bincount(names, values, count) for values in (volumes, sureness))
    unseeded = (volumes >= smallest) & (sureness >= SURE * volumes)
    unseeded[names[homes]] = False
    labels = np.where(unseeded, len(homes) + unseeded.cumsum(), 0).astype(np.int32)
    labels[names[homes[::-1]]] = np.arange(len(homes), 0, -1)
    labels[0] = 0
    return np.asarray(labels[names][basins])


def _part_shared_basins(basins: Array, count: int, height: Array, voxels: Array) -> int:
    """Flood anew, from these voxels, each basin that holds several. Returns the new count."""
    homes = basins[tuple(voxels.T)]
    shared = np.flatnonzero(np.bincount(homes, minlength=1)[1:] > 1) + 1
    boxes = cell_boxes(basins) if len(shared) else {}
    for basin in shared:
        box, members = boxes[basin], voxels[homes == basin]
        inside = basins[box] == basin
        markers = np.zeros(inside.shape, np.int32)
        markers[tuple((members - [side.start for side in box]).T)] = count + np.arange(len(members))
        parts = watershed(height[box], markers, mask=inside, compactness=20)
        basins[box][inside] = parts[inside]
        count += len(members)
    return count


def _joined(contacts: Contacts, volumes: Array, anchors: Array, smallest: float) -> Array:
    """The region of each basin, by average linkage. No region gets two of the `anchors`."""
    count = len(volumes)
    names = np.arange(count)
    while True:
        sizes = np.bincount(names, volumes, count)
        anchored = np.isin(np.arange(count), names[anchors])
        sizes[anchored] = np.inf
        first, second = contacts.first, contacts.second
        # A crumb joins its likeliest neighbour even across a membrane, but after all others.
        crumb = np.minimum(sizes[first], sizes[second]) < smallest
        allowed = ((contacts.wall < WALL) | crumb) & ~(anchored[first] & anchored[second])
        order = np.flatnonzero(allowed)
        if not len(order):
            return names
        order = order[np.argsort(contacts.wall[order], kind="stable")]
        first, second, ranks = first[order], second[order], np.arange(len(order))
        weakest = np.full(count, len(order))
        np.minimum.at(weakest, np.r_[first, second], np.r_[ranks, ranks])
        mutual = (weakest[first] == ranks) & (weakest[second] == ranks)
        renames = np.arange(count)
        renames[second[mutual]] = first[mutual]
        names, contacts = renames[names], contacts.renamed(renames)
