"""Time and memory of a cornea analysis, on generated images. Takes about a minute.

    python tests/benchmarks/cornea_speed.py

Each case runs in a process of its own, after a small image has loaded the networks and kernels.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

from evoseg_fiji import analyze_cornea
from evoseg_fiji.cornea.network import resize
from evoseg_fiji.cornea.synthetic import make_cornea


def cases():
    image = make_cornea(3000).image
    large = np.uint8(resize(np.float32(image), (3872, 5168)).clip(0, 255))
    yield "768 × 576", image, 5
    yield "20 megapixels, RGB, large cells", np.dstack([large // 2, large, large // 3]), 1
    yield "20 megapixels, small cells", np.pad(image, [(0, 3296), (0, 4400)], "symmetric"), 1


def measure(path, repeats):
    analyze_cornea(make_cornea(shape=(128, 128)).image).save(path.parent / "warm", overwrite=True)
    rows = []
    for _ in range(repeats):
        start, cpu = time.perf_counter(), time.process_time()
        field = analyze_cornea(path, pixel_size=1)
        analysed, cpu = time.perf_counter(), time.process_time() - cpu
        field.save(path.parent / "out", overwrite=True)
        rows.append((analysed - start, cpu, time.perf_counter() - analysed))
    wall, cpu, writing = np.median(rows, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(
        f"{len(field.cells):,} cells, analysis {wall:.2f} s ({cpu:.2f} CPU s), "
        f"writing {writing:.2f} s, peak {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            for name, image, repeats in cases():
                tifffile.imwrite(path := Path(folder) / "cornea.tif", image)
                print(f"{name}: ", end="", flush=True)
                subprocess.run([sys.executable, __file__, path, str(repeats)], check=True)
