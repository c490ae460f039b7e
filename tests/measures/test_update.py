import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import find_objects
from scipy.spatial import cKDTree

from evoseg_fiji.core.model import Stack
from evoseg_fiji.synthetic import make_tube
from evoseg_fiji.tissue.measuring import update
from evoseg_fiji.tissue.measuring.cells import measure_cells
from evoseg_fiji.tissue.measuring.update import remeasure


@pytest.fixture(params=["tube", "solid"])
def labels(request, monkeypatch):
    monkeypatch.setattr(update, "measure_cells", None)  # only the cells near the edit
    monkeypatch.setattr(update, "FEW_CELLS", 0)
    if request.param == "tube":
        return Stack(make_tube(30, cell_size=12, z_scale=1.5).truth, 1.5, 0.4)
    voxels = np.moveaxis(np.indices((20, 40, 40)), 0, -1)
    centres = np.random.default_rng(0).uniform(0, (20, 40, 40), (30, 3))
    return Stack(1 + cKDTree(centres).query(voxels)[1], 1)


def assert_same(got, expected):
    pd.testing.assert_frame_equal(got.cells, expected.cells, rtol=0.02, check_dtype=False)
    pd.testing.assert_frame_equal(got.contacts, expected.contacts, rtol=0.02)
    assert got.tissue.keys() == expected.tissue.keys()
    assert got.tissue.get("basal_polygons") == expected.tissue.get("basal_polygons")


def test_a_merge_gives_what_measuring_anew_does_also_from_saved_tables(labels):
    channels = {1: np.random.default_rng(0).random(labels.data.shape)}
    before = measure_cells(labels, channels=channels)
    kept, gone = before.contacts.loc[20, ["label", "neighbour"]].astype(int)
    merged = replace(labels, data=np.where(labels.data == gone, kept, labels.data))
    box = find_objects(merged.data)[kept - 1]
    saved = pd.read_csv(io.StringIO(before.cells.assign(status="ok").to_csv(index=False)))
    for previous in (before, replace(before, cells=saved, sides=None)):
        after = remeasure(previous, merged, {kept, gone}, box, channels=channels)
        assert_same(after, measure_cells(merged, channels=channels))


def test_a_deleted_cell_leaves_a_hole_and_undoing_restores_the_tables(labels):
    before, box = measure_cells(labels), find_objects(labels.data)[14]
    holed = replace(labels, data=labels.data * (labels.data != 15))
    after, anew = remeasure(before, holed, {15}, box), measure_cells(holed)
    assert after.cells["neighbour_labels"].equals(anew.cells["neighbour_labels"])
    assert after.tissue.get("interior_cells", 0) == pytest.approx(
        anew.tissue.get("interior_cells", 0), abs=1
    )
    undone = remeasure(after, labels, {15}, box)
    pd.testing.assert_frame_equal(undone.cells, before.cells)
    assert undone.tissue == before.tissue
