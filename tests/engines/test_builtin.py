from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from evoseg_fiji.engines import rules
from evoseg_fiji.engines.binned import Binned, BinnedEngine
from evoseg_fiji.engines.builtin.engine import BuiltinEngine, BuiltinRun
from evoseg_fiji.engines.protocol import Params, Trial
from evoseg_fiji.engines.surfels import physics_of, probe_image, seed_surfels
from evoseg_fiji.model import Seeds, Stack
from evoseg_fiji.synthetic import make_tube

CENTRE = Seeds(np.array([[12.0, 24, 24]]), np.array([6.0]))
BLANK = Stack(np.zeros((60, 120, 120), np.uint16), 2)
BALLOON = Trial(Params(1.5, 0.03, 2), Seeds(np.array([[30.0, 60, 60]]), np.array([6.0])))


def shell(radius=15):
    z, y, x = np.ogrid[:25, :49, :49]
    distance = np.sqrt(((z - 12) * 2) ** 2 + (y - 24) ** 2 + (x - 24) ** 2)
    return Stack((1000 * np.exp(-((distance - radius) ** 2) / 8)).astype(np.uint16), 2)


def evaluate(stack, *trials, threads=1, poll=lambda: None):
    with closing(BuiltinEngine(stack, threads)) as engine:
        return engine.evaluate(trials, poll)


@pytest.fixture(scope="module")
def tube():
    tube = make_tube(16, cell_size=16)
    return tube.stack, Trial(Params(1.3, 0.02, 5), tube.seeds, steps=150)


def test_a_lone_seed_converges_on_a_bright_shell():
    (outcome,) = evaluate(shell(), Trial(Params(2, 0.02, 4), CENTRE, steps=2000))
    offsets = outcome.surfaces.positions - 24
    radii = np.linalg.norm(offsets, axis=1)
    assert outcome.ending == "converged"
    assert radii.mean() == pytest.approx(15, abs=0.4)
    assert ((offsets * outcome.surfaces.normals).sum(1) / radii).min() > 0.9


def test_the_vectorised_step_equals_the_rules_applied_to_all_pairs(tube):
    stack, trial = tube
    trial, image = replace(trial, seeds=trial.seeds.take(np.arange(2))), probe_image(stack)
    with ThreadPoolExecutor(1) as helpers:
        run = BuiltinRun(stack, image, trial, helpers, 1)
        run.start_growth()
        run.advance(70, np.inf)
        surfels, marks = run._page(0).copy(), run._page(2).copy()
        run.advance(1, np.inf)
    physics, expected = physics_of(stack, trial, growing=True), []
    for me, mark in zip(map(tuple, surfels), marks, strict=True):
        felt = rules.nothing_felt(me)
        distances = np.linalg.norm(surfels[:, :3] - me[:3], axis=1)
        for other in surfels[(distances > 0) & (distances < 3)]:
            felt = rules.feel(felt, me, tuple(other))
        if not rules.is_active(me, felt):
            expected.append(me)
        elif not rules.is_removed(felt):
            expected.append(rules.advance(image, me, tuple(mark), felt, physics)[0])
            if rules.splits(me, felt):
                expected.append(rules.child(me, felt, physics))
    found = run._page(0)
    assert len(found) == len(expected)
    assert np.abs(found[:, None] - np.array(expected)).max(2).min(0).max() < 1e-4


@pytest.mark.parametrize("threads", [2, 3])
def test_any_number_of_threads_gives_the_same_surfels(tube, threads):
    stack, trial = tube
    (alone,) = evaluate(stack, trial)
    assert len(alone.surfaces) > 3000
    shared = evaluate(stack, trial, threads=threads) + evaluate(
        stack, trial, trial, threads=threads
    )
    for outcome in shared:
        np.testing.assert_array_equal(outcome.surfaces.positions, alone.surfaces.positions)


