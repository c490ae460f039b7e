"""One way to reach Fiji's objects, whether its JVM is in this process or in our parent."""

import sys
from typing import Any, Protocol

import numpy as np

from evoseg_fiji.core.model import Array


class Java(Protocol):
    """What cannot be written as a plain method call on a Java object."""

    def load(self, name: str) -> Any:
        """A class, for its constructors and static methods."""

    def array(self, values: Array) -> Any:
        """A Java array with the same bits as a flat array of 8- or 16-bit integers, or floats."""

    def strings(self, values: list[str]) -> Any:
        """A Java array of strings."""

    def field(self, owner: Any, name: str) -> Any:
        """The value of a public field."""


class LocalJava:
    """The JVM in this process."""

    def load(self, name: str) -> Any:
        import scyjava

        return scyjava.jimport(name)

    def array(self, values: Array) -> Any:
        import jpype

        return jpype.JArray.of(signed(values))

    def strings(self, values: list[str]) -> Any:
        return self.load("java.lang.String")[:](values)

    def field(self, owner: Any, name: str) -> Any:
        return getattr(owner, name)


def signed(values: Array) -> Array:
    """The same bits in a type that Java has."""
    return np.ascontiguousarray(values).view(values.dtype.str.replace("u", "i"))


def is_java(value: object) -> bool:
    """Whether this is a Java object. It does not import JPype."""
    jpype = sys.modules.get("jpype")
    return jpype is not None and isinstance(value, jpype.JObject)


def is_headless(java: Java) -> bool:
    """Whether Fiji has no display."""
    return bool(java.load("java.awt.GraphicsEnvironment").isHeadless())
