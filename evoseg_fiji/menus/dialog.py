"""A menu entry's values: those that a macro or a headless run states, or else its dialog's.

A script's `#@` lines give each field's name, label and description. Its type, choices and default
are those of the settings field or `Options` field of that name. Fields marked `rare` wait behind
"More Options", and the dialog keeps those marked `remember` for its own next use.

SciJava's own dialog would show all fields at once, share remembered values between scripts and with
headless runs, and stop an old macro to ask for a new field. So the lines declare AtomicReference,
a type that takes any value and for which SciJava has no widget.
"""

import re
from pathlib import Path
from typing import Any, get_args

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.instruments import saved_instruments
from evoseg_fiji.core.options import option
from evoseg_fiji.core.settings import setting_types, settings_class
from evoseg_fiji.fiji.java import Java, is_headless


class Cancelled(Exception):
    """The user closed the dialog."""


@settings_class
class Options:
    """The fields of the dialogs that are not settings of an analysis."""

    input: Path | None = None
    output: Path | None = None
    seeds: Path | None = None
    sheet: Path | None = None
    workers: int | None = None
    new_instrument: str | None = None
    use_rois: bool = True
    pool: bool = False
    overwrite: bool = False


class _Field:
    """One `#@` line, with the type and the default of the setting that it names."""

    def __init__(self, item: Any, kind: Any, default: Any) -> None:
        self.name, self.label = str(item.getName()), str(item.getLabel())
        self.description = str(item.getDescription())
        self.is_folder = "directory" in str(item.getWidgetStyle())
        self.is_rare, self.is_remembered = (item.get(f) is not None for f in ("rare", "remember"))
        self.kind, self.choices = kind, list(get_args(kind))
        # Elsewhere, having a Fiji makes LimeSeg the default engine.
        self.default = "builtin" if self.name == "engine" else _text(default)

    def value(self, text: str) -> str | None:
        """`text` as the settings class takes it, or None for the default."""
        if self.kind is Path:
            return text.strip('"') or None  # Windows' "Copy as path" adds the quotes
        if self.choices:
            return text.split()[0]  # macros may hold "auto (recommended)"
        if self.kind in (int, float):
            if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
                either = f"{text.replace(',', '')} or {text.replace(',', '.')}"
                raise InputError(f"{option(self.name)} is ambiguous as {text}. Write {either}.")
            # Macros may hold 0 or auto for an empty field, but a pressure can be 0.
            empty = "auto" if self.default or self.name == "pressure" else "auto|0[.,]?0*"
            text = "" if re.fullmatch(empty, text.lower()) else text.replace(",", ".")
        return text or None


class Dialog:
    """The fields of a SciJava script `module`, for an analysis with settings of type `kind`."""

    def __init__(self, module: Any, kind: Any, java: Java) -> None:
        self._module, self._kind, self._java = module, kind, java
        types = setting_types(kind) | setting_types(Options)
        defaults = vars(kind()) | vars(Options())
        items = {str(item.getName()): item for item in module.getInfo().inputs()}
        self._fields = [_Field(i, types[n], defaults[n]) for n, i in items.items() if n in types]
        self.titles = {f.name: f'"{f.label.partition(" (")[0]}"' for f in self._fields}

    def read(self, title: str) -> tuple[Any, Options]:
        """The settings and options. The dialog opens only if a person chose the menu entry."""
        texts = {field.name: field.default for field in self._fields}
        stated = {name: self._stated(name) for name in texts if self._module.isInputResolved(name)}
        in_macro = self._java.load("ij.Macro").getOptions() is not None
        asks = not all(field.is_rare for field in self._fields)
        if asks and not (stated or in_macro or is_headless(self._java)):
            stated = self._ask(title, texts)
        texts |= {name: text for name, text in stated.items() if text}
        values: dict[str, Any] = {f.name: f.value(texts[f.name]) for f in self._fields}
        values = {name: value for name, value in values.items() if value is not None}
        options = {name: values.pop(name) for name in vars(Options()) if name in values}
        return self._kind(**values), Options(**options)

    def _stated(self, name: str) -> str:
        value = self._module.getInput(name)
        return "" if value is None else str(value).strip()

    def _ask(self, title: str, defaults: dict[str, str]) -> dict[str, str]:
        preferences = self._java.load("ij.Prefs")
        section = f"evoseg.{title.replace(' ', '_')}"
        keys = {f.name: f"{section}.{f.name}" for f in self._fields if f.is_remembered}
        texts = defaults | {n: str(preferences.get(key, defaults[n])) for n, key in keys.items()}
        # A remembered value is never out of sight.
        shown = [f for f in self._fields if not f.is_rare or texts[f.name] != f.default]
        while not self._show(title, shown, texts):
            shown = self._fields
        for name, key in keys.items():
            preferences.set(key, texts[name])
        holder = self._java.load("java.util.concurrent.atomic.AtomicReference")
        for field in shown:  # Fiji's recorder writes down the module's inputs
            if texts[field.name]:
                self._module.setInput(field.name, holder(texts[field.name]))
        return texts

    def _show(self, title: str, fields: list[_Field], texts: dict[str, str]) -> bool:
        """Let the user change `texts`. Returns True after OK, and False after More Options."""
        dialog = self._java.load("ij.gui.GenericDialog")(title)
        readers = {field.name: self._add(dialog, field, texts[field.name]) for field in fields}
        if len(fields) < len(self._fields):
            dialog.enableYesNoCancel("OK", "More Options")
        lines = "".join(f"<p><b>{f.label}</b><br>{f.description}</p>" for f in self._fields)
        dialog.addHelp(f"<html><body width=480>{lines}")
        dialog.showDialog()
        if dialog.wasCanceled():
            self._java.load("ij.plugin.frame.Recorder").disableCommandRecording()
            raise Cancelled
        # Not through getNextString and its kin, which would record values under other names.
        texts.update({name: _text(read()) for name, read in readers.items()})
        return bool(dialog.wasOKed())

    def _add(self, dialog: Any, field: _Field, text: str) -> Any:
        """Add a field to a GenericDialog, and return the method that reads it."""
        if field.kind is bool:
            dialog.addCheckbox(field.label, text == "true")
            return list(dialog.getCheckboxes())[-1].getState
        choices = field.choices
        if field.name == "instrument":
            choices = [" " * 16, *saved_instruments()]  # blanks stand for none
        if choices:
            dialog.addChoice(field.label, self._java.strings(choices), text)
            return list(dialog.getChoices())[-1].getSelectedItem
        if field.kind is Path:
            add = dialog.addDirectoryField if field.is_folder else dialog.addFileField
            add(field.label, text, 20)
        else:
            dialog.addStringField(field.label, text, 8)
        return list(dialog.getStringFields())[-1].getText


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value).strip()
