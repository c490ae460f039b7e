"""Options, messages and exit statuses, on a toy search."""

import dataclasses
import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from evoseg_fiji.batch.workflows import WORKFLOWS, Segment
from evoseg_fiji.cli import display, main
from evoseg_fiji.core.progress import Progress
from evoseg_fiji.tissue.settings import PaperSettings, SegmentSettings

pytestmark = pytest.mark.usefixtures("toy")


def evoseg(line):
    try:
        return main(line.split())
    except SystemExit as stop:
        return stop.code


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "evoseg_fiji", "segment", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--z-scale" in done.stdout and "argparse" in loaded
    assert not loaded & {"numpy", "pandas", "numba", "rich"}


@pytest.mark.parametrize("command", WORKFLOWS)
def test_every_setting_has_an_option(command, capsys):
    assert evoseg(f"{command} --help") == 0
    words = capsys.readouterr().out.replace(",", " ").split()
    for name, value in dataclasses.asdict(WORKFLOWS[command].settings_type()).items():
        for option in [f"{name}_{inner}" for inner in value] if isinstance(value, dict) else [name]:
            assert "--" + option.replace("_", "-") in words


def test_options_override_a_settings_file_which_overrides_the_defaults(toy):
    Path("lab.toml").write_text("z-scale = 2\nraw = true\nsteps = 5\n[paper]\nelites = 4\n")
    options = "--steps 7 --no-raw --pressure -5e-3 --paper-d0-bounds 2 9"
    assert evoseg(f"segment a.tif --out out --settings lab.toml {options}") == 0
    paper = PaperSettings(elites=4, d0_bounds=(2, 9))
    given = {"z_scale": 2, "steps": 7, "pressure": -0.005, "paper": paper}
    assert toy[0].settings == SegmentSettings(engine="builtin", **given)


@pytest.mark.parametrize("image", ["", "a.tif"])
def test_a_result_repeats_its_run(toy, image):
    evoseg("segment a.tif --seeds b.tif --out out --random-seed 5 --paper-range-bounds 1 3")
    assert evoseg(f"segment {image} --settings out/a/result.json --out again") == 0
    assert toy[1] == toy[0]


def test_a_result_lends_other_images_its_settings_but_not_its_seeds(toy):
    evoseg("segment a.tif --seeds a.tif --out out --random-seed 5")
    evoseg("segment b.tif --settings out/a/result.json --out out")
    assert (toy[1].settings, list(toy[1].files)) == (toy[0].settings, ["image"])


def test_a_repeat_on_a_changed_file_is_refused(capsys):
    evoseg("segment a.tif --seeds b.tif --out out")
    Path("b.tif").write_text("moved")
    assert evoseg("segment --settings out/a/result.json --out again") == 2
    assert "b.tif has changed" in capsys.readouterr().err


def test_a_siblings_parameters_are_pinned_or_start_the_search(toy):
    evoseg("segment a.tif --out out")
    evoseg("segment b.tif --out pinned --params-from out/a/result.json --range 4")
    evoseg("segment b.tif --out started --search-from out/a")
    pinned, started = toy[1].settings, toy[2].settings
    assert (pinned.d0, pinned.pressure, pinned.range) == (3, -0.005, 4)
    assert (started.d0, started.start_from) == (None, (3, -0.005, 2))


def test_a_siblings_d0_is_converted_to_each_images_pixel_size(toy):
    evoseg("segment a.tif --out out --pixel-size 0.5")
    Path("sheet.csv").write_text("image,name,pixel_size,d0\nb.tif,1,0.25,\nb.tif,2,1,\nb.tif,3,1,7")
    evoseg("segment --sheet sheet.csv --out pinned --params-from out/a --workers 1")
    evoseg("segment b.tif --out started --search-from out/a --pixel-size 0.25")
    evoseg("segment b.tif --out typed --params-from out/a --pixel-size 0.25 --d0 3")
    assert [job.settings.d0 for job in toy[1:]] == [6, 1.5, 7, None, 3]
    assert toy[4].settings.start_from == (6, -0.005, 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment a.tif", "--out"),
        ("segment --out out", "no image"),
        ("segment gone.tif --out out", "gone.tif does not exist"),
        ("segment a.tif --out out --seeds gone.zip", "gone.zip"),
        ("segment a.tif --out b.tif", "Cannot write to"),
        ("segment a.tif --out out --workers 0", "1 or more"),
        ("segment a.tif --out out --engine gpu", "builtin"),
        ("segment a.tif --out out --engine limeseg", "Fiji"),
        ("segment a.tif --out out --settings typo.json", "Did you mean z_scale?"),
        ("segment a.tif --out out --settings text.toml", "d0 must be a number"),
        ("segment a.tif --out out --settings b.tif", "not valid TOML"),
        ("segment a.tif --out out --params-from typo.json", "has no params"),
        ("cornea a.tif --out out --pixel-size -1", "above 0"),
        ("compare a.tif b.tif", "a.tif"),
    ],
)
def test_a_wrong_call_exits_with_2_and_names_its_cause(line, cause, capsys):
    Path("typo.json").write_text(json.dumps({"zscale": 2}))
    Path("text.toml").write_text('d0 = "three"')
    assert evoseg(line) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 1, "The disk is full"),
        (MemoryError(), 1, "not enough memory"),
        (ZeroDivisionError("by zero"), 1, "ZeroDivisionError: by zero"),
        (KeyboardInterrupt(), 130, "The same command goes on"),
    ],
)
def test_mishaps_are_told_without_a_traceback(error, status, words, monkeypatch, capsys):
    def analyse(*_, **__):
        raise error

    monkeypatch.setattr(Segment, "analyse", analyse)
    assert evoseg("segment a.tif --out out") == status
    printed = capsys.readouterr()
    assert words in printed.err and "Traceback" not in printed.err + printed.out


def test_sigterm_interrupts_like_ctrl_c(monkeypatch):
    monkeypatch.setattr(Segment, "analyse", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    assert evoseg("segment a.tif --out out") == 130


def test_a_batch_tells_of_each_image_and_exits_with_1_if_one_failed(capsys):
    Path("a.tif").write_text("bad")
    assert evoseg("segment a.tif b.tif --out out --workers 1") == 1
    assert capsys.readouterr().out.splitlines() == [
        "[1/2] a: failed. It is truncated.",
        "[2/2] b: 3 cells",
        f"1 of 2 done. Summary: {Path('out/summary.csv').absolute()}",
        f"Report: {Path('out/report.html').absolute()}",
    ]


def test_a_log_gets_one_plain_line_for_each_generation(monkeypatch, capsys):
    monkeypatch.setattr(display, "_STEP_SECONDS", 0)
    with display.shown_progress() as show:
        for generation in (1, 1, 1, 2):
            show(Progress("Generation", generation, 20, "fitness 0.8", 300 / generation))
            show(Progress("Generation", generation, 20, notice="Try hybrid."))
    printed = capsys.readouterr()
    assert printed.out == "Try hybrid.\n"
    assert [line.split(" ", 2)[2] for line in printed.err.splitlines()] == [
        "Generation 1/20; fitness 0.8; about 5 min left",
        "Generation 2/20; fitness 0.8; about 2 min left",
    ]


def test_a_terminal_gets_a_live_line_in_which_names_stay_text(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with display.shown_progress() as show:
        show(Progress("Images", 1, 2, "[red]a", notice="[1/2] [red]a: done"))
    printed = capsys.readouterr()
    assert "Images 1/2; [red]a" in printed.err
    assert printed.out == "[1/2] [red]a: done\n"
