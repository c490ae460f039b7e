import os
import subprocess
import sys
from functools import partial

import psutil
import pytest

from evoseg_fiji.core.errors import EngineError, InputError
from evoseg_fiji.core.executor.pool import ATTEMPTS, Lost, SpreadPool, open_pool


def idle():
    pass


@pytest.fixture
def factory(importable, tmp_path):
    from toy_worker import ToyWorker

    return partial(ToyWorker, tmp_path)


@pytest.fixture(params=["processes", "dask"])
def where(request):
    if request.param == "processes":
        return {"workers": 2}
    return {"client": request.getfixturevalue("cluster").client}


@pytest.fixture
def pids(tmp_path):
    return lambda event: {int(path.name.split("-")[1]) for path in tmp_path.glob(f"{event}-*")}


def test_one_worker_is_this_process(factory, pids):
    with open_pool(factory) as pool:
        assert pool.map([1, 2, 3], idle) == [1, 4, 9]
    assert pids("started") == pids("closed") == {os.getpid()}


def test_results_keep_their_order_and_each_worker_is_built_once(
    factory, where, pids, wait_for, has_ended
):
    with open_pool(factory, **where) as pool:
        for _ in range(2):
            assert pool.map(range(7), idle) == [k * k for k in range(7)]
        assert pool.map([], idle) == []
    assert len(pids("started") - {os.getpid()}) == 2
    wait_for(lambda: all(map(has_ended, pids("started"))))


def test_workers_share_the_cpus_and_are_closed(factory, pids, monkeypatch, capfd):
    monkeypatch.setattr(f"{SpreadPool.__module__}.usable_cpus", lambda: 2)
    with open_pool(factory, workers=2) as pool:
        assert pool.map(["cpus", "print", "interrupt"], idle) == [1, 1, 1]
    assert "noise" not in capfd.readouterr().out
    assert pids("closed") == pids("started")


def test_a_worker_that_dies_or_hangs_is_replaced(factory, where, pids, has_ended):
    with open_pool(factory, **where) as pool:
        assert pool.map([2, "die once", 3], idle) == [4, "recovered", 9]
        assert pool.map(["hang once", 3], idle, timeout=1) == ["recovered", 9]
        assert all(map(has_ended, pids("busy")))


def test_an_item_that_kills_every_worker_is_lost_alone(factory, pids):
    with SpreadPool(factory, workers=1) as pool:
        lost, square = pool.map(["die", 5], idle)
    assert isinstance(lost, Lost) and "killed" in lost.reason
    assert square == 25
    assert len(pids("started")) == ATTEMPTS + 1


def test_errors_reach_the_caller_and_the_pool_goes_on(factory, where):
    with open_pool(factory, **where) as pool:
        with pytest.raises(InputError, match="a bad item"):
            pool.map(["raise"], idle)
        with pytest.raises(RuntimeError, match="holds a lock"):
            pool.map(["raise-unpicklable"], idle)
        assert pool.map([4], idle) == [16]
    broken = open_pool(partial(factory, broken=True), **where)
    with broken, pytest.raises(EngineError, match="no engine here"):
        broken.map([1], idle)


def test_a_cancel_ends_the_work_and_the_pool_goes_on(factory, where, pids, wait_for, has_ended):
    def cancel_when_busy():
        if len(pids("busy")) == 2:
            raise KeyboardInterrupt

    with open_pool(factory, **where) as pool:
        with pytest.raises(KeyboardInterrupt):
            pool.map(["hang", "hang"], cancel_when_busy)
        wait_for(lambda: all(map(has_ended, pids("busy"))))
        assert pool.map([1, 2, 3], idle) == [1, 4, 9]


def test_the_item_of_a_killed_dask_worker_goes_to_another(
    factory, cluster, pids, wait_for, has_ended
):
    def kill_the_busy_worker():
        if pids("busy") and len(cluster.workers) == 2:
            cluster.kill_worker(psutil.Process(*pids("busy")).ppid())

    with open_pool(factory, client=cluster.client) as pool:
        assert pool.map([1, "hang once", 3], kill_the_busy_worker) == [1, "recovered", 9]
    wait_for(lambda: all(map(has_ended, pids("started"))))


def test_a_dask_worker_under_a_nanny_may_start_its_process(factory):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        open_pool(factory, client=client) as pool,
    ):
        assert pool.map([3], idle) == [9]


# With no `if __name__ == "__main__"`, as users write their scripts.
SCRIPT = """
import functools, os, signal, sys, toy_worker
from evoseg_fiji.core.executor.cluster import connect
from evoseg_fiji.core.executor.pool import open_pool
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
client = connect(sys.argv[2]) if sys.argv[2] else None
factory = functools.partial(toy_worker.ToyWorker, sys.argv[1])
with open_pool(factory, workers=2, client=client) as pool:
    stop = os.path.join(sys.argv[1], "stop")
    pool.map(["hang", 1], lambda: os.path.exists(stop) and signal.raise_signal(signal.SIGINT))
"""


@pytest.mark.parametrize("stop", ["kill", "Ctrl-C"])
def test_no_worker_outlives_its_caller(factory, where, stop, tmp_path, pids, wait_for, has_ended):
    address = where["client"].scheduler.address if "client" in where else ""
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", tmp_path, address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as caller:
        try:
            wait_for(lambda: pids("busy") and len(pids("started")) == 2)
            caller.kill() if stop == "kill" else (tmp_path / "stop").touch()
            wait_for(lambda: all(map(has_ended, pids("started"))))
        finally:
            caller.kill()
