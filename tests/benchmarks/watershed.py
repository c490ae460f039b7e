"""A whole run with no seeds beside scikit-image's watershed, each as a new process.

    python tests/benchmarks/watershed.py [TILES...] [--turns N] [--ours]

The input is the last frame of `worm_film`, repeated TILES times along y and along x. Run it on an
idle machine. The depth of the minima gives about as many basins as there are cells.
`--ours` leaves out the watershed, whose memory follows the stack.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

FILM = Path(__file__).resolve().parents[3] / "shared/data/stacks/worm_film/image.tif"
Z_SCALE = 2.39
WATERSHED = f"""
import numpy as np, tifffile
from skimage.filters import gaussian
from skimage.measure import label
from skimage.morphology import h_minima
from skimage.segmentation import watershed

image = tifffile.imread("image.tif").astype(np.float32)
smooth = gaussian(image, (2 / {Z_SCALE}, 2, 2))
labels = watershed(smooth, label(h_minima(smooth, 0.3 * smooth.std())))
tifffile.imwrite("watershed.tif", labels.astype(np.uint16), compression="zlib")
"""
OURS = f"-m evoseg_fiji segment image.tif --z-scale {Z_SCALE} --engine builtin --out".split()


def write_tiling(path, tiles):
    """One plane at a time, since a child's peak memory starts at its parent's."""
    frame = tifffile.imread(FILM)[-1]
    shape = len(frame), *(tiles * side for side in frame.shape[1:])
    planes = (np.tile(plane, (tiles, tiles)) for plane in frame)
    tifffile.imwrite(
        path, planes, shape=shape, dtype=frame.dtype, imagej=True, metadata={"axes": "ZYX"}
    )
    return np.prod(shape)


def timed(arguments, folder):
    """Seconds, CPU seconds and peak GB."""
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def compare(tiles, turns, only_ours, folder):
    voxels, ours, theirs = write_tiling(folder / "image.tif", tiles), [], []
    for turn in range(turns):
        ours.append(timed([*OURS, f"out{turn}"], folder))
        theirs.append([np.nan] * 3 if only_ours else timed(["-c", WATERSHED], folder))
    ours, theirs = np.median(ours, axis=0), np.median(theirs, axis=0)
    voxels_of = pd.read_csv(folder / "out0/image/cells.csv")["voxels"].dropna()
    print(
        f"| {tiles} × {tiles} | {voxels / 1e6:.0f} | {len(voxels_of) / tiles**2:.1f} | "
        f"{voxels_of.median():.0f} | {1000 * ours[0] / len(voxels_of):.0f} | "
        + "".join(f"{s:.1f} | {cpu:.1f} | {gb:.2f} | " for s, cpu, gb in (ours, theirs))
        + f"{ours[0] / theirs[0]:.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tiles", nargs="*", type=int, default=[1, 3])
    parser.add_argument("--turns", type=int, default=1)
    parser.add_argument("--ours", action="store_true")
    args = parser.parse_args()
    print(
        "| Tiling | Megavoxels | Cells per embryo | Median voxels | ms per cell | Ours, s | CPU s "
        "| GB | Watershed, s | CPU s | GB | Ratio |"
    )
    for tiles in args.tiles:
        with tempfile.TemporaryDirectory() as folder:
            compare(tiles, args.turns, args.ours, Path(folder))


if __name__ == "__main__":
    main()
