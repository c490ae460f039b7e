"""One way to run a list of items: in this process, in worker processes, or on a Dask cluster."""

import pickle
import queue
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol, Self

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.executor.child import POLL_SECONDS, Lost
from evoseg_fiji.core.executor.cluster import DaskSlots
from evoseg_fiji.core.executor.slots import LocalSlots, Slots

__all__ = ["Lost", "Pool", "SpreadPool", "Worker", "open_pool"]

ATTEMPTS = 3
WIND_DOWN_SECONDS = 60.0

Poll = Callable[[], None]


class Worker(Protocol):
    """What a pool's factory returns."""

    def run(self, items: Sequence[Any], poll: Poll) -> list[Any]: ...

    def close(self) -> None: ...


class Pool(ABC):
    """Runs items on workers. `poll` is called on the caller's thread, and cancels by raising.

    A worker that dies, or spends more than `timeout` seconds on an item, is replaced. An item to
    which that happens `ATTEMPTS` times yields `Lost`. A worker's exception is raised here. The pool
    stays usable after a cancel or an exception.
    """

    @abstractmethod
    def map(self, items: Sequence[Any], poll: Poll, timeout: float | None = None) -> list[Any]:
        """The result of each item, in order."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_pool(factory: Callable[[], Worker], *, workers: int = 1, client: Any = None) -> Pool:
    """A pool of `workers` processes or, with a Dask `client`, of one on each of its workers.

    `factory` is sent to each worker once. With one worker and no client it is called here, and
    nothing is pickled or timed out.
    """
    if workers < 1:
        raise InputError(f"The number of workers must be 1 or more, not {workers}.")
    if workers == 1 and client is None:
        return _SerialPool(factory())
    return SpreadPool(factory, workers=workers, client=client)


class _SerialPool(Pool):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def map(self, items: Sequence[Any], poll: Poll, timeout: float | None = None) -> list[Any]:
        return self._worker.run(items, poll)

    def close(self) -> None:
        self._worker.close()


class SpreadPool(Pool):
    """A pool whose workers are other processes."""

    def __init__(self, factory: Callable[[], Worker], *, workers: int, client: Any = None) -> None:
        pickled = pickle.dumps(factory)
        self._slots: Slots = (
            LocalSlots(pickled, workers) if client is None else DaskSlots(pickled, client)
        )

    def map(self, items: Sequence[Any], poll: Poll, timeout: float | None = None) -> list[Any]:
        results = dict(self.completed(items, poll, timeout))
        return [results[index] for index in range(len(items))]

    def completed(
        self,
        items: Sequence[Any],
        poll: Poll,
        timeout: float | None = None,
        wind_down: Callable[[], None] | None = None,
    ) -> Iterator[tuple[int, Any]]:
        """Each item's index and result, as soon as it is known.

        With `wind_down`, a first KeyboardInterrupt calls it and is raised only after the items in
        progress have been yielded, or `WIND_DOWN_SECONDS` have passed.
        """
        work = _Work(self._slots, items, timeout)
        try:
            while work.waiting or work.running:
                poll()
                work.hand_out()
                yield from work.collect()
        except KeyboardInterrupt:
            if wind_down is not None:
                wind_down()
                deadline = time.monotonic() + WIND_DOWN_SECONDS
                while work.running and time.monotonic() < deadline:
                    yield from work.collect()
            raise
        finally:
            self._slots.cancel()

    def close(self) -> None:
        self._slots.close()


class _Work:
    """Where each item of one call stands."""

    def __init__(self, slots: Slots, items: Sequence[Any], timeout: float | None) -> None:
        self.waiting = deque(range(len(items)))
        self.running: dict[Hashable, int] = {}
        self._slots, self._items, self._timeout = slots, items, timeout
        self._lost_in: defaultdict[int, list[Hashable]] = defaultdict(list)
        self._replies: queue.SimpleQueue[tuple[Hashable, bytes | Lost]] = queue.SimpleQueue()

    def hand_out(self) -> None:
        """A lost item goes to another slot if it can, so one broken machine cannot lose it."""
        slots = self._slots.available()
        for slot in slots:
            if slot in self.running:
                continue
            for index in self.waiting:
                tried = self._lost_in[index]
                if slot not in tried or set(tried).issuperset(slots):
                    self.waiting.remove(index)
                    self.running[slot] = index
                    request = pickle.dumps(self._items[index])
                    self._slots.submit(slot, request, self._timeout, self._replies.put)
                    break

    def collect(self) -> Iterator[tuple[int, Any]]:
        """Wait a moment for a reply, and yield it if it is final."""
        try:
            slot, reply = self._replies.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return
        index = self.running.pop(slot)
        if isinstance(reply, Lost):
            self._lost_in[index].append(slot)
            if len(self._lost_in[index]) < ATTEMPTS:
                self.waiting.appendleft(index)
            else:
                yield index, reply
            return
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        yield index, result
