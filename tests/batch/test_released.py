"""Output folders of version 0.1.0 go on being used."""

from pathlib import Path

from evoseg_fiji.batch import run_batch
from evoseg_fiji.batch.workflows import Segment
from evoseg_fiji.tissue.settings import SegmentSettings


def test_a_finished_result_is_skipped(released_results, monkeypatch, summary):
    monkeypatch.chdir(released_results)
    monkeypatch.setattr(Segment, "analyse", None)
    files = {"seeds": "seeds.csv", "truth": "truth.tif"}
    batch = run_batch("tube.tif", "segmented", SegmentSettings(generations=2), **files)
    assert batch.done == ["tube"]
    assert summary("segmented")["tube"]["image"] == "../tube.tif"
    assert not list(Path("segmented").glob("*kept*"))
