"""`segment`: the Python front end of the 3D workflow."""

import time
from dataclasses import replace
from typing import Any

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.engines.choice import resolve
from evoseg_fiji.fiji import convert
from evoseg_fiji.io.images import read_label_array
from evoseg_fiji.io.seeds import read_seeds
from evoseg_fiji.results.segmentation import Segmentation
from evoseg_fiji.tissue.pipeline import segment_stack
from evoseg_fiji.tissue.search.evolve import StateStore
from evoseg_fiji.tissue.search.runner import Resources
from evoseg_fiji.tissue.settings import SegmentSettings


def segment(
    image: Any,
    seeds: Any = None,
    *,
    ij: Any = None,
    truth: Any = None,
    lumen: Any = None,
    workers: int = 1,
    client: Any = None,
    progress: OnProgress = silent,
    checkpoint: StateStore | None = None,
    settings: SegmentSettings | None = None,
    **options: Any,
) -> Segmentation:
    """Find LimeSeg's parameters for a membrane-stained stack, and return its cells.

    Parameters
    ----------
    image
        A path, a (z, y, x) array (give `z_scale`), an xarray, an ImagePlus or a Dataset.
    seeds
        A ROI archive, a table, or an array of z, y, x and optionally a radius, in voxels. Without
        them the ROIs of a live Fiji are used, and failing those seeds are found in the image.
    ij
        A live pyimagej gateway. With one, the default engine is LimeSeg.
    truth
        Reference labels. They are reported on and never steer the search.
    lumen
        A mask of the lumen, for the measures of an epithelium.
    workers, client
        Spread individuals over this many processes, or over a Dask cluster.
    progress
        Called with a `Progress`. It cancels by raising KeyboardInterrupt.
    checkpoint
        Something with `load()` and `save(state)`, from which an identical call resumes.
    settings, **options
        A `SegmentSettings`, and single fields to change in it, such as `channel=1`.

    After Ctrl-C the best individual so far is returned, with `record["complete"]` false.

    >>> from evoseg_fiji.synthetic import make_tube
    >>> tube = make_tube(8, cell_size=12)
    >>> len(segment(tube.stack, tube.seeds, engine="builtin").cells)
    8
    """
    started = time.perf_counter()
    settings = resolve(replace(settings or SegmentSettings(), **options), ij)
    progress(Progress("Reading"))
    stack = _read(image, settings.channel, settings)
    if seeds is not None:
        seeds = read_seeds(seeds, stack, units=settings.seed_units)
    elif ij is not None:
        seeds = convert.seeds_from_fiji(image, stack)
    nuclei = None
    if seeds is None and settings.nuclei is not None:
        nuclei = _read(image, settings.nuclei, settings).data
    truth, lumen = _like(stack, truth, "truth"), _like(stack, lumen, "lumen mask")

    tissue = segment_stack(
        stack,
        seeds,
        settings,
        nuclei=nuclei,
        truth=truth,
        lumen=lumen,
        resources=Resources(ij, workers, client),
        progress=progress,
        checkpoint=checkpoint,
    )
    tissue.record["seconds"]["total"] = time.perf_counter() - started
    return Segmentation(**vars(tissue))


def _read(image: Any, channel: int | None, settings: SegmentSettings) -> Stack:
    return convert.stack_from_fiji(
        image,
        channel=channel,
        frame=settings.frame,
        z_scale=settings.z_scale,
        pixel_size=settings.pixel_size,
    )


def _like(stack: Stack, source: Any, what: str) -> Array | None:
    """A label image that is checked now, and not after the search."""
    if source is None:
        return None
    labels = read_label_array(convert.source_from_fiji(source))
    if labels.shape != stack.data.shape:
        raise InputError(
            f"The {what} has the shape {labels.shape} and the image {stack.data.shape}. "
            "Give one of the same stack."
        )
    if not labels.any():
        raise InputError(f"The {what} is 0 everywhere.")
    return labels
