"""Progress on a terminal, or as lines in a log. Notices go to standard output."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TextIO

from evoseg_fiji.core.progress import OnProgress, Progress

_STEP_SECONDS = 2.0
_HEARTBEAT_SECONDS = 60.0


@contextlib.contextmanager
def shown_progress() -> Iterator[OnProgress]:
    """A progress callback that suits standard error."""
    if not sys.stderr.isatty():
        yield Log()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner, notices = Spinner("dots", "Starting"), _Notices()

    def show(progress: Progress) -> None:
        notices.show(progress)
        spinner.update(text=Text(progress.line()))

    console = Console(stderr=True)
    with Live(spinner, console=console, transient=True, redirect_stdout=sys.stdout.isatty()):
        yield show


class Log:
    """A dated line for each step, unless steps are quick, and one a minute within a long step."""

    def __init__(self) -> None:
        self._notices = _Notices()
        self._step: tuple[str, int] | None = None
        self._time = time.monotonic()
        self._has_shown_best = False

    def __call__(self, progress: Progress) -> None:
        self._notices.show(progress)
        step = progress.stage, progress.done
        wait = _HEARTBEAT_SECONDS if step == self._step else _STEP_SECONDS
        first_best = progress.best and not self._has_shown_best
        if not progress.notice and (first_best or time.monotonic() - self._time >= wait):
            self._step, self._time = step, time.monotonic()
            self._has_shown_best |= bool(progress.best)
            say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {progress.line()}", sys.stderr)


class _Notices:
    """Shows each notice once, however often its state is reported."""

    _last = ""

    def show(self, progress: Progress) -> None:
        if progress.notice and progress.notice != self._last:
            self._last = progress.notice
            say(progress.notice)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print at once. A closed terminal or a full log must not end a night's work."""
    with contextlib.suppress(OSError):
        print(text, file=stream or sys.stdout, flush=True)
