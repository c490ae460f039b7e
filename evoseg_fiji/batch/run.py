"""The batch itself: plan, skip what is finished, run the rest, and keep the summary current."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from evoseg_fiji.batch.ledger import Ledger
from evoseg_fiji.batch.plan import plan_jobs, refuse_clashes
from evoseg_fiji.batch.pooling import mark_outdated, pool_fields, pools_of, shared_columns
from evoseg_fiji.batch.resume import Earlier
from evoseg_fiji.batch.siblings import Sibling
from evoseg_fiji.batch.worker import ImageWorker, failure
from evoseg_fiji.batch.workflows import Job, Means, workflow_of
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.executor.pool import Lost, SpreadPool
from evoseg_fiji.core.executor.resources import usable_cpus, usable_memory
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.export.output import SUMMARY, Output, Row

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class BatchResult:
    """How each image fared. The results themselves are on disk."""

    summary: Path
    """The path of `summary.csv`."""
    rows: dict[str, Row]
    """This call's rows in it, by the name of each result's folder."""

    @property
    def done(self) -> list[str]:
        return [name for name, row in self.rows.items() if row["status"] == "done"]

    @property
    def failed(self) -> list[str]:
        return [name for name, row in self.rows.items() if row["status"] == "failed"]


def run_batch(
    images: PathLike | Iterable[PathLike] | None,
    out: PathLike,
    settings: Any,
    *,
    sheet: PathLike | None = None,
    pool: bool = False,
    workers: int | None = None,
    client: Any = None,
    ij: Any = None,
    overwrite: bool = False,
    progress: OnProgress = silent,
    started: float | None = None,
    sibling: Sibling | None = None,
    **inputs: PathLike | None,
) -> BatchResult:
    """Analyse files, folders or a sheet's rows into `out`. The same call again resumes.

    `settings` is a `SegmentSettings` or a `CorneaSettings`, and so picks the analysis. `inputs` are
    its other files, such as `seeds=` or `roi=`. `workers`, or a Dask `client`, spread the images,
    or the individuals of a single search. With a live `ij` all runs in this process. `started` is
    the `time.time()` from which the first image's `seconds.total` counts. A `sibling` lends
    its parameters, with D_0 converted to each image's pixel size.

    An image that fails gets a row that says why, and the rest go on. A wrong call raises
    `InputError` before any work. KeyboardInterrupt is raised again once all is saved.
    """
    started = started or time.time()
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be 1 or more, not {workers}.")
    workflow = workflow_of(settings)
    sources = [images] if isinstance(images, str | os.PathLike) else images or []
    jobs = plan_jobs(
        workflow,
        [Path(source) for source in sources],
        None if sheet is None else Path(sheet),
        settings,
        {role: Path(path) for role, path in inputs.items() if path is not None},
        lambda notice: progress(Progress("Planning", notice=notice)),
        sibling,
    )
    resolved = cache(partial(workflow.resolved, ij=ij))
    jobs = [replace(job, settings=resolved(job.settings)) for job in jobs]
    pools = pools_of(jobs, pool)
    output = Output(Path(out).absolute())
    refuse_clashes(output.path, jobs, list(pools))

    with output.locked():
        if not overwrite:
            output.refuse_foreign_summary()
        earlier = Earlier(output, overwrite=overwrite)
        finished = {}
        for count, job in enumerate(jobs):
            progress(Progress("Looking for earlier results", count, len(jobs)))
            if row := earlier.finished_row(job):
                finished[job.name] = row
        for name, members in pools.items():
            earlier.check_pool(name, members)

        with Ledger(output, jobs, finished, progress) as ledger:
            pending = [job for job in jobs if job.name not in finished]
            worker = ImageWorker(output, earlier.round)
            if pending:
                mark_outdated(output, pending)
                means = Means(silent, workers or 1, client, ij)
                if count := _process_count(pending, workers, means):
                    _run_on_workers(pending, worker, ledger, count, client)
                else:
                    _run_here(pending, worker, ledger, means, started)
            for name, members in pools.items():
                done = [job.name for job in members if ledger.rows[job.name]["status"] == "done"]
                failed = [job.name for job in members if job.name not in done]
                ended = pool_fields(output, name, done, failed, overwrite)
                ledger.add_pool(name, shared_columns(members), ended)
        earlier.end_round()
    return BatchResult(output.path / SUMMARY, ledger.rows)


def _process_count(jobs: list[Job], workers: int | None, means: Means) -> int:
    """How many other processes share the images: 0 to run them in this one."""
    workflow = workflow_of(jobs[0].settings)
    if means.ij is not None or (len(jobs) == 1 and workflow.searches):
        return 0
    if means.client is not None:
        return 1
    count = min(len(jobs), workers or usable_cpus())
    if workers is None and count > 1:
        count = max(1, min(count, workflow.most_workers(jobs, usable_memory())))
    # By default even a lone worker is another process, so that a stack too large for the memory
    # does not take the batch with it.
    return count if count > 1 or (workflow.searches and workers is None) else 0


def _run_here(
    jobs: list[Job], worker: ImageWorker, ledger: Ledger, means: Means, started: float
) -> None:
    for job in jobs:
        progress = partial(ledger.relay, job.name)
        progress(Progress("Starting"))
        ended = worker.run_job(job, replace(means, progress=progress), started)
        ledger.add(job, ended)
        if ended.row["status"] == "interrupted":
            raise KeyboardInterrupt
        started = time.time()


def _run_on_workers(
    jobs: list[Job], worker: ImageWorker, ledger: Ledger, count: int, client: Any
) -> None:
    where = "the cluster" if client else f"{count} worker{'s' * (count > 1)}"
    ledger.notify(f"Running {len(jobs)} image{'s' * (len(jobs) > 1)} on {where}.")
    factory = partial(ImageWorker, worker.output, worker.round)
    wind_down = ledger.stop_workers if workflow_of(jobs[0].settings).searches else None
    with SpreadPool(factory, workers=count, client=client) as pool:
        for index, ended in pool.completed(jobs, ledger.poll, wind_down=wind_down):
            if isinstance(ended, Lost):
                ended = failure(f"It was given up because {ended.reason}.")
            ledger.add(jobs[index], ended)
