"""One worker process, as its parent sees it."""

import contextlib
import math
import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evoseg_fiji.core.executor.resources import thread_share

POLL_SECONDS = 0.1
_START_SECONDS = 600.0
_CLOSE_SECONDS = 5.0


@dataclass(frozen=True)
class Lost:
    """Stands in for the result of an item whose worker died or hung."""

    reason: str


class Child:
    """A worker in a fresh interpreter, started on first use and again after each loss.

    It is not started through `multiprocessing`, which would run the user's script a second time
    and which Dask's workers may not use.
    """

    def __init__(self, pickled_factory: bytes, threads: int) -> None:
        self._factory = pickled_factory
        self._threads = threads
        self._process: subprocess.Popen[bytes] | None = None
        self._busy = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Child, (self._factory, self._threads)

    def call(self, request: bytes, timeout: float | None, cancelled: Callable[[], bool]) -> Any:
        """The worker's pickled `(result, error)` for one pickled item, or `Lost`."""
        with self._busy:
            if self._process is None:
                self._start()
                reply = self._exchange(self._factory, _START_SECONDS, cancelled)
                if isinstance(reply, Lost) or pickle.loads(reply)[1] is not None:
                    self._kill()
                    return reply
            return self._exchange(request, timeout or math.inf, cancelled)

    def close(self) -> None:
        """Let the worker close itself, and end its process."""
        with self._busy:
            if self._process is not None:
                self._exchange(None, _CLOSE_SECONDS, lambda: False)

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evoseg_fiji.core.executor.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | thread_share(self._threads)
            | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # Ctrl-C is for the parent to handle.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._end = weakref.finalize(self, _end, self._process)

    def _kill(self) -> None:
        self._end()
        self._process = None

    def _exchange(
        self, request: bytes | None, timeout: float, cancelled: Callable[[], bool]
    ) -> bytes | Lost:
        process = self._process
        assert process is not None
        replies: list[bytes] = []
        talk = threading.Thread(target=_talk, args=(process, request, replies), daemon=True)
        talk.start()
        deadline = time.monotonic() + timeout
        while talk.is_alive() and time.monotonic() < deadline and not cancelled():
            talk.join(POLL_SECONDS)
        hung = talk.is_alive()
        if replies:
            return replies[0]
        self._kill()
        if hung:
            return Lost(f"its worker gave no answer within {timeout:g} s")
        if process.returncode == -9:
            return Lost("its worker was killed, perhaps for lack of memory")
        return Lost(f"its worker died with exit status {process.returncode}")


def _talk(process: "subprocess.Popen[bytes]", request: bytes | None, replies: list[bytes]) -> None:
    """Send one request and wait for its reply or for the end of the process."""
    assert process.stdin and process.stdout
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        replies.append(pickle.load(process.stdout))
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        process.wait()


def _end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError), process:  # Leaving closes the pipes and waits.
        process.kill()
