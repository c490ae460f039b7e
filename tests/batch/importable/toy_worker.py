"""A worker that misbehaves on request. Worker processes import it by name."""

import os
import signal
import threading
import time
from pathlib import Path

from evoseg_fiji.core.errors import EngineError, InputError
from evoseg_fiji.core.executor.resources import usable_cpus


class ToyWorker:
    """Leaves `started-PID`, `busy-PID` and `closed-PID` files in its folder."""

    def __init__(self, folder, broken=False):
        if broken:
            raise EngineError("no engine here")
        self.folder = Path(folder)
        self.mark("started")

    def mark(self, event):
        (self.folder / f"{event}-{os.getpid()}").touch()

    def run(self, items, poll):
        return [self.one(item) for item in items]

    def one(self, item):
        if isinstance(item, int):
            return item * item
        action, _, once = item.partition(" ")
        if once:
            if (self.folder / action).exists():
                return "recovered"
            (self.folder / action).touch()
        if action == "die":
            os._exit(9)
        if action == "hang":
            self.mark("busy")
            time.sleep(600)
        if action == "raise":
            raise InputError("a bad item")
        if action == "raise-unpicklable":
            raise ValueError("holds a lock", threading.Lock())
        if action == "interrupt":
            signal.raise_signal(signal.SIGINT)
        if action == "print":
            os.write(1, b"noise\n")
        return usable_cpus()

    def close(self):
        self.mark("closed")
