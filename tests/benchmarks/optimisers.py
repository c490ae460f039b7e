"""The default search against other optimisers, on the same fitness, cells and bounds.

    python tests/benchmarks/optimisers.py [STACK...]

Needs the `benchmark` extra. Each rival gets BUDGET evaluations, and ours half of that. Fitness is
given as a percentage of the best that any of them found on that stack. Work is the sum over runs
of final surfels × growth steps.
"""

import sys
from collections import defaultdict
from contextlib import closing, suppress

import numpy as np
import optuna
from cmaes import CMA
from stacks import problem_of

from evoseg_fiji.core.model import Params
from evoseg_fiji.evolution.genes import Gene
from evoseg_fiji.evolution.guided import GuidedAlgorithm
from evoseg_fiji.evolution.paper import PaperAlgorithm, Rules
from evoseg_fiji.tissue.search.runner import Runner
from evoseg_fiji.tissue.search.strategies import GuidedSearch
from evoseg_fiji.tissue.settings import PaperSettings

BUDGET, SEEDS = 48, 3


class Spent(Exception):
    pass


def evolve(optimiser, evaluate):
    while genotypes := optimiser.ask():
        optimiser.tell([evaluate(genotype) for genotype in genotypes])


def ours(problem, evaluate, seed):
    evolve(GuidedAlgorithm(problem.genes, problem.guess, 6, seed), evaluate)


def paper(problem, evaluate, seed):
    rules = Rules.of(PaperSettings(initial_population=16))
    evolve(PaperAlgorithm(problem.genes, rules, 8, seed, problem.guess), evaluate)


def random_search(problem, evaluate, seed):
    evaluate(problem.guess)
    for shares in np.random.default_rng(seed).random((BUDGET, 3)):
        evaluate(tuple(map(Gene.at, problem.genes, shares)))


def cma_es(problem, evaluate, seed):
    genes = problem.genes
    start = np.array(list(map(Gene.share, genes, problem.guess)))
    optimiser = CMA(start, 0.3, np.tile([0.0, 1.0], (3, 1)), seed=seed)
    while True:
        asked = [optimiser.ask() for _ in range(optimiser.population_size)]
        optimiser.tell([(x, -evaluate(tuple(map(Gene.at, genes, x)))) for x in asked])


def tpe(problem, evaluate, seed):
    genes = dict(zip(Params._fields, problem.genes, strict=True))
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial(problem.guess._asdict())
    while True:
        trial = study.ask()
        values = [trial.suggest_float(name, g.low, g.high, log=g.log) for name, g in genes.items()]
        study.tell(trial, evaluate(tuple(values)))


def scores_of(method, problem, runner, seed):
    scores = {}

    def evaluate(genotype):
        if genotype not in scores:
            if len(scores) == (BUDGET // 2 if method is ours else BUDGET):
                raise Spent
            task = problem.trial(Params(*genotype), 1)
            scores[genotype] = runner.run([task], lambda: None)[0].score
        return scores[genotype].value

    with suppress(Spent):
        method(problem, evaluate, seed)
    return list(scores.values())


def main():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    methods, rows = [ours, random_search, cma_es, tpe, paper], defaultdict(list)
    for name in sys.argv[1:] or ["organoid", "worm", "gland_d"]:
        with closing(Runner(stack := problem_of(name))) as runner:
            problem = GuidedSearch(stack)
            runs = {m: [scores_of(m, problem, runner, s) for s in range(SEEDS)] for m in methods}
        top = max(score.value for each in runs.values() for run in each for score in run)
        for method, each in runs.items():
            for run in each:
                values = [100 * score.value / top for score in run]
                work = sum(score.surfels * score.steps for score in run) / 1e6
                rows[method].append([max(values[: BUDGET // 2]), max(values), len(run), work])
            print(name, method.__name__, np.mean(rows[method][-SEEDS:], 0).round(2), flush=True)
    print(f"| Method | After {BUDGET // 2} | At the end | Evaluations | Work, millions |")
    for method, each in rows.items():
        (half, end, count, work), spread = np.mean(each, 0), np.std(each, 0)[1]
        cells = f"{half:.2f} | {end:.2f} ± {spread:.2f} | {count:.0f} | {work:.0f}"
        print(f"| {method.__name__} | {cells} |")


if __name__ == "__main__":
    main()
