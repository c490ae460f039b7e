"""One cooperative kernel that takes a slice of steps for many runs, with a thread to a surfel.

A step moves the surfels and sorts them by bin, with the whole grid waiting between the stages.
The sort is stable and a run has bins of its own, so the order in which a surfel's pairs are
summed, and hence every rounding, depends on neither timing nor the other runs.
"""

from typing import Any, cast

from numba import config, cuda
from numpy import int32 as i32
from numpy import uint32 as u32

from evoseg_fiji.core.jit import Function, inline, keyed_on_sources
from evoseg_fiji.engines import rules
from evoseg_fiji.engines.cuda.layout import (
    BIN_MASK,
    BINS_PER_D0,
    BINS_PER_THREAD,
    BUDGET,
    CONVERGED,
    COUNT,
    FIRST_BIN,
    FIRST_CELL,
    GOING,
    MOST_SURFELS,
    OWNER,
    PLANE,
    ROW,
    SNAPSHOT,
    SOURCE,
    START,
    TAKEN,
    THREADS,
    TILE,
    UNCONVERGED,
    WAKE,
    WORK,
    DeviceArray,
    DeviceArrays,
)
from evoseg_fiji.engines.folding import unfolded_bin
from evoseg_fiji.engines.rules import AGE, CELL, ZERO, PairSums, Physics, Surfel

LISTED, MOST_PAIRS = 32, 96
"""The neighbours listed at a time, and in all. The latter bounds the work in a pile of surfels."""
SHARED = max(TILE + THREADS, LISTED * THREADS)


def _device(function: Function) -> Function:
    return cast(Function, cuda.jit(device=True)(function))


@inline
def _read(fields: DeviceArray, k: int, place: int) -> Surfel:
    """The eight values from field `k` on."""
    i = u32(place)
    x, y, z, cell = fields[k, i], fields[k + 1, i], fields[k + 2, i], fields[k + 3, i]
    return x, y, z, cell, fields[k + 4, i], fields[k + 5, i], fields[k + 6, i], fields[k + 7, i]


@inline
def _write(fields: DeviceArray, place: int, me: Surfel, snapshot: Surfel, owner: int) -> None:
    i = u32(place)
    for k in range(8):
        fields[k, i], fields[SNAPSHOT + k, i] = me[k], snapshot[k]
    fields[OWNER, i] = owner


@inline
def _row(row: DeviceArray) -> Surfel:
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7]


@inline
def _physics(constants: DeviceArray, run: int) -> Physics:
    c = constants[run]
    return Physics(c[0], int(c[1]), c[2], c[3], c[4], c[5], c[6], c[7], c[8])


