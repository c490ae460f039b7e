"""Errors meant for users. Each message names the cause and the fix."""


class EvosegError(Exception):
    """Something that the user can mend; front ends show it without a traceback."""


class InputError(EvosegError, ValueError):
    """An image, a seed, a table or a setting cannot be used as given."""


class EngineError(EvosegError, RuntimeError):
    """The engine that was asked for cannot run here."""
