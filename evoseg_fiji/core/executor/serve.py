"""The main program of a worker process. Requests come on standard input, as pickles."""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any, BinaryIO


def main() -> None:
    """Build a worker from the first request, then run each further one, until told to close."""
    # Whatever Python or Java prints must not get among the replies.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()

    worker: Any = None
    while (request := requests.get()) is not None:
        try:
            if worker is None:
                worker, result = pickle.loads(request)(), None
            else:
                (result,) = worker.run([pickle.loads(request)], lambda: None)
            reply = pickle.dumps((result, None))
        except Exception as error:
            reply = _pickled_failure(error)
        pickle.dump(reply, outgoing)
        outgoing.flush()
    if worker is not None:
        worker.close()
    sys.stdout.flush()
    os._exit(0)  # A JVM's threads would keep the process alive.


def _listen(incoming: BinaryIO, requests: "queue.SimpleQueue[bytes | None]") -> None:
    """Pass requests on. The pipe closes however the parent ends, so no worker outlives it."""
    try:
        while True:
            requests.put(pickle.load(incoming))
    finally:
        os._exit(1)


def _pickled_failure(error: Exception) -> bytes:
    trace = "".join(traceback.format_exception(error))
    try:
        error.add_note(f"In the worker:\n{trace}")
        reply = pickle.dumps((None, error))
        pickle.loads(reply)
    except Exception:  # Java's exceptions, for one, cannot leave their process.
        reply = pickle.dumps((None, RuntimeError(trace)))
    return reply


if __name__ == "__main__":
    main()
