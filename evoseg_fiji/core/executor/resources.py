"""The CPUs and memory that the machine, a container or a job scheduler grants this process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")

# Our own cap, numba's, then what Slurm, Grid Engine, PBS and LSF tell a job.
_CPU_VARIABLES = (
    "EVOSEG_THREADS",
    "NUMBA_NUM_THREADS",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "NCPUS",
    "LSB_DJOB_NUMPROC",
)
_SHARE: ContextVar[int] = ContextVar("cpu_share", default=0)


@contextmanager
def cpu_share(count: int) -> Iterator[None]:
    """Let `usable_cpus` give `count` on this thread, because other threads use the rest."""
    token = _SHARE.set(count)
    try:
        yield
    finally:
        _SHARE.reset(token)


def usable_cpus() -> int:
    """How many threads this process should keep busy. In a worker, that is its share."""
    if share := _SHARE.get():
        return share
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for name in _CPU_VARIABLES:
        limits += _positive(os.environ.get(name, ""))
    for group in _cgroups("cpu"):
        quota = _read(group / "cpu.max") or _read(
            group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        )
        if len(quota) == 2:
            limits.append(max(1, round(quota[0] / quota[1])))
    return min(limits)


def usable_memory() -> int:
    """How many bytes this process and its workers may take together."""
    limits = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        limits += _read(group / "memory.max", group / "memory.limit_in_bytes")
    limits += [mb << 20 for mb in _positive(os.environ.get("SLURM_MEM_PER_NODE", ""))]
    cpus = _positive(os.environ.get("SLURM_CPUS_ON_NODE", "")) or [usable_cpus()]
    limits += [cpus[0] * mb << 20 for mb in _positive(os.environ.get("SLURM_MEM_PER_CPU", ""))]
    return min(limits)


def thread_share(threads: int) -> dict[str, str]:
    """The environment that holds a new process, and its libraries, to `threads` threads."""
    libraries = ("EVOSEG", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM")
    return {f"{library}_THREADS": str(threads) for library in libraries}


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's control groups and their ancestors, in version 1 and version 2."""
    for line in _text(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield _CGROUP_ROOT / (controller if controllers else "") / level


def _read(*paths: Path) -> list[int]:
    return _positive(" ".join(map(_text, paths)))


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _positive(text: str) -> list[int]:
    """The positive whole numbers in `text`; "max", -1 and 0 all stand for no limit."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word) > 0]
