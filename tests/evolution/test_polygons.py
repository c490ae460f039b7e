from dataclasses import replace

import numpy as np
import pytest

from evoseg_fiji.evolution.polygons import Problems, Strategy, evolve

PLACES = 12
STRATEGY = Strategy(1, 10, 100, (1.0,) * 8, 4, 0.3, 0.3, add_anywhere=True, patience=100)


def circles(scores):
    count = len(scores)
    angles = np.linspace(0, 2 * np.pi, PLACES, endpoint=False)
    points = (50 + 40 * np.stack([np.sin(angles), np.cos(angles)], 1)).astype(np.int32)
    snaps = np.tile(np.arange(PLACES), (count, 1))
    return Problems(
        np.full(count, PLACES), np.tile(points, (count, 1, 1)), snaps, np.float32(scores)
    )


def rewarding(places, count):
    """Each corner on one of the places earns 1, and any other costs 1."""
    return circles(
        np.tile(np.where(np.isin(range(PLACES), places), 1, -1)[:, None], (count, 1, PLACES))
    )


@pytest.mark.parametrize("parents", [1, 4])
@pytest.mark.parametrize("anywhere", [True, False])
def test_finds_the_best_corners(parents, anywhere):
    strategy = replace(STRATEGY, parents=parents, add_anywhere=anywhere)
    best, history = evolve(rewarding([0, 1, 5, 7, 10], 20), strategy, np.arange(20))
    assert (best == [0, 1, 5, 7, 10, -1, -1]).all()
    assert (history[:, -1] == 5).all()


def test_best_fitness_never_falls_and_belongs_to_the_polygon_returned():
    problems = circles(np.random.default_rng(0).normal(size=(30, PLACES, PLACES)))
    best, history = evolve(problems, replace(STRATEGY, parents=3, patience=10), np.arange(30))
    assert (np.diff(history) >= 0).all()
    for scores, places, fitness in zip(problems.scores, best, history[:, -1], strict=True):
        places = places[places >= 0]
        assert 4 <= len(places) <= 7
        assert (np.diff(places) > 0).all()
        assert scores[places, np.roll(places, -1)].sum() == pytest.approx(fitness, abs=1e-4)


def test_weights_decide_the_number_of_corners():
    strategy = replace(STRATEGY, weights=(0, 0, 0, 0, 1, 1.5, 1.1, 0.8))
    best, _ = evolve(rewarding(range(PLACES), 10), strategy, np.arange(10))
    assert ((best >= 0).sum(1) == 5).all()


def test_first_polygons_have_four_to_seven_corners_equally_often():
    best, _ = evolve(rewarding([], 2000), replace(STRATEGY, generations=0), np.arange(2000))
    assert np.bincount((best >= 0).sum(1))[4:] == pytest.approx([500] * 4, abs=70)


def test_an_outline_depends_on_its_own_seed_alone():
    scores = np.random.default_rng(1).normal(size=(3, PLACES, PLACES))
    together = evolve(circles(scores), STRATEGY, np.array([5, 6, 7]))
    alone = evolve(circles(scores[2:]), STRATEGY, np.array([7]))
    assert np.array_equal(together[1][2], alone[1][0])
