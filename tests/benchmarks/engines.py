"""The built-in engine against LimeSeg, side by side on the recorded runs.

    EVOSEG_FIJI=... python tests/benchmarks/engines.py [RUN...]

Without a Fiji, only the recorded seconds are compared with. Run it on an idle machine.
"""

import json
import os
import resource
import statistics
import sys
from contextlib import closing

from stacks import DATA, load

from evoseg_fiji.engines.choice import open_engine
from evoseg_fiji.engines.protocol import Params, Trial


def seconds(name, run, repeats):
    """The median time of relaxation and growth, after a short run that warms the compiler."""
    stack, _, seeds = load(run["stack"])
    params = Params(run["d0"], run["pressure"], run["range"])
    with closing(open_engine(name, stack)) as engine:
        trials = [Trial(params, seeds.take([0, 1, 2]), 100)]
        trials += [Trial(params, seeds, run["steps"])] * repeats
        times = [engine.evaluate([trial], lambda: None)[0].seconds for trial in trials]
    return statistics.median(times[1:])


def main():
    names = sys.argv[1:] or sorted(path.name for path in (DATA / "limeseg_runs").iterdir())
    runs = [json.loads((DATA / "limeseg_runs" / n / "run.json").read_text()) for n in names]
    ours = [seconds("builtin", run, 3) for run in runs]
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    others = {"recorded": [run["seconds"] for run in runs]}
    if os.environ.get("EVOSEG_FIJI"):
        others["LimeSeg here"] = [seconds("limeseg", run, 1) for run in runs]
    for title, times in others.items():
        ratios = [theirs / own for theirs, own in zip(times, ours, strict=True)]
        for name, own, theirs, ratio in zip(names, ours, times, ratios, strict=True):
            print(f"{name:12} builtin {own:5.2f} s  {title} {theirs:5.1f} s  ratio {ratio:5.1f}")
        print(f"Geometric mean against {title}: {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
