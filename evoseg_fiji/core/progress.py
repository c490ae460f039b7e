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

    def line(self) -> str:
        """For example "Generation 3/20; D_0 4.1, fitness 0.82; about 2 min left"."""
        count, left = f" {self.done}/{self.total}" if self.total else "", self.seconds_left
        wait = f"about {in_words(left)} left" if left else ""
        return "; ".join(filter(None, [self.stage + count, self.best, wait]))


OnProgress = Callable[[Progress], None]
"""Called on the caller's thread. It cancels the analysis by raising KeyboardInterrupt."""


def silent(progress: Progress) -> None:
    """Show nothing."""


def in_words(seconds: float) -> str:
    """A duration such as "40 s", "3 min" or "1.7 h"."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
