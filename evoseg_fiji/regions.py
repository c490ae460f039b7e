"""Where the cells of a label image are, whatever their ids."""

import numpy as np
from scipy import ndimage

from evoseg_fiji.model import Array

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


def ball_diameter(volume: float) -> float:
    """The diameter of the ball with this volume."""
    return float((6 * volume / np.pi) ** (1 / 3))
