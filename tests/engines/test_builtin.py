from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from evoseg_fiji.core.model import Params, Seeds, Stack
from evoseg_fiji.engines import rules
from evoseg_fiji.engines.binned import Binned, BinnedEngine
from evoseg_fiji.engines.builtin.engine import BuiltinEngine, BuiltinRun
from evoseg_fiji.engines.builtin.store import LIST_SIZE
from evoseg_fiji.engines.protocol import Trial
from evoseg_fiji.engines.surfels import physics_of, probe_image, seed_surfels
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


def growing(stack, trial, helpers=None, threads=1):
    run = BuiltinRun(stack, probe_image(stack), trial, helpers, threads)
    run.start_growth()
    return run


def assert_same_surfels(found, expected):
    assert len(found) == len(expected)
    assert KDTree(found).query(expected, p=np.inf)[0].max() < 1e-4


def step_by_all_pairs(stack, trial, surfels, snapshots):
    image, physics, moved = probe_image(stack), physics_of(stack, trial, growing=True), []
    for me, snapshot in zip(map(tuple, surfels), snapshots, strict=True):
        sums = rules.empty_sums(me)
        distances = np.linalg.norm(surfels[:, :3] - me[:3], axis=1)
        for other in surfels[(distances > 0) & (distances < 2.5)]:
            sums = rules.add_pair(sums, rules.pair(me, tuple(other)))
        if not rules.is_active(me, sums):
            moved.append(me)
        elif not rules.is_removed(sums):
            profile = rules.probe(image, me, physics)
            moved.append(rules.advance(me, tuple(snapshot), sums, profile, physics)[0])
            if rules.splits(me, sums):
                moved.append(rules.child(me, sums, physics))
    return moved


def assert_step_follows_the_rules(stack, trial, run):
    expected = step_by_all_pairs(stack, trial, *run.rows())
    run.advance(1, np.inf)
    assert_same_surfels(run.rows()[0], expected)


def test_the_vectorised_step_equals_the_rules_applied_to_all_pairs(tube):
    stack, trial = tube
    trial = replace(trial, seeds=trial.seeds.take(np.arange(2)))
    run = growing(stack, trial)
    run.advance(70, np.inf)
    assert_step_follows_the_rules(stack, trial, run)


def test_a_probe_skips_the_samples_outside_the_image():
    stack = Stack(np.random.default_rng(0).integers(0, 999, (6, 14, 15), np.uint16), 2)
    seeds = Seeds(np.array([[1.0, 3.2, 3.1], [4, 10.1, 11.3]]), np.array([4.0, 4.0]))
    trial = Trial(Params(1.3, 0.03, 7), seeds)
    run = growing(stack, trial)
    run.advance(15, np.inf)
    assert_step_follows_the_rules(stack, trial, run)


def test_a_surfel_feels_more_neighbours_than_a_kept_list_holds():
    centres = CENTRE.centres + np.random.default_rng(0).normal(0, 0.2, (5, 3))
    trial = Trial(Params(2, 0.02, 2), Seeds(centres, np.full(5, 5.0)))
    run = growing(shell(), trial)
    run.advance(1, np.inf)
    points = run.rows()[0][:, :3]
    assert (
        KDTree(points).query_ball_point(points, rules.CUTOFF, return_length=True).max()
        > LIST_SIZE + 8
    )
    assert_step_follows_the_rules(shell(), trial, run)


def test_a_pile_of_seeds_too_dense_to_list_gives_the_same_on_any_threads():
    centres = CENTRE.centres + np.random.default_rng(0).normal(0, 1, (40, 3))
    trial = Trial(Params(2, 0.02, 2), Seeds(centres, np.full(40, 6.0)))
    with ThreadPoolExecutor(2) as helpers:
        alone, shared = growing(shell(), trial), growing(shell(), trial, helpers, 3)
        assert alone.advance(2, np.inf) == shared.advance(2, np.inf) == 2
    assert alone.surfel_count
    np.testing.assert_array_equal(shared.rows()[0], alone.rows()[0])


def test_kept_lists_and_sleeping_surfels_change_no_step(tube):
    """`fresh` starts each step from scratch, while `run` grows, is rebuilt and comes to rest."""
    stack, trial = tube
    trial = replace(trial, seeds=trial.seeds.take(np.arange(6)))
    run, fresh = growing(stack, trial), growing(stack, trial)
    first_store = run._store
    for _ in range(400):
        fresh._rebuild(*run.rows())
        assert run.advance(1, np.inf) == fresh.advance(1, np.inf) == 1
        assert_same_surfels(run.rows()[0], fresh.rows()[0])
    assert run._store is not first_store
    assert 0 < np.count_nonzero(run._store.awake) < run.surfel_count / 2


def test_a_store_that_runs_full_loses_no_child():
    run, rebuilds = growing(BLANK, BALLOON), 0
    while rebuilds < 2:
        store, before = run._store, run.rows()
        run.advance(1, np.inf)
        if run._store is not store:
            assert_same_surfels(run.rows()[0], step_by_all_pairs(BLANK, BALLOON, *before))
            rebuilds += 1


@pytest.mark.parametrize("threads", [2, 3, 5])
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
