"""Pools of cornea fields, in a batch and in Python."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import evoseg_fiji as evo
from evoseg_fiji.batch import run_batch
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.cornea.synthetic import make_cornea

SETTINGS = CorneaSettings(pixel_size=1, generations=2, min_density=1000)


@pytest.fixture
def fields(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = {
        name: make_cornea(2500, shape=(240, 240), seed=k).image for k, name in enumerate("ab")
    }
    for name, image in (images | {"blank": np.zeros((240, 240), np.uint8)}).items():
        tifffile.imwrite(f"{name}.tif", image)
    return images


def run(*rows):
    Path("sheet.csv").write_text("\n".join(["image,Cornea ID,Donor,Note", *rows]))
    return run_batch(None, "out", SETTINGS, sheet="sheet.csv", workers=1).rows


def test_a_pool_with_over_a_third_of_its_fields_missing_is_undecided(fields):
    rows = ["a.tif,L,D1,x", "b.tif,L,D1,y", "blank.tif,L,D1,"]
    assert run(*rows)["pooled_L"]["verdict"] == "above"
    pool = run(*rows, "gone.tif,L,D1,")["pooled_L"]
    assert pool["verdict"] == "undecided" and "2 of its 4 fields" in pool["reason"]
    assert (pool["Donor"], pool["Note"]) == ("D1", "x; y")
    pooled = evo.analyze_cornea(["a.tif", "blank.tif"], pool=True, settings=SETTINGS)
    assert pooled.verdict == "undecided"


@pytest.mark.parametrize("cornea", "LR")
def test_the_same_pixels_twice_are_refused_naming_the_rows(fields, cornea):
    Image.fromarray(fields["a"]).save("copy.png")
    with pytest.raises(evo.InputError, match=r"line 2 and sheet.csv, line 4 are the same image"):
        run("a.tif,L,,", "b.tif,R,,", f"copy.png,{cornea},,")
    assert not Path("out").exists()
