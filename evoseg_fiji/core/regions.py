"""Where the regions of an image are, and which of them hang together."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from evoseg_fiji.core.model import Array

Box = tuple[slice, ...]

DENSE_IDS = 1 << 17
"""Up to this id, a table with a row for every possible id is cheap."""


def cell_boxes(labels: Array) -> dict[int, Box]:
    """The bounding box of each label above 0, in ascending order of the labels."""
    highest = int(labels.max())
    if highest <= DENSE_IDS:
        boxes = ndimage.find_objects(labels, max_label=highest) if highest else []
        return {label: box for label, box in enumerate(boxes, 1) if box}
    ids = np.unique(np.concatenate([np.zeros(1, labels.dtype), *map(np.unique, labels)]))
    ranks = np.empty(labels.shape, np.min_scalar_type(len(ids)))
    for z, plane in enumerate(labels):
        ranks[z] = np.searchsorted(ids, plane)
    return dict(zip(ids[1:].tolist(), ndimage.find_objects(ranks), strict=True))


def with_margin(volume: Array, box: Box, margin: int, beyond: int) -> Array:
    """A signed copy of `box` and `margin` voxels all round, with `beyond` past the image's edge."""
    signed = np.int64 if volume.itemsize > 2 else np.result_type(volume.dtype, np.int8)
    padded = np.full([side.stop - side.start + 2 * margin for side in box], beyond, signed)
    known = volume[tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)]
    skipped = [max(margin - side.start, 0) for side in box]
    padded[tuple(slice(at, at + n) for at, n in zip(skipped, known.shape, strict=True))] = known
    return padded


def reaching(mask: Array, goal: Array) -> Array:
    """The connected pieces of `mask` that overlap `goal`."""
    pieces, count = ndimage.label(mask)
    keep = np.zeros(count + 1, bool)
    keep[pieces[goal & mask]] = True
    return np.asarray(keep[pieces])


def components(first: Array, second: Array, count: int) -> Array:
    """A number from 0 for each of `count` things, shared by those that the pairs link."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.int32)


def ball_diameter(volume: float) -> float:
    """The diameter of the ball with this volume."""
    return float((6 * volume / np.pi) ** (1 / 3))
