"""The cells of each frame of a film: segmented with one search, or measured as they are given."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from evoseg_fiji.core.model import Stack
from evoseg_fiji.core.progress import OnProgress, Progress
from evoseg_fiji.tissue.measuring.cells import measure_cells
from evoseg_fiji.tissue.model import Tissue
from evoseg_fiji.tissue.pipeline import segment_stack
from evoseg_fiji.tissue.search.runner import Resources
from evoseg_fiji.tissue.settings import SegmentSettings
from evoseg_fiji.tissue.tracking.model import Frame, FrameStore

LEAST_FITNESS = 0.9
"""Below this share of the last search's fitness, a frame is searched again."""


def segment_frames(
    read: Callable[[int], dict[str, Any]],
    count: int,
    store: FrameStore,
    settings: SegmentSettings,
    resources: Resources,
    progress: OnProgress,
) -> None:
    """Add the frames that `store` lacks. `read` gives a frame's arguments for `segment_stack`."""
    for number in range(len(store), count):
        inputs, report = read(number), _in_frame(progress, number, count)

        segment = partial(_segment, **inputs, resources=resources, progress=report)
        last = store[number - 1].record if number else None
        tissue = segment(settings=replace(settings, **last["genes"]) if last else settings)
        expected = last["expected_fitness"] if last else 0
        searched = not last or tissue.record["fitness"] < LEAST_FITNESS * expected
        if last and searched:
            tissue = max(
                tissue, segment(settings=settings), key=lambda found: found.record["fitness"]
            )
        record = {
            name: tissue.record[name] for name in ("params", "genes", "fitness", "cells", "tissue")
        }
        record |= {
            "searched": searched,
            "expected_fitness": record["fitness"] if searched else expected,
        }
        store.append(
            Frame(replace(tissue.stack, data=tissue.labels), tissue.cells, tissue.contacts, record)
        )


def measure_frames(
    read: Callable[[int], tuple[Stack, Any]], count: int, store: FrameStore, progress: OnProgress
) -> None:
    """Add the frames that `store` lacks. `read` gives a frame's labels and lumen, or None."""
    for number in range(len(store), count):
        progress(Progress("Measuring frame", number + 1, count))
        labels, lumen = read(number)
        measures = measure_cells(labels, lumen=lumen)
        store.append(Frame(labels, measures.cells, measures.contacts, {"tissue": measures.tissue}))


def _segment(settings: SegmentSettings, **arguments: Any) -> Tissue:
    tissue = segment_stack(settings=settings, **arguments)
    if not tissue.record["complete"]:
        raise KeyboardInterrupt
    return tissue


def _in_frame(progress: OnProgress, number: int, count: int) -> OnProgress:
    return lambda inner: progress(Progress("Frame", number + 1, count, inner.stage.lower()))
