"""Builds ImageJ's images, overlays and tables from arrays and data frames."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from roifile import ImagejRoi
from scipy import ndimage
from skimage.measure import find_contours

from evoseg_fiji.core.colours import label_colour
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.fiji.convert import DEPTH_IS_SET
from evoseg_fiji.fiji.java import Java
from evoseg_fiji.io.rois import polygon_roi

_LUT = np.round(np.array([(0, 0, 0), *map(label_colour, range(1, 256))]) * 255).astype(np.uint8)


def grey_image(title: str, stack: Stack, java: Java) -> Any:
    """A calibrated ImagePlus with a copy of a (z, y, x), (y, x) or 8-bit (1, y, x, RGB) array."""
    data = stack.data
    dtype = data.dtype if data.dtype in (np.uint8, np.uint16) else np.dtype(np.float32)
    if data.ndim == 4:
        data, dtype = data @ np.array([1 << 16, 1 << 8, 1]), np.dtype(np.int32)
    planes = data.reshape(-1, *data.shape[-2:])
    slices = java.load("ij.ImageStack")(planes.shape[2], planes.shape[1])
    for plane in planes:
        slices.addSlice("", java.array(plane.astype(dtype, copy=False).ravel()))
    imp = java.load("ij.ImagePlus")(unused_title(title, java), slices)
    scale, width = imp.getCalibration(), stack.pixel_size or 1.0
    scale.pixelWidth = scale.pixelHeight = float(width)
    scale.pixelDepth = float(width * stack.z_scale)
    scale.setUnit("micron" if stack.pixel_size else "pixel")
    imp.setProp(DEPTH_IS_SET, "true")
    if stack.data.ndim < 4:
        imp.setDisplayRange(float(planes.min()), float(planes.max()))
    return imp


def label_image(title: str, labels: Stack, java: Java) -> Any:
    """As `grey_image`, with a colour for each label and a black background."""
    highest = int(labels.data.max())
    data = labels.data.astype(np.uint16 if highest < 2**16 else np.float32, copy=False)
    imp = grey_image(title, Stack(data, labels.z_scale, labels.pixel_size), java)
    imp.setLut(java.load("ij.process.LUT")(*(java.array(colour) for colour in _LUT.T)))
    imp.setDisplayRange(0.0, float(max(highest, 255)))
    return imp


def outlines(labels: Array) -> Iterator[ImagejRoi]:
    """A polygon around each label on each slice, in the colour that `label_image` gives it."""
    scale = 256 / (max(int(labels.max()), 255) + 1)
    for z, plane in enumerate(labels):
        for label, box in enumerate(ndimage.find_objects(plane), 1):
            if box is None:
                continue
            corner = np.array([box[0].start, box[1].start]) - 1
            for contour in find_contours(np.pad(plane[box] == label, 1), 0.5):
                roi = polygon_roi(contour[:-1] + corner, f"cell {label}")
                roi.position = z + 1
                roi.stroke_color = bytes([255, *_LUT[np.clip(int(label * scale + 0.5), 1, 255)]])
                yield roi


def overlay(rois: Iterable[ImagejRoi], java: Java) -> Any:
    """An ImageJ overlay."""
    shapes, decoder = java.load("ij.gui.Overlay")(), java.load("ij.io.RoiDecoder")
    for roi in rois:
        shapes.add(decoder.openFromByteArray(java.array(np.frombuffer(roi.tobytes(), np.uint8))))
    return shapes


def results_table(frame: pd.DataFrame, java: Java) -> Any:
    """A new ResultsTable; never Fiji's own "Results"."""
    table = java.load("ij.measure.ResultsTable")(len(frame))
    for heading, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            table.setValues(str(heading), java.array(column.to_numpy(float, na_value=np.nan)))
        else:
            for row, text in enumerate(column):
                table.setValue(str(heading), row, "" if pd.isna(text) else str(text))
    return table


def unused_title(title: str, java: Java) -> str:
    """`title`, with a number if a window already has it."""
    windows = java.load("ij.WindowManager")
    free, count = title, 1
    while windows.getWindow(free) is not None:
        count += 1
        free = f"{title} {count}"
    return free
