"""The size, shape and neighbours of each cell in a label image."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import Box, ball_diameter, cell_boxes
from evoseg_fiji.tissue.measuring.epithelium import Epithelium, describe_layer, why_no_layer
from evoseg_fiji.tissue.measuring.gaps import bridge_gaps, typical_gap
from evoseg_fiji.tissue.measuring.lumen import find_sides
from evoseg_fiji.tissue.measuring.walls import EDGE, LUMEN, OUTSIDE, Walls, find_walls

Columns = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Measures:
    """Names end in their unit: `_um`, `_um2` and `_um3`, or `_px` and so on with no pixel size."""

    cells: pd.DataFrame
    """One row per label, ascending. Counts and flags have pandas' nullable types."""
    contacts: pd.DataFrame
    """One row per pair of cells that touch."""
    tissue: dict[str, Any]
    """Figures for all cells together, and `notes` on what was left out; fit for JSON."""


def single_figures(tissue: dict[str, Any]) -> dict[str, Any]:
    """The entries of `Measures.tissue` that fit in a table's cell."""
    return {key: v for key, v in tissue.items() if not isinstance(v, dict | list)}


class _Units:
    """Turns xy pixels, and their powers, into a named column."""

    def __init__(self, pixel_size: float | None) -> None:
        self.name, self._scale = ("um", pixel_size) if pixel_size else ("px", 1.0)

    def __call__(self, name: str, values: Iterable[float], power: int = 1) -> Columns:
        suffix = self.name + (str(power) if power > 1 else "")
        return {f"{name}_{suffix}": np.fromiter(values, float) * self._scale**power}


def measure_cells(
    labels: Stack, *, lumen: Array | None = None, no_data: Array | None = None
) -> Measures:
    """Measure every label above 0. docs/measures.md defines the columns.

    The apical and basal columns are present only if the cells form a single layer between a lumen
    and the outside; otherwise `tissue["notes"]` says why. `lumen` is non-zero in the lumen, or
    over the apical side of a flat sheet. Without it the lumen is found from the labels.
    Voxels that are true in `no_data` were never imaged, and count as beyond the image's edge.

    >>> cube = Stack(np.ones((4, 8, 8), int), z_scale=2, pixel_size=0.5)
    >>> measure_cells(cube).cells[["volume_um3", "surface_um2"]].to_numpy()
    array([[64., 96.]])
    """
    if lumen is not None:
        lumen = _checked_mask(lumen, labels)
    units, boxes, notes = _Units(labels.pixel_size), cell_boxes(labels.data), []
    moments = _moments(labels, boxes)
    diameter = ball_diameter(_typical(moments[0]) * labels.z_scale)

    joined, joined_boxes = labels, boxes
    if gap := typical_gap(labels, diameter):
        joined = replace(labels, data=bridge_gaps(labels, gap))
        joined_boxes = cell_boxes(joined.data)
        notes.append(
            f"Adjacent cells are about {gap:g} px apart, so neighbours, contacts and the "
            "epithelium were measured with those gaps closed."
        )
    walls, layer = _survey(joined, joined_boxes, diameter, lumen, no_data, notes)
    own_walls = walls
    if gap or lumen is not None:
        edge = None if no_data is None else np.int8(EDGE) * (no_data & (labels.data == 0))
        own_walls = {cell: find_walls(labels, cell, box, edge) for cell, box in boxes.items()}

    contacts = _contact_areas(walls)
    columns = {
        "label": np.array(list(boxes), np.int64),
        **_shape_columns(moments, list(own_walls.values()), labels.z_scale, units),
        **_neighbour_columns("", [touching.keys() for touching in contacts.values()]),
        **units("contact_area", (sum(touching.values()) for touching in contacts.values()), 2),
    }
    cells = pd.DataFrame(columns)
    if layer:
        cells = cells.merge(_layer_table(layer, walls, units), on="label", how="left")
    whole = cells.loc[~cells["touches_edge"], f"volume_{units.name}3"]
    tissue = {
        "cells": len(cells),
        "cells_at_edge": len(cells) - len(whole),
        f"median_volume_{units.name}3": float(whole.median()) if len(whole) else None,
        "single_layer": layer is not None,
        **(layer.summary() if layer else {}),
        "notes": notes,
    }
    return Measures(cells, _contact_table(contacts, layer, units), tissue)


def _checked_mask(lumen: Array, labels: Stack) -> Array:
    if lumen.shape != labels.data.shape:
        raise InputError(
            f"The lumen mask has the shape {lumen.shape} and the labels {labels.data.shape}. "
            "Give a mask of the same stack."
        )
    if not lumen.any():
        raise InputError("The lumen mask is 0 everywhere. Mark the lumen with a value above 0.")
    return lumen.astype(bool, copy=False)


def _typical(sizes: Array) -> float:
    """The size of the cell that the median voxel is in; specks do not count."""
    ordered = np.sort(sizes)
    return float(ordered[ordered.cumsum() >= ordered.sum() / 2][0]) if len(sizes) else 1.0