def test_only_the_order_of_intensities_matters(tube):
    stack, trial = tube
    (plain,) = evaluate(stack, trial)
    (scaled,) = evaluate(replace(stack, data=stack.data / 1024 - 5), trial)
    np.testing.assert_array_equal(scaled.surfaces.positions, plain.surfaces.positions)


def test_seeds_far_apart_need_no_grid_over_the_space_between():
    stack = Stack(np.zeros((40, 1000, 1000), np.uint16), 25)
    seeds = Seeds(np.array([[2.0, 9, 9], [37, 990, 990]]), np.array([1.0, 1.0]))
    (outcome,) = evaluate(stack, Trial(Params(0.2, 0, 2), seeds, steps=20))
    assert np.bincount(outcome.surfaces.cells)[1:] == pytest.approx([330, 330], rel=0.15)


def test_a_run_ends_at_its_budget_of_steps():
    (outcome,) = evaluate(BLANK, replace(BALLOON, steps=33))
    assert (outcome.ending, outcome.steps) == ("steps", 33)


def test_a_run_ends_in_the_step_that_passes_its_cap_on_surfels():
    (outcome,) = evaluate(BLANK, replace(BALLOON, max_surfels=1500))
    (before,) = evaluate(BLANK, replace(BALLOON, steps=outcome.steps - 1))
    assert outcome.ending == "surfels"
    assert len(before.surfaces) <= 1500 < len(outcome.surfaces)


def test_a_run_that_the_clock_cuts_keeps_its_surfaces():
    (outcome,) = evaluate(BLANK, replace(BALLOON, time_limit=0))
    assert outcome.ending == "time"
    assert len(outcome.surfaces) > 100


@pytest.mark.parametrize("d0", [5, 50])
def test_a_run_whose_seeds_vanish_ends_empty(d0):
    (outcome,) = evaluate(BLANK, replace(BALLOON, params=Params(d0, -0.03, 2)))
    assert (outcome.ending, len(outcome.surfaces)) == ("cells", 0)


def test_surfels_stay_inside_the_image():
    stack = Stack(np.zeros((6, 14, 14), np.uint16), 2)
    seeds = Seeds(np.array([[1.0, 7, 7]]), np.array([5.0]))
    (outcome,) = evaluate(stack, Trial(Params(1.2, 0.03, 2), seeds, steps=200))
    assert outcome.surfaces.positions.min(0) == pytest.approx([0, 0, 0])
    assert outcome.surfaces.positions.max(0) == pytest.approx([13, 13, 10])


@pytest.mark.parametrize("threads", [1, 2])
def test_polling_cancels_all_runs(threads):
    def cancel():
        raise KeyboardInterrupt

    endless = replace(BALLOON, steps=10**9)
    with pytest.raises(KeyboardInterrupt):
        evaluate(BLANK, endless, endless, endless, threads=threads, poll=cancel)


def test_a_seed_becomes_rings_with_outward_normals():
    surfels = seed_surfels(shell(), Trial(Params(2, 0, 2), CENTRE))
    assert np.unique(surfels[:, 2], return_counts=True)[1].tolist() == [
        6,
        11,
        15,
        18,
        18,
        17,
        13,
        8,
        2,
    ]
    np.testing.assert_allclose(surfels[:, :3] * 2, 24 + 6 * surfels[:, 4:7], atol=1e-4)


def test_a_binned_run_comes_back_in_full_pixels():
    small = Binned(replace(shell(), z_scale=2), (3, 3, 3))
    seeds = Seeds(CENTRE.centres * 3 + 1, CENTRE.radii * 3)
    with closing(BinnedEngine(BuiltinEngine(small.stack, 1), small)) as engine:
        (outcome,) = engine.evaluate([Trial(Params(6, 0.02, 4), seeds)], lambda: None)
    offsets = outcome.surfaces.positions - [73, 73, 74]
    assert np.abs(offsets.mean(0)).max() < 1
    assert np.linalg.norm(offsets, axis=1).mean() == pytest.approx(45, abs=1.2)
