"""A running batch's account of itself: `summary.csv`, and progress reports."""

import contextlib
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

from evoseg_fiji.batch.signals import REFRESH_SECONDS, Signals
from evoseg_fiji.batch.worker import Ended
from evoseg_fiji.batch.workflows import Job
from evoseg_fiji.core.progress import OnProgress, Progress
from evoseg_fiji.export.output import Output, Row, shareable_path

_SAVE_SECONDS = 2.0
_JOBS_SHOWN = 2


class Ledger:
    """Has a row for every job from the start. The summary is written on entering and leaving."""

    def __init__(
        self, output: Output, jobs: list[Job], finished: dict[str, Row], progress: OnProgress
    ) -> None:
        self._output = output
        self.rows = {
            job.name: self._row(job, finished.get(job.name, {"status": "waiting"})) for job in jobs
        }
        self._progress = progress
        self._total = len(jobs)
        self._skipped = self._ended = len(finished)
        self._start = time.monotonic()
        self._expected_end: float | None = None
        self._unsaved = self._stopping = False
        self._signals = Signals(output.staging)
        self._running: dict[str, Progress] = {}
        self._notices: dict[str, str] = {}
        self._next_look = 0.0

    def __enter__(self) -> Self:
        self._save()
        if self._skipped:
            self.notify(f"Skipping {self._skipped} of {self._total}, finished by an earlier run.")
        return self

    def __exit__(self, *exception: object) -> None:
        self._save()

    def add(self, job: Job, ended: Ended) -> None:
        self.rows[job.name] = self._row(job, ended.row)
        self._running.pop(job.name, None)
        self._unsaved = True
        self._ended += 1
        pace = (time.monotonic() - self._start) / (self._ended - self._skipped)
        self._expected_end = time.monotonic() + pace * (self._total - self._ended)
        if self._total == 1 and ended.row["status"] == "failed":
            return  # The caller gets the cause at once.
        place = f"[{self._ended}/{self._total}] " if self._total > 1 else ""
        seeds = f" (seeds from {job.files['seeds'].name})" if place and "seeds" in job.files else ""
        self.notify(f"{place}{job.name}{seeds}: {ended.message.removeprefix(job.name + ': ')}")

    def add_pool(self, name: str, columns: dict[str, str], ended: Ended) -> None:
        error = _without_paths(ended.row.get("error", ""), [], self._output.path)
        self.rows[name] = _with_columns("", columns, ended.row | {"error": error})
        self.notify(f"{name}: {ended.message.removeprefix(name + ': ')}")

    def notify(self, notice: str) -> None:
        try:
            self._progress(replace(self._state(), notice=notice))
        except KeyboardInterrupt:
            if not self._stopping:  # A front end whose Cancel was pressed raises at every report.
                raise

    def poll(self) -> None:
        """Report on the jobs that run on workers."""
        self._save_if_due()
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + REFRESH_SECONDS
            self._running = self._signals.running()
        for name, inner in self._running.items():
            if inner.notice and inner.notice != self._notices.get(name):
                self._notices[name] = inner.notice
                self.notify(f"{name}: {inner.notice}")
        details = [_detail(*pair) for pair in sorted(self._running.items())[:_JOBS_SHOWN]]
        self._progress(replace(self._state(), best="; ".join(details)))

    def stop_workers(self) -> None:
        self._stopping = True
        self._signals.stop()
        self.notify("Saving the best results so far. Interrupt again to stop at once.")

    def relay(self, name: str, inner: Progress) -> None:
        """Pass on the progress of a job that runs in this process."""
        self._save_if_due()
        if self._total > 1:
            notice = inner.notice and f"{name}: {inner.notice}"
            inner = replace(self._state(), best=_detail(name, inner), notice=notice)
        self._progress(inner)

    def _row(self, job: Job, own: Row) -> Row:
        out = self._output.path
        paths = [*job.files.values(), *filter(None, [getattr(job.settings, "fiji", None)])]
        own = own | {"error": _without_paths(own.get("error", ""), paths, out)}
        return _with_columns(shareable_path(job.files["image"], out), job.columns, own)

    def _state(self) -> Progress:
        left = self._expected_end and max(0.0, self._expected_end - time.monotonic())
        return Progress("Images", self._ended, self._total, seconds_left=left)

    def _save_if_due(self) -> None:
        if self._unsaved and time.monotonic() > self._next_save:
            # Excel locks a file while it shows it. Only the last save has to succeed.
            with contextlib.suppress(OSError):
                self._save()

    def _save(self) -> None:
        self._next_save = time.monotonic() + _SAVE_SECONDS
        for kept in self._output.summarise(self.rows):
            self.notify(f"The summary.csv that was there is kept as {kept.name}.")
        self._unsaved = False


def _with_columns(image: str, columns: dict[str, str], own: Row) -> Row:
    """A summary row. A sheet's column that has the name of one of ours gets a prefix."""
    first = {"image": image, "status": own["status"], "error": ""}
    taken = {"name", *first, *own}
    copied = {f"sheet_{c}" if c in taken else c: cell for c, cell in columns.items()}
    return {"image": image} | copied | first | own


def _without_paths(error: str, files: list[Path], out: Path) -> str:
    """An error as it is stored: without the folders of the job's files, the output or the user."""
    folders = {out, Path.home(), *(file.parent for file in files)} if error else set()
    for folder in sorted(folders, key=lambda folder: -len(folder.parts)):
        if folder != folder.parent:
            error = error.replace(f"{folder}{os.sep}", "")
    return error


def _detail(name: str, inner: Progress) -> str:
    count = f" {inner.done}/{inner.total}" if inner.total else ""
    return ", ".join(filter(None, [f"{name}: {inner.stage}{count}", inner.best]))
