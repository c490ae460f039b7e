"""Work on threads that the caller can cancel."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(
    function: Callable[[Item, Callable[[], None]], Result],
    items: Sequence[Item],
    poll: Callable[[], None],
    threads: int,
) -> list[Result]:
    """`function(item, poll)` for each item, in order.

    `poll` itself runs only on the caller's thread. Once it or an item raises, the stand-in that
    the other items were given raises too, and the first error is passed on.
    """
    if threads == 1 or len(items) <= 1:
        return [function(item, poll) for item in items]
    cancelled = threading.Event()

    def check() -> None:
        if cancelled.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(function, item, check) for item in items]
        pending = set(futures)
        while pending:
            poll()
            done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
