"""The time step, with the same result on any number of threads.

A step has three stages: update the lists, move the surfels, and recentre their references. Within
a stage no surfel's outcome depends on another's. The thread that completes a stage's last chunk
starts the next stage, and after the third it first applies the splits and removals on its own.
"""

from evoseg_fiji.core.jit import kernel, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin import sharing
from evoseg_fiji.engines.builtin.grid import Grid
from evoseg_fiji.engines.builtin.lists import recentre, update_lists
from evoseg_fiji.engines.builtin.memory import CHUNK
from evoseg_fiji.engines.builtin.move import move_surfels
from evoseg_fiji.engines.builtin.scratch import Scratch
from evoseg_fiji.engines.builtin.slots import apply_flags
from evoseg_fiji.engines.builtin.store import Store
from evoseg_fiji.engines.rules import Physics

# Places in `state`. UNCONVERGED is the last step that left such a surfel.
STAGE, BUFFER, COUNT, STEPS, LAST_STEP, MOST_SURFELS, SCAN_BUDGET = range(7)
UNCONVERGED, STATE_SIZE = sharing.CACHE_LINE, 2 * sharing.CACHE_LINE
LISTS, MOVE, RECENTRE = range(3)
FEWEST_CHUNKS = (16, 3, 64)
"""A thread claims at least so many chunks at a time, in each stage."""


@routine
def _finish_step(store: Store, grid: Grid, state: Array, scratch: Scratch) -> bool:
    """Apply the flags, swap the buffers, and tell whether another step follows."""
    change, state[SCAN_BUDGET] = apply_flags(store, grid, scratch.queue, state[SCAN_BUDGET])
    state[BUFFER] = 1 - state[BUFFER]
    state[COUNT] += change
    state[STEPS] += 1
    going = state[STEPS] < state[LAST_STEP] and state[UNCONVERGED] == state[STEPS]
    return bool(going and state[COUNT] <= state[MOST_SURFELS] and state[SCAN_BUDGET] > 0)


@kernel
def work(
    image: Array,
    store: Store,
    grid: Grid,
    physics: Physics,
    state: Array,
    counters: Array,
    scratch: Scratch,
    thread: int,
) -> None:
    """Take steps until the last one, convergence, too many surfels, or a store too full."""
    done = 0
    while not sharing.is_closed(counters):
        first, end = sharing.claim(counters, thread, FEWEST_CHUNKS[state[STAGE]])
        if first < end:
            start, stop, buffer = first * CHUNK, end * CHUNK, state[BUFFER]
            if state[STAGE] == LISTS:
                update_lists(store, grid, scratch, start, stop)
            elif state[STAGE] == RECENTRE:
                recentre(store, grid, scratch, 1 - buffer, start, stop)
            elif move_surfels(image, store, grid, physics, scratch, buffer, start, stop):
                state[UNCONVERGED] = state[STEPS] + 1
            done += end - first
        elif done:
            if sharing.report_done(counters, done):
                state[STAGE] = (state[STAGE] + 1) % 3
                if state[STAGE] != LISTS or _finish_step(store, grid, state, scratch):
                    sharing.open_stage(counters)
                else:
                    sharing.close(counters)
            done = 0
