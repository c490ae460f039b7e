"""From images of the corneal endothelium to cells, polygons and indices."""

import os
import time
from collections import Counter
from dataclasses import asdict, replace
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.cornea import cells, inputs, paper
from evoseg_fiji.cornea.coverage import find_coverage
from evoseg_fiji.cornea.edits import edit
from evoseg_fiji.cornea.indices import Tally, indices
from evoseg_fiji.cornea.mosaic import Mosaic, areas_of, whole_regions
from evoseg_fiji.cornea.polygons import fit_polygons
from evoseg_fiji.cornea.pooling import pool_records, refuse_repeats
from evoseg_fiji.cornea.reference import compare_corners
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.cornea.survey import intensity, stretch, survey
from evoseg_fiji.cornea.tables import cell_table, history_table
from evoseg_fiji.io.folders import is_folder, list_images
from evoseg_fiji.io.planes import read_plane
from evoseg_fiji.results.cornea import CorneaField, PooledCornea

_FEWEST_CELLS = 10
_PAPER_TOLERANCE = 0.1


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
            analyze_field(source, settings, roi=roi, name=own_name, progress=progress, **own)
        )
    _tell_apart(results)
    if pool:
        pooled = pool_records([field.record for field in results], name or "pooled")
        return PooledCornea(pooled.record, tuple(results))
    return results if several else results[0]


def analyze_field(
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
    """Analyse one image. An unreadable one is a result too, with no cells and no density."""
    start = time.perf_counter()
    plane = read_plane(image, pixel_size=settings.pixel_size, blank_ok=True)
    grey = intensity(plane.data)
    coverage = find_coverage(grey)
    cropped = stretch(grey[coverage.box], coverage.imaged)
    grey = coverage.embed(cropped)
    region = inputs.load_region(roi, grey.shape)
    added = inputs.load_points(add, grey.shape, "add")
    removed = inputs.load_points(remove, grey.shape, "remove")
    reference = inputs.load_reference(truth, grey.shape)

    progress(Progress("Finding cells"))
    wanted = coverage.imaged if region is None else coverage.imaged & region[coverage.box]
    found = survey(cropped, wanted if region is not None and wanted.any() else None)
    mosaic, doubt = _restrict(cells.find_cells(cropped, found, progress), wanted), None
    if settings.preset == "paper":
        mosaic, doubt = _by_the_paper(cropped, wanted, mosaic, settings)
    images = ("regions", "sharp", "bare") + ("interiors",) * (mosaic.interiors is not None)
    mosaic = replace(mosaic, **{key: coverage.embed(getattr(mosaic, key)) for key in images})
    within = coverage.embed(wanted & _inside_edge(wanted.shape))
    mosaic, edited, edits = edit(mosaic, added, removed, within)
    mosaic = _restrict(mosaic, coverage.embed(wanted))

    fit = fit_polygons(mosaic, grey, settings, progress)
    labels = (np.cumsum(mosaic.counted) * mosaic.counted).astype(np.int32)[mosaic.regions]
    table = cell_table(mosaic, labels, fit, edited, plane.pixel_size)
    sharp_pixels, tallies = int(np.count_nonzero(mosaic.sharp)), []
    if len(table):
        areas = table["area_px"].to_numpy()
        spread, bare = areas.std(ddof=1) / areas.mean(), mosaic.bare.sum() / sharp_pixels
        corners = Counter(map(len, fit.polygons))
        tallies.append(Tally(corners, areas.mean(), 100 * spread, 100 * bare, plane.pixel_size))

    record: dict[str, Any] = {
        "format": 1,
        "sample": name or plane.name,
        "date": date.today().isoformat(),
    }
    record |= indices(tallies, settings.min_density)
    if doubt and tallies:
        record |= {"verdict": "undecided", "reason": doubt}
    bright = (
        settings.paper.borders == "bright" if settings.preset == "paper" else found.bright_borders
    )
    record |= {
        "doubt": doubt,
        "pixel_size": plane.pixel_size,
        "scale_source": plane.scale_source,
        "sharp_area_px": sharp_pixels,
        "sharp_percent": 100
        * sharp_pixels
        / (cropped.size if region is None else int(region.sum())),
        "borders": ("bright" if bright else "dark") if tallies else None,
        "restricted_to_roi": region is not None,
        "edits": edits,
        "reference": None,
        "settings": asdict(settings),
        "versions": dict(_versions()),
    }
    if reference is not None:
        record["reference"] = compare_corners(labels, table["corners"].to_numpy(), reference)
    record["seconds"] = {"analysis": time.perf_counter() - start}
    display = (grey * 255).astype(np.uint8)
    history = history_table(fit)
    return CorneaField(
        record, plane, display, labels, table, fit.polygons, mosaic.sharp, mosaic.bare, history
    )


def _inside_edge(shape: tuple[int, ...]) -> Array:
    inside = np.zeros(shape, bool)
    inside[1:-1, 1:-1] = True
    return inside


def _restrict(mosaic: Mosaic, region: Array | None) -> Mosaic:
    """Keep what lies wholly in the region. With too few cells left, nothing is readable."""
    counted, sharp, bare = mosaic.counted, mosaic.sharp, mosaic.bare
    if region is not None:
        counted = counted & whole_regions(mosaic.regions, len(counted), region)
        sharp, bare = sharp & region, bare & region
    if counted.sum() < _FEWEST_CELLS:
        counted, sharp, bare = map(np.zeros_like, (counted, sharp, bare))
    return replace(mosaic, counted=counted, sharp=sharp, bare=bare)


def _by_the_paper(
    grey: Array, region: Array | None, default: Mosaic, settings: CorneaSettings
) -> tuple[Mosaic, str | None]:
    """The paper's cells, and any reason to doubt them.

    A threshold finds "cells" in any image, so the default method says whether there are any.
    """
    if not default.counted.any():
        return default, None
    mosaic = _restrict(paper.find_cells(grey, settings.paper), region)
    if not mosaic.counted.any():
        return mosaic, None
    ours, theirs = (
        areas_of(m.regions, len(m.counted))[m.counted].mean() for m in (default, mosaic)
    )
    ours /= 1 - default.bare.sum() / default.sharp.sum()
    if abs(ours / theirs - 1) <= _PAPER_TOLERANCE:
        return mosaic, None
    return mosaic, f"the paper's method is {ours / theirs - 1:+.0%} off the default's density here"


def _tell_apart(results: list[CorneaField]) -> None:
    """Number fields of the same name, as arrays are, so that each can be saved."""
    uses = Counter(field.name for field in results)
    for place, field in enumerate(results, 1):
        if uses[field.name] > 1:
            field.record["sample"] = f"{field.name}-{place}"


@cache
def _versions() -> dict[str, str]:
    packages = ("evoseg-fiji", "numba", "numpy", "onnxruntime", "pillow", "scipy")
    return {package: version(package) for package in packages}
