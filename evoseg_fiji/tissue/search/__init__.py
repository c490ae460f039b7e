"""The search loop: ask, evaluate what is new, tell, record."""

import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.core.model import Array, Params
from evoseg_fiji.core.progress import OnProgress, Progress
from evoseg_fiji.engines.protocol import Poll, Trial
from evoseg_fiji.evolution.genes import Optimiser
from evoseg_fiji.evolution.guided import GuidedAlgorithm
from evoseg_fiji.evolution.paper import PaperAlgorithm, Rules
from evoseg_fiji.tissue.search.fitness import volume_times_count
from evoseg_fiji.tissue.search.problem import Problem
from evoseg_fiji.tissue.search.runner import Runner
from evoseg_fiji.tissue.search.scoring import Score, Scored, Task

HISTORY_COLUMNS = ["generation", "evaluations", "best_fitness", "mean_fitness", *Params._fields]


class Checkpoint(Protocol):
    def load(self) -> dict[str, Any] | None: ...

    def save(self, state: dict[str, Any]) -> None: ...


class Entry(NamedTuple):
    """One evaluation. The checkpoint is the list of these."""

    generation: int
    params: Params
    score: Score


def optimiser_for(problem: Problem) -> Optimiser:
    settings = problem.settings
    size, seed = settings.population_size, settings.random_seed
    if settings.preset == "auto":
        return GuidedAlgorithm(problem.genes(), problem.guess(), size, seed)
    paper = replace(
        settings.paper, initial_population=settings.paper.initial_population or 4 * size
    )
    return PaperAlgorithm(problem.genes(), Rules.of(paper), size, seed, settings.start_from)


class Search:
    """Whatever stops `run`, what was evaluated stays readable."""

    def __init__(self, problem: Problem, rows: Array, checkpoint: Checkpoint | None) -> None:
        self._problem, self._settings, self._checkpoint = problem, problem.settings, checkpoint
        self.rows = rows
        self.entries: list[Entry] = []
        self.best: tuple[Params, Scored] | None = None
        """The best run whose surfaces are at hand; a resumed search may lack them."""
        self._latest: dict[Params, Score] = {}
        self._history: list[dict[str, float]] = []
        self._shares: dict[tuple[int, Params], float] = {}
        """The paper's fitness, which is known only once a generation is whole."""
        stored = (checkpoint.load() if checkpoint else None) or {"entries": []}
        self._stored = {
            (generation, Params(**params)): Score(**score)
            for generation, params, score in stored["entries"]
        }
        self.resumed_from = max((generation for generation, _ in self._stored), default=0)

    def run(self, runner: Runner, progress: OnProgress) -> None:
        optimiser, total = optimiser_for(self._problem), self._settings.most_generations
        started, fresh = time.perf_counter(), 0
        for generation in range(1, total + 1):
            if not (individuals := [Params(*genotype) for genotype in optimiser.ask()]):
                break
            left = None
            if fresh:
                left = (time.perf_counter() - started) / fresh
                left *= (total - generation + 1) * len(individuals)
            status = Progress("Generation", generation, total, self._best_in_words(), left)
            progress(status)
            fresh += self._evaluate(generation, individuals, runner, partial(progress, status))
            optimiser.tell(self._record(generation, individuals))
            if self._checkpoint and generation > self.resumed_from:
                entries = [(g, p._asdict(), s._asdict()) for g, p, s in self.entries]
                self._checkpoint.save({"entries": entries})

    def ranking(self) -> list[Params]:
        """The individuals so far, best first. Of equals, the earlier comes first."""
        return sorted(self._latest, key=lambda params: -self._latest[params].value)

    def final_trial(self, params: Params) -> Trial:
        """The run on all seeds. The paper's is as long as its clock let the individual's be."""
        trial = self._problem.trial(params, self._problem.rows, final=True)
        score = self._latest.get(params) if self._settings.preset == "paper" else None
        return replace(trial, steps=score.steps) if score and score.ending == "time" else trial

    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._history, columns=None if self._history else HISTORY_COLUMNS)

    def trials(self) -> pd.DataFrame:
        columns = ["generation", *Params._fields, "fitness", "ending", "steps", "surfels", "cells"]
        paper = self._settings.preset == "paper"
        rows = [
            (
                g,
                *p,
                self._shares.get((g, p), np.nan) if paper else s.value,
                s.ending,
                s.steps,
                s.surfels,
                s.cells,
            )
            for g, p, s in self.entries
        ]
        return pd.DataFrame(rows, columns=columns)

    def _trial(self, params: Params, generation: int) -> Trial:
        if self._settings.preset == "auto":
            return self._problem.trial(params, self.rows, racing=True)
        trial, paper = self._problem.trial(params, self.rows), self._settings.paper
        limit = paper.time_limit + paper.time_limit_growth * (generation - 1)  # Equation 1
        return replace(trial, time_limit=min(limit, trial.time_limit))

    def _evaluate(
        self, generation: int, individuals: list[Params], runner: Runner, poll: Poll
    ) -> int:
        """Run the genotypes that are new, or that the clock cut before. Returns how many ran."""
        wanted = [
            params
            for params in dict.fromkeys(individuals)
            if params not in self._latest or self._latest[params].ending == "time"
        ]
        known = len(self._stored)
        for start in range(0, len(wanted), runner.at_once):
            some = wanted[start : start + runner.at_once]
            missing = [params for params in some if (generation, params) not in self._stored]
            tasks = [Task(self._trial(params, generation), self.rows) for params in missing]
            for params, result in zip(missing, runner.run(tasks, poll), strict=True):
                self._stored[generation, params] = result.score
                better = self.best is None or result.score.value > self.best[1].score.value
                if better and result.surfaces is not None:
                    self.best = params, result
            for params in some:
                self._latest[params] = self._stored[generation, params]
                self.entries.append(Entry(generation, params, self._latest[params]))
        if all(entry.score.ending == "failed" for entry in self.entries):
            raise EngineError(f"Every run failed. The first: {self.entries[0].score.error}")
        return len(self._stored) - known

    def _record(self, generation: int, individuals: list[Params]) -> list[float]:
        """Add the generation to the history, and return its fitnesses."""
        scores = [self._latest[params] for params in individuals]
        fitnesses = np.array([score.value for score in scores])
        if self._settings.preset == "paper":
            fitnesses = volume_times_count(fitnesses, np.array([score.cells for score in scores]))
            self._shares |= {
                (generation, p): f for p, f in zip(individuals, fitnesses, strict=True)
            }
            best, top = individuals[int(fitnesses.argmax())], float(fitnesses.max())
        else:
            best = self.ranking()[0]
            top = self._latest[best].value
        values = generation, len(self.entries), top, float(fitnesses.mean()), *best
        row = dict(zip(HISTORY_COLUMNS, values, strict=True))
        for name in ("jaccard_foreground", "jaccard_cells"):
            known = [v for score in scores if not np.isnan(v := getattr(score, name))]
            if known:
                row[f"best_{name}"] = getattr(self._latest[best], name)
                row[f"mean_{name}"] = sum(known) / len(scores)
        self._history.append(row)
        return list(fitnesses.tolist())

    def _best_in_words(self) -> str:
        if not self._history:
            return ""
        words = "best fitness {best_fitness:.4g} at D_0 {d0:.3g}, "
        words += "pressure {pressure:.3g}, range {range:.3g}"
        return words.format(**self._history[-1])
