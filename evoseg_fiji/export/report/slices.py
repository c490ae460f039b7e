"""Sections through a stack, with the cells' outlines as a layer of their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from evoseg_fiji.core.colours import PERIOD, label_colour
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import Box
from evoseg_fiji.cornea.network import resize_nearest
from evoseg_fiji.export.report.page import picture

SIZE, CLOSE_UP_SIZE = 560, 160
"""The longer side of a picture."""
MOST_SECTIONS = (40, 12, 12)
"""Across z, y and x."""
GAMMA = 0.65
"""Lifts the lateral membranes, which are often many times fainter than the apical ones."""
WHITE = 190
"""The brightest grey, on which outlines still stand out."""

PALETTE = np.array(
    [(0, 0, 0, 0), *((*label_colour(k), 1) for k in range(PERIOD)), (1, 1, 1, 1)], float
)
PALETTE = np.rint(255 * PALETTE).astype(np.uint8)
"""Clear, then the labels' colours, then white for cells that have no partner."""
HIGHLIGHT = np.array([(0, 0, 0, 0), (255, 200, 0, 255)], np.uint8)


def palette_index(label: int, partners: Mapping[int, int] | None = None) -> int:
    """A cell's row in `PALETTE`: its own colour, or with `partners` that of its partner."""
    if label == 0:
        return 0
    shown = label if partners is None else partners.get(label, 0)
    return shown % PERIOD + 1 if shown else PERIOD + 1


class Slicer:
    """Draws sections of one stack in true proportions and with one contrast."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        stride = max(1, round((stack.data.size / 200_000) ** 0.5))
        self._black, white = np.percentile(stack.data[:, ::stride, ::stride], (2, 99.7))
        self._range = white - self._black or 1.0

    def series(
        self, axis: int, labels: Array, truth: Array | None, partners: Mapping[int, int]
    ) -> list[dict[str, Any]]:
        """Evenly spaced sections across `axis`, over the part of the stack that holds cells."""
        used = np.flatnonzero(labels.any(axis=tuple({0, 1, 2} - {axis})))
        first, last = (used[0], used[-1]) if len(used) else (0, labels.shape[axis] - 1)
        sections = []
        for at in np.unique(np.linspace(first, last, MOST_SECTIONS[axis]).round().astype(int)):
            plane = (slice(None),) * axis + (at,)
            size = self._size(labels[plane].shape, axis, SIZE)
            layers = [_outlines(labels[plane], size)]
            if truth is not None:
                layers.append(_outlines(truth[plane], size, partners))
            place = (f"Slice {at + 1}", f"y = {at}", f"x = {at}")[axis]
            grey = self._grey(self._stack.data[plane], size)
            sections.append({"place": place, "image": grey, "outlines": layers})
        return sections

    def close_up(self, mask: Array, box: Box) -> dict[str, Any]:
        """The slice in which `mask` is largest, with its outline. The mask fills `box`."""
        widest = int(mask.sum(axis=(1, 2)).argmax())
        z = box[0].start + widest
        shape = np.zeros(self._stack.data.shape[1:], bool)
        shape[box[1:]] = mask[widest]
        half = int(0.8 * max(mask.shape[1:])) + 4
        middles = ((side.start + side.stop) // 2 for side in box[1:])
        window = tuple(slice(max(middle - half, 0), middle + half + 1) for middle in middles)
        size = self._size(shape[window].shape, 0, CLOSE_UP_SIZE)
        outline = _edges(resize_nearest(shape[window], size[::-1])).astype(np.uint8)
        return {
            "slice": z + 1,
            "image": self._grey(self._stack.data[z][window], size),
            "outline": picture(outline, palette=HIGHLIGHT),
        }

    def _size(self, shape: tuple[int, ...], axis: int, longer: int) -> tuple[int, int]:
        height, width = shape[0] * (self._stack.z_scale if axis else 1), shape[1]
        zoom = longer / max(height, width)
        return max(round(width * zoom), 1), max(round(height * zoom), 1)

    def _grey(self, plane: Array, size: tuple[int, int]) -> str:
        """No larger than `size`; the browser does any enlarging."""
        smaller = min(size[0], plane.shape[1]), min(size[1], plane.shape[0])
        image = Image.fromarray(plane.astype(np.float32)).resize(smaller, Image.Resampling.BOX)
        level = ((np.asarray(image) - self._black) / self._range).clip(0, 1)
        return picture((WHITE * level**GAMMA).astype(np.uint8), lossy=True)


def _outlines(
    plane: Array, size: tuple[int, int], partners: Mapping[int, int] | None = None
) -> str:
    shown = resize_nearest(plane, size[::-1])
    edges = _edges(shown)
    ids, which = np.unique(shown[edges], return_inverse=True)
    indices = np.zeros(shown.shape, np.uint8)
    indices[edges] = np.array([palette_index(k, partners) for k in ids.tolist()], np.uint8)[which]
    return picture(indices, palette=PALETTE)


def _edges(plane: Array) -> Array:
    cross = ndimage.generate_binary_structure(2, 1)
    return np.asarray(ndimage.morphological_gradient(plane.astype(int), footprint=cross) > 0)
