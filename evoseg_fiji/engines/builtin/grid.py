"""The grid of bins from which Verlet lists are built.

The grid holds a reference position for each surfel, which the surfel stays within `HALF_SKIN` of.
So its neighbours are among the surfels whose references are within `LIST_RADIUS` of its own, and
the list of those holds for many steps.
"""

from typing import Any, NamedTuple

import numpy as np

from evoseg_fiji.core.jit import inline, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines.builtin.lanes import WIDTH, bits, differs
from evoseg_fiji.engines.builtin.memory import append, fill, load
from evoseg_fiji.engines.builtin.store import LIST_SIZE, NOWHERE, PLACE, aligned, point, signed
from evoseg_fiji.engines.elementwise import Flag
from evoseg_fiji.engines.folding import Bins, unfolded_bin
from evoseg_fiji.engines.rules import CUTOFF, Vector, dot

HALF_SKIN = 0.1
LIST_RADIUS = CUTOFF + 2 * HALF_SKIN + 0.001
LIST_RADIUS_SQUARED = np.float32(LIST_RADIUS**2)
BINS_PER_D0 = 1 / (2 * LIST_RADIUS * 1.001)

MOST_LISTED = 128
"""Far more than fit around a surfel that is not about to be removed."""
STRIDE = MOST_LISTED + LIST_SIZE + 2 * WIDTH
"""The room that a search needs for one list."""

FIRST_TILE, TILES, MEMBERS = range(3)
TILE_SIZE = 4 * WIDTH


class Grid(NamedTuple):
    bins: Array
    """For each bin: the first of its tiles, their number, and the number of references in them."""
    tiles: Array
    """(tiles, 4, 8) float32: the x, y, z and slot (as uint32) of eight references."""
    used: Array
    """One number: the tiles given out. A bin that outgrows its tiles gets twice as many."""
    row: int
    plane: int

    @classmethod
    def holding(cls, surfels: int) -> "Grid":
        """An empty grid with enough tiles for any arrangement of so many surfels."""
        size, row, plane = Bins.holding(surfels // 4)
        tiles = aligned((surfels + 64, 4, WIDTH), np.float32)
        return cls(np.zeros((size, 3), np.uint32), tiles, np.zeros(1, np.int64), row, plane)


@inline
def bin_of(grid: Grid, reference: Vector) -> Any:
    return np.uint64(
        unfolded_bin(reference, BINS_PER_D0, grid.row, grid.plane) & (len(grid.bins) - 1)
    )


@inline
def _entry(grid: Grid, home: int, place: int) -> tuple[Any, Any]:
    """The tile and lane of a place in a bin."""
    return np.uint64(grid.bins[home, FIRST_TILE] + (place >> 3)), np.uint64(place & 7)


@routine
def update_bin(grid: Grid, home: int, references: Array, slot: int) -> None:
    """Copy a reference to its place in bin `home`."""
    tile, lane = _entry(grid, home, signed(references[slot, PLACE]))
    for axis in range(3):
        grid.tiles[tile, axis, lane] = references[slot, axis]
    grid.tiles[tile, 3, lane] = np.uint32(slot).view(np.float32)


@routine
def add_to_bin(grid: Grid, references: Array, slot: int) -> bool:
    """Add a reference to its bin. Returns False if the tiles have run out."""
    home = bin_of(grid, point(references, slot, 0))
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
    references[slot, PLACE], grid.bins[home, MEMBERS] = members, members + 1
    update_bin(grid, home, references, slot)
    return True


@routine
def remove_from_bin(grid: Grid, home: int, references: Array, slot: int) -> None:
    """Take a reference out of bin `home`. The bin's last one fills the gap."""
    grid.bins[home, MEMBERS] -= 1
    tile, lane = _entry(grid, home, signed(grid.bins[home, MEMBERS]))
    gap_tile, gap_lane = _entry(grid, home, signed(references[slot, PLACE]))
    references[np.float32(grid.tiles[tile, 3, lane]).view(np.uint32), PLACE] = references[
        slot, PLACE
    ]
    for axis in range(4):
        grid.tiles[gap_tile, axis, gap_lane] = grid.tiles[tile, axis, lane]
    grid.tiles[tile, 0, lane] = NOWHERE


@inline
def is_listed(references: Any, reference: Vector) -> Flag:
    apart = (
        references[0] - reference[0],
        references[1] - reference[1],
        references[2] - reference[2],
    )
    return dot(apart, apart) < LIST_RADIUS_SQUARED


@routine
def search(
    grid: Grid, references: Array, slot: int, visits: Array, hits: Array, lists: Array, start: int
) -> int:
    """List from `lists[start]` the others within `LIST_RADIUS`, and return how many.

    `LIST_SIZE` copies of the own slot follow them. The tiles of the eight nearest bins are first
    gathered in `visits`, as one loop over them all spares the branch predictor.
    """
    x, y, z = own = point(references, slot, 0)
    lowest = x - LIST_RADIUS, y - LIST_RADIUS, z - LIST_RADIUS
    corner, count = unfolded_bin(lowest, BINS_PER_D0, grid.row, grid.plane), 0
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
        hits[np.uint64(visit)] = bits(is_listed(tile, own) & differs(tile[3], slot))
    end = start
    for visit in range(count):
        slots = load(grid.tiles, TILE_SIZE * visits[np.uint64(visit)], 4)[3]
        end = append(lists, end, slots, hits[np.uint64(visit)])
        if end >= start + MOST_LISTED:
            break
    for padding in range(0, LIST_SIZE, WIDTH):
        fill(lists, end + padding, slot, 0)
    return end - start
