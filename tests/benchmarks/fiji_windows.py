"""What the menus add to an analysis, and the time from a click in Correct Cells to the picture.

    xvfb-run -s "-screen 0 1366x768x24" python tests/benchmarks/fiji_windows.py

It needs the jars of `.ci/jars`. Python runs as Fiji's child, which is the slower way.
"""

import os
import shutil
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

import evoseg_fiji as evo
from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.cornea.synthetic import make_cornea
from evoseg_fiji.fiji.install import install
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.synthetic import make_tube

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "fiji"))
import jvm_side  # noqa: E402


def seconds(call, *arguments, **values):
    started = time.perf_counter()
    call(*arguments, **values)
    return time.perf_counter() - started


def measure(desktop, path, script, analyse, **values):
    """The second run from the menu and from Python, then the slowest of three rounds of edits."""
    for _ in range(2):
        desktop.clear()
        desktop.open(path)
        menu = seconds(desktop.run, script, "stock", **values)
        plain = seconds(analyse, path, **values)
    window = desktop.correct_cells("stock", path.stem)
    labels, times = desktop.pixels(f"{path.stem} labels"), {"select": [], "delete": [], "add": []}
    for label in np.unique(labels)[[5, 10, 15, 20]]:
        voxels = np.argwhere(labels == label)
        point = voxels[np.linalg.norm(voxels - voxels.mean(0), axis=1).argmin()].tolist()
        window.click(point, "selected")
        times["select"].append(window.seconds)
        window.key("D", "Deleted")
        times["delete"].append(window.seconds)
        window.key("A", "missed")
        window.click(point, "Added")
        times["add"].append(window.seconds)
    window.close("Don't Save")
    edits = ", ".join(f"{name} {max(t[1:]):.2f} (first {t[0]:.2f})" for name, t in times.items())
    print(
        f"{path.stem}, {labels.max()} cells: menu {menu:.2f}, Python {plain:.2f}; {edits}",
        flush=True,
    )


def main(top):
    home = top / "ImageJ"
    shutil.copytree(TESTS.parent / ".jars", home / "jars", ignore=shutil.ignore_patterns("groovy3"))
    with suppress(EngineError):  # for want of imglyb, which the menus do not need
        install(home, jars=home)
    jvm_side.start_imagej1(home, os.environ["DISPLAY"])
    desktop = jvm_side._fixture
    stack = replace(make_tube(80, cell_size=22).stack, pixel_size=0.5)
    write_labels(top / "tube.tif", stack, coloured=False)
    tifffile.imwrite(top / "eye.tif", make_cornea(2500, shape=(600, 640)).image)
    with desktop.acting_as("stock"):
        measure(desktop, top / "tube.tif", "Segment_3D_Cells", evo.segment, engine="builtin")
        measure(desktop, top / "eye.tif", "Analyze_Cornea", evo.analyze_cornea, pixel_size=1.4)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            main(Path(name))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # Fiji's windows would keep the process alive
