"""Tracking: accuracy and time on the worm's film, and memory on a long generated one.

python tests/benchmarks/tracking.py worm
python tests/benchmarks/tracking.py memory 100
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tifffile

import evoseg_fiji as evo
from evoseg_fiji.tissue.tracking.synthetic import make_film

SHARED = Path(__file__).resolve().parents[3] / "shared"


def worm(out):
    data = SHARED / "data" / "stacks" / "worm_film"
    evo.segment(data / "image.tif", frame=1)  # compiles
    start = time.process_time()
    film = evo.track(data / "image.tif")
    folder, tracked = film.save(out), time.process_time()
    for frame in range(len(film.labels)):
        evo.segment(data / "image.tif", frame=frame + 1).save(out / str(frame))
    print(film.describe())
    print(f"CPU s: {tracked - start:.1f}, frame by frame {time.process_time() - tracked:.1f}")
    score = [sys.executable, SHARED / "tools" / "score.py", "film", folder, data / "truth.tif"]
    subprocess.run(score, check=True)


def memory(out, frames):
    frames = int(frames)
    for number, frame in enumerate(make_film(frames, 20, divisions=frames // 5)):
        tifffile.imwrite(out / f"film_{number}.tif", frame.stack.data)
    peaks = {}

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10

    def progress(state):
        if state.stage == "Frame" and state.done % 10 == 0:
            peaks[state.done] = peak()

    film = evo.track(out, z_scale=2, progress=progress)
    film.save(out / "results")
    print(film.describe(), f"True divisions: {frames // 5}.")
    print("Peak MB by frame:", peaks, "and after saving:", peak())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"worm": worm, "memory": memory}[sys.argv[1]](Path(folder), *sys.argv[2:])
