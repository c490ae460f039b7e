"""The values of a menu script's `#@` parameters, as Python values and as settings."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from evoseg_fiji.errors import InputError

Settings = TypeVar("Settings")


class Dialog:
    """A parameter that has the name of a settings field sets that field.

    A dialog has no way to say None. So where that is a field's default, 0 or "auto" stands for it.
    A choice counts by its first word; the rest explains it.
    """

    def __init__(self, module: Any) -> None:
        self._values: dict[str, Any] = {}
        self._labels: dict[str, str] = {}
        for item in module.getInfo().inputs():
            if item.getLabel() is not None:
                name = str(item.getName())
                self._labels[name] = re.sub(r" \(.*", "", str(item.getLabel()))
                self._values[name] = self._read(name, module.getInput(name), item)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def settings(self, kind: type[Settings]) -> Settings:
        """The settings of this type, with defaults for the fields that the dialog lacks."""
        chosen = {}
        for field in fields(kind):  # type: ignore[arg-type]
            value = self._values.get(field.name)
            unset = field.default is None and value == 0
            if isinstance(value, str) and "float" in str(field.type):
                chosen[field.name] = self._number(field.name, value)
            elif value is not None and not unset:
                chosen[field.name] = value
        return kind(**chosen)

    def in_its_words(self, message: str) -> str:
        """A message with this dialog's labels in place of the command line's options."""

        def label(option: re.Match[str]) -> str:
            name = option[1].replace("-", "_")
            return f'"{self._labels[name]}"' if name in self._labels else option[0]

        return re.sub(r"--([a-z][a-z0-9-]*)(?: \(\w+=\w* in Python\))?", label, message)

    def _read(self, name: str, value: Any, item: Any) -> Any:
        text = "" if value is None else str(value).strip()
        if not text:
            return None
        kind = str(item.getGenericType()).rpartition(".")[2]
        if kind == "File":
            return Path(text)
        if kind == "String":
            return text.split()[0] if item.getChoices() else text
        return {"Boolean": bool, "Integer": int, "Double": float}[kind](value)

    def _number(self, name: str, text: str) -> float | None:
        try:
            return None if text.lower() == "auto" else float(text.replace(",", "."))
        except ValueError:
            raise InputError(
                f'"{self._labels[name]}" must be a number or auto, not {text!r}.'
            ) from None
