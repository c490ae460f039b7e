"""What the entries of Plugins > EvoSeg do, in Fiji's own process or in a child of it."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from evoseg_fiji.batch import run_batch
from evoseg_fiji.batch.failures import explain
from evoseg_fiji.core.errors import EngineError, EvosegError, InputError
from evoseg_fiji.core.progress import Progress
from evoseg_fiji.cornea.settings import CorneaSettings
from evoseg_fiji.doctor import diagnose
from evoseg_fiji.export.folders import ConflictError
from evoseg_fiji.export.windows import family, show
from evoseg_fiji.fiji import convert
from evoseg_fiji.fiji.java import Java, LocalJava, is_headless
from evoseg_fiji.io import rois
from evoseg_fiji.io.folders import image_name
from evoseg_fiji.menus.dialog import Cancelled, Dialog, Options
from evoseg_fiji.menus.status import StatusBar
from evoseg_fiji.tissue.settings import MeasureSettings, SegmentSettings


def run(command: str, module: Any, fiji: str, java: Java | None = None) -> str:
    """Run a command for a SciJava script `module`. Returns the error for the user, or ""."""
    java = java or LocalJava()
    title, kind, carry_out = COMMANDS[str(command)]
    dialog, status = Dialog(module, kind, java), StatusBar(java)
    try:
        carry_out(_Call(dialog, *dialog.read(title), Path(str(fiji)), java, status))
    except Cancelled:
        pass
    except KeyboardInterrupt:
        status.log("EvoSeg was stopped before it had finished.")
    except Exception as error:
        return _wrapped(dialog.in_its_words(explain(error)))
    finally:
        status.end()
    return ""


@dataclass(frozen=True)
class _Call:
    """One use of a menu entry."""

    dialog: Dialog
    settings: Any
    options: Options
    fiji: Path
    java: Java
    status: StatusBar

    def image(self, *, labels: bool = False) -> tuple[Any, Any]:
        """What to read, and the active ImagePlus if that is it. Refuses what could not be saved."""
        source, imp, output = self.options.input, None, self.options.output
        if source is None:
            imp = self.java.load("ij.WindowManager").getCurrentImage()
            if imp is None:
                raise InputError("No image is open. Open one, or choose a file under --input.")
            top = imp
            if labels:
                imp = family.relative(top, "labels", self.java) or top
            else:
                imp = family.image_behind(top, self.java)
            if imp.getID() != top.getID():
                self.status.log(f"Using {imp.getTitle()}, as {top.getTitle()} shows a result.")
            source = convert.source_from_imageplus(imp, self.java)
        if output is None and is_headless(self.java):
            raise InputError("With no display the result must be saved. Give output='FOLDER'.")
        name = image_name(source) if imp is None else source.name
        if output is not None and (output / name).exists() and not self.options.overwrite:
            raise ConflictError(f"{output / name} exists.")
        return source, imp

    def selection(self, imp: Any) -> Any:
        """What is selected on the active window, which may show a result of `imp`, or on `imp`."""
        selected = self.java.load("ij.WindowManager").getCurrentImage().getRoi()
        return imp.getRoi() if selected is None else selected

    def deliver(self, result: Any, open_windows: Callable[[], object]) -> None:
        """Show a result and save it. Either goes ahead if the other fails."""
        try:
            if not is_headless(self.java):
                open_windows()
        finally:
            if self.options.output is not None:
                saved = result.save(self.options.output, overwrite=self.options.overwrite)
                self.status.log(f"Saved in {saved}")

    def segment_settings(self) -> SegmentSettings:
        settings: SegmentSettings = self.settings
        return settings if settings.engine == "builtin" else replace(settings, fiji=self.fiji)


def _segment(call: _Call) -> None:
    from evoseg_fiji.api import segment

    settings = call.segment_settings()
    source, imp = call.image()
    seeds = call.options.seeds
    if imp is not None:
        channel, frame = convert.active_position(imp, settings.channel, settings.frame)
        settings = replace(settings, channel=channel, frame=frame)
    if imp is not None and seeds is None and call.options.use_rois:
        drawn, where = convert.seed_rois(imp, call.java, call.selection(imp))
        if drawn:
            seeds = drawn
            call.status.log(f"The seeds are the {len(drawn)} ROIs of {where}.")
    result = segment(source, seeds, settings=settings, progress=call.status)
    call.status.log(result.describe())
    call.deliver(result, lambda: show.open_segmentation(result, call.java, imp))


def _cornea(call: _Call) -> None:
    from evoseg_fiji.cornea_api import analyze_image

    source, imp = call.image()
    region = None
    if imp is not None and (selected := call.selection(imp)) is not None and selected.isArea():
        selection = convert.decode_roi(selected, call.java)
        region = rois.roi_mask(selection, (source.size("Y"), source.size("X")))
        call.status.log("Only the selected area is analysed.")
    field = analyze_image(source, call.settings, roi=region, progress=call.status)
    call.status.log(call.dialog.in_its_words(field.describe()))
    call.deliver(field, lambda: show.open_cornea(field, call.java, imp))


def _measure(call: _Call) -> None:
    from evoseg_fiji.tissue.measuring import measure

    result = measure(call.image(labels=True)[0], **vars(call.settings))
    title = f"{result.labels.name} cells"
    call.deliver(result, lambda: show.open_table(title, result.cells, call.java))


def _batch(call: _Call, settings: Any, **options: Any) -> None:
    folder, output, sheet = call.options.input, call.options.output, call.options.sheet
    if output is None or (folder is None and sheet is None):
        raise InputError("Choose the folders under --input and --output.")
    batch = run_batch(
        folder,
        output,
        settings,
        sheet=sheet,
        workers=call.options.workers,
        overwrite=call.options.overwrite,
        progress=call.status,
        **options,
    )
    rows = pd.DataFrame([{"name": name, **row} for name, row in batch.rows.items()])
    show.open_table(f"{output.name} summary", rows, call.java)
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
        call.status(Progress("Checking", notice=str(check)))
        if not check.ok:
            problems.append(f"{check.subject}: {check.detail}")
    if problems:
        raise EngineError("\n".join(problems))
    call.status.log("EvoSeg is ready.")


def _wrapped(message: str) -> str:
    """ImageJ's dialogs grow as wide as their longest line."""
    return "\n".join(
        textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
        for line in message.splitlines()
    )


COMMANDS: dict[str, tuple[str, type, Callable[[_Call], None]]] = {
    "segment": ("Segment 3D Cells", SegmentSettings, _segment),
    "segment folder": (
        "Segment 3D Cells in Folder",
        SegmentSettings,
        lambda call: _batch(call, call.segment_settings()),
    ),
    "cornea": ("Analyze Cornea", CorneaSettings, _cornea),
    "cornea folder": (
        "Analyze Corneas in Folder",
        CorneaSettings,
        lambda call: _batch(call, call.settings, pool=call.options.pool),
    ),
    "measure": ("Measure Labels", MeasureSettings, _measure),
    "check": ("Check Installation", MeasureSettings, _check),
}
