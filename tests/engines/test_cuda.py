"""The cuda engine on a real GPU."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import evoseg_fiji as evo
from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.core.model import Params
from evoseg_fiji.engines.choice import open_engine
from evoseg_fiji.engines.cuda.availability import check_gpu
from evoseg_fiji.engines.protocol import Trial
from evoseg_fiji.synthetic import make_tube
from evoseg_fiji.tissue.measuring.agreement import compare_labels

try:
    check_gpu()
except EngineError as error:
    pytest.skip(f"needs an NVIDIA GPU: {error}", allow_module_level=True)

from evoseg_fiji.engines.cuda import engine as cuda_engine
from evoseg_fiji.engines.cuda.layout import SLOT_BYTES, DeviceArrays


@pytest.fixture(scope="module")
def tube():
    return make_tube(24, cell_size=20)


@pytest.fixture(scope="module")
def trials(tube):
    radius = float(np.median(tube.seeds.radii))
    return [
        Trial(Params(share * radius, 0.02, 5), tube.seeds.take(slice(k, None)), steps=90 + 37 * k)
        for k, share in enumerate([0.2, 0.35, 0.15, 0.3, 0.25])
    ]


@pytest.fixture(scope="module")
def together(tube, trials):
    return evaluate(tube.stack, trials)


def evaluate(stack, trials, memory=None):
    with closing(cuda_engine.CudaEngine(stack, memory)) as engine:
        return engine.evaluate(trials, lambda: None)


def assert_identical(outcomes, expected):
    for found, wanted in zip(outcomes, expected, strict=True):
        assert (found.ending, found.steps) == (wanted.ending, wanted.steps)
        assert np.array_equal(found.surfaces.positions, wanted.surfaces.positions)
        assert np.array_equal(found.surfaces.normals, wanted.surfaces.normals)
        assert np.array_equal(found.surfaces.cells, wanted.surfaces.cells)


def room_for_the_largest(outcomes):
    return 5 * max(len(outcome.surfaces) for outcome in outcomes)


def test_a_result_depends_on_neither_timing_nor_company(tube, trials, together):
    assert_identical(evaluate(tube.stack, trials), together)
    assert_identical(evaluate(tube.stack, trials[::-1] * 20), together[::-1] * 20)
    assert_identical([evaluate(tube.stack, [trial])[0] for trial in trials], together)


def test_a_batch_that_does_not_fit_is_split(tube, trials, together):
    memory = room_for_the_largest(together) * SLOT_BYTES
    assert_identical(evaluate(tube.stack, trials * 2, memory), together * 2)


def test_memory_that_another_program_takes_is_done_without(tube, trials, together, monkeypatch):
    """The driver really refuses: it is asked for far more than any GPU has."""
    empty, left = DeviceArrays.empty, 2 * room_for_the_largest(together)
    monkeypatch.setattr(
        DeviceArrays, "empty", lambda slots: empty(slots if slots <= left else 2**40)
    )
    assert_identical(evaluate(tube.stack, trials * 4), together * 4)


def test_a_float_image_gives_the_same_result(tube, trials, together):
    stack = replace(tube.stack, data=tube.stack.data.astype(np.float32))
    assert_identical(evaluate(stack, trials), together)


def test_each_run_ends_as_on_the_cpu(tube, trials):
    trial, one = trials[0], replace(trials[0], seeds=tube.seeds.take([0]), steps=5000)
    batch = [
        trial,
        replace(trial, steps=600, max_surfels=10_000),
        replace(trial, min_cells=25),
        replace(trial, time_limit=1e-9),
        replace(one, params=one.params._replace(pressure=0.0, range=0.01)),
        replace(one, params=one.params._replace(d0=100.0)),
    ]
    with closing(open_engine("builtin", tube.stack)) as builtin:
        expected = [outcome.ending for outcome in builtin.evaluate(batch, lambda: None)]
    assert expected == ["steps", "surfels", "cells", "time", "converged", "cells"]
    assert [outcome.ending for outcome in evaluate(tube.stack, batch)] == expected


def test_a_run_stops_in_the_step_that_passes_its_cap(tube, trials, together):
    cap = int(0.9 * len(together[0].surfaces))
    (capped,) = evaluate(tube.stack, [replace(trials[0], max_surfels=cap)])
    (before,) = evaluate(tube.stack, [replace(trials[0], steps=capped.steps - 1)])
    assert capped.ending == "surfels"
    assert len(before.surfaces) <= cap < len(capped.surfaces)


def test_an_engine_is_usable_after_a_cancelled_call(tube, trials, together):
    polls = iter(range(len(trials) + 1))
    with closing(cuda_engine.CudaEngine(tube.stack)) as engine:
        with pytest.raises(StopIteration):
            engine.evaluate(trials, lambda: next(polls))
        assert_identical(engine.evaluate(trials, lambda: None), together)


def test_a_search_is_as_accurate_as_on_the_cpu(tube):
    cpu, gpu = (evo.segment(tube.stack, tube.seeds, engine=name) for name in ("builtin", "cuda"))
    assert gpu.record["versions"]["gpu"]
    assert (
        compare_labels(gpu.labels, tube.truth).cells
        > compare_labels(cpu.labels, tube.truth).cells - 0.02
    )
