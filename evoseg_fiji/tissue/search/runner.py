"""One engine, open on one problem, wherever its runs take place."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from evoseg_fiji.core.executor.pool import Lost, open_pool
from evoseg_fiji.core.executor.resources import usable_cpus
from evoseg_fiji.core.model import Array, Surfaces
from evoseg_fiji.engines.protocol import Poll
from evoseg_fiji.tissue.search.fitness import CellScores
from evoseg_fiji.tissue.search.problem import Problem
from evoseg_fiji.tissue.search.scoring import Score, Scored, ScorerPlan, Task

GRACE = 60.0
"""Seconds beyond a run's time limit after which its worker counts as hung."""


class Runner:
    """`truth` is only ever reported on; `workers` and `client` are those of `open_pool`."""

    def __init__(
        self, problem: Problem, engine: str, truth: Array | None, ij: Any, workers: int, client: Any
    ) -> None:
        stack, settings = problem.stack, problem.settings
        plan = ScorerPlan(
            engine=engine,
            image=problem.image_for(engine),
            fitness=problem.fitness,
            shape=stack.data.shape,
            z_scale=stack.z_scale,
            by_volume=settings.preset == "paper",
            raw=settings.is_raw,
            truth=truth,
            fiji=settings.fiji,
            ij=ij if engine == "limeseg" else None,
        )
        self._pool = open_pool(plan, workers=workers, client=client)
        self.at_once = 1 if engine == "limeseg" else 4 * usable_cpus()
        """So many runs keep the engine busy. Fewer at once means less lost to a cancel."""
        if engine == "cuda" or workers > 1 or client is not None:
            self.at_once = sys.maxsize
        self.close = self._pool.close
        self.versions: dict[str, str] = {}
        self.seconds = 0.0

    def run(self, tasks: Sequence[Task], poll: Poll) -> list[Scored]:
        """A run whose worker was lost for good has "failed", like one that threw."""
        limit = max((task.trial.time_limit for task in tasks), default=math.inf)
        results = self._pool.map(tasks, poll, limit + GRACE)
        for k, result in enumerate(results):
            if isinstance(result, Lost):
                score = Score(0.0, 0, 0, "failed", 0, 0.0, error=result.reason)
                cells = CellScores(*np.zeros((3, len(tasks[k].rows))))
                results[k] = Scored(score, cells, Surfaces.joined([]), {})
            self.versions |= results[k].versions
            self.seconds += results[k].score.seconds
        return results
