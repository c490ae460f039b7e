"""What earlier runs left in the output folder, and whether it still stands."""

import hashlib
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evoseg_fiji.batch.settings_file import read_document
from evoseg_fiji.batch.workflows import Job
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.export.folders import RECORD, ConflictError, ResultFolder, digest, plain
from evoseg_fiji.export.output import Output, Row, read_record
from evoseg_fiji.io.folders import list_images
from evoseg_fiji.io.reading import reading

# Looked for before any work. A clash with any other file is still refused, but only on writing.
_USUAL_FILES = [RECORD, "labels.tif", "cells.csv", "report.html", "history.csv", "seeds.zip"]


def fingerprint(job: Job) -> dict[str, Any]:
    """The contents of a job's files, and its settings. Paths and dates play no part."""
    inputs = {role: _input_digest(path) for role, path in job.files.items()}
    settings = plain(asdict(job.settings), allow_nan=True)
    settings.pop("fiji", None)
    return {"inputs": inputs, "settings": settings}


def recorded_inputs(path: Path, images: list[Path]) -> dict[str, Path]:
    """The files of the run that wrote this `result.json`, unless `images` are other images."""
    if not isinstance(read_document(path).get("inputs"), dict):
        return {}
    files = {role: entry["path"] for role, entry in read_record(path)["inputs"].items()}
    if images and [image.resolve() for image in images] != [files["image"].resolve()]:
        return {}
    return files


def changed_inputs(path: Path, files: dict[str, Path]) -> list[Path]:
    """Those of `files` that differ from what the run that wrote this `result.json` read."""
    inputs = read_document(path)["inputs"]
    return [file for role, file in files.items() if _input_digest(file) != inputs[role]["sha256"]]


def in_todays_terms(stored: dict[str, Any] | None, job: Job) -> dict[str, Any] | None:
    """An earlier version's fingerprint, with the defaults of the settings added since."""
    if not stored:
        return None
    defaults = plain(asdict(type(job.settings)()), allow_nan=True)
    settings = defaults | stored["settings"]
    settings.pop("fiji", None)
    if "paper" in defaults:
        settings["paper"] = defaults["paper"] | settings["paper"]
    return stored | {"settings": settings}


class Earlier:
    """Decides, before any work, which jobs are finished and whether the others may be written.

    With `overwrite` everything is made afresh, but only once: until such a call has run to its end,
    it too skips the results that it has already made.
    """

    def __init__(self, output: Output, *, overwrite: bool) -> None:
        self._output = output
        self._marker = output.checkpoint(".overwriting")
        self.round: str | None = None
        """What marks the results of this call and of its repeats, if it overwrites."""
        if overwrite:
            state = self._marker.load() or {"round": uuid.uuid4().hex}
            self._marker.save(state)
            self.round = state["round"]

    def finished_row(self, job: Job) -> Row | None:
        """The job's summary row if its result stands, or None if it is to be run."""
        folder = ResultFolder(self._output.path / job.name)
        checkpoint = self._output.checkpoint(job.name)
        stored = in_todays_terms(folder.notes.get("key"), job)
        begun = in_todays_terms(checkpoint.stored_key(), job)
        if self.round is None:
            folder.refuse_to_replace([*folder.edited, *_USUAL_FILES])
        if not (folder.ours or begun) or self.round not in (None, folder.notes.get("round")):
            return None
        try:
            key = fingerprint(job)
        except InputError:
            return None  # The job itself will report the file.
        if folder.whole and folder.notes["complete"] and stored == key:
            if begun == key:
                checkpoint.delete()
            return dict(folder.notes["row"])
        if self.round is None:
            if folder.ours and stored != key:
                raise ConflictError(f"{folder.path} holds a result {_difference(stored, key)}.")
            if begun and begun != key:
                raise ConflictError(f"{folder.path} was begun {_difference(begun, key)}.")
        return None

    def check_pool(self, name: str, members: list[Job]) -> None:
        """A pooled result is renewed by every call that pools at least the same fields."""
        folder = ResultFolder(self._output.path / name)
        if self.round is None:
            folder.refuse_to_replace([*folder.edited, *_USUAL_FILES])
            fields = folder.notes.get("fields", [None])
            if folder.ours and not {job.name for job in members}.issuperset(fields):
                raise ConflictError(f"{folder.path} holds a result from other images.")

    def end_round(self) -> None:
        if self.round is not None:
            self._marker.delete()


def _input_digest(path: Path) -> str:
    """Of a file, of a folder's planes, or of all files in a Zarr or a LimeSeg state folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    with reading(path, "an input"):
        if not path.is_dir():
            return digest(path)
        files = list_images(path) or sorted(file for file in path.rglob("*") if file.is_file())
        parts = [(file.relative_to(path).as_posix(), digest(file)) for file in files]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _difference(stored: dict[str, Any] | None, key: dict[str, Any]) -> str:
    if stored is None:
        return "from another call"
    before, now = stored["inputs"], key["inputs"]
    if roles := [role for role in before | now if before.get(role) != now.get(role)]:
        return f"from other inputs ({', '.join(roles)})"
    before, now = _flat(stored["settings"]), _flat(key["settings"])
    changes = [
        f"{name} was {before.get(name)} and is now {now.get(name)}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    return f"with other settings ({'; '.join(changes[:4])})"


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = "unset" if value is None else value
    return flat
