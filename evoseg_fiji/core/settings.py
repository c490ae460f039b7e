"""What all settings classes share: pydantic checks them, and a fault is told in plain words."""

import dataclasses
import difflib
from collections.abc import Mapping
from functools import wraps
from typing import Annotated, Any, TypeVar, dataclass_transform, get_args, get_type_hints

import pydantic

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.options import option

Settings = TypeVar("Settings")
Share = Annotated[float, pydantic.Field(ge=0, le=1)]

_CONFIG = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)
_RULES = {
    "greater_than": "above {gt:g}",
    "greater_than_equal": "{ge:g} or more",
    "less_than_equal": "at most {le:g}",
    "literal_error": "{expected}",
    "value_error": "{error}",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
}
"""What a value must be, by pydantic's type of error or its first word."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings_class(cls: type[Settings]) -> type[Settings]:
    """Make a frozen dataclass that converts its values, and raises `InputError` for a bad one."""
    made: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=_CONFIG)
    validate = made.__init__

    @wraps(validate)
    def init(self: Settings, **values: Any) -> None:
        try:
            validate(self, **values)
        except pydantic.ValidationError as error:
            raise InputError(_in_words(made, error.errors()[0])) from None

    made.__init__ = init
    return made  # type: ignore[no-any-return]


def setting_types(cls: type) -> dict[str, Any]:
    """Each field's type, without its limits and its `| None`."""
    hints = get_type_hints(cls).items()
    return {name: get_args(t)[0] if type(None) in get_args(t) else t for name, t in hints}


def updated(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """`settings` with these fields replaced. A nested dict updates nested settings."""
    merged = dataclasses.asdict(settings)  # type: ignore[call-overload]
    for name, value in values.items():
        name = name.replace("-", "_")
        if isinstance(merged.get(name), dict) and isinstance(value, dict):
            value = merged[name] | {key.replace("-", "_"): item for key, item in value.items()}
        merged[name] = value
    return type(settings)(**merged)


def _in_words(cls: type, error: Mapping[str, Any]) -> str:
    path, kind = [part for part in error["loc"] if isinstance(part, str)], error["type"]
    if not path:
        return str(error["ctx"]["error"])
    name = ".".join(path)
    if kind == "unexpected_keyword_argument":
        names = setting_types(setting_types(cls)[path[0]] if path[1:] else cls)
        close = difflib.get_close_matches(path[-1], names, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(names)}."
        return f"There is no setting named {name}. {advice}"
    if rule := _RULES.get(kind) or _RULES.get(kind.partition("_")[0]):
        rule = rule.format_map(error.get("ctx", {}))
        return f"{option(name, name)} must be {rule}, not {error['input']!r}."
    return f"{option(name, name)} cannot be {error['input']!r}. {error['msg']}."
