"""The one progress callback that all workflows and front ends share."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """The state of a running analysis. The same state may be reported many times."""

    stage: str
    done: int = 0
    total: int = 0
    """An upper bound on `done`, or 0 if there is none."""
    best: str = ""
    """The best result so far, in words."""
    seconds_left: float | None = None
    notice: str = ""
    """A sentence to be shown once and left standing."""


OnProgress = Callable[[Progress], None]
"""Called on the caller's thread. It cancels the analysis by raising KeyboardInterrupt."""


def silent(progress: Progress) -> None:
    """Show nothing."""


def in_words(seconds: float) -> str:
    """A duration such as "40 s", "3 min" or "1.7 h"."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
