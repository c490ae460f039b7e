"""An output folder: a subfolder for each image, `summary.csv`, and our hidden working files."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import filelock

from evoseg_fiji.errors import InputError
from evoseg_fiji.io.checkpoint import Checkpoint
from evoseg_fiji.io.results_folder import (
    FORMAT,
    RECORD,
    ConflictError,
    ResultFolder,
    plain,
    write_json,
)

SUMMARY = "summary.csv"

Row = dict[str, Any]


class Result(Protocol):
    """What an analysis of one image returns."""

    @property
    def record(self) -> dict[str, Any]:
        """The contents of `result.json`."""

    def write(self, folder: Path) -> None:
        """Write all other files into an existing empty folder."""

    def summary(self) -> Row:
        """The image's row in `summary.csv`."""


def save_result(result: Result, folder: str | Path, *, overwrite: bool = False) -> Path:
    """Write `result` into `folder`, and its row into the `summary.csv` beside that folder."""
    folder = Path(folder)
    output = Output(folder.parent)
    with output.locked():
        if not overwrite:
            ResultFolder(output.path).refuse_to_replace([SUMMARY])
            if ResultFolder(folder).ours or output.checkpoint(folder.name).stored_key():
                raise ConflictError(f"{folder} holds an earlier result.")
        row = output.publish(folder.name, result, overwrite=overwrite)
        output.checkpoint(folder.name).delete()
        output.summarise({folder.name: row})
    return folder


@dataclass(frozen=True)
class Output:
    """One process holds the lock while it, or its workers, write here."""

    path: Path

    @property
    def staging(self) -> Path:
        """Where files are written before they appear. It exists while the lock is held."""
        return self.path / ".evoseg" / "staging"

    def checkpoint(self, name: str, key: Any = None) -> Checkpoint:
        return Checkpoint(self.path / ".evoseg" / "checkpoints" / f"{name}.json", key)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system releases the lock if the process is killed."""
        lock = filelock.FileLock(self.staging.with_name("lock"), blocking=False)
        try:
            self.staging.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing to {self.path}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another output folder."
            ) from None
        try:
            shutil.rmtree(self.staging, ignore_errors=True)
            self.staging.mkdir(exist_ok=True)
            yield
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
            lock.release()

    def publish(
        self,
        name: str,
        result: Result,
        *,
        overwrite: bool = False,
        notes: dict[str, Any] | None = None,
        started: float | None = None,
    ) -> Row:
        """Make `result` the contents of the subfolder `name`, and return its summary row.

        `notes` are kept in the folder's manifest. `started` is the `time.time()` from which
        `seconds.total` counts; without it, the writing is added to the result's own total.
        """
        seconds = dict(result.record.get("seconds", {}))
        if started is None:
            started = time.time() - seconds.get("total", 0.0)
        complete = bool(result.record.get("complete", True))
        with self.stage() as staged:
            result.write(staged)
            seconds["total"] = round(time.time() - started, 3)
            write_json(staged / RECORD, {"format": FORMAT, **result.record, "seconds": seconds})
            row: Row = plain({"status": "done" if complete else "interrupted", **result.summary()})
            notes = {**(notes or {}), "complete": complete, "row": row}
            ResultFolder(self.path / name).publish(staged, notes, overwrite=overwrite)
        return row

    def summarise(self, rows: dict[str, Row]) -> None:
        """Put the rows of these subfolders into `summary.csv`, beside those of earlier runs."""
        import pandas as pd

        from evoseg_fiji.io.tables import write_table

        folder = ResultFolder(self.path)
        earlier = folder.notes.get("rows", {})
        rows = {n: r for n, r in earlier.items() if n in rows or (self.path / n).is_dir()} | rows
        # As objects, so that a gap in a column does not turn its counts into decimals.
        table = pd.DataFrame([{"name": name} | row for name, row in rows.items()], dtype=object)
        with self.stage() as staged:
            write_table(staged / SUMMARY, table)
            folder.publish(staged, {"rows": rows}, overwrite=True)

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """An empty folder in which to write files for `ResultFolder.publish`."""
        staged = self.staging / uuid.uuid4().hex[:12]
        staged.mkdir()
        try:
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)
