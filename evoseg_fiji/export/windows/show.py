"""Opens results as Fiji windows. With no display they are built and returned, but not opened."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evoseg_fiji.core.colours import label_colour
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Stack, Surfaces
from evoseg_fiji.cornea.field import Field
from evoseg_fiji.cornea.summary import summary_row
from evoseg_fiji.export.cornea import polygon_rois
from evoseg_fiji.export.windows import family, parts
from evoseg_fiji.fiji.java import Java, LocalJava, is_headless, is_java
from evoseg_fiji.tissue.model import Tissue


class Shown(NamedTuple):
    """The Java objects behind a result's windows."""

    labels: Any
    """A calibrated ImagePlus with a label LUT."""
    outlines: Any
    """A copy of the analysed image, with the cells' outlines as its overlay."""
    table: Any
    """A ResultsTable of the cells."""


def show_segmentation(result: Tissue, ij: Any, *, surfaces: bool = False) -> Shown:
    """Open the labels, the outlines and the table in the live Fiji `ij`.

    With `surfaces`, the winning surfaces are added to LimeSeg's cells and to its 3D viewer.
    """
    java = _java_of(ij)
    shown = open_segmentation(result, java)
    if surfaces:
        _hand_to_limeseg(result.surfaces, ij)
    return shown


def show_cornea(field: Field, ij: Any) -> Shown:
    """Open the counted cells, their polygons and their table in the live Fiji `ij`."""
    return open_cornea(field, _java_of(ij))


def open_segmentation(result: Tissue, java: Java, source: Any = None) -> Shown:
    labels, rois = replace(result.stack, data=result.labels), parts.outlines(result.labels)
    return _open(result.stack, labels, rois, result.cells, java, source)


def open_cornea(field: Field, java: Java, source: Any = None) -> Shown:
    pixels = field.plane.data
    if pixels.ndim == 3:
        pixels = pixels[None] if pixels.dtype == np.uint8 else field.image
    image = Stack(pixels, 1.0, field.plane.pixel_size, field.record["sample"])
    labels = replace(image, data=field.labels)
    shown = _open(image, labels, polygon_rois(field), field.cells, java, source)
    indices = [
        (name, f"{value:.6g}" if isinstance(value, float) else str(value))
        for name, value in summary_row(field.record).items()
        if value is not None
    ]
    table = pd.DataFrame(indices, columns=["index", "value"])
    open_table(f"{image.name} indices", table, java)
    return shown


def open_table(title: str, frame: pd.DataFrame, java: Java) -> Any:
    table = parts.results_table(frame, java)
    if len(frame) and not is_headless(java):
        title = parts.unused_title(title, java)  # or it would replace the table of that name
        table.show(title)
        window = java.load("ij.WindowManager").getWindow(title)
        window.setSize(max(window.getWidth(), 520), window.getHeight())
    return table


def _open(
    image: Stack, labels: Stack, rois: Any, cells: pd.DataFrame, java: Java, source: Any
) -> Shown:
    outlined = parts.grey_image(f"{image.name} outlines", image, java)
    outlined.setOverlay(parts.overlay(rois, java))
    labelled = parts.label_image(f"{image.name} labels", labels, java)
    family.relate(labelled, outlined, source)
    if not is_headless(java):
        for imp in (outlined, labelled):
            imp.show()
            imp.setSlice(imp.getStackSize() // 2 + 1)
    return Shown(labelled, outlined, open_table(f"{image.name} cells", cells, java))


def _java_of(ij: Any) -> Java:
    if not is_java(ij):
        raise InputError("Showing a result needs a live Fiji: pass the gateway of imagej.init().")
    return LocalJava()


def _hand_to_limeseg(surfaces: Surfaces, ij: Any) -> None:
    """The user's own cells stay, and so do the optimiser and the current cell."""
    from evoseg_fiji.fiji.gateway import require_limeseg

    require_limeseg(None, ij)
    java = LocalJava()
    limeseg, cell_type, surfel, vector = (
        java.load(f"eu.kiaru.limeseg.{name}")
        for name in ("LimeSeg", "struct.Cell", "struct.DotN", "struct.Vector3D")
    )
    limeseg().initialize()
    for label in np.unique(surfaces.cells).tolist():
        mine = surfaces.cells == label
        surfels = java.load("java.util.ArrayList")()
        pairs = zip(surfaces.positions[mine].tolist(), surfaces.normals[mine].tolist(), strict=True)
        for position, normal in pairs:
            surfels.add(surfel(vector(*position), vector(*normal)))
        cell = cell_type(limeseg.currentChannel)
        cell.addDots(limeseg.currentFrame, surfels)
        cell.color = java.array(np.array([*label_colour(label), 1], np.float32))
        limeseg.allCells.add(cell)
        if not is_headless(java):
            limeseg.putCellTo3DDisplay(cell)
    limeseg.notifyCellExplorerCellsModif = True
    if len(surfaces) and limeseg.jcr is not None:
        limeseg.jcr.lookAt = vector(*surfaces.positions.mean(axis=0).tolist())
