"""Settings from plain values: a TOML or JSON file, an earlier `result.json`, or a sheet's cells."""

import dataclasses
import difflib
import json
import tomllib
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from evoseg_fiji.core.errors import InputError

Settings = TypeVar("Settings")

_WORDS = {bool: "true or false", int: "a whole number", float: "a number"}


def field_types(settings_type: type) -> dict[str, Any]:
    """Each field's type, without its `| None`."""
    return {name: _required(hint) for name, hint in get_type_hints(settings_type).items()}


def updated(settings: Settings, values: dict[str, Any]) -> Settings:
    """`settings` with these fields checked and replaced. A nested dict updates nested settings."""
    hints = get_type_hints(type(settings))
    changes = {}
    for given, value in values.items():
        name = given.replace("-", "_")
        if name not in hints:
            close = difflib.get_close_matches(name, hints, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(hints)}."
            raise InputError(f"There is no setting named {given}. {advice}")
        if dataclasses.is_dataclass(hints[name]) and isinstance(value, dict):
            changes[name] = updated(getattr(settings, name), value)
        elif value is None and NoneType in get_args(hints[name]):
            changes[name] = None
        else:
            changes[name] = _converted(name, value, _required(hints[name]))
    return dataclasses.replace(settings, **changes)  # type: ignore[type-var]


def read_document(path: Path) -> dict[str, Any]:
    """The contents of a JSON file, or of a TOML file if it has another extension."""
    kind, parse = (
        ("JSON", json.loads) if path.suffix.lower() == ".json" else ("TOML", tomllib.loads)
    )
    try:
        document = parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid {kind} in UTF-8: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold settings by name.")
    return document


def read_settings(path: Path, defaults: Settings) -> Settings:
    """`defaults`, updated from a settings file or with the settings of a `result.json`."""
    values = read_document(path)
    if isinstance(values.get("settings"), dict):
        values = values["settings"]
    if isinstance(values.get("fiji"), str):
        values["fiji"] = path.parent / Path(values["fiji"]).expanduser()
    try:
        return updated(defaults, values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _required(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint


def _converted(name: str, value: Any, kind: Any) -> Any:
    parts = get_args(kind)
    if get_origin(kind) is Literal:
        if value in parts:
            return value
        rule = "one of " + ", ".join(parts)
    elif get_origin(kind) is tuple:
        if isinstance(value, list | tuple) and len(value) == len(parts):
            return tuple(_converted(name, *pair) for pair in zip(value, parts, strict=True))
        rule = f"a list of {len(parts)} numbers"
    elif kind in (Path, str):
        if isinstance(value, str | Path):
            return kind(value)
        rule = "text in quotes"
    else:
        whole = type(value) is int or (type(value) is float and value.is_integer())
        if type(value) is kind or (kind in (int, float) and whole):
            return kind(value)
        rule = _WORDS.get(kind, "a table of settings")
    raise InputError(f"{name} must be {rule}, not {value!r}.")
