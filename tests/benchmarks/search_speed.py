"""Whole `evoseg segment` calls, from the start of the process to the last file.

    python tests/benchmarks/search_speed.py [STACK...] [-- OPTIONS OF evoseg segment]

The stack `cold` is the demo's tube with an empty compilation cache. Run it on an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tifffile
from stacks import load

from evoseg_fiji.io.seeds import write_seeds
from evoseg_fiji.tissue.measuring.agreement import compare_labels


def prepare(name, folder):
    stack, truth, seeds = load("tube" if name == "cold" else name)
    tifffile.imwrite(folder / "image.tif", stack.data, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(folder / "truth.tif", truth, compression="zlib")
    write_seeds(folder / "seeds.csv", seeds)
    return stack.z_scale, len(seeds), truth.size


def jaccard(folder):
    labels, truth = (tifffile.imread(folder / f) for f in ("out/image/labels.tif", "truth.tif"))
    return compare_labels(labels, truth, by_id=True).cells


def run(name, options, folder, aside):
    z_scale, cells, voxels = aside.submit(prepare, name, folder).result()
    command = [sys.executable, "-m", "evoseg_fiji", "segment", "image.tif", "--seeds", "seeds.csv"]
    command += ["--z-scale", str(z_scale), "--out", "out", "--engine", "builtin", *options]
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")} if name == "cold" else {}
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | cache, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit((folder / "log").read_text())
    record = json.loads((folder / "out/image/result.json").read_text())
    print(
        f"| {name} | {cells} | {voxels / 1e6:.1f} | {record['evaluations']} | {seconds:.1f} | "
        f"{usage.ru_maxrss / 1024:.0f} | {aside.submit(jaccard, folder).result():.3f} |",
        flush=True,
    )


def main():
    words = [*sys.argv[1:], "--"]
    names, options = words[: words.index("--")], words[words.index("--") + 1 : -1]
    print("| Stack | Cells | Megavoxels | Evaluations | Seconds | Peak MB | Jaccard |")
    # Images are made elsewhere, since a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as aside:
        for name in names or ["gland_a", "tube", "cold", "large", "820_cells", "2000_cells"]:
            with tempfile.TemporaryDirectory() as folder:
                run(name, options, Path(folder), aside)


if __name__ == "__main__":
    main()
