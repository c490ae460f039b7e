"""Slots on a Dask cluster: one child process on each Dask worker, with as many threads as it has.

A crash or a hang then costs only that child, and each JVM has a process to itself. The child lives
as long as the cluster keeps its `Child`, so it ends with the client, however that ends.
"""

import time
from typing import Any

from evoseg_fiji.core.errors import EvosegError, InputError
from evoseg_fiji.core.executor.child import Child, Lost
from evoseg_fiji.core.executor.slots import Deliver

_CENSUS_SECONDS = 0.5


def connect(address: str) -> Any:
    """A Dask client of the scheduler at `address`. The caller closes it."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install it with: pip install 'evoseg-fiji[cluster]'"
        ) from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Give the address that the scheduler printed, such as tcp://node1:8786."
        ) from None


class DaskSlots:
    """Follows the cluster as workers join and leave. With none, the pool waits for one."""

    def __init__(self, pickled_factory: bytes, client: Any) -> None:
        self._factory = pickled_factory
        self._client = client
        self._threads: dict[str, int] = {}
        self._next_census = 0.0
        self._children: dict[str, Any] = {}
        self._calls: dict[str, Any] = {}

    def available(self) -> list[str]:
        if time.monotonic() >= self._next_census:
            try:
                self._threads = self._client.nthreads()
            except Exception as error:
                raise EvosegError(f"The Dask scheduler no longer answers ({error}).") from error
            self._next_census = time.monotonic() + _CENSUS_SECONDS
            for address in self._calls.keys() - self._threads.keys():
                self._calls.pop(address).cancel()
        return list(self._threads)

    def submit(self, slot: str, request: bytes, timeout: float | None, deliver: Deliver) -> None:
        def fail(error: BaseException) -> None:
            self._next_census = 0.0
            deliver((slot, Lost(f"the Dask worker {slot} failed ({error!r})")))

        def finish(call: Any) -> None:
            try:
                deliver((slot, call.result(timeout=600)))
            except BaseException as error:  # Cancellation is no Exception.
                fail(error)

        try:
            if slot not in self._children or self._children[slot].status != "finished":
                child = Child(self._factory, self._threads[slot])
                (self._children[slot],) = self._client.scatter([child], workers=[slot], hash=False)
            self._calls[slot] = self._client.submit(
                _evoseg_call, self._children[slot], request, timeout, workers=[slot], pure=False
            )
        except Exception as error:
            fail(error)
        else:
            self._calls[slot].add_done_callback(finish)

    def cancel(self) -> None:
        unfinished = [call for call in self._calls.values() if not call.done()]
        self._calls.clear()
        if unfinished and self._client.status == "running":
            self._client.cancel(unfinished)

    def close(self) -> None:
        self.cancel()
        self._children.clear()


def _evoseg_call(child: Child, request: bytes, timeout: float | None) -> Any:
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return child.call(request, timeout, lambda: task.state == "cancelled")
