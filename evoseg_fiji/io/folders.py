"""Folders of images: which files count, in what order, and planes read as one stack."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.io.formats import IMAGE_SUFFIXES, list_series, open_file
from evoseg_fiji.io.ome_zarr import is_zarr
from evoseg_fiji.io.reading import reading
from evoseg_fiji.io.source import Index, Source, shared_palette

_NUMBER = re.compile(r"(\d+)")


def is_folder(path: Path) -> bool:
    """Whether `path` is a folder of images. An OME-Zarr counts as a file."""
    return path.is_dir() and not is_zarr(path)


def is_image(path: Path) -> bool:
    """Whether `path` is named like an image, or is a folder."""
    return path.suffix.lower() in IMAGE_SUFFIXES or path.is_dir()


def image_name(path: Path) -> str:
    """A folder's name, or a file's without its extension; `.ome.tif` is one extension."""
    name = path.resolve().name if path.is_dir() else path.name
    if not path.is_dir() or path.suffix.lower() == ".zarr":
        name = re.sub(r"(?i)(?<=.)\.ome$", "", path.stem)
    return spelt_out(name)


def spelt_out(name: str) -> str:
    """A file's name with the bytes that are not UTF-8 as in `caf%E9`."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 255:X}", name)


def list_images(folder: Path) -> list[Path]:
    """The images in a folder, 2.tif before 10.tif, without hidden files or subfolders."""
    with reading(folder, "a folder"):
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES
            and not path.name.startswith(".")
            and not is_folder(path)
        ]
    return sorted(paths, key=lambda path: (_parts(path), path.name))


def find_images(folder: Path) -> list[Path]:
    """The images in a folder or, if it has none, in its subfolders, but for those of results."""
    below = (
        f for f in sorted(folder.glob("[!.]*")) if is_folder(f) and not any(f.glob(".evoseg*"))
    )
    return list_images(folder) or [image for subfolder in below for image in find_images(subfolder)]


def is_folder_of_planes(path: Path) -> bool:
    """Whether `path` is one stack saved plane by plane, and not a batch. Reads only headers.

    One stack among the files makes it a batch. Unreadable files do not decide.
    """
    if not is_folder(path):
        return False
    planes, files = 0, list_images(path)
    for file in files:
        try:
            if len(list_series(file)) > 1:
                return False
            with open_file(file) as source:
                if source.size("Z") * source.size("Q") > 1:
                    return source.files == len(files) > 1
        except InputError:
            continue
        planes += 1
    return planes > 0


@contextmanager
def open_folder(folder: Path) -> Iterator[Source]:
    """The planes in a folder as one stack."""
    name = image_name(folder)
    paths = list_images(folder)
    if not paths:
        raise InputError(f"The folder {folder} holds no images.")
    with open_file(paths[0]) as first:
        if first.files == len(paths) > 1:
            yield replace(first, name=name)
            return
        if first.size("Z") * first.size("Q") > 1:
            raise InputError(
                f"The folder {name} holds stacks, such as {first.name}, and not single planes. "
                "Give one of its files."
            )
    _check_numbering(name, paths)
    palettes = []
    for path in paths:
        with open_file(path) as source:
            palettes.append(source.palette)

    def load(index: Index) -> Array:
        data = None
        for z, path in enumerate(paths):
            with open_file(path) as source:
                same = (source.axes, source.shape) == (first.axes, first.shape)
                plane = source.load(index[1:]) if same else None
            if plane is None or (data is not None and plane.dtype != data.dtype):
                raise InputError(
                    f"{path.name} differs from {first.name} in size or bit depth, so the folder "
                    f"{name} is not one stack. Move out what is not a slice."
                )
            if data is None:
                data = np.empty((len(paths), *plane.shape), plane.dtype)
            data[z] = plane
        return np.asarray(data)

    axes = "Z" + first.axes.replace("Z", "P").replace("Q", "P")
    shape, palette = (len(paths), *first.shape), shared_palette(palettes)
    yield replace(first, name=name, axes=axes, shape=shape, load=load, palette=palette)


def _parts(path: Path) -> list[str | int]:
    """A name as text and numbers in turn."""
    parts = _NUMBER.split(path.stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _check_numbering(name: str, paths: list[Path]) -> None:
    """Slices differ in one number, which rises evenly. Anything else would be stacked wrongly."""
    names = [_parts(path) for path in paths]
    counter = step = None
    for before, after, path, previous in zip(names, names[1:], paths[1:], paths, strict=False):
        changed = [k for k, (a, b) in enumerate(zip(before, after, strict=False)) if a != b]
        if (
            len(before) != len(after)
            or len(changed) != 1
            or changed[0] % 2 == 0
            or counter not in (None, changed[0])
        ):
            raise InputError(
                f"The files in {name} are not one numbered series: {path.name} follows "
                f"{previous.name}. Keep only the slices of one channel and frame in the folder."
            )
        counter = changed[0]
        rise = int(after[counter]) - int(before[counter])
        if step not in (None, rise):
            raise InputError(
                f"A slice is missing in {name}: the numbering is uneven near {previous.name} and "
                f"{path.name}. Restore the slice, or renumber the files."
            )
        step = rise
