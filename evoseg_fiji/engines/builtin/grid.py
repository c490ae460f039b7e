"""The anchors, kept in the bins of a grid, and the search for those near one of them.

Each surfel stays within `LEASH` of its anchor. So its neighbours are among the surfels whose
anchors are within `SPAN` of its own, and the list of these lasts for many steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from evoseg_fiji.core.jit import inline, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.lanes import WIDTH, bits, differs
from evoseg_fiji.engines.builtin.memory import append, fill, load
from evoseg_fiji.engines.builtin.store import KEPT, NOWHERE, PLACE, aligned, point, signed
from evoseg_fiji.engines.elementwise import Flag
from evoseg_fiji.engines.folding import Bins
from evoseg_fiji.engines.rules import REACH, Vector, dot

LEASH = 0.1
SPAN = REACH + 2 * LEASH + 0.001
SPAN_SQUARED = np.float32(SPAN**2)
BINS_PER_D0 = 1 / (2 * SPAN * 1.001)

MOST_LISTED = 128
"""Far more than fit around a surfel that is not about to be removed."""
LINE = MOST_LISTED + KEPT + 2 * WIDTH
"""The room that a search needs for its list."""

FIRST_TILE, TILES, MEMBERS = range(3)
TILE_SIZE = 4 * WIDTH


class Grid(NamedTuple):
    bins: Array
    """For each bin: the first of its tiles, their number, and the number of anchors in them."""
    tiles: Array
    """(tiles, 4, 8) float32: the x, y, z and slot (as uint32) of eight anchors."""
    used: Array
    """One number: the tiles given out. A bin that outgrows its tiles gets twice as many."""
    row: int
    plane: int

    @classmethod
    def holding(cls, surfels: int) -> "Grid":
        """The tiles suffice however the surfels lie."""
        size, row, plane = Bins.holding(surfels // 4)
        tiles = aligned((surfels + 64, 4, WIDTH), np.float32)
        return cls(np.zeros((size, 3), np.uint32), tiles, np.zeros(1, np.int64), row, plane)


@inline
def _unfolded_bin(grid: Grid, x: float, y: float, z: float) -> int:
    i, j, k = math.floor(z * BINS_PER_D0), math.floor(y * BINS_PER_D0), math.floor(x * BINS_PER_D0)
    return i * grid.plane + j * grid.row + k


@inline
def bin_of(grid: Grid, anchor: Vector) -> Any:
    x, y, z = anchor
    return np.uint64(_unfolded_bin(grid, x, y, z) & (len(grid.bins) - 1))


@inline
def _entry(grid: Grid, home: int, place: int) -> tuple[Any, Any]:
    """The tile and lane of a place in a bin."""
    return np.uint64(grid.bins[home, FIRST_TILE] + (place >> 3)), np.uint64(place & 7)


@routine
def update(grid: Grid, home: int, anchors: Array, slot: int) -> None:
    """Copy an anchor to its place in bin `home`."""
    tile, lane = _entry(grid, home, signed(anchors[slot, PLACE]))
    for axis in range(3):
        grid.tiles[tile, axis, lane] = anchors[slot, axis]
    grid.tiles[tile, 3, lane] = np.uint32(slot).view(np.float32)


@routine
def enter(grid: Grid, anchors: Array, slot: int) -> bool:
    """Add an anchor to its bin, unless the tiles have run out."""
    home = bin_of(grid, point(anchors, slot, 0))
    first, tiles = signed(grid.bins[home, FIRST_TILE]), signed(grid.bins[home, TILES])
    members = signed(grid.bins[home, MEMBERS])
    if members == tiles * WIDTH:
        fresh, more = grid.used[0], max(2 * tiles, 1)
        if fresh + more > len(grid.tiles):
            return False
        for k in range(more):
            for axis in range(4):
                for lane in range(WIDTH):
                    kept = grid.tiles[first + k, axis, lane] if k < tiles else NOWHERE
                    grid.tiles[fresh + k, axis, lane] = kept
        grid.bins[home, FIRST_TILE], grid.bins[home, TILES] = fresh, more
        grid.used[0] += more
    anchors[slot, PLACE], grid.bins[home, MEMBERS] = members, members + 1
    update(grid, home, anchors, slot)
    return True


@routine
def leave(grid: Grid, home: int, anchors: Array, slot: int) -> None:
    """Take an anchor out of bin `home`. The bin's last one fills the gap."""
    grid.bins[home, MEMBERS] -= 1
    tile, lane = _entry(grid, home, signed(grid.bins[home, MEMBERS]))
    gap_tile, gap_lane = _entry(grid, home, signed(anchors[slot, PLACE]))
    anchors[np.float32(grid.tiles[tile, 3, lane]).view(np.uint32), PLACE] = anchors[slot, PLACE]
    for axis in range(4):
        grid.tiles[gap_tile, axis, gap_lane] = grid.tiles[tile, axis, lane]
    grid.tiles[tile, 0, lane] = NOWHERE


@inline
def in_span(anchors: Any, anchor: Vector) -> Flag:
    apart = (anchors[0] - anchor[0], anchors[1] - anchor[1], anchors[2] - anchor[2])
    return dot(apart, apart) < SPAN_SQUARED


@routine
def search(
    grid: Grid, anchors: Array, slot: int, visits: Array, hits: Array, lines: Array, start: int
) -> int:
    """List from `lines[start]` the others whose anchors are in span, and return how many.

    `KEPT` copies of the own slot follow them. The tiles of the eight nearest bins are first
    gathered in `visits`, as one loop over them all spares the branch predictor.
    """
    x, y, z = own = point(anchors, slot, 0)
    corner, count = _unfolded_bin(grid, x - SPAN, y - SPAN, z - SPAN), 0
    for k in range(8):
        unfolded = corner + (k >> 2) * grid.plane + (k >> 1 & 1) * grid.row + (k & 1)
        home = np.uint64(unfolded & (len(grid.bins) - 1))
        first, tiles = grid.bins[home, FIRST_TILE], (signed(grid.bins[home, MEMBERS]) + 7) >> 3
        fill(visits, count, first, 1)
        done = WIDTH
        while done < tiles:
            fill(visits, count + done, first + done, 1)
            done += WIDTH
        count += tiles
    for visit in range(count):
        tile = load(grid.tiles, TILE_SIZE * visits[np.uint64(visit)], 4)
        hits[np.uint64(visit)] = bits(in_span(tile, own) & differs(tile[3], slot))
    end = start
    for visit in range(count):
        slots = load(grid.tiles, TILE_SIZE * visits[np.uint64(visit)], 4)[3]
        end = append(lines, end, slots, hits[np.uint64(visit)])
        if end >= start + MOST_LISTED:
            break
    for padding in range(0, KEPT, WIDTH):
        fill(lines, end + padding, slot, 0)
    return end - start
