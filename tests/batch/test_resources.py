import os
from types import SimpleNamespace

import psutil
import pytest

from evoseg_fiji.core.executor import resources
from evoseg_fiji.core.executor.resources import usable_cpus, usable_memory

GB = 1 << 30


@pytest.fixture(autouse=True)
def cgroups(tmp_path, monkeypatch):
    """A machine with 64 CPUs and 256 GB, and a way to put the process into control groups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GB))
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    for name in (*resources._CPU_VARIABLES, "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def test_with_no_limit_the_machine_is_used(cgroups):
    cgroups({"membership": "0::/", "cpu.max": "max 100000", "memory.max": "max"})
    assert (usable_cpus(), usable_memory()) == (64, 256 * GB)


def test_the_tightest_ancestor_in_cgroup_v2_counts(cgroups):
    cgroups(
        {
            "membership": "0::/job/step",
            "job/cpu.max": "400000 100000",
            "job/memory.max": 8 * GB,
            "job/step/cpu.max": "800000 100000",
            "job/step/memory.max": "max",
        }
    )
    assert (usable_cpus(), usable_memory()) == (4, 8 * GB)


def test_a_container_with_cgroup_v1_counts(cgroups):
    cgroups(
        {
            "membership": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc",
            "cpu/cpu.cfs_quota_us": 30000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2 * GB,
        }
    )
    assert (usable_cpus(), usable_memory()) == (1, 2 * GB)


def test_what_slurm_grants_counts(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "6")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "2048")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # Slurm's word for all of it
    assert (usable_cpus(), usable_memory()) == (6, 12 * GB)
