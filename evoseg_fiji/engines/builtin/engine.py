"""The built-in engine: several runs side by side, or one run on all threads."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from evoseg_fiji.engines.builtin import step
from evoseg_fiji.engines.builtin.grid import MARKS, SURFELS, Grid, Store
from evoseg_fiji.engines.builtin.neighbours import BATCH
from evoseg_fiji.engines.protocol import SLICE_STEPS, Outcome, Poll, Trial, drive
from evoseg_fiji.engines.rules import AGE
from evoseg_fiji.engines.surfels import physics_of, probe_image, seed_surfels, to_surfaces
from evoseg_fiji.execution.resources import usable_cpus
from evoseg_fiji.model import Array, Stack, Surfaces
from evoseg_fiji.threads import thread_map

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
        self._state = step.new_state(threads)
        surfels = seed_surfels(stack, trial)
        self._restock(surfels, surfels)
        self._grid = self._survey()
        self._rebin()

    @property
    def converged(self) -> bool:
        return bool(self._state[step.RESTLESS] == 0)

    @property
    def surfel_count(self) -> int:
        return int(self._state[step.COUNT])

    def advance(self, steps: int, deadline: float) -> int:
        state, first = self._state, int(self._state[step.STEPS])
        while not self.converged and self.surfel_count <= self._trial.max_surfels:
            done = int(state[step.STEPS])
            if done == first + steps or (done > first and time.perf_counter() > deadline):
                break
            if self.surfel_count > self._room:
                self._restock(self._page(SURFELS), self._page(MARKS))
                self._rebin()
            burst = max(SURFEL_STEPS_PER_CALL // self.surfel_count, 1)
            self._work(min(first + steps, done + burst, done + SLICE_STEPS - done % SLICE_STEPS))
            if state[step.STEPS] % SLICE_STEPS == 0 and (grid := self._survey()) != self._grid:
                self._grid = grid
                self._rebin()
        if state[step.STEPS] % SLICE_STEPS:
            self._survey()
        return int(state[step.STEPS]) - first

    def start_growth(self) -> None:
        self._physics = physics_of(self._stack, self._trial, growing=True)
        ages = self._page(SURFELS)[:, AGE]
        np.abs(ages, out=ages)
        self._state[step.STEPS] = 0
        self._rebin()

    def surfaces(self) -> Surfaces:
        return to_surfaces(self._page(SURFELS), self._trial.params.d0)

    def _page(self, page: int) -> Array:
        return self._store.rows[page + self._state[step.SIDE], : self.surfel_count]

    def _restock(self, surfels: Array, marks: Array) -> None:
        """Move to a store that holds `_room` surfels even after all of them have split."""
        self._room = 5 * len(surfels)
        self._store = Store.empty(2 * self._room + 5 * BATCH)
        self._state[step.COUNT] = len(surfels)
        self._page(SURFELS)[:], self._page(MARKS)[:] = surfels, marks

    def _survey(self) -> Grid:
        """Count the cells, and return the grid that fits the surfels now."""
        surfels = self._page(SURFELS)
        box = np.repeat(surfels[:1, :3] if len(surfels) else np.zeros((1, 3), np.float32), 2, 0)
        alive = np.zeros(len(self._trial.seeds) + 1, np.bool_)
        step.survey(surfels, box, alive)
        self.cell_count = int(alive.sum())
        return Grid.around(box[0], box[1], len(surfels))

    def _rebin(self) -> None:
        self._firsts = np.zeros(self._grid.bins + 1, np.uint32)
        step.rebin(self._store, self._firsts, self._grid, self._state)

    def _work(self, last_step: int) -> None:
        state = self._state
        step.open_first_stage(state)
        state[step.LAST_STEP] = last_step
        state[step.MOST_SURFELS] = min(self._room, self._trial.max_surfels)
        arguments = (self._image, self._store, self._firsts, self._grid, self._physics, state)
        extra = min(self._threads - 1, self.surfel_count // SURFELS_PER_THREAD)
        helping = [self._helpers.submit(step.work, *arguments, k + 1) for k in range(extra)]
        step.work(*arguments, 0)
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
                return Outcome(Surfaces.joined([]), "surfels", 0, 0.0)
            run = BuiltinRun(self._stack, self._image, trial, self._helpers, share)
            return drive(run, trial, poll)

        return thread_map(one, trials, poll, self._threads)

    def versions(self) -> dict[str, str]:
        return {"numba": numba.__version__}

    def close(self) -> None:
        self._helpers.shutdown()
