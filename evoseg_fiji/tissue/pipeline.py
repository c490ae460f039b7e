"""From a stack to its cells: seeds, parameters, surfaces, labels, measures."""

import time
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from evoseg_fiji.core.model import Array, Seeds, Stack
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.tissue.coverage import find_coverage
from evoseg_fiji.tissue.labelling.confidence import DOUBTFUL, confidence
from evoseg_fiji.tissue.limits import check_scale
from evoseg_fiji.tissue.measuring.agreement import compare_labels
from evoseg_fiji.tissue.measuring.cells import measure_cells, with_measures
from evoseg_fiji.tissue.model import Tissue
from evoseg_fiji.tissue.notices import count_statuses
from evoseg_fiji.tissue.search.evolve import StateStore
from evoseg_fiji.tissue.search.finals import Growth, check_delivered
from evoseg_fiji.tissue.search.runner import Resources
from evoseg_fiji.tissue.search.surfaces import find_surfaces
from evoseg_fiji.tissue.seeding import find_seeds
from evoseg_fiji.tissue.settings import SegmentSettings
from evoseg_fiji.tissue.stages import choose_stages

LIBRARIES = ("evoseg-fiji", "numpy", "scipy", "scikit-image")


def segment_stack(
    stack: Stack,
    seeds: Seeds | None = None,
    settings: SegmentSettings | None = None,
    *,
    nuclei: Array | None = None,
    truth: Array | None = None,
    lumen: Array | None = None,
    channels: dict[int, Array] | None = None,
    resources: Resources | None = None,
    progress: OnProgress = silent,
    checkpoint: StateStore | None = None,
) -> Tissue:
    """Find the cells of a membrane-stained stack.

    Parameters
    ----------
    stack
        Bright membranes, indexed (z, y, x).
    seeds
        One point in each cell, whose label is the seed's id. Default: found in the image.
    settings
        With `d0`, `pressure` and `range` there is no search. The default engine is the built-in.
    nuclei, truth, lumen
        Arrays of the stack's shape: a nuclear channel for finding seeds, reference labels that
        are only reported on, and a mask of the lumen.
    channels
        Images by their number, whose mean intensities in each cell are measured.
    resources
        A live Fiji, worker processes or a cluster.
    progress
        It cancels by raising KeyboardInterrupt. The best individual so far is then finished.
    checkpoint
        Something with `load()` and `save(state)`, from which an identical call resumes.

    Returns
    -------
    Tissue
        The labels, the measures and the record of the search.

    Examples
    --------
    >>> from evoseg_fiji.synthetic import make_tube
    >>> tube = make_tube(8, cell_size=14)
    >>> settings = SegmentSettings(d0=1.2, pressure=0.02, range=5, steps=100)
    >>> int(segment_stack(tube.stack, tube.seeds, settings).labels.max())
    8
    """
    started, settings = time.perf_counter(), settings or SegmentSettings()
    stages = choose_stages(settings)
    check_scale(stack.name, stack.data.shape, stack.z_scale)
    coverage = find_coverage(stack, seeds)
    image = coverage.crop(stack)

    progress(Progress("Finding seeds" if seeds is None else "Checking seeds"))
    if seeds is None:
        nuclei = None if nuclei is None else coverage.crop(replace(stack, data=nuclei)).data
        seeds = find_seeds(image, nuclei)
        double_of = np.zeros(len(seeds), int)
    else:
        seeds, double_of = stages.fit_seeds(image, coverage.crop_seeds(seeds))
    problem = stages.problem(image, seeds, float(np.median(seeds.radii)), settings)
    problem = replace(problem, seeds=seeds.take(double_of == 0))
    for row in np.flatnonzero(double_of)[:10]:
        notice = f"Seed {seeds.ids[row]} is in the cell of seed {double_of[row]}; it is left out."
        progress(Progress("Preparing", notice=notice))

    cropped_truth = None if truth is None else truth[coverage.box]
    params, run, growth, search, record = find_surfaces(
        problem,
        stages.strategy(problem),
        stages.repair,
        cropped_truth,
        resources or Resources(),
        progress,
        checkpoint,
    )
    labels = coverage.restore(stages.label(problem, growth))
    check_delivered(problem, params, run, bool(labels.any()))

    no_data = coverage.no_data()
    measures = measure_cells(
        replace(stack, data=labels), lumen=lumen, no_data=no_data, channels=channels
    )
    cells = _cell_table(seeds, double_of, growth, measures.cells)
    record |= {
        "blur_zyx": stages.blur(stack, problem.radius),
        "seed_radius": problem.radius,
        "z_scale": stack.z_scale,
        "pixel_size": stack.pixel_size,
        "cells": count_statuses(cells),
        "tissue": measures.tissue,
        "settings": asdict(settings),
    }
    if truth is not None:
        record["validation"] = compare_labels(labels, truth).summary()
    record["seconds"]["total"] = time.perf_counter() - started
    return Tissue(
        stack=stack,
        labels=labels,
        params=params,
        seeds=coverage.restore_seeds(problem.sized(seeds, params)),
        surfaces=coverage.restore_surfaces(run.surfaces, stack.z_scale),
        cells=cells,
        contacts=measures.contacts,
        history=search.history(),
        trials=search.trials(),
        record=record,
        truth=truth,
        lumen=lumen,
        no_data=no_data,
        channels=channels or {},
        sides=measures.sides,
    )


def _cell_table(
    seeds: Seeds, double_of: Array, growth: Growth, measures: pd.DataFrame
) -> pd.DataFrame:
    trust, regrown, grown = np.zeros(len(seeds)), np.zeros(len(seeds), bool), double_of == 0
    trust[grown] = confidence(growth.scores.support, growth.scores.volume)
    regrown[grown] = growth.regrown
    lost = ~np.isin(seeds.ids, measures["label"])
    flags = [~grown, lost, trust < DOUBTFUL]
    columns = {
        "label": seeds.ids,
        "status": np.select(flags, ["double", "lost", "doubtful"], "ok"),
        "confidence": np.where(lost, 0, trust.round(3)),
        "regrown": regrown,
        "double_of": pd.Series(double_of, dtype="Int64").replace(0, pd.NA),
    }
    return with_measures(pd.DataFrame(columns), measures)