def _moments(labels: Stack, boxes: dict[int, Box]) -> tuple[Array, Array, Array]:
    """Each cell's voxel count, centroid and covariance, the last two in (z, y, x) xy pixels."""
    spacing = np.array(labels.spacing)
    voxels, centroids = np.empty(len(boxes), np.int64), np.empty((len(boxes), 3))
    covariances = np.empty((len(boxes), 3, 3))
    for row, (label, box) in enumerate(boxes.items()):
        points = np.array(np.nonzero(labels.data[box] == label)) * spacing[:, None]
        voxels[row] = points.shape[1]
        centroids[row] = points.mean(1) + spacing * [side.start for side in box]
        covariances[row] = np.cov(points, bias=True)
    return voxels, centroids, covariances


def _survey(
    labels: Stack,
    boxes: dict[int, Box],
    diameter: float,
    lumen: Array | None,
    no_data: Array | None,
    notes: list[str],
) -> tuple[dict[int, Walls], Epithelium | None]:
    sides = find_sides(labels, diameter, lumen, no_data)
    walls = {cell: find_walls(labels, cell, box, sides.voxels) for cell, box in boxes.items()}
    if reason := why_no_layer(walls, lumen_given=lumen is not None):
        advice = " If this is a single layer, give a lumen mask." if lumen is None else ""
        notes.append(f"There are no apical and basal measures, because {reason}.{advice}")
        return walls, None
    return walls, describe_layer(walls, sides.rim)


def _shape_columns(
    moments: tuple[Array, Array, Array], walls: list[Walls], z_scale: float, units: _Units
) -> Columns:
    voxels, centroids, covariances = moments
    volume = voxels * z_scale
    ball_surface = (36 * np.pi * volume**2) ** (1 / 3)
    surface = np.maximum([wall.surface for wall in walls], ball_surface)
    variances, directions = np.linalg.eigh(covariances)
    major = directions[:, :, 2]
    major *= np.sign(np.take_along_axis(major, abs(major).argmax(1, keepdims=True), 1))
    columns = {"voxels": pd.array(voxels, "Int64")}
    columns |= units("volume", volume, 3) | units("surface", surface, 2)
    for name, values in zip("xyz", centroids.T[::-1], strict=True):
        columns |= units(f"centroid_{name}", values)
    for name, values in zip(("major", "middle", "minor"), variances.T[::-1], strict=True):
        columns |= units(f"axis_{name}", 2 * np.sqrt(5 * values.clip(0)))
    return {
        **columns,
        **{f"direction_{name}": v + 0.0 for name, v in zip("xyz", major.T[::-1], strict=True)},
        "sphericity": ball_surface / surface,
        "touches_edge": pd.array([EDGE in wall.areas for wall in walls], "boolean"),
    }


def _contact_areas(walls: dict[int, Walls]) -> dict[int, dict[int, float]]:
    """For each cell and neighbour, the mean of their wall's area as seen from either side."""
    return {
        cell: {n: (area + walls[n].areas[cell]) / 2 for n, area in wall.areas.items() if n > 0}
        for cell, wall in walls.items()
    }


def _neighbour_columns(prefix: str, neighbours: Iterable[Iterable[int]]) -> Columns:
    ordered = [sorted(cells) for cells in neighbours]
    return {
        f"{prefix}neighbours": pd.array([len(cells) for cells in ordered], "Int64"),
        f"{prefix}neighbour_labels": [" ".join(map(str, cells)) for cells in ordered],
    }


def _layer_table(layer: Epithelium, walls: dict[int, Walls], units: _Units) -> pd.DataFrame:
    cells, scutoids = sorted(layer.spanning), layer.scutoids()
    return pd.DataFrame(
        {
            "label": cells,
            **units("apical_area", (walls[cell].areas[LUMEN] for cell in cells), 2),
            **units("basal_area", (walls[cell].areas[OUTSIDE] for cell in cells), 2),
            **units("height", (walls[cell].height for cell in cells)),
            **_neighbour_columns("apical_", (layer.apical[cell] for cell in cells)),
            **_neighbour_columns("basal_", (layer.basal[cell] for cell in cells)),
            "transitions": pd.array([layer.transitions(cell) for cell in cells], "Int64"),
            "scutoid": pd.array([cell in scutoids for cell in cells], "boolean"),
            "interior": pd.array([cell in layer.interior for cell in cells], "boolean"),
        }
    )


def _contact_table(
    contacts: dict[int, dict[int, float]], layer: Epithelium | None, units: _Units
) -> pd.DataFrame:
    pairs = [(a, b) for a, touching in contacts.items() for b in touching if a < b]
    table = pd.DataFrame(pairs, columns=["label", "neighbour"], dtype=np.int64)
    columns = units("area", (contacts[a][b] for a, b in pairs), 2)
    if layer:
        columns["apical"] = [b in layer.apical[a] for a, b in pairs]
        columns["basal"] = [b in layer.basal[a] for a, b in pairs]
    return table.assign(**columns)
