"""What the LimeSeg adapter costs, how soon it stops, and whether it leaks.

EVOSEG_FIJI=... python tests/benchmarks/limeseg_adapter.py [overhead] [stop] [memory]
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from scyjava import jimport

from evoseg_fiji.core.model import Params, Seeds, Stack
from evoseg_fiji.engines.limeseg import LimeSegEngine
from evoseg_fiji.engines.protocol import Trial
from evoseg_fiji.io.images import write_labels
from evoseg_fiji.synthetic import make_tube


def run(engine, trial):
    return engine.evaluate([trial], lambda: None)[0]


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def sphere_seg(imp, stack, trial):
    """The calls that Sphere Seg (Advanced) makes, without its ROI Manager and meshes."""
    limeseg = jimport("eu.kiaru.limeseg.LimeSeg")
    put = limeseg.setOptimizerParameter
    d0, pressure, reach = trial.params
    limeseg.clearOptimizer()
    limeseg.clearAllCells()
    for name, value in {"ZScale": stack.z_scale, "d_0": d0, "radiusSearch": d0 * reach}.items():
        put(name, value)
    for (z, y, x), radius in zip(trial.seeds.centres, trial.seeds.radii, strict=True):
        limeseg.newCell()
        limeseg.makeSphere(x, y, z, radius)
        limeseg.pasteDotsToCellT()
        limeseg.putCurrentCellTToOptimizer()
    limeseg.setWorkingImage(imp, 1, 1)
    for steps, force, push, offset in ((500, 0, 0, 0), (trial.steps, 0.03, pressure, d0 / 2)):
        put("k_grad", force)
        put("normalForce", push)
        put("radiusDelta", offset)
        limeseg.opt.requestResetDotsConvergence = force > 0
        limeseg.runOptimisation(steps)


def least_seconds(through_adapter):
    tube = make_tube(16)
    engine = LimeSegEngine(tube.stack)
    trial = Trial(Params(2.5, 0.015, 2), tube.seeds, steps=300)
    if through_adapter:
        return min(cpu_seconds(lambda: run(engine, trial)) for _ in range(5))
    with tempfile.TemporaryDirectory() as folder:
        write_labels(Path(folder, "tube.tif"), tube.stack)
        imp = jimport("ij.IJ").openImage(str(Path(folder, "tube.tif")))
    nowhere = jimport("java.io.OutputStream").nullOutputStream()
    jimport("java.lang.System").setOut(jimport("java.io.PrintStream")(nowhere))
    return min(cpu_seconds(lambda: sphere_seg(imp, tube.stack, trial)) for _ in range(5))


def overhead():
    """In a JVM each, as Java compiles LimeSeg for the kinds of image that it has seen."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        own, ours = pool.map(least_seconds, (False, True))
    print(f"LimeSeg's own calls {own:.2f} CPU s, the adapter {ours:.2f}: {ours / own - 1:+.1%}")


def stop():
    engine = LimeSegEngine(Stack(np.zeros((300, 300, 300), np.uint8), 1.0))
    seed = Seeds(np.full((1, 3), 150.0), np.array([50.0]))
    start = time.perf_counter()
    outcome = run(engine, Trial(Params(1, 0.03, 1), seed, 10**9, time_limit=5))
    late = time.perf_counter() - start - 5
    print(
        f"{len(outcome.surfaces)} surfels ended by {outcome.ending}, {late:.2f} s after the limit"
    )


def memory():
    tube = make_tube(8, cell_size=16)
    engine = LimeSegEngine(tube.stack)
    runtime, process = jimport("java.lang.Runtime").getRuntime(), psutil.Process()
    rng = np.random.default_rng(0)
    lines = []  # printed last, or they would count as written
    for done in range(0, 201, 50):
        runtime.gc()
        lines.append(
            f"after {done} runs: heap {(runtime.totalMemory() - runtime.freeMemory()) / 1e6:.1f} MB"
            f", process {process.memory_info().rss / 1e6:.0f} MB, "
            f"{process.io_counters().write_count} writes so far"
        )
        for _ in range(50 * (done < 200)):
            params = Params(*rng.uniform([1.3, 0, 1], [2, 0.03, 3]))
            run(engine, Trial(params, tube.seeds, steps=100))
    print(*lines, sep="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["overhead", "stop", "memory"]:
        {"overhead": overhead, "stop": stop, "memory": memory}[name]()
