"""The cells that the evidence shows by itself, with no surfaces grown."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from evoseg_fiji.core.model import Array, Seeds
from evoseg_fiji.core.regions import cell_boxes, find_faces
from evoseg_fiji.tissue.evidence.maps import Evidence
from evoseg_fiji.tissue.seeding.basins import descend, keep_cells

WALL = 0.68
"""The mean of the membrane map from which a contact parts two cells."""
DEEP = 0.68
"""The depth map reaches this somewhere in each cell. A region in which it does not is a crumb."""
SMALLEST = 0.08
"""So is a region with less of a typical cell's volume."""
SIGMA = 1.0
"""The blur of the maps before they are cut into basins, in their voxels."""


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
        return faces.renamed(np.arange(int(labels.max()) + 1))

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
    count = descend(height, basins.ravel())
    count = keep_cells(basins.ravel(), count, evidence.cell.ravel(), evidence.membrane.ravel())
    voxels = np.empty((0, 3), int) if seeds is None else evidence.voxels(seeds.centres)
    count = _part_shared_basins(basins, count, height, voxels)
    homes = basins[tuple(voxels.T)]

    del height
    volumes = np.bincount(basins[basins > 0], minlength=count)
    typical = np.pi / 6 * (evidence.cell_size / evidence.grid.step) ** 3
    deep = np.zeros(count, bool)
    deep[basins[evidence.depth > 255 * DEEP]] = True

    def whole(names: Array) -> Array:
        """For each region, whether it is more than a crumb."""
        large = np.bincount(names, volumes, count) >= SMALLEST * typical
        return np.asarray(large & (np.bincount(names, deep, count) > 0))

    names = _joined(Contacts.between(basins, evidence.membrane), count, homes, whole)
    unseeded = whole(names)
    unseeded[0] = False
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
    for basin in shared.tolist():
        box, members = boxes[basin], voxels[homes == basin]
        inside = basins[box] == basin
        markers = np.zeros(inside.shape, np.int32)
        markers[tuple((members - [side.start for side in box]).T)] = count + np.arange(len(members))
        parts = watershed(height[box], markers, mask=inside, compactness=20)
        basins[box][inside] = parts[inside]
        count += len(members)
    return count


def _joined(
    contacts: Contacts, count: int, anchors: Array, whole: Callable[[Array], Array]
) -> Array:
    """The region of each basin, by average linkage. No region gets two of the `anchors`."""
    names = np.arange(count)
    while True:
        anchored = np.bincount(names[anchors], minlength=count) > 0
        cells = whole(names) | anchored
        first, second = contacts.first, contacts.second
        # A crumb joins its likeliest neighbour even across a membrane, but after all others.
        crumb = ~(cells[first] & cells[second])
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
