"""One way to run a list of items: in this process, in worker processes, or on a Dask cluster."""

import pickle
import queue
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any, Protocol, Self

from evoseg_fiji.errors import InputError
from evoseg_fiji.execution.child import POLL_SECONDS, Lost
from evoseg_fiji.execution.slots import LocalSlots, Slots

__all__ = ["Lost", "Pool", "Worker", "open_pool"]

ATTEMPTS = 3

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

    def map(self, items: Sequence[Any], poll: Poll, timeout: float | None = None) -> list[Any]:
        """The result of each item, in order."""
        results = dict(self.completed(items, poll, timeout))
        return [results[index] for index in range(len(items))]

    @abstractmethod
    def completed(
        self, items: Sequence[Any], poll: Poll, timeout: float | None = None
    ) -> Generator[tuple[int, Any], None, None]:
        """Each item's index and result, as soon as it is known."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_pool(
    factory: Callable[[], Worker], *, workers: int = 1, client: Any = None, isolate: bool = False
) -> Pool:
    """A pool of `workers` processes or, with a Dask `client`, of one on each of its workers.

    `factory` is sent to each worker once. With one worker and no client it is called here, and
    nothing is pickled or timed out, unless `isolate` asks for a process all the same.
    """
    if workers < 1:
        raise InputError(f"The number of workers must be 1 or more, not {workers}.")
    if client is not None:
        from evoseg_fiji.execution.cluster import DaskSlots

        return _SpreadPool(DaskSlots(pickle.dumps(factory), client))
    if workers > 1 or isolate:
        return _SpreadPool(LocalSlots(pickle.dumps(factory), workers))
    return _SerialPool(factory())


class _SerialPool(Pool):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def map(self, items: Sequence[Any], poll: Poll, timeout: float | None = None) -> list[Any]:
        return self._worker.run(items, poll)

    def completed(
        self, items: Sequence[Any], poll: Poll, timeout: float | None = None
    ) -> Generator[tuple[int, Any], None, None]:
        for index, item in enumerate(items):
            yield index, self._worker.run([item], poll)[0]

    def close(self) -> None:
        self._worker.close()


class _SpreadPool(Pool):
    def __init__(self, slots: Slots) -> None:
        self._slots = slots

    def completed(
        self, items: Sequence[Any], poll: Poll, timeout: float | None = None
    ) -> Generator[tuple[int, Any], None, None]:
        waiting = deque(range(len(items)))
        running: dict[Hashable, int] = {}
        losses: Counter[int] = Counter()
        replies: queue.SimpleQueue[tuple[Hashable, bytes | Lost]] = queue.SimpleQueue()
        try:
            while waiting or running:
                poll()
                for slot in self._slots.available():
                    if waiting and slot not in running:
                        running[slot] = waiting.popleft()
                        request = pickle.dumps(items[running[slot]])
                        self._slots.submit(slot, request, timeout, replies.put)
                try:
                    slot, reply = replies.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    continue
                index = running.pop(slot)
                if isinstance(reply, Lost):
                    losses[index] += 1
                    if losses[index] < ATTEMPTS:
                        waiting.appendleft(index)
                    else:
                        yield index, reply
                    continue
                result, error = pickle.loads(reply)
                if error is not None:
                    raise error
                yield index, result
        finally:
            self._slots.cancel()

    def close(self) -> None:
        self._slots.close()
