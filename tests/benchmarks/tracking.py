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


def seconds(*words):
    """On the clock, for one `evoseg` command."""
    start, command = time.perf_counter(), [sys.executable, "-m", "evoseg_fiji", *map(str, words)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def worm(out):
    data = SHARED / "data" / "stacks" / "worm_film"
    image, frames = data / "image.tif", range(1, 7)
    evo.segment(image, frame=1)  # compiles
    start = time.perf_counter()
    film = evo.track(image)
    folder, tracked = film.save(out), time.perf_counter()
    for frame in frames:
        evo.segment(image, frame=frame).save(out / f"python{frame}")
    print(film.describe())
    print(f"Python: {tracked - start:.1f} s, frame by frame {time.perf_counter() - tracked:.1f} s")
    whole = seconds("track", image, "--out", out / "command")
    apart = sum(seconds("segment", image, "--frame", k, "--out", out / str(k)) for k in frames)
    print(f"Commands: {whole:.1f} s, frame by frame {apart:.1f} s", flush=True)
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
