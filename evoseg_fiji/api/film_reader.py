"""Reads a film and what goes with it, one frame at a time."""

from dataclasses import replace
from typing import Any

from evoseg_fiji.api.inputs import Image, read_channel, readable
from evoseg_fiji.api.segmenting import read_inputs
from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.io.films import list_frames
from evoseg_fiji.io.images import read_labels
from evoseg_fiji.io.label_checks import checked_cells
from evoseg_fiji.io.lumen import read_lumen
from evoseg_fiji.io.source import with_series
from evoseg_fiji.tissue.settings import SegmentSettings
from evoseg_fiji.tissue.tracking.model import LazyFrames


class FilmReader:
    """`parts` are one film, or its frames in order. Frames count from 0."""

    def __init__(
        self,
        parts: list[Image],
        settings: SegmentSettings,
        seeds: Any = None,
        truth: Any = None,
        lumen: Any = None,
    ) -> None:
        self._frames = list_frames([with_series(readable(part), settings.series) for part in parts])
        self._settings, self._seeds, self._truth, self._lumen = settings, seeds, truth, lumen
        self.first = self._membranes(0)

    def __len__(self) -> int:
        return len(self._frames)

    def images(self) -> LazyFrames:
        """The membrane channel."""
        return LazyFrames((len(self), *self.first.data.shape), lambda k: self._membranes(k).data)

    def inputs(self, number: int) -> dict[str, Any]:
        """A frame's arguments for `segment_stack`. The seeds are those of the first."""
        image, frame = self._frames[number]
        seeds, settings = None if number else self._seeds, replace(self._settings, frame=frame)
        inputs = read_inputs(image, seeds, self._truth, self._lumen, settings, number + 1)
        self._check(inputs["stack"], number)
        return inputs

    def labels(self, number: int) -> tuple[Stack, Array | None]:
        """A frame of a labelled film, and its lumen."""
        (image, frame), settings = self._frames[number], self._settings
        scales = {"z_scale": settings.z_scale, "pixel_size": settings.pixel_size}
        stack = read_labels(image, frame=frame, **scales)
        self._check(stack, number)
        stack = replace(stack, data=checked_cells(stack.data, f"Frame {number + 1}")[0])
        if self._lumen is None:
            return stack, None
        return stack, read_lumen(readable(self._lumen), stack, number + 1, settings.seed_units)

    def _membranes(self, number: int) -> Stack:
        image, frame = self._frames[number]
        return read_channel(image, self._settings.channel, replace(self._settings, frame=frame))

    def _check(self, stack: Stack, number: int) -> None:
        scales = stack.z_scale / self.first.z_scale
        if stack.data.shape != self.first.data.shape or abs(scales - 1) > 0.01:
            raise InputError(
                f"Frame {number + 1}, in {stack.name}, has another shape or Z scale than the "
                "first. Give the frames of one film."
            )
