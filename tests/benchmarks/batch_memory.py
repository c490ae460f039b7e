"""Memory over a batch of 200 generated images, which should stay flat.

    python tests/benchmarks/batch_memory.py [segment] [cornea] [--images N] [--workers N]

Runs the real command and reads the resident memory of it and its workers after each image. Exits
with 1 if the last quarter's median is more than 5% above the second quarter's.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import psutil
import tifffile

from evoseg_fiji.cornea.synthetic import make_cornea
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.io.seeds import write_seeds
from evoseg_fiji.synthetic import make_tube

ALLOWED_GROWTH = 1.05


def write_tube(path, seed):
    tube = make_tube(8, cell_size=12, seed=seed)
    write_labels(path, tube.stack)
    write_seeds(path.with_suffix(".csv"), tube.seeds)


def write_cornea(path, seed):
    tifffile.imwrite(path, make_cornea(shape=(256, 320), seed=seed).image)


KINDS = {
    "segment": (write_tube, "--engine builtin --generations 2 --population 4 --steps 60"),
    "cornea": (write_cornea, "--pixel-size 1"),
}


def megabytes_after_each_image(kind, images, workers):
    write, options = KINDS[kind]
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(images):
            write(Path(folder, f"{seed}.tif"), seed)
        command = [sys.executable, "-m", "evoseg_fiji", kind, folder, "--out", f"{folder}/out"]
        command += [*options.split(), "--workers", str(workers)]
        samples = []
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as batch:
            for line in batch.stdout:
                # The workers are leaving when the last image is announced.
                if re.match(r"\[\d+/", line) and len(samples) < images - workers:
                    family = [batch, *batch.children(recursive=True)]
                    samples.append(sum(process.memory_info().rss for process in family) / 1e6)
        if batch.returncode:
            sys.exit(f"evoseg {kind} ended with status {batch.returncode}")
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", help=f"Default: {' and '.join(KINDS)}.")
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    flat = True
    for kind in args.kinds or KINDS:
        samples = megabytes_after_each_image(kind, args.images, args.workers)
        count = len(samples)
        quarters = [median(samples[k * count // 4 : (k + 1) * count // 4]) for k in range(4)]
        shown = ", ".join(f"{quarter:.0f}" for quarter in quarters)
        print(f"{kind}, {args.images} images, {args.workers} worker(s): {shown} MB by quarter")
        flat &= quarters[3] <= ALLOWED_GROWTH * quarters[1]
    return 0 if flat else 1


if __name__ == "__main__":
    sys.exit(main())
