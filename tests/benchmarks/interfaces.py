"""The analyses through each way of calling them, from the start of the process to its end.

    EVOSEG_FIJI=... python tests/benchmarks/interfaces.py

The menu scripts are timed only with a Fiji in which `evoseg fiji install` has been run.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import tifffile

from evoseg_fiji.cornea.synthetic import make_cornea
from evoseg_fiji.fiji.folder import find_fiji, find_java
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.synthetic import make_tube

COMMAND = [sys.executable, "-m", "evoseg_fiji"]
BATCH = 6


def menu(script, values):
    home = find_fiji(None)
    java = [find_java(home)[1] / "bin/java", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    java += ["-Djava.awt.headless=true", f"-Dimagej.dir={home}", "-cp", f"{home}/jars/*"]
    script = home / "scripts/Plugins/EvoSeg" / f"{script}.groovy"
    return [*java, "net.imagej.Main", "--headless", "--run", script, values]


def calls(folder):
    """Each call's name, its number of images, and its command."""
    yield "--help", 1, [*COMMAND, "--help"]
    for name, options, function, script in [
        (
            "segment",
            ["--engine", "builtin"],
            "segment(image, engine='builtin')",
            "Segment_3D_Cells",
        ),
        ("cornea", [], "analyze_cornea(image)", "Analyze_Cornea"),
    ]:
        image, out = folder / name / "0.tif", folder / "out" / name
        yield f"{name}, command line", 1, [*COMMAND, name, image, "--out", out / "a", *options]
        code = f"import sys, evoseg_fiji as e; _, image, out = sys.argv; e.{function}.save(out)"
        yield f"{name}, Python", 1, [sys.executable, "-c", code, image, out / "b"]
        if os.environ.get("EVOSEG_FIJI"):
            yield f"{name}, menu", 1, menu(script, f"input='{image}',output='{out / 'c'}'")
        yield f"{name}, batch", BATCH, [*COMMAND, name, image.parent, "--out", out / "d", *options]
        edit = "r = e.load(sys.argv[1]); r.delete(int(r.cells.label[5])); r.save()"
        code = f"import sys, evoseg_fiji as e; {edit}"
        yield f"{name}, load, delete and save", 1, [sys.executable, "-c", code, out / "b/0"]
    labels = folder / "out/segment/a/0/labels.tif"
    yield "measure, command line", 1, [*COMMAND, "measure", labels, "--out", folder / "out/measure"]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "segment").mkdir()
        (folder / "cornea").mkdir()
        for k in range(BATCH):
            stack = make_tube(24, cell_size=24, seed=20 + k).stack
            write_labels(folder / "segment" / f"{k}.tif", replace(stack, pixel_size=0.5))
            image = make_cornea(2500, shape=(576, 768), seed=20 + k).image
            tifffile.imwrite(folder / "cornea" / f"{k}.tif", image)
        for title, images, command in calls(folder):
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            print(f"| {title} | {(time.perf_counter() - start) / images:.2f} |", flush=True)


if __name__ == "__main__":
    main()
