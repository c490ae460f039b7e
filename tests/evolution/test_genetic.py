import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evoseg_fiji.evolution.genes import Gene
from evoseg_fiji.evolution.guided import GuidedAlgorithm
from evoseg_fiji.evolution.paper import PaperAlgorithm, Rules
from evoseg_fiji.tissue.settings import PaperSettings

GENES = [Gene(1, 20), Gene(-0.03, 0.03), Gene(0.5, 10)]
RULES = Rules.of(PaperSettings(initial_population=200))
seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def hill(genotype):
    shares = np.array(list(map(Gene.share, GENES, genotype)))
    return float(np.exp(-4 * ((shares - [0.3, 0.7, 0.6]) ** 2).sum()))


def evolve(optimiser, fitness=hill, generations=30):
    asked = []
    while len(asked) < generations and (genotypes := optimiser.ask()):
        asked.append(genotypes)
        optimiser.tell([fitness(genotype) for genotype in genotypes])
    return asked


def paper(population=50, **changes):
    return PaperAlgorithm(GENES, RULES._replace(**changes), population, 0)


def test_the_papers_algorithm_starts_with_200_and_goes_on_with_50():
    asked = evolve(paper())
    assert [len(generation) for generation in asked] == [200] + [50] * 29
    assert max(map(hill, asked[-1])) > 0.995


def test_the_two_best_pass_unchanged():
    first, second = evolve(paper(), generations=2)
    assert second[:2] == sorted(first, key=hill, reverse=True)[:2]


@pytest.mark.parametrize(
    ("roulette", "fitnesses", "share"), [(1, [3, 1], 0.75), (0, [3, 1], 0.85), (0.5, [0, 0], 0.5)]
)
def test_the_better_of_two_is_selected_at_the_published_rate(roulette, fitnesses, share):
    algorithm = paper(2, initial_population=2, elites=0, roulette_probability=roulette)
    better = algorithm.ask()[0]
    algorithm.tell(fitnesses)
    rate = np.mean([algorithm.select() == better for _ in range(3000)])
    assert rate == pytest.approx(share, abs=0.025)


def test_mutation_always_moves_d0_and_the_others_three_times_in_ten():
    algorithm, parent = paper(), (5, 0.01, 2)
    changes = np.abs([np.subtract(algorithm.mutate(parent), parent) for _ in range(3000)])
    assert (changes > 0).mean(0) == pytest.approx([1, 0.3, 0.3], abs=0.03)
    assert changes.max(0) == pytest.approx([0.5, 0.04, 0.25], rel=0.02)


def test_point_crossover_exchanges_the_published_genes():
    algorithm = paper(crossover_weights=(1, 0, 0))
    children = {algorithm.cross((2, 0.01, 3), (8, 0.02, 9)) for _ in range(100)}
    assert children == {(8, 0.01, 3), (2, 0.02, 3), (2, 0.02, 9)}


def test_blend_crossover_reaches_a_tenth_beyond_the_parents():
    algorithm = paper(crossover_weights=(0, 0, 1))
    children = np.array([algorithm.cross((2, 0.01, 3), (12, 0.02, 8)) for _ in range(3000)])
    assert children.min(0) == pytest.approx([1, 0.009, 2.5], rel=0.02)
    assert children.max(0) == pytest.approx([13, 0.021, 8.5], rel=0.02)


@st.composite
def genes(draw):
    low = draw(st.floats(0.01, 10))
    return Gene(low, low * draw(st.sampled_from([1, 1.01, 3, 100])), draw(st.booleans()))


@seeded
@given(st.tuples(genes(), genes(), genes()), st.integers(0, 99), st.booleans())
def test_every_individual_is_within_bounds_and_a_seed_repeats_the_search(genes, seed, guided):
    def search():
        rules = RULES._replace(initial_population=8)
        optimiser = (
            GuidedAlgorithm(genes, (1, 1, 1), 4, seed)
            if guided
            else PaperAlgorithm(genes, rules, 6, seed, (1, 1, 1))
        )
        return evolve(optimiser, sum, 4)

    asked = search()
    assert asked == search()
    for genotype in (genotype for generation in asked for genotype in generation):
        assert all(g.low <= value <= g.high for g, value in zip(genes, genotype, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_the_guided_search_climbs_repeats_nothing_and_stops(seed):
    asked = evolve(GuidedAlgorithm(GENES, (18, -0.02, 1), 6, seed))
    tried = [genotype for generation in asked for genotype in generation]
    assert tried[0] == (18, -0.02, 1)
    assert len(set(tried)) == len(tried) <= 48
    assert max(map(hill, tried)) > 0.95


def test_the_guided_search_gives_up_on_a_flat_landscape():
    assert len(evolve(GuidedAlgorithm(GENES, (5, 0, 2), 6, 0), lambda genotype: 0.0)) == 2
