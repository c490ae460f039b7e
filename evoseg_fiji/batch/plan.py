"""From files, folders and a sample sheet to a list of jobs whose outputs cannot collide."""

import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from evoseg_fiji.batch.sheet import Entry, is_sheet, read_sheet
from evoseg_fiji.batch.siblings import Sibling
from evoseg_fiji.batch.workflows import Job, Workflow
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.options import option
from evoseg_fiji.export.output import SUMMARY
from evoseg_fiji.io.folders import image_name, is_folder


def plan_jobs(
    workflow: Workflow,
    sources: list[Path],
    sheet: Path | None,
    settings: Any,
    inputs: dict[str, Path],
    notify: Callable[[str], None],
    sibling: Sibling | None = None,
) -> list[Job]:
    """A job for each row of the sheet, then for each other image that `sources` stand for.

    An input in `inputs` serves every image that has none of its own. In a batch it may be a folder,
    from which each image takes the file of its own name.
    """
    for role, path in inputs.items():
        if role not in workflow.inputs:
            raise InputError(f"There is no input named {role}, only {', '.join(workflow.inputs)}.")
        if not path.exists():
            raise InputError(f"{path}, given for --{role}, does not exist.")
    entries = _entries(workflow, sources, sheet, settings)
    is_batch = sheet is not None or [entry.files["image"] for entry in entries] != sources[:1]
    listing = cache(_files_by_name)
    for role, path in inputs.items():
        if len(entries) > 1 and not is_folder(path):
            notify(f"Every image without its own {role} takes {path}.")

    jobs = []
    for entry in entries:
        image = entry.files["image"]
        files, problem = inputs | entry.files, ""
        choices = {
            role: listing(path).get(_folded(image_name(image)), [])
            for role, path in inputs.items()
            if role not in entry.files and is_batch and is_folder(path)
        }
        if workflow.sidecars and "seeds" not in files:
            beside = listing(image.parent).get(_folded(image_name(image)), [])
            beside = [path for path in beside if path.suffix.lower() in workflow.sidecars]
            beside = [path for path in beside if not is_sheet(path)]
            if beside and is_batch:
                choices["seeds"] = beside
            elif beside:
                notify(f"Seeds are found in the image. To use {beside[0]}, give {option('seeds')}.")
        for role, paths in choices.items():
            if len(paths) == 1:
                files[role] = paths[0]
            elif paths:
                problem = (
                    f"Both {paths[0].name} and {paths[1].name} could be its {role}. Remove one."
                )
            else:
                problem = f"The folder for --{role} has no file named {image_name(image)}."
        files = {role: path.absolute() for role, path in files.items()}
        name = entry.name or image_name(image)
        own = entry.settings
        if sibling:
            own, notice = sibling.lend(own, image, entry.own)
            if notice:
                notify(f"{name}: {notice}")
        jobs.append(Job(name, files, own, entry.columns or {}, problem, entry.where))
    return jobs


def refuse_clashes(out: Path, jobs: list[Job], pooled: list[str]) -> None:
    """Raise unless each result gets a folder of its own, on any file system."""
    fix = (
        "Rename one, or give each a name in a sample sheet (--sheet, with columns image and name)."
    )
    taken = {_folded(SUMMARY): "the summary"}
    sources = {path.resolve() for job in jobs for path in job.files.values()}
    owners = [(job.name, str(job.files["image"])) for job in jobs]
    for name, owner in [*owners, *((name, "the pooled fields") for name in pooled)]:
        folder = out / name
        if not name or re.search(r"^\.|[/\\\0]", name) or folder.name != name:
            raise InputError(
                f"{name!r}, the name of {owner}, cannot name a folder. Choose another."
            )
        if _folded(name) in taken:
            other = taken[_folded(name)]
            raise InputError(f"{other} and {owner} would both be written to {folder}. {fix}")
        taken[_folded(name)] = owner
        if folder.resolve() in sources or (os.path.lexists(folder) and not folder.is_dir()):
            raise InputError(
                f"The results of {owner} would go to {folder}, which is an input or a file. "
                "Choose another output folder."
            )


def _entries(
    workflow: Workflow, sources: list[Path], sheet: Path | None, settings: Any
) -> list[Entry]:
    images: dict[Path, Path] = {}
    for source in sources:
        found = workflow.images_in(source)
        if not found:
            raise InputError(f"The folder {source} holds no images.")
        images |= {Path(os.path.normpath(image.absolute())): image for image in found}
    entries = read_sheet(sheet, workflow, settings) if sheet else []
    for row, entry in enumerate(entries):
        # A sheet may list bare file names, for images that are given beside it.
        image = entry.files["image"]
        if not image.exists():
            namesakes = [i for i in images.values() if image.name in (i.name, image_name(i))]
            if len(namesakes) == 1:
                entries[row] = replace(entry, files=entry.files | {"image": namesakes[0]})
    listed = {entry.files["image"].resolve() for entry in entries}
    entries += [Entry({"image": i}, settings) for i in images.values() if i.resolve() not in listed]
    if not entries:
        raise InputError(
            f"There is no image. Give files, a folder or a table as {option('sheet')}."
        )
    if not any(entry.files["image"].exists() for entry in entries):
        raise InputError(f"{entries[0].files['image']} does not exist.")
    return entries


def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        files.setdefault(_folded(image_name(path)), []).append(path)
    return files


def _folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold().rstrip(". ")
