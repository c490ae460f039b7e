"""The LimeSeg plugin itself as an engine, in this process's JVM.

Each trial gets an `Optimizer` of its own, set up and stepped as Sphere Seg (Advanced) does with the
plugin's static one. So a user's cells, image and settings in LimeSeg are never touched, and nothing
that a failed or cancelled run leaves behind can reach the next.
"""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jpype
import numpy as np
from scyjava import jimport

from evoseg_fiji.core.model import Stack, Surfaces
from evoseg_fiji.engines.protocol import OVERSIZED, Outcome, Poll, Trial, run_trial
from evoseg_fiji.fiji.gateway import require_limeseg

_POLL_SECONDS = 0.2


class LimeSegEngine:
    """Runs on the live gateway `ij`, or else starts the Fiji in `fiji` or $EVOSEG_FIJI."""

    def __init__(self, stack: Stack, fiji: Path | None = None, ij: Any = None) -> None:
        require_limeseg(fiji, ij)
        import imglyb  # only once Java runs: before that, importing it queues a download

        _limeseg("LimeSeg")().initialize()  # cells cannot be made before its lists exist
        self._stack = stack
        # Java reads this very memory. imglyb takes only writeable arrays as contiguous.
        voxels = imglyb.to_imglib(np.require(stack.data, requirements=["C", "A", "W"]))
        # As Optimizer.setWorkingImage, which would print on every call.
        views = jimport("net.imglib2.view.Views")
        nearest = "net.imglib2.interpolation.randomaccess.NearestNeighborInterpolatorFactory"
        self._image = views.interpolate(views.extendMirrorSingle(voxels), jimport(nearest)())

    def evaluate(self, trials: Sequence[Trial], poll: Poll) -> list[Outcome]:
        """Run each trial from scratch. One that throws in Java, or fills the heap, has "failed"."""
        return [self._evaluate(trial, poll) for trial in trials]

    def versions(self) -> dict[str, str]:
        version = jimport("org.scijava.util.VersionUtils").getVersion
        return {
            "limeseg": str(version(_limeseg("LimeSeg"))),
            "imagej": str(version(jimport("net.imagej.ImageJ"))),
            "java": str(jimport("java.lang.System").getProperty("java.version")),
        }

    def close(self) -> None:
        self._image = None

    def _evaluate(self, trial: Trial, poll: Poll) -> Outcome:
        start = time.perf_counter()
        if trial.is_oversized:  # LimeSeg would build the spheres in one call that nothing can stop
            return OVERSIZED
        run = _Run(trial, poll)
        try:
            run.add_seeds(self._image, self._stack)
            return run_trial(run, trial, poll)
        except jpype.JException as error:
            run.discard()  # first, as even the message needs heap
            seconds = time.perf_counter() - start
            message = f"LimeSeg threw {error.toString()}"
            return Outcome(Surfaces.joined([]), "failed", 0, seconds, message)
        finally:
            run.discard()  # a traceback may keep the run alive


class _Run:
    """One trial on one optimiser."""

    def __init__(self, trial: Trial, poll: Poll) -> None:
        self._trial = trial
        self._poll = poll
        self._optimizer: Any = None
        self._surfels: list[Any] = []
        """Each cell's Java list. The optimiser's own list hides resting surfels in groups."""
        self.converged = False

    def add_seeds(self, image: Any, stack: Stack) -> None:
        """Put a sphere at each seed, with no image force and no pressure."""
        d0, _, reach = map(np.float32, self._trial.params)
        self._optimizer = _limeseg("opt.Optimizer")()
        self._optimizer.image3DInfinite = image
        self._image_force = self._optimizer.getOptParam("k_grad")
        depth, height, width = stack.data.shape
        self._set(MaxX=width - 1, MaxY=height - 1, MaxZ=depth - 1, ZScale=stack.z_scale)
        self._set(d_0=d0, radiusSearch=d0 * reach, k_grad=0, normalForce=0)
        seeds = self._trial.seeds
        centres = seeds.centres.astype(np.float32) * np.array(stack.spacing, np.float32)
        for (z, y, x), radius in zip(centres.tolist(), seeds.radii.tolist(), strict=True):
            cell = _limeseg("struct.Cell")(1)
            cell.addDots(1, _limeseg("LimeSeg").makeSphere(float(d0), x, y, z, radius))
            self._optimizer.addDots(cell.getCellTAt(1))
            self._surfels.append(cell.getCellTAt(1).dots)

    @property
    def surfel_count(self) -> int:
        return sum(surfels.size() for surfels in self._surfels)

    @property
    def cell_count(self) -> int:
        return sum(not surfels.isEmpty() for surfels in self._surfels)

    def advance(self, steps: int, deadline: float) -> int:
        polled = time.perf_counter()
        for done in range(1, steps + 1):
            if self._optimizer.dots.isEmpty():
                self.converged = True
                return done - 1
            self._optimizer.nextStep()
            self.converged = self._optimizer.getRatioOfDotsConverged() == 1
            now = time.perf_counter()
            if self.converged or now > deadline or self.surfel_count > self._trial.max_surfels:
                return done
            if now > polled + _POLL_SECONDS:  # one of LimeSeg's slices can take many seconds
                self._poll()
                polled = now
        return steps

    def start_growth(self) -> None:
        d0, pressure, _ = self._trial.params
        self._optimizer.requestResetDotsConvergence = True
        self.converged = False
        probe_offset = d0 / 2 if len(self._surfels) > 1 else 0
        self._set(k_grad=self._image_force, normalForce=pressure, radiusDelta=probe_offset)

    def surfaces(self) -> Surfaces:
        counts = [surfels.size() for surfels in self._surfels]
        everything = jimport("java.util.ArrayList")(sum(counts))
        for surfels in self._surfels:
            everything.addAll(surfels)
        positions, normals = (
            np.stack(
                [everything.stream().mapToDouble(_getter(field, axis)).toArray() for axis in "xyz"],
                axis=1,
                dtype=np.float32,
            )
            for field in ("pos", "Norm")
        )
        labels = np.arange(1, len(counts) + 1, dtype=np.int32)
        return Surfaces(positions, normals, np.repeat(labels, counts))

    def discard(self) -> None:
        self._optimizer, self._surfels = None, []

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            self._optimizer.setOptParam(name, float(value))


def _limeseg(name: str) -> Any:
    return jimport(f"eu.kiaru.limeseg.{name}")


@cache
def _getter(field: str, axis: str) -> Any:
    """`surfel -> surfel.field.axis` as a Java function, so that whole lists are read in Java."""
    handles = jimport("java.lang.invoke.MethodHandles")
    vector, number = (
        handles.publicLookup().unreflectGetter(_limeseg(owner).class_.getField(name))
        for owner, name in (("struct.DotN", field), ("struct.Vector3D", axis))
    )
    return jimport("java.lang.invoke.MethodHandleProxies").asInterfaceInstance(
        jimport("java.util.function.ToDoubleFunction"), handles.filterReturnValue(vector, number)
    )
