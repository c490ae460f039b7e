"""`analyze_cornea`: the Python front end for corneas."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.progress import OnProgress, silent
from evoseg_fiji.cornea import inputs
from evoseg_fiji.cornea.pipeline import analyze_field
from evoseg_fiji.cornea.pooling import pool_records, refuse_repeats
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.io.folders import is_folder, list_images
from evoseg_fiji.io.planes import read_plane
from evoseg_fiji.results.cornea import CorneaField, PooledCornea


def analyze_cornea(
    images: Any,
    *,
    pool: bool = False,
    roi: Any = None,
    add: Any = None,
    remove: Any = None,
    truth: Any = None,
    name: str | None = None,
    ij: Any = None,
    progress: OnProgress = silent,
    settings: CorneaSettings | None = None,
    **fields: Any,
) -> Any:
    """Count the cells of corneal endothelium and fit a polygon to each.

    `images` is a path, an array, or with `ij` an image in Fiji; or a list or folder of images.
    One image gives a `CorneaField`, and several a list of them. With `pool` they are fields of one
    cornea, and give a `PooledCornea`. Other keywords are those of `CorneaSettings`.

    `roi` restricts the analysis: a file of ImageJ areas, or a mask. `add` and `remove` point at
    cells: files of point ROIs, or rows of y, x. `truth` holds reference labels. These three, which
    belong to one image, are lists with an entry (or None) for each if there are several.

    >>> analyze_cornea(["a.png", "b.png"], pixel_size=0.8, pool=True).density  # doctest: +SKIP
    """
    settings = replace(settings or CorneaSettings(), **fields)
    if isinstance(images, str | os.PathLike) and is_folder(Path(images)):
        folder, images = Path(images), list_images(Path(images))
        if not images:
            raise InputError(f"There are no images in {folder}.")
    several = isinstance(images, list | tuple)
    sources = list(images) if several else [images]
    if not sources:
        raise InputError("The list of images is empty.")
    if ij is not None:
        from evoseg_fiji.fiji.convert import source_from_fiji

        sources = [source_from_fiji(source) for source in sources]

    if pool:
        refuse_repeats({f"image {place}": source for place, source in enumerate(sources, 1)})

    extras = {"add": add, "remove": remove, "truth": truth}
    for key, value in extras.items():
        if value is None or not several:
            extras[key] = [value] * len(sources)
        elif not isinstance(value, list | tuple) or len(value) != len(sources):
            raise InputError(f"With several images, `{key}` is a list with an entry for each.")
    own_name = None if several or pool else name
    results = []
    for place, source in enumerate(sources):
        own = {key: values[place] for key, values in extras.items()}
        results.append(
            analyze_image(source, settings, roi=roi, name=own_name, progress=progress, **own)
        )
    _tell_apart(results)
    if pool:
        pooled = pool_records([field.record for field in results], name or "pooled")
        return PooledCornea(pooled, tuple(results))
    return results if several else results[0]


def analyze_image(
    image: Any,
    settings: CorneaSettings,
    *,
    roi: Any = None,
    add: Any = None,
    remove: Any = None,
    truth: Any = None,
    name: str | None = None,
    progress: OnProgress = silent,
) -> CorneaField:
    """Read one image and its optional inputs, and analyse it."""
    plane = read_plane(image, pixel_size=settings.pixel_size, blank_ok=True)
    shape = plane.data.shape[:2]
    field = analyze_field(
        plane,
        settings,
        region=inputs.load_region(roi, shape),
        add=inputs.load_points(add, shape, "add"),
        remove=inputs.load_points(remove, shape, "remove"),
        reference=inputs.load_reference(truth, shape),
        name=name,
        progress=progress,
    )
    return CorneaField(**vars(field))


def _tell_apart(results: list[CorneaField]) -> None:
    """Number fields of the same name, as arrays are, so that each can be saved."""
    uses = Counter(field.name for field in results)
    for place, field in enumerate(results, 1):
        if uses[field.name] > 1:
            field.record["sample"] = f"{field.name}-{place}"
