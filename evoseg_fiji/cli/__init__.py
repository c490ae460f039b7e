"""The `evoseg` command: a thin front end. Nothing heavy is imported until a command runs."""

import argparse
import gc
import io
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from evoseg_fiji.batch.failures import explain
from evoseg_fiji.cli.parser import build_parser
from evoseg_fiji.core.errors import EngineError, InputError

FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130
COLLECTOR_DELAY = 4.0
"""In seconds."""


def run() -> int:
    """The `evoseg` program: `main`, in a process that ends after it.

    Python would search the libraries' objects for garbage again and again while it imports them,
    and once more at the exit. That is a third of the time for one cornea. So the collector starts
    only in a run that lasts.
    """
    gc.disable()
    later = threading.Timer(COLLECTOR_DELAY, gc.enable)
    later.daemon = True
    later.start()
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    # Until now the process has only been importing, so its CPU time is its age.
    started = time.time() - (time.process_time() if argv is None else 0.0)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A log's encoding may lack µ.
    args = build_parser().parse_args(argv, argparse.Namespace(started=started))
    try:
        with _termination_as_interrupt():
            from evoseg_fiji.cli.commands import COMMANDS

            return 0 if COMMANDS[args.command](args) else FAILED
    except KeyboardInterrupt:
        again = " The same command goes on from here." if "out" in args else ""
        print(f"Interrupted.{again}", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        print(f"evoseg: {explain(error)}", file=sys.stderr)
        return WRONG_CALL if isinstance(error, InputError | EngineError) else FAILED


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Slurm and Docker send SIGTERM some seconds before they kill: time to save the best so far."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Windows sends SIGBREAK for Ctrl-Break, and when the console is closed.
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGBREAK") if hasattr(signal, name)]
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