@inline
def _first(store: DeviceArrays, key: int) -> int:
    """Where a bin begins among the placed surfels."""
    at = u32(key)
    return int(store.firsts[at] + store.tiles[at // u32(TILE)])


@_device
def _enter(
    store: DeviceArrays,
    runs: DeviceArray,
    run: int,
    sort: int,
    place: int,
    origin: int,
    me: Surfel,
    snapshot: Surfel,
) -> None:
    """Put a surfel among the moved ones, and count it into its bin."""
    home = unfolded_bin((me[0], me[1], me[2]), BINS_PER_D0, runs[run, ROW], runs[run, PLANE])
    key = runs[run, FIRST_BIN] + (home & runs[run, BIN_MASK])
    if me[AGE] > ZERO and runs[run, UNCONVERGED] != sort:
        runs[run, UNCONVERGED] = sort
    at, ticket = u32(place), cuda.atomic.add(store.counts, key, 1)
    _write(store.moved, place, me, snapshot, run)
    store.keys[at], store.origins[at], store.tickets[at] = key, origin, ticket


@_device
def _load(store: DeviceArrays, runs: DeviceArray) -> None:
    """Enter each run's rows, leaving out the gaps that ended runs left between them."""
    thread, threads = cuda.grid(1), cuda.gridsize(1)
    for run in range(len(runs)):
        start = runs[run, START]
        for i in range((thread - start) % threads, runs[run, COUNT], threads):
            source = runs[run, SOURCE] + i
            me, snapshot = _row(store.rows[0, source]), _row(store.rows[1, source])
            age = abs(me[AGE]) if runs[run, WAKE] else me[AGE]
            me = me[0], me[1], me[2], me[3], me[4], me[5], me[6], age
            _enter(store, runs, run, 0, start + i, 2 * (start + i), me, snapshot)


@_device
def _list_neighbours(
    store: DeviceArrays, runs: DeviceArray, run: int, me: Surfel, skip: int, shared: DeviceArray
) -> int:
    """Count the surfels within the cutoff, and list `LISTED` of them after the first `skip`."""
    placed, first_bin, mask = store.placed, runs[run, FIRST_BIN], runs[run, BIN_MASK]
    row, plane, count = runs[run, ROW], runs[run, PLANE], i32(runs[run, COUNT])
    end, listed = i32(runs[run, START] + count), i32(-skip)
    home = unfolded_bin((me[0], me[1], me[2]), BINS_PER_D0, row, plane)
    for dz in range(-1, 2):
        for dy in range(-1, 2):
            centre = home + dz * plane + dy * row
            low, high = (centre - 1) & mask, (centre + 1) & mask
            other = i32(_first(store, first_bin + low))
            stop = i32(_first(store, first_bin + high + 1) + (count if high < low else 0))
            while other < stop:
                at = u32(other if other < end else other - count)
                apart = placed[0, at] - me[0], placed[1, at] - me[1], placed[2, at] - me[2]
                if rules.TINY < rules.dot(apart, apart) < rules.CUTOFF_SQUARED:
                    if 0 <= listed < LISTED:
                        shared[u32(listed * THREADS + cuda.threadIdx.x)] = at
                    listed = i32(listed + 1)
                other = i32(other + 1)
    return int(listed + skip)


@_device
def _sum_pairs(
    store: DeviceArrays, runs: DeviceArray, run: int, me: Surfel, shared: DeviceArray
) -> PairSums:
    """Sum a surfel's pair forces. Listing them first keeps the threads of a warp in step."""
    sums, done, found = rules.empty_sums(me), 0, 1
    while done < found:
        found = min(_list_neighbours(store, runs, run, me, done, shared), MOST_PAIRS)
        for k in range(min(found - done, LISTED)):
            other = shared[u32(k * THREADS + cuda.threadIdx.x)]
            sums = rules.add_pair(sums, rules.pair(me, _read(store.placed, 0, other)))
        done += LISTED
    return sums


@_device
def _move(
    image: DeviceArray,
    store: DeviceArrays,
    runs: DeviceArray,
    constants: DeviceArray,
    sort: int,
    count: int,
    births: int,
    shared: DeviceArray,
) -> None:
    """Apply the rules to the `count` placed surfels. There were `births` before this step."""
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        run = int(store.placed[OWNER, i])
        me, snapshot = _read(store.placed, 0, i), _read(store.placed, SNAPSHOT, i)
        if runs[run, GOING]:
            sums = _sum_pairs(store, runs, run, me, shared)
            if rules.is_active(me, sums):
                if rules.is_removed(sums):
                    store.keys[i] = -1
                    continue
                physics = _physics(constants, run)
                if rules.splits(me, sums):
                    born = rules.child(me, sums, physics)
                    place = count + cuda.atomic.add(store.births, 0, 1) - births
                    _enter(store, runs, run, sort, place, 2 * i + 1, born, born)
                me, snapshot = rules.advance(
                    me, snapshot, sums, rules.probe(image, me, physics), physics
                )
        _enter(store, runs, run, sort, i, 2 * i, me, snapshot)


@_device
def _scan(
    values: DeviceArray, sums: DeviceArray, start: int, stop: int, before: int, shared: DeviceArray
) -> int:
    """A block replaces a tile of `values` by zeros, and `sums` by the total before each value."""
    thread = cuda.threadIdx.x
    for k in range(thread, TILE, THREADS):
        shared[k] = values[start + k] if start + k < stop else 0
    cuda.syncthreads()
    own = 0
    for k in range(thread * BINS_PER_THREAD, (thread + 1) * BINS_PER_THREAD):
        own += shared[k]
    total, gap = own, 1
    shared[TILE + thread] = total
    cuda.syncthreads()
    while gap < THREADS:
        total += shared[TILE + thread - gap] if thread >= gap else 0
        cuda.syncthreads()
        shared[TILE + thread] = total
        cuda.syncthreads()
        gap *= 2
    total += before - own
    for k in range(thread * BINS_PER_THREAD, (thread + 1) * BINS_PER_THREAD):
        shared[k], total = total, total + shared[k]
    after = before + int(shared[TILE + THREADS - 1])
    cuda.syncthreads()
    for k in range(thread, min(TILE, stop - start), THREADS):
        values[start + k] = 0
        sums[start + k] = shared[k]
    cuda.syncthreads()
    return after


@_device
def _review(store: DeviceArrays, runs: DeviceArray, sort: int) -> None:
    """Count the step that each run took, and decide whether it takes another."""
    for run in range(cuda.grid(1), len(runs), cuda.gridsize(1)):
        if runs[run, GOING]:
            runs[run, TAKEN] += 1
            runs[run, WORK] += runs[run, COUNT]
        start = _first(store, runs[run, FIRST_BIN])
        count = _first(store, runs[run, FIRST_BIN] + runs[run, BIN_MASK] + 1) - start
        converged = runs[run, UNCONVERGED] != sort
        spent = runs[run, TAKEN] == runs[run, BUDGET] or count > runs[run, MOST_SURFELS]
        runs[run, START], runs[run, COUNT] = start, count
        runs[run, CONVERGED], runs[run, GOING] = converged, not (converged or spent)


@_device
def _place(store: DeviceArrays, moved: int) -> None:
    """Copy each moved surfel to its bin, behind those of a lower origin."""
    for i in range(cuda.grid(1), moved, cuda.gridsize(1)):
        key, origin = store.keys[i], store.origins[i]
        me, snapshot = _read(store.moved, 0, i), _read(store.moved, SNAPSHOT, i)
        if key >= 0:
            owner = store.moved[OWNER, i]
            place = first = _first(store, key)
            for member in range(first, _first(store, key + 1)):
                place += store.members[u32(member)] < origin
            _write(store.placed, place, me, snapshot, owner)


def _take_steps(
    image: DeviceArray,
    store: DeviceArrays,
    runs: DeviceArray,
    constants: DeviceArray,
    alive: DeviceArray,
    steps: int,
) -> None:
    """Advance each run by its budget of at most `steps`, and flag its living cells in `alive`."""
    grid, thread, threads = cuda.cg.this_grid(), cuda.grid(1), cuda.gridsize(1)
    shared = cuda.shared.array(SHARED, i32)
    bins = runs[-1, FIRST_BIN] + runs[-1, BIN_MASK] + 1
    count, births, tiles = runs[-1, START] + runs[-1, COUNT], 0, bins // TILE + 1
    for key in range(thread, bins + 1, threads):
        store.counts[key] = 0
    if thread == 0:
        store.births[0] = 0
    grid.sync()

    for sort in range(steps + 1):
        if sort == 0:
            _load(store, runs)
        else:
            _move(image, store, runs, constants, sort, count, births, shared)
        grid.sync()
        moved, births = count + store.births[0] - births, store.births[0]
        for tile in range(cuda.blockIdx.x, tiles, cuda.gridDim.x):
            total = _scan(store.counts, store.firsts, tile * TILE, bins + 1, 0, shared)
            if cuda.threadIdx.x == 0:
                store.tiles[tile] = total
        grid.sync()
        if cuda.blockIdx.x == 0:
            total = 0
            for tile in range(0, tiles, TILE):
                total = _scan(store.tiles, store.tiles, tile, tiles, total, shared)
        grid.sync()
        _review(store, runs, sort)
        for i in range(thread, moved, threads):
            if store.keys[i] >= 0:
                store.members[_first(store, store.keys[i]) + store.tickets[i]] = store.origins[i]
        grid.sync()
        _place(store, moved)
        count = _first(store, bins)
        grid.sync()

    for i in range(thread, count, threads):
        me, snapshot = _read(store.placed, 0, i), _read(store.placed, SNAPSHOT, i)
        for k in range(8):
            store.rows[0, i, k], store.rows[1, i, k] = me[k], snapshot[k]
        alive[runs[int(store.placed[OWNER, i]), FIRST_CELL] + int(me[CELL]) - 1] = 1


# Left alone, the compiler takes so many registers that a multiprocessor holds only one block.
_TUNING = {} if config.ENABLE_CUDASIM else {"max_registers": 80}
take_steps: Any = keyed_on_sources(cuda.jit(cache=True, **_TUNING)(_take_steps))
