"""Our engines against recorded runs of LimeSeg itself."""

import json

import numpy as np
import pytest
import tifffile

import evoseg_fiji as evo
from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.core.model import Surfaces
from evoseg_fiji.engines.cuda.availability import check_gpu
from evoseg_fiji.tissue.labelling.labels import surfaces_to_labels
from evoseg_fiji.tissue.measuring.agreement import compare_labels

RUNS = ["gland_a_1", "gland_a_3", "organoid_1", "worm_1", "worm_2"]


def recorded(shared_data, name):
    folder = shared_data / "limeseg_runs" / name
    return json.loads((folder / "run.json").read_text()), tifffile.imread(folder / "inside.tif")


@pytest.fixture(params=["builtin", "cuda"])
def engine(request):
    if request.param == "cuda":
        try:
            check_gpu()
        except EngineError as error:
            pytest.skip(f"needs an NVIDIA GPU: {error}")
    return request.param


@pytest.mark.parametrize("name", RUNS)
def test_a_raw_run_agrees_with_limeseg(shared_data, name, engine):
    run, inside = recorded(shared_data, name)
    folder = shared_data / "stacks" / run["stack"]
    options = {key: run[key] for key in ("d0", "pressure", "range", "steps", "z_scale")}
    options["engine"] = engine
    result = evo.segment(folder / "image.tif", folder / "seeds.csv", channel=1, raw=True, **options)
    assert compare_labels(result.labels, inside, by_id=True).cells >= 0.86
    assert result.record["surfels"] == pytest.approx(run["surfels"], rel=0.03)


@pytest.mark.parametrize("name", RUNS)
def test_limesegs_surfels_give_its_recorded_inside(shared_data, name):
    run, inside = recorded(shared_data, name)
    with np.load(shared_data / "limeseg_runs" / name / "surfels.npz") as surfels:
        surfaces = Surfaces(surfels["position"], surfels["normal"], surfels["cell"])
    labels = surfaces_to_labels(surfaces, inside.shape, run["z_scale"], d0=run["d0"])
    assert compare_labels(labels, inside, by_id=True).cells >= 0.97
