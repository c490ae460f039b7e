import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.ndimage import distance_transform_edt

from evoseg_fiji import InputError
from evoseg_fiji.core.model import Stack
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.synthetic import make_tube
from evoseg_fiji.tissue.measuring import measure
from evoseg_fiji.tissue.measuring.cells import measure_cells


@pytest.fixture(scope="module")
def tube():
    return make_tube(12, cell_size=16)


def test_a_label_file_is_measured_in_its_own_units_and_saved(tube, tmp_path):
    write_labels(tmp_path / "fixed.tif", Stack(tube.truth, 2, 0.5))
    result = measure(tmp_path / "fixed.tif")
    assert result.describe().startswith("12 cells, measured in µm.")
    folder = result.save(tmp_path / "out")
    assert folder == tmp_path / "out" / "fixed"
    volumes = pd.read_csv(folder / "cells.csv")["volume_um3"]
    assert volumes.to_numpy() == pytest.approx(np.bincount(tube.truth.ravel())[1:] / 4)
    assert json.loads((folder / "result.json").read_text())["tissue"]["interior_cells"] == 12
    assert pd.read_csv(folder.parent / "summary.csv")["cells"].tolist() == [12]
    assert len(list(folder.glob("meshes/*.ply"))) == 12
    assert (folder / "contacts.csv").exists()
    assert (folder / "report.html").exists()


def test_labels_that_lost_their_calibration_take_it_from_the_image(tube, tmp_path):
    tifffile.imwrite(tmp_path / "bare.tif", tube.truth)
    write_labels(tmp_path / "image.tif", Stack(tube.stack.data, 2, 0.5))
    with pytest.raises(InputError, match="--z-scale"):
        measure(tmp_path / "bare.tif")
    record = measure(tmp_path / "bare.tif", image=tmp_path / "image.tif").record
    assert (record["z_scale"], record["pixel_size"]) == (2, 0.5)


def test_huge_ids_are_kept_in_every_file(tube, tmp_path):
    folder = measure(tube.truth.astype(np.int32) * 10**8, z_scale=2).save(tmp_path)
    assert pd.read_csv(folder / "cells.csv")["label"].max() == 12 * 10**8
    assert (folder / "meshes" / "cell_1200000000.ply").exists()


def test_what_is_not_a_label_image_is_refused(tube):
    with pytest.raises(InputError, match="looks like a microscope image"):
        measure(tube.stack)
    with pytest.raises(InputError, match="no cell"):
        measure(tube.truth * 0, z_scale=2)


@pytest.mark.parametrize(("outside", "inside"), [(0, 255), (0, 1), (1, 2)])
def test_a_mask_is_not_measured_as_one_cell(tube, outside, inside):
    with pytest.raises(InputError, match="is a mask"):
        measure(np.where(tube.truth > 0, inside, outside), z_scale=2)


def test_one_cell_is_measured(tube):
    assert measure(tube.truth * (tube.truth == 1), z_scale=2).cells["label"].tolist() == [1]


def test_a_background_that_is_not_0_is_no_cell(tube):
    result = measure(tube.truth + 1, z_scale=2)
    assert result.cells["label"].tolist() == list(range(2, 14))
    assert "Label 1" in result.describe()
    with pytest.raises(InputError, match="label 99 spans"):
        measure(np.where(tube.truth, tube.truth, 99), z_scale=2)


def test_voxels_with_no_data_count_as_beyond_the_edge(tube):
    cut = tube.truth[:, :, : tube.truth.shape[2] // 2]
    border = [(0, 0), (0, 0), (0, 7)]
    no_data = np.pad(np.zeros(cut.shape, bool), border, constant_values=True)
    plain = measure_cells(Stack(cut, 2)).cells
    padded = measure_cells(Stack(np.pad(cut, border), 2), no_data=no_data).cells
    assert plain["touches_edge"].any()
    pd.testing.assert_frame_equal(padded, plain, rtol=0.02)


def test_the_lumen_may_be_a_point_in_an_array_or_a_table(tube, tmp_path):
    z, y, x = np.unravel_index(distance_transform_edt(tube.lumen).argmax(), tube.lumen.shape)
    (tmp_path / "lumen.csv").write_text(f"x,y,z\n{x},{y},{z}")
    for lumen in ((z, y, x), [[z, y, x]], tmp_path / "lumen.csv"):
        assert measure(tube.truth, lumen=lumen, z_scale=2).measures.tissue["interior_cells"] == 12
    with pytest.raises(InputError, match="above 0 everywhere"):
        measure(tube.truth, lumen=tube.lumen + 1, z_scale=2)
