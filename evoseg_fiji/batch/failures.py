"""Any exception as a sentence for the user."""

import errno
import os
import traceback

from evoseg_fiji.core.errors import EvosegError
from evoseg_fiji.core.options import option


def explain(error: Exception) -> str:
    """The cause and the fix. With $EVOSEG_DEBUG set, the traceback is printed too."""
    if os.environ.get("EVOSEG_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, EvosegError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"There is not enough memory. Use fewer {option('workers')}, or crop the image."
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return "The disk is full. Free some space and run the same command again to go on."
        place = f": {error.filename}" if error.filename else ""
        return f"A file could not be read or written ({error.strerror or error}{place})."
    return (
        f"This is a fault in evoseg ({type(error).__name__}: {error}). Please report it, with the "
        "traceback that EVOSEG_DEBUG=1 prints."
    )
