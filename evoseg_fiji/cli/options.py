"""An option for each field of a settings class, with the field's type, default and docstring."""

import argparse
import ast
import dataclasses
import inspect
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from evoseg_fiji.batch.settings_file import field_types

_PREFIX = "settings."


def add_settings(parser: argparse.ArgumentParser, settings: Any, within: str = "") -> None:
    """Add `--z-scale` for `z_scale`, `--paper-elites` for `paper.elites`, and so on."""
    docs = _field_docs(type(settings))
    group = parser.add_argument_group(f"{within.replace('.', ' ')}settings")
    for name, kind in field_types(type(settings)).items():
        default = getattr(settings, name)
        if dataclasses.is_dataclass(kind):
            add_settings(parser, default, f"{within}{name}.")
            continue
        text = docs.get(name, "")
        if default is not None and kind is not bool:
            shown = default if isinstance(default, tuple) else (default,)
            text += f" Default: {' '.join(map(str, shown))}."
        group.add_argument(
            "--" + f"{within}{name}".replace(".", "-").replace("_", "-"),
            dest=f"{_PREFIX}{within}{name}",
            default=argparse.SUPPRESS,
            help=text.replace("%", "%%"),
            **_form(kind),
        )


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were on the command line, nested as in their class."""
    values: dict[str, Any] = {}
    for dest, value in vars(args).items():
        if dest.startswith(_PREFIX):
            *outer, name = dest.removeprefix(_PREFIX).split(".")
            level = values
            for part in outer:
                level = level.setdefault(part, {})
            level[name] = value
    return values


def _form(kind: Any) -> dict[str, Any]:
    parts = get_args(kind)
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(kind) is Literal:
        return {"choices": parts}
    if get_origin(kind) is tuple:
        return _form(parts[0]) | {"nargs": len(parts)}
    return {"type": kind, "metavar": {int: "N", float: "X", Path: "DIR"}.get(kind, "TEXT")}


def _field_docs(settings_type: type) -> dict[str, str]:
    """The string below each field. Python keeps these only in the source."""
    module = ast.parse(Path(inspect.getfile(settings_type)).read_bytes())
    docs = {}
    for node in module.body:
        if isinstance(node, ast.ClassDef) and node.name == settings_type.__name__:
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docs[name] = text
    return docs
