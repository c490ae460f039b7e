import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile

from evoseg_fiji import InputError
from evoseg_fiji.core.model import Params, Surfaces
from evoseg_fiji.io.limeseg_state import read_state, write_state
from evoseg_fiji.tissue.measuring import compare, measure

PARAMS, Z_SCALE, SHAPE = Params(1.5, 0.015625, 2.0), 2.0, (16, 32, 64)
CENTRES, RADIUS = {2: (15, 16, 14), 11: (46, 15, 16)}, 10

LOAD_IN_LIMESEG = """
import json, sys, scyjava
from pathlib import Path
from evoseg_fiji.fiji.gateway import start_java
start_java(Path(sys.argv[1]))
LimeSeg = scyjava.jimport("eu.kiaru.limeseg.LimeSeg")
LimeSeg.opt = scyjava.jimport("eu.kiaru.limeseg.opt.Optimizer")(LimeSeg())
LimeSeg.allCells = scyjava.jimport("java.util.ArrayList")()
LimeSeg.loadStateFromXmlPly(sys.argv[2])
cells = {
    str(cell.id_Cell): [
        [d.pos.x, d.pos.y, d.pos.z, d.Norm.x, d.Norm.y, d.Norm.z] for d in cell.getCellTAt(3).dots
    ]
    for cell in LimeSeg.allCells
}
names = "d_0", "normalForce", "radiusSearch", "ZScale", "MaxX"
print(json.dumps([cells, [LimeSeg.opt.getOptParam(name) for name in names]]))
"""


@pytest.fixture
def balls():
    """Two spheres of 600 surfels, in mixed order."""
    z, turn = np.linspace(-0.998, 0.998, 600), np.arange(600) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - z**2)
    normals = np.column_stack([ring * np.cos(turn), ring * np.sin(turn), z]).repeat(2, axis=0)
    positions = RADIUS * normals + np.tile(list(CENTRES.values()), (600, 1))
    cells = np.tile(list(CENTRES), 600)
    return Surfaces(positions.astype("f4"), normals.astype("f4"), cells.astype("i4"))


@pytest.fixture
def folder(tmp_path, balls):
    write_state(tmp_path / "state", balls, PARAMS, Z_SCALE, shape=SHAPE, frame=3)
    return tmp_path / "state"


def test_a_written_state_reads_back(folder, balls):
    state = read_state(folder)
    assert (state.params, state.z_scale, state.shape, state.frame) == (PARAMS, Z_SCALE, SHAPE, 3)
    order = np.argsort(balls.cells, kind="stable")
    for field in ("positions", "normals", "cells"):
        assert np.array_equal(getattr(state.surfaces, field), getattr(balls, field)[order])


@pytest.mark.limeseg
def test_limeseg_loads_a_written_state(folder, balls):
    if not os.environ.get("EVOSEG_FIJI"):
        pytest.skip("EVOSEG_FIJI names no Fiji")
    command = [sys.executable, "-c", LOAD_IN_LIMESEG, os.environ["EVOSEG_FIJI"], folder]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    cells, settings = json.loads(run.stdout.splitlines()[-1])
    assert settings == [1.5, 0.015625, 3, 2, 63]
    surfels = np.hstack([balls.positions, balls.normals])
    assert cells == {f"cell_{k}": surfels[balls.cells == k].tolist() for k in CENTRES}


def test_a_state_is_measured_and_saved_with_its_labels(folder, tmp_path):
    result = measure(folder, pixel_size=0.5)
    assert result.cells["label"].tolist() == [2, 11]
    assert result.cells["volume_um3"].tolist() == pytest.approx([4 / 3 * np.pi * 125] * 2, rel=0.04)
    centroids = result.cells.filter(like="centroid").to_numpy()
    assert centroids == pytest.approx(np.array(list(CENTRES.values())) / 2, abs=0.1)
    saved = result.save(tmp_path / "out") / "labels.tif"
    assert compare(folder, saved, by_id=True).cells == 1


def test_the_true_z_scale_changes_the_measures_and_not_the_voxels(folder):
    stated, true = measure(folder).cells, measure(folder, z_scale=3).cells
    assert true["volume_px3"].tolist() == (1.5 * stated["volume_px3"]).tolist()


def test_a_state_that_limeseg_saved_is_measured(shared_data):
    state = shared_data / "stacks" / "dub19" / "limeseg_state"
    result = measure(state)
    assert result.labels.data.shape == tifffile.imread(state.parent / "image.tif").shape
    assert result.cells["label"].tolist() == [100, 103, 108]
    assert 10 in result.record["limeseg"]["cells"]  # it has no surfels
    assert (result.cells["sphericity"] > 0.7).all()


def test_cells_with_no_usable_number_get_the_next_labels(folder):
    shutil.copytree(folder / "cell_2", folder / "cell_0")
    (folder / "cell_2").rename(folder / "germ cell")
    assert read_state(folder).names == {11: "cell_11", 12: "cell_0", 13: "germ cell"}


def test_one_of_several_frames_must_be_chosen(folder):
    shutil.copy(folder / "cell_2" / "T_3.ply", folder / "cell_2" / "T_12.ply")
    for frame in (None, 4):
        with pytest.raises(InputError, match=r"frames 3, 12.*--frame"):
            read_state(folder, frame)
    assert read_state(folder, 12).names == {2: "cell_2"}


@pytest.mark.parametrize("name", ["cell_2/T_3.ply", "LimeSegParams.xml"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-48])
    with pytest.raises(InputError, match=name.split("/")[-1]):
        read_state(folder)


def test_a_state_of_another_stack_is_refused(folder):
    with pytest.raises(InputError, match="belongs to a stack of shape"):
        compare(folder, np.ones((8, 32, 64), np.uint8))


def test_a_state_with_no_size_needs_its_image(tmp_path, balls):
    write_state(tmp_path / "state", balls, PARAMS, Z_SCALE)
    with pytest.raises(InputError, match="--stack"):
        measure(tmp_path / "state")
    assert len(measure(tmp_path / "state", image=np.zeros(SHAPE, np.uint8)).cells) == 2
