"""The built-in engine: several runs side by side, or one run on all threads."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np

from evoseg_fiji.core.executor.resources import usable_cpus
from evoseg_fiji.core.model import Array, Stack, Surfaces
from evoseg_fiji.core.threads import thread_map
from evoseg_fiji.engines.builtin import sharing, step
from evoseg_fiji.engines.builtin.memory import CHUNK
from evoseg_fiji.engines.builtin.scratch import Scratch
from evoseg_fiji.engines.builtin.slots import SCANS_PER_SLOT, build_store
from evoseg_fiji.engines.protocol import OVERSIZED, Outcome, Poll, Trial, run_trial
from evoseg_fiji.engines.rules import AGE
from evoseg_fiji.engines.surfels import physics_of, probe_image, seed_surfels, to_surfaces

SURFELS_PER_THREAD = 1000
"""Below this, waiting for each other costs the threads more than they save."""
SURFEL_STEPS_PER_CALL = 4_000_000
"""Keeps the watchdog's reaction well under a second."""


class BuiltinRun:
    """One trial in progress, on the calling thread and `threads - 1` of `helpers`."""

    def __init__(
        self, stack: Stack, image: Array, trial: Trial, helpers: ThreadPoolExecutor, threads: int
    ) -> None:
        self._stack, self._image, self._trial = stack, image, trial
        self._helpers, self._threads = helpers, threads
        self._physics = physics_of(stack, trial, growing=False)
        self._state = np.zeros(step.STATE_SIZE, np.int64)
        surfels = seed_surfels(stack, trial)
        self._fill(surfels, surfels)

    @property
    def converged(self) -> bool:
        return bool(
            self._state[step.UNCONVERGED] != self._state[step.STEPS] or not self.surfel_count
        )

    @property
    def surfel_count(self) -> int:
        return int(self._state[step.COUNT])

    @property
    def cell_count(self) -> int:
        return int(np.count_nonzero(self._store.cell_sizes))

    def advance(self, steps: int, deadline: float) -> int:
        state, first = self._state, int(self._state[step.STEPS])
        while not self.converged and self.surfel_count <= self._trial.max_surfels:
            done = int(state[step.STEPS])
            if done == first + steps or (done > first and time.perf_counter() > deadline):
                break
            burst = max(SURFEL_STEPS_PER_CALL // self.surfel_count, 1)
            self._work(min(first + steps, done + burst))
            if state[step.SCAN_BUDGET] == 0:
                self._rebuild(*self.rows())
        return int(state[step.STEPS]) - first

    def start_growth(self) -> None:
        self._physics = physics_of(self._stack, self._trial, growing=True)
        surfels, snapshots = self.rows()
        np.abs(surfels[:, AGE], out=surfels[:, AGE])
        self._state[step.UNCONVERGED] = self._state[step.STEPS]
        self._rebuild(surfels, snapshots)

    def surfaces(self) -> Surfaces:
        return to_surfaces(self.rows()[0], self._trial.params.d0)

    def rows(self) -> tuple[Array, Array]:
        """Copies of the surfels and of their snapshots."""
        return self._store.contents(self._state[step.BUFFER])

    def _fill(self, surfels: Array, snapshots: Array) -> None:
        self._store, self._grid = build_store(surfels, snapshots, len(self._trial.seeds))
        self._scratch = [Scratch.fitting(self._grid, self._physics) for _ in range(self._threads)]
        self._state[step.COUNT] = len(surfels)
        self._state[step.SCAN_BUDGET] = SCANS_PER_SLOT * len(self._store.flags)

    def _rebuild(self, surfels: Array, snapshots: Array) -> None:
        del self._store, self._grid  # so that two stores never take up memory at once
        self._fill(surfels, snapshots)

    def _work(self, last_step: int) -> None:
        state = self._state
        state[step.LAST_STEP], state[step.MOST_SURFELS] = last_step, self._trial.max_surfels
        threads = min(self._threads, self.surfel_count // SURFELS_PER_THREAD + 1)
        counters = sharing.new_counters(len(self._store.flags) // CHUNK, threads)
        work = partial(
            step.work, self._image, self._store, self._grid, self._physics, state, counters
        )
        helping = [self._helpers.submit(work, self._scratch[k], k) for k in range(1, threads)]
        work(self._scratch[0], 0)
        for helper in helping:
            if not helper.cancel():
                helper.result()


class BuiltinEngine:
    """Our implementation of LimeSeg's model. The result does not depend on `threads`."""

    def __init__(self, stack: Stack, threads: int | None = None) -> None:
        self._stack, self._image = stack, probe_image(stack)
        self._threads = threads or usable_cpus()
        self._helpers = ThreadPoolExecutor(self._threads, "evoseg-engine")

    def evaluate(self, trials: Sequence[Trial], poll: Poll) -> list[Outcome]:
        share = max(self._threads // max(len(trials), 1), 1)

        def one(trial: Trial, poll: Poll) -> Outcome:
            if trial.is_oversized:
                return OVERSIZED
            run = BuiltinRun(self._stack, self._image, trial, self._helpers, share)
            return run_trial(run, trial, poll)

        return thread_map(one, trials, poll, self._threads)

    def versions(self) -> dict[str, str]:
        return {"numba": numba.__version__}

    def close(self) -> None:
        self._helpers.shutdown()
