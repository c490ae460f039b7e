"""Large jobs whose results are put away as they come, so that they are never all in memory."""

from collections.abc import Callable, Sequence
from typing import Any

from evoseg_fiji.core.errors import EngineError
from evoseg_fiji.core.executor.pool import Lost, SpreadPool
from evoseg_fiji.core.executor.resources import cpu_share, usable_cpus
from evoseg_fiji.core.threads import thread_map

Job = Callable[[Callable[[], None]], Any]
"""Takes a `poll`, which it calls now and then."""


def run_jobs(
    jobs: Sequence[Job],
    keep: Callable[[int, Any], None],
    poll: Callable[[], None],
    *,
    threads: int,
    workers: int = 1,
    client: Any = None,
) -> None:
    """Call `keep` with each job's index and result, in any order and on any thread.

    The jobs run on `workers` processes, on a Dask `client`, or else on up to `threads` threads.
    """
    if workers > 1 or client is not None:
        with SpreadPool(_JobWorker, workers=workers, client=client) as pool:
            for index, result in pool.completed(jobs, poll):
                if isinstance(result, Lost):
                    raise EngineError(f"A part of the work was given up because {result.reason}.")
                keep(index, result)
        return
    threads = max(min(threads, usable_cpus(), len(jobs)), 1)
    share = usable_cpus() // threads

    def run(index: int, poll: Callable[[], None]) -> None:
        poll()
        with cpu_share(share):
            keep(index, jobs[index](poll))

    thread_map(run, range(len(jobs)), poll, threads)


class _JobWorker:
    def run(self, items: Sequence[Job], poll: Callable[[], Any]) -> list[Any]:
        return [job(poll) for job in items]

    def close(self) -> None:
        pass
