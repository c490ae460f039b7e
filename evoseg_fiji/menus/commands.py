"""What the entries of Plugins > EvoSeg do, in Fiji's own process or in a child of it."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from evoseg_fiji.batch.failures import explain
from evoseg_fiji.batch.run import run_batch, run_image
from evoseg_fiji.core.errors import EngineError, EvosegError, InputError
from evoseg_fiji.core.options import labelled, option
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.doctor import diagnose
from evoseg_fiji.export.windows import family, show
from evoseg_fiji.fiji import convert
from evoseg_fiji.fiji.java import Java, LocalJava, is_headless
from evoseg_fiji.io.rois import roi_mask
from evoseg_fiji.menus.dialog import Cancelled, Dialog, Options
from evoseg_fiji.menus.status import StatusBar
from evoseg_fiji.tissue.settings import MeasureSettings, SegmentSettings


def run(command: str, module: Any, fiji: str, java: Java | None = None) -> str:
    """Run a command for a SciJava script `module`. Returns the error for the user, or ""."""
    java = java or LocalJava()
    title, kind, carry_out = COMMANDS[str(command)]
    dialog, status = Dialog(module, kind, java), StatusBar(java)
    with labelled(dialog.titles):
        try:
            settings, options = dialog.read(title)
            if getattr(settings, "engine", "") in ("limeseg", "hybrid"):
                settings = replace(settings, fiji=str(fiji))
            carry_out(_Call(settings, options, Path(str(fiji)), java, status))
        except Cancelled:
            pass
        except KeyboardInterrupt:
            status.log("EvoSeg was stopped before it had finished.")
        except Exception as error:  # ImageJ's dialogs grow as wide as their longest line
            wrap = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
            return "\n".join(map(wrap.fill, explain(error).splitlines()))
        finally:
            status.end()
    return ""


@dataclass
class _Call:
    """One use of a menu entry."""

    settings: Any
    options: Options
    fiji: Path
    java: Java
    status: StatusBar

    def image(self, meant: Callable[[Any, Java], Any]) -> tuple[Any, Any, Any]:
        """What to read and, unless that is a file, its ImagePlus and the ROI selected for it.

        `meant` turns the active ImagePlus, which may show a result, into the one to analyse.
        """
        if self.options.input is not None:
            return self.options.input, None, None
        top = self.java.load("ij.WindowManager").getCurrentImage()
        if top is None:
            raise InputError(f"No image is open. Open one, or choose one under {option('input')}.")
        imp = meant(top, self.java)
        if imp.getID() != top.getID():
            self.status.log(f"Using {imp.getTitle()}, as {top.getTitle()} shows a result.")
        selected = (imp if top.getRoi() is None else top).getRoi()
        return convert.source_from_imageplus(imp, self.java), imp, selected

    def analyse(self, image: Any, open_windows: Callable[[Any], object], **inputs: Any) -> None:
        """Analyse one image, show the result, and save it if there is an output folder."""
        output, has_display = self.options.output, not is_headless(self.java)
        if output is None and not has_display:
            raise InputError("With no display the result must be saved. Give output='FOLDER'.")

        def deliver(result: Any) -> None:
            if output is None:  # otherwise the batch tells it
                self.status.log(result.describe())
            if has_display:
                open_windows(result)

        inputs |= {"overwrite": self.options.overwrite, "progress": self.status}
        run_image(image, output, self.settings, on_result=deliver, **inputs)


def _segment(call: _Call) -> None:
    image, imp, selected = call.image(family.image_behind)
    seeds: Any = call.options.seeds
    if imp is not None:
        channel, frame = convert.active_position(imp, call.settings.channel, call.settings.frame)
        call.settings = replace(call.settings, channel=channel, frame=frame)
    if imp is not None and seeds is None and call.options.use_rois:
        drawn, where = convert.seed_rois(imp, call.java, selected)
        if drawn:
            seeds = drawn
            call.status.log(f"The seeds are the {len(drawn)} ROIs of {where}.")
    call.analyse(image, lambda cells: show.open_segmentation(cells, call.java, imp), seeds=seeds)


def _cornea(call: _Call) -> None:
    image, imp, selected = call.image(family.image_behind)
    area = None
    if selected is not None and selected.isArea():
        area = roi_mask(convert.decode_roi(selected, call.java), (image.size("Y"), image.size("X")))
        call.status.log("Only the selected area is analysed.")
    call.analyse(image, lambda field: show.open_cornea(field, call.java, imp), roi=area)


def _measure(call: _Call) -> None:
    image, _, _ = call.image(lambda top, java: family.relative(top, "labels", java) or top)
    call.analyse(
        image, lambda found: show.open_table(f"{found.labels.name} cells", found.cells, call.java)
    )


def _folder(call: _Call) -> None:
    options = call.options
    if options.output is None or (options.input is None and options.sheet is None):
        raise InputError(f"Choose the folders under {option('input')} and {option('output')}.")
    same = {name: getattr(options, name) for name in ("sheet", "pool", "workers", "overwrite")}
    batch = run_batch(options.input, options.output, call.settings, progress=call.status, **same)
    rows = pd.DataFrame([{"name": name, **row} for name, row in batch.rows.items()])
    show.open_table(f"{options.output.name} summary", rows, call.java)
    call.status.log(f"{len(batch.done)} done; see {batch.summary}")
    if batch.failed:
        first = batch.failed[0]
        raise EvosegError(
            f"{len(batch.failed)} of {len(batch.rows)} images failed; {batch.summary} says why.\n"
            f"{first}: {batch.rows[first]['error']}"
        )


def _check(call: _Call) -> None:
    problems = []
    for check in diagnose(call.fiji):
        call.status.log(str(check))
        if not check.ok:
            problems.append(f"{check.subject}: {check.detail}")
    if problems:
        raise EngineError("\n".join(problems))
    call.status.log("EvoSeg is ready.")


COMMANDS: dict[str, tuple[str, type, Callable[[_Call], None]]] = {
    "segment": ("Segment 3D Cells", SegmentSettings, _segment),
    "segment folder": ("Segment 3D Cells in Folder", SegmentSettings, _folder),
    "cornea": ("Analyze Cornea", CorneaSettings, _cornea),
    "cornea folder": ("Analyze Corneas in Folder", CorneaSettings, _folder),
    "measure": ("Measure Labels", MeasureSettings, _measure),
    "check": ("Check Installation", Options, _check),
}
"""By the name that a script gives: its dialog's title, its type of settings and what it does."""
