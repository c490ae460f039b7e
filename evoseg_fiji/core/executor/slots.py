"""The places where a pool runs items, one item at a time in each."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from evoseg_fiji.core.executor.child import Child, Lost
from evoseg_fiji.core.executor.resources import usable_cpus

Deliver = Callable[[tuple[Hashable, bytes | Lost]], None]


class Slots(Protocol):
    def available(self) -> Sequence[Hashable]:
        """The slots that exist now, busy or not."""

    def submit(self, slot: Any, request: bytes, timeout: float | None, deliver: Deliver) -> None:
        """Start `Child.call` in a free slot. `deliver` gets the slot and the reply, once."""

    def cancel(self) -> None:
        """End all calls in progress."""

    def close(self) -> None: ...


class LocalSlots:
    """Processes on this machine, which share its CPUs."""

    def __init__(self, pickled_factory: bytes, workers: int) -> None:
        share, spare = divmod(usable_cpus(), workers)
        self._children = [
            Child(pickled_factory, max(1, share + (k < spare))) for k in range(workers)
        ]
        self._cancelled = threading.Event()

    def available(self) -> list[Child]:
        return self._children

    def submit(self, slot: Child, request: bytes, timeout: float | None, deliver: Deliver) -> None:
        cancelled = self._cancelled.is_set

        def call() -> None:
            try:
                deliver((slot, slot.call(request, timeout, cancelled)))
            except Exception as error:
                deliver((slot, Lost(f"its worker could not be started ({error})")))

        threading.Thread(target=call, daemon=True).start()

    def cancel(self) -> None:
        self._cancelled.set()
        self._cancelled = threading.Event()

    def close(self) -> None:
        self.cancel()
        for child in self._children:
            child.close()
