"""The built-in engine against LimeSeg, side by side on the recorded runs.

    EVOSEG_FIJI=... python tests/benchmarks/engines.py [RUN...]

Without a Fiji, only the recorded seconds are compared with. Run it on an idle machine.
`TURNS=1` gives each engine one turn and not three.
"""

import json
import os
import resource
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack, closing

import numpy as np
from stacks import DATA, load

from evoseg_fiji.core.model import Params
from evoseg_fiji.engines.choice import open_engine
from evoseg_fiji.engines.protocol import Trial

REPEATS = int(os.environ.get("TURNS", 3))


def seconds(engines, run):
    """Each engine's median time of relaxation and growth, after a short run to warm its compiler.

    The engines take turns, so that they meet the same load from the rest of the machine.
    """
    stack, _, seeds = load(run["stack"])
    params = Params(run["d0"], run["pressure"], run["range"])
    trials = [Trial(params, seeds.take([0, 1, 2]), 100)]
    trials += [Trial(params, seeds, run["steps"])] * REPEATS
    with ExitStack() as closer:
        opened = [closer.enter_context(closing(open_engine(name, stack))) for name in engines]
        times = [[e.evaluate([trial], lambda: None)[0].seconds for e in opened] for trial in trials]
    return dict(zip(engines, np.median(times[1:], axis=0), strict=True))


def main():
    engines = ["builtin", "limeseg"] if os.environ.get("EVOSEG_FIJI") else ["builtin"]
    ratios = defaultdict(list)
    for name in sys.argv[1:] or sorted(path.name for path in (DATA / "limeseg_runs").iterdir()):
        run = json.loads((DATA / "limeseg_runs" / name / "run.json").read_text())
        times = seconds(engines, run) | {"recorded": run["seconds"]}
        own = times.pop("builtin")
        print(f"{name:12} builtin {own:5.2f} s", end="")
        for title, theirs in times.items():
            ratios[title].append(theirs / own)
            print(f"  {title} {theirs:5.1f} s, ratio {theirs / own:5.1f}", end="")
        print(flush=True)
    for title, values in ratios.items():
        print(f"Geometric mean against {title}: {statistics.geometric_mean(values):.1f}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
