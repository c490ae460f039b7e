"""A film as one file or array, or as a stack for each frame."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Stack
from evoseg_fiji.io.folders import image_name, is_folder, is_folder_of_planes, list_images
from evoseg_fiji.io.images import count_frames


class FrameSource(NamedTuple):
    """Where one frame is."""

    image: Any
    frame: int | None
    """Its number in `image`, from 1, if that has several."""


def list_frames(parts: Sequence[Any]) -> list[FrameSource]:
    """The frames of these stacks or films, or of those in a single folder, in order."""
    folder = Path(parts[0]) if len(parts) == 1 and isinstance(parts[0], str | os.PathLike) else None
    if folder and is_folder(folder) and not is_folder_of_planes(folder):
        parts = list_images(folder)
    frames = []
    for part in parts:
        count = 1 if isinstance(part, Stack) else count_frames(part)
        frames += [FrameSource(part, k + 1 if count > 1 else None) for k in range(count)]
    if len(frames) < 2:
        raise InputError(
            f"Tracking needs two frames or more, and there {'is one' if frames else 'are none'}. "
            "Give a film, or its frames in order; for one stack use `evoseg segment`."
        )
    return frames


def film_name(files: Sequence[Path]) -> str:
    """What the names of a film's files share, without their numbers; or else their folder's."""
    names = [image_name(file) for file in files]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (these are names, not paths)
    if len(names) > 1:
        shared = shared.rstrip("0123456789").removesuffix("_t").removesuffix("_T").rstrip("_-. ")
    return shared if len(shared) > 1 or len(names) == 1 else files[0].resolve().parent.name
