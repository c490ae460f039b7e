"""What the host and the kernel share: the device's arrays, and a row of numbers for each run."""

from typing import Any, NamedTuple

import numpy as np
from numba import config, cuda

from evoseg_fiji.engines.rules import CUTOFF

DeviceArray = Any

# The simulator spends a Python thread on each CUDA thread. An odd span avoids bank conflicts.
THREADS, BINS_PER_THREAD = (2, 75) if config.ENABLE_CUDASIM else (256, 9)
TILE = THREADS * BINS_PER_THREAD
"""The bins that one block sums at a time."""

SNAPSHOT, OWNER, FIELDS = 8, 16, 17
"""A surfel's fields are its eight values, the eight of its snapshot, and the number of its run."""
SLOT_BYTES = 4 * (16 + 2 * FIELDS + 6) + 1
MOST_SLOTS = 2**30 - 1
"""Keeps `DeviceArrays.origins` within int32."""

BINS_PER_D0 = np.float32(1 / (CUTOFF * 1.001))

# Columns of the table of runs. The host fills these for each launch...
SOURCE, FIRST_BIN, BIN_MASK, ROW, PLANE, FIRST_CELL, WAKE, BUDGET, MOST_SURFELS = range(9)
# ...and the kernel keeps these up to date. UNCONVERGED is the last sort with such a surfel.
START, COUNT, GOING, TAKEN, WORK, UNCONVERGED, CONVERGED, COLUMNS = range(9, 17)


class DeviceArrays(NamedTuple):
    """Slots for the surfels of all runs. Only `rows` lasts from one launch to the next."""

    rows: DeviceArray
    """(2, slots, 8): surfels and snapshots as the host knows them, run after run."""
    placed: DeviceArray
    """(FIELDS, slots), sorted by run and bin."""
    moved: DeviceArray
    """The same after a move, followed by the children."""
    keys: DeviceArray
    """The bin of each of `moved`, or -1 if it is removed."""
    tickets: DeviceArray
    """The order in which the threads reached each bin, which varies between launches."""
    origins: DeviceArray
    """Twice their place before the move, plus 1 for a child: their true order in a bin."""
    members: DeviceArray
    """The origins, sorted by bin and ticket."""
    counts: DeviceArray
    firsts: DeviceArray
    """The surfels before each bin, within its tile."""
    tiles: DeviceArray
    """The surfels before each tile."""
    births: DeviceArray
    """One number: the children of this launch."""

    @classmethod
    def empty(cls, slots: int) -> "DeviceArrays":
        """There is room for as many bins as surfels."""
        floats = [(2, slots, 8), (FIELDS, slots), (FIELDS, slots)]
        integers = [slots] * 4 + [slots + 1] * 2 + [slots // TILE + 1, 1]
        return cls(
            *(cuda.device_array(shape, np.float32) for shape in floats),
            *(cuda.device_array(shape, np.int32) for shape in integers),
        )
