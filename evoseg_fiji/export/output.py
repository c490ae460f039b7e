"""An output folder: a subfolder for each image, `summary.csv`, and our hidden working files."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import filelock
import pandas as pd

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.export.checkpoint import Checkpoint
from evoseg_fiji.export.folders import (
    FORMAT,
    MANIFEST,
    RECORD,
    ConflictError,
    ResultFolder,
    digest,
    plain,
    read_state,
    write_json,
)
from evoseg_fiji.io.folders import list_images
from evoseg_fiji.io.reading import reading
from evoseg_fiji.io.tables import write_table

SUMMARY = "summary.csv"
_SUMMARY_MANIFEST = ".evoseg.summary.json"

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


def save_result(
    result: Result, folder: str | Path, *, overwrite: bool = False, edited: bool = False
) -> Path:
    """Write `result` into `folder`, and its row into the `summary.csv` beside that folder.

    With `edited`, the folder holds an earlier state of this very result. It then still counts as
    finished for the batch that made it, and files that the user changed are kept under new names.
    """
    folder = Path(folder)
    output = Output(folder.parent)
    with output.locked():
        if not (overwrite or edited):
            output.refuse_foreign_summary()
            if ResultFolder(folder).ours or output.checkpoint(folder.name).stored_key():
                raise ConflictError(f"{folder} holds an earlier result.")
        notes = ResultFolder(folder).notes if edited else {}
        row = output.publish(folder.name, result, notes, overwrite or edited)
        output.checkpoint(folder.name).delete()
        output.summarise({folder.name: row})
    return folder


def read_record(path: Path) -> dict[str, Any]:
    """The `result.json` at `path`, or in that folder, with the paths in it made absolute."""
    path = path / RECORD if path.is_dir() else path
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a result: {error}") from None
    folder = path.resolve().parent
    return _with_paths(record, lambda p: Path(os.path.normpath(folder / Path(p).expanduser())))


def input_digest(path: Path) -> str:
    """Of a file, of a folder's planes, or of all files in a Zarr or a LimeSeg state folder."""
    with reading(path, "an input"):
        if not path.is_dir():
            return digest(path)
        files = list_images(path) or sorted(file for file in path.rglob("*") if file.is_file())
        parts = [(file.relative_to(path).as_posix(), digest(file)) for file in files]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


def shareable_path(path: str | Path, folder: Path) -> str:
    """The way from `folder` to `path`, which names no user and no folder above them both."""
    path, folder, home = Path(path), folder.resolve(), Path.home().resolve()
    path = path.parent.resolve() / path.name
    if path.is_relative_to(home) and not folder.is_relative_to(home) and home != home.parent:
        return ("~" / path.relative_to(home)).as_posix()
    if path.anchor != folder.anchor:  # No way leads to another drive.
        return path.name
    return Path(os.path.relpath(path, folder)).as_posix()


def _with_paths(record: dict[str, Any], change: Callable[[str], object]) -> dict[str, Any]:
    """A copy of the record in which each path is changed."""
    record = dict(record)
    if inputs := record.get("inputs"):
        record["inputs"] = {role: e | {"path": change(e["path"])} for role, e in inputs.items()}
    if fiji := record.get("settings", {}).get("fiji"):
        record["settings"] = record["settings"] | {"fiji": change(fiji)}
    return record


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
        if self.staging.parent.name in self.path.resolve().parts:
            raise InputError(f"{self.path} is among our working files. Choose another folder.")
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
            # Version 0.1.0 listed the summary in a manifest under the name of a result's.
            if "rows" in (read_state(self.path / MANIFEST) or {}).get("notes", {}):
                (self.path / MANIFEST).replace(self.path / _SUMMARY_MANIFEST)
            yield
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
            lock.release()

    def publish(
        self,
        name: str,
        result: Result,
        notes: dict[str, Any],
        overwrite: bool,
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
        for entry in result.record.get("inputs", {}).values():
            if "sha256" not in entry and Path(entry["path"]).exists():
                entry["sha256"] = input_digest(Path(entry["path"]))
        with self.stage() as staged:
            result.write(staged)
            seconds["total"] = round(time.time() - started, 3)
            record = _with_paths(result.record, lambda p: shareable_path(p, self.path / name))
            write_json(
                staged / RECORD,
                {"format": FORMAT} | record | {"format": FORMAT, "seconds": seconds},
            )
            row: Row = plain({"status": "done" if complete else "interrupted", **result.summary()})
            notes = {**notes, "complete": complete, "row": row}
            ResultFolder(self.path / name).publish(staged, notes, overwrite=overwrite)
        return row

    def refuse_foreign_summary(self) -> None:
        """Raise if there is a `summary.csv` that no run wrote. One that was edited is no bar."""
        folder = ResultFolder(self.path, _SUMMARY_MANIFEST)
        if SUMMARY not in folder.edited:
            folder.refuse_to_replace([SUMMARY])

    def summarise(self, rows: dict[str, Row]) -> list[Path]:
        """Put the rows of these subfolders into `summary.csv`, beside those of earlier runs.

        Returns the new name of a summary that was edited, if there was one.
        """
        folder = ResultFolder(self.path, _SUMMARY_MANIFEST)
        earlier = folder.notes.get("rows", {})
        rows = {n: r for n, r in earlier.items() if n in rows or (self.path / n).is_dir()} | rows
        # As objects, so that a gap in a column does not turn its counts into decimals.
        table = pd.DataFrame([{"name": name} | row for name, row in rows.items()], dtype=object)
        with self.stage() as staged:
            write_table(staged / SUMMARY, table)
            return folder.publish(staged, {"rows": rows}, overwrite=True)

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """An empty folder in which to write files for `ResultFolder.publish`."""
        staged = self.staging / uuid.uuid4().hex[:12]
        staged.mkdir()
        try:
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)
