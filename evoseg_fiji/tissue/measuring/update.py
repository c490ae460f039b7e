"""Brings measures up to date after an edit, by measuring only the cells that it touched."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.regions import Box, cell_boxes, widened
from evoseg_fiji.tissue.measuring import epithelium
from evoseg_fiji.tissue.measuring.cells import (
    UNCLEAR,
    Measures,
    lumen_mask,
    measure_cells,
    tabulate,
    typical_diameter,
)
from evoseg_fiji.tissue.measuring.gaps import typical_gap
from evoseg_fiji.tissue.measuring.lumen import find_sides
from evoseg_fiji.tissue.measuring.survey import Survey, unit_of

FEW_CELLS, FEW_VOXELS = 100, 1_500_000
"""A stack within both is measured anew if it was no clear single layer, as it may now be one."""
LARGE_EDIT = 3
"""So is one whose cells gained or lost this many times a typical cell's volume, as when a label
that filled the lumen is removed."""


def remeasure(
    previous: Measures,
    labels: Stack,
    changed: set[int],
    box: Box,
    lumen: Array | None = None,
    *,
    lumen_given: bool = True,
    lumen_doubt: float = 0.0,
    no_data: Array | None = None,
    channels: Mapping[int, Array] | None = None,
) -> Measures:
    """The measures of `labels` after an edit.

    Parameters
    ----------
    previous
        The measures before the edit. Its cells may have other columns, and rows with no voxels,
        which are dropped. Without its `sides`, a single layer's lumen is first found again.
    labels
        The edited labels.
    changed
        The labels that gained or lost voxels.
    box
        It holds all of their voxels, before and after the edit.
    lumen, lumen_given, lumen_doubt, no_data, channels
        As for `measure_cells`. Without `channels`, the changed cells have no intensities.
    """
    old = previous.cells[previous.cells["voxels"] > 0].set_index("label")
    boxes = {k: inner for k, inner in _boxes_in(labels.data, box).items() if k in changed}
    voxels = old["voxels"].to_numpy(np.int64)
    diameter = typical_diameter(voxels, labels.z_scale)
    gained = sum(np.count_nonzero(labels.data[inner] == k) for k, inner in boxes.items())
    gained -= voxels[old.index.isin(changed)].sum()
    nearby = replace(labels, data=labels.data[widened(box, diameter / np.array(labels.spacing))])
    figures = previous.tissue
    unsure = not figures["single_layer"] or figures.get("lumen_doubtful")
    if lumen is None and any(UNCLEAR in note for note in figures["notes"]):
        lumen_doubt = 1.0
    if (
        (unsure and len(old) <= FEW_CELLS and labels.data.size <= FEW_VOXELS)
        or abs(gained) * labels.z_scale > LARGE_EDIT * np.pi / 6 * diameter**3
        or "cut" not in old  # stored by version 0.1
        or (typical_gap(nearby, diameter) and typical_gap(labels, diameter))
    ):
        measures = measure_cells(
            labels,
            lumen=lumen,
            lumen_given=lumen_given,
            lumen_doubt=lumen_doubt,
            no_data=no_data,
            channels=channels,
        )
    else:
        lumen, sides = lumen_mask(lumen, lumen_given, labels.data), previous.sides
        if sides is None and previous.tissue["single_layer"]:
            sides = find_sides(labels, diameter, lumen, no_data)
        survey = Survey(labels, labels.data, sides, lumen, no_data, channels or {})
        measures = _patched(previous, old, survey, changed, boxes)
    if channels:
        return measures
    kept = old.filter(like="intensity_").drop(list(changed), errors="ignore")
    if not measures.tissue["single_layer"]:
        kept = kept.filter(regex="_(interior|membrane)$")
    return replace(measures, cells=measures.cells.join(kept, on="label"))


def _patched(
    previous: Measures, old: pd.DataFrame, survey: Survey, changed: set[int], boxes: dict[int, Box]
) -> Measures:
    """Replace the rows of the changed cells, of their neighbours, and of the walls between all."""
    contacts = previous.contacts
    before = epithelium.neighbours_of(contacts[contacts.iloc[:, :2].isin(changed).any(axis=1)])
    after = survey.measure(boxes)[1].index.get_level_values("neighbour")
    neighbours = {*before, *after.tolist()} - changed
    for label in neighbours or old.index.difference(list(changed))[:1]:  # one row names the columns
        boxes[label] = find_box(survey.labels, label, old.loc[[label]])
    cells, seen = survey.measure(boxes)
    touched = [*boxes, *changed]
    pairs = survey.pairs(seen[seen.index.get_level_values("neighbour").isin(touched)])
    stale = contacts.iloc[:, :2].isin(touched).all(axis=1)
    contacts = pd.concat([contacts[~stale], pairs]).astype(pairs.dtypes.to_dict())
    rest = old.drop(touched, errors="ignore").reindex(columns=cells.columns)
    cells = pd.concat([rest, cells]).astype({"voxels": "Int64"}).sort_index()
    return tabulate(
        cells,
        contacts.sort_values(["label", "neighbour"], ignore_index=True),
        survey,
        previous.tissue.get("lumen_doubtful", False),
        previous.tissue["notes"],
    )


def find_box(labels: Stack, label: int, row: pd.DataFrame) -> Box:
    """A cell's bounding box, looked for further and further from its centroid."""
    unit, lengths = unit_of(labels), np.array(labels.spacing) * (labels.pixel_size or 1)
    centre = row[[f"centroid_{axis}_{unit}" for axis in "zyx"]].to_numpy(float)[0] / lengths
    reach = 0.7 * row[f"axis_major_{unit}"].iloc[0] / lengths + 1
    while True:
        window = widened(tuple(slice(at, at + 1) for at in centre.astype(int).tolist()), reach)
        cell = labels.data[window] == label
        if np.count_nonzero(cell) >= row["voxels"].iloc[0] or cell.shape == labels.data.shape:
            return _shifted(cell_boxes(cell.view(np.uint8))[1], window)
        reach *= 2


def _boxes_in(labels: Array, window: Box) -> dict[int, Box]:
    return {label: _shifted(box, window) for label, box in cell_boxes(labels[window]).items()}


def _shifted(box: Box, window: Box) -> Box:
    """`box`, which is within `window`, in the whole image."""
    pairs = zip(box, (side.start or 0 for side in window), strict=True)
    return tuple(slice(side.start + start, side.stop + start) for side, start in pairs)
