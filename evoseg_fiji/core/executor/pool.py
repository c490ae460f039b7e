"""One way to run a list of items: in this process, in worker processes, or on a Dask cluster."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Protocol, Self

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.executor.cluster import DaskSlots
from evoseg_fiji.core.executor.process import POLL_SECONDS, Lost, WorkerProcess
from evoseg_fiji.core.executor.resources import usable_cpus

__all__ = ["Lost", "SpreadPool", "Worker", "open_pool"]

ATTEMPTS, WIND_DOWN_SECONDS, MOST_SLOTS = 3, 60.0, 4096


class Worker(Protocol):
    """What a pool's factory returns."""

    def run(self, items: Sequence[Any], poll: Callable[[], Any]) -> list[Any]: ...

    def close(self) -> None: ...


def open_pool(
    factory: Callable[[], Worker], *, workers: int = 1, client: Any = None
) -> "SerialPool | SpreadPool":
    """A pool of `workers` processes or, with a Dask `client`, of one on each of its workers.

    `factory` is sent to each worker once. With one worker and no client it is called here, and
    nothing is pickled or timed out.
    """
    if workers < 1:
        raise InputError(f"The number of workers must be 1 or more, not {workers}.")
    if workers == 1 and client is None:
        return SerialPool(factory())
    return SpreadPool(factory, workers=workers, client=client)


class Pool:
    close: Callable[[], None]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class SerialPool(Pool):
    def __init__(self, worker: Worker) -> None:
        self._worker, self.close = worker, worker.close

    def map(
        self, items: Sequence[Any], poll: Callable[[], Any], timeout: float | None = None
    ) -> list[Any]:
        return self._worker.run(items, poll)


class LocalSlots:
    """Processes on this machine, which share its CPUs. A slot runs one item at a time."""

    call = staticmethod(WorkerProcess.call)

    def __init__(self, pickled_factory: bytes, workers: int) -> None:
        share, spare = divmod(usable_cpus(), workers)
        threads = [max(1, share + (k < spare)) for k in range(workers)]
        self._processes = [WorkerProcess(pickled_factory, count) for count in threads]

    def available(self) -> list[WorkerProcess]:
        return self._processes

    def close(self) -> None:
        for process in self._processes:
            process.close()


class SpreadPool(Pool):
    """Runs items in other processes. `poll` runs on the caller's thread, and cancels by raising.

    A worker that dies, or spends more than `timeout` seconds on an item, is replaced. An item to
    which that happens `ATTEMPTS` times yields `Lost`. A worker's exception is raised here. The pool
    stays usable after a cancel or an exception.
    """

    def __init__(self, factory: Callable[[], Worker], *, workers: int, client: Any = None) -> None:
        pickled = pickle.dumps(factory)
        self._slots: Any = DaskSlots(pickled, client) if client else LocalSlots(pickled, workers)
        self.close = self._slots.close

    def map(
        self, items: Sequence[Any], poll: Callable[[], Any], timeout: float | None = None
    ) -> list[Any]:
        """The result of each item, in order."""
        results = dict(self.completed(items, poll, timeout))
        return [results[index] for index in range(len(items))]

    def completed(
        self,
        items: Sequence[Any],
        poll: Callable[[], Any],
        timeout: float | None = None,
        wind_down: Callable[[], None] | None = None,
    ) -> Iterator[tuple[int, Any]]:
        """Each item's index and result, as soon as it is known.

        With `wind_down`, a first KeyboardInterrupt calls it and is raised only after the items in
        progress have been yielded, or `WIND_DOWN_SECONDS` have passed.
        """
        waiting, lost_on = list(range(len(items))), defaultdict[int, list[Any]](list)
        running: dict[Future[Any], tuple[Any, int]] = {}
        threads, cancelled = ThreadPoolExecutor(MOST_SLOTS), threading.Event()

        def submit() -> None:
            """A lost item goes to another slot if it can, so one broken machine cannot lose it."""
            slots, busy = self._slots.available(), {slot for slot, _ in running.values()}
            for slot in (slot for slot in slots if slot not in busy):
                for index in waiting:
                    if slot not in lost_on[index] or set(lost_on[index]).issuperset(slots):
                        waiting.remove(index)
                        task = slot, pickle.dumps(items[index]), timeout, cancelled.is_set
                        running[threads.submit(self._slots.call, *task)] = slot, index
                        break

        def collect() -> Iterator[tuple[int, Any]]:
            # With no slot yet, waiting on a future that never ends keeps this from spinning.
            for future in wait(running or [Future()], POLL_SECONDS, FIRST_COMPLETED).done:
                (slot, index), reply = running.pop(future), future.result()
                if not isinstance(reply, Lost):
                    yield index, pickle.loads(reply)
                elif len(lost_on[index]) + 1 < ATTEMPTS:
                    lost_on[index].append(slot)
                    waiting.insert(0, index)
                else:
                    yield index, reply

        try:
            while waiting or running:
                poll()
                submit()
                yield from collect()
        except KeyboardInterrupt:
            if wind_down is not None:
                wind_down()
                deadline = time.monotonic() + WIND_DOWN_SECONDS
                while running and time.monotonic() < deadline:
                    yield from collect()
            raise
        finally:
            cancelled.set()
            threads.shutdown()
