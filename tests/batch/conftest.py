import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

IMPORTABLE = Path(__file__).with_name("importable")


@pytest.fixture(autouse=True)
def no_fiji(monkeypatch):
    monkeypatch.delenv("EVOSEG_FIJI", raising=False)


@pytest.fixture
def importable(monkeypatch):
    """Lets this process, and those it starts, import the modules in `importable/`."""
    monkeypatch.syspath_prepend(IMPORTABLE)
    monkeypatch.setenv("PYTHONPATH", str(IMPORTABLE), prepend=os.pathsep)


def _wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@pytest.fixture
def wait_for():
    return _wait_for


@pytest.fixture
def has_ended():
    def has_ended(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    return has_ended


class Cluster:
    """A Dask scheduler and its workers: real processes, on loopback, with no dashboard."""

    def __init__(self, folder):
        from distributed import Client

        self.folder = folder
        self.workers = {}
        self.scheduler = self._start("dask_scheduler", "--port", "0")
        _wait_for((folder / "scheduler.json").exists)
        self.client = Client(scheduler_file=folder / "scheduler.json", set_as_default=False)
        self.address = self.client.scheduler.address

    def _start(self, program, *options):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *options]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", "scheduler.json"]
        quiet = {
            "PYTHONPATH": str(IMPORTABLE),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
        }
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, env=os.environ | quiet, stderr=log)

    def grow_to(self, count):
        while len(self.workers) < count:
            worker = self._start("dask_worker", "--no-nanny", "--nthreads", "1")
            self.workers[worker.pid] = worker
        _wait_for(lambda: len(self.client.nthreads()) == count)

    def kill_worker(self, pid):
        with self.workers.pop(pid) as worker:
            worker.kill()

    def close(self):
        self.client.close()
        for pid in list(self.workers):
            self.kill_worker(pid)
        with self.scheduler:
            self.scheduler.kill()


@pytest.fixture(scope="package")
def _cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster):
    _cluster.grow_to(2)
    return _cluster
