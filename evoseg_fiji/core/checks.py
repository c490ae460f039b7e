"""Checks on the fields of a settings object. A field that is None passes: it has a default."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, get_args

from evoseg_fiji.core.errors import InputError


def need(settings: object, names: str, holds: Callable[[Any], bool], rule: str) -> None:
    """Raise `InputError` unless `holds` is true of each field in the space-separated `names`."""
    for name in names.split():
        value = getattr(settings, name)
        if value is not None and not holds(value):
            raise InputError(f"{name} must be {rule}, not {value!r}.")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def need_positive(settings: object, names: str) -> None:
    need(settings, names, lambda value: is_number(value) and value > 0, "a number above 0")


def need_between(settings: object, names: str, low: float, high: float) -> None:
    rule = f"from {low:g} to {high:g}"
    need(settings, names, lambda value: is_number(value) and low <= value <= high, rule)


def need_whole(settings: object, names: str, least: int) -> None:
    rule = f"a whole number ≥ {least}"
    need(settings, names, lambda value: isinstance(value, Integral) and int(value) >= least, rule)


def need_choice(settings: object, names: str, choices: object) -> None:
    need(settings, names, get_args(choices).__contains__, "one of " + ", ".join(get_args(choices)))
