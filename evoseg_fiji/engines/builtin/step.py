"""The steps of a run, with the same result on any number of threads.

In each of a step's three stages, what a thread does for one surfel does not depend on what the
others have done so far. Whoever finishes a stage opens the next.
"""

from evoseg_fiji.core.jit import kernel, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin import sharing
from evoseg_fiji.engines.builtin.bench import Bench
from evoseg_fiji.engines.builtin.grid import Grid
from evoseg_fiji.engines.builtin.lists import alert_span, anchor_span
from evoseg_fiji.engines.builtin.memory import FLAG_SPAN
from evoseg_fiji.engines.builtin.move import move_span
from evoseg_fiji.engines.builtin.slots import enrol
from evoseg_fiji.engines.builtin.store import Store
from evoseg_fiji.engines.rules import Physics

# Places in `state`. RESTLESS is the last step that left a restless surfel.
STAGE, SIDE, COUNT, STEPS, LAST_STEP, MOST_SURFELS, PATIENCE = range(7)
RESTLESS, STATE_SIZE = sharing.LINE, 2 * sharing.LINE
ALERT, MOVE, ANCHOR = range(3)
LEAST_SPANS = (16, 3, 64)
"""What is worth a claim, in each stage."""


@routine
def _finish_step(store: Store, grid: Grid, state: Array, bench: Bench) -> bool:
    """Tell whether another step follows."""
    change, state[PATIENCE] = enrol(store, grid, bench.queue, state[PATIENCE])
    state[SIDE] = 1 - state[SIDE]
    state[COUNT] += change
    state[STEPS] += 1
    going = state[STEPS] < state[LAST_STEP] and state[RESTLESS] == state[STEPS]
    return bool(going and state[COUNT] <= state[MOST_SURFELS] and state[PATIENCE] > 0)


@kernel
def work(
    image: Array,
    store: Store,
    grid: Grid,
    physics: Physics,
    state: Array,
    board: Array,
    bench: Bench,
    thread: int,
) -> None:
    """Take steps until the last one, convergence, too many surfels, or a store too full."""
    done = 0
    while not sharing.is_closed(board):
        first, end = sharing.claim(board, thread, LEAST_SPANS[state[STAGE]])
        if first < end:
            start, stop, side = first * FLAG_SPAN, end * FLAG_SPAN, state[SIDE]
            if state[STAGE] == ALERT:
                alert_span(store, grid, bench, start, stop)
            elif state[STAGE] == ANCHOR:
                anchor_span(store, grid, bench, 1 - side, start, stop)
            elif move_span(image, store, grid, physics, bench, side, start, stop):
                state[RESTLESS] = state[STEPS] + 1
            done += end - first
        elif done:
            if sharing.hand_in(board, done):
                state[STAGE] = (state[STAGE] + 1) % 3
                if state[STAGE] != ALERT or _finish_step(store, grid, state, bench):
                    sharing.open_stage(board)
                else:
                    sharing.close(board)
            done = 0
