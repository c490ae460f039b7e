"""From matches between frames to tracks, and to what happens to their cells."""

from itertools import combinations

import numpy as np
import pandas as pd

from evoseg_fiji.core.model import Array
from evoseg_fiji.tissue.tracking.matching import Snapshot, match_cells

FIRM_CONTACT = 0.15
"""A contact counts once it has this share of the typical one's area, and then until it is gone."""
EXCHANGE_FRAMES = 3
"""In an exchange of neighbours, one contact is lost and one made within this many frames."""

Pair = tuple[int, int]


class Lineage:
    """Takes the frames in order, and gives each cell the label of its track."""

    def __init__(self) -> None:
        self._tracks: dict[int, list[int]] = {}
        """The parent, first frame and last frame of each label."""
        self._events: list[tuple[int, str, tuple[int, ...], tuple[int, ...]]] = []
        self._frame, self._highest = -1, 0
        self._previous: Snapshot | None = None
        self._names: dict[int, int] = {}
        self._firm: set[Pair] = set()
        self._lost: dict[Pair, int] = {}
        self._made: dict[Pair, int] = {}

    def add(self, cells: Snapshot, labels: Array, contacts: Array) -> dict[int, int]:
        """The track of each of the next frame's `labels`. The first frame keeps its own.

        `cells` may lack the tiniest of them. `contacts` has rows of two labels and their area.
        """
        self._frame += 1
        if self._previous is None:
            names = {label: self._start(0, label) for label in labels.tolist()}
        else:
            names = self._follow(self._previous, cells)
            for label in sorted(set(labels.tolist()) - names.keys()):
                names[label] = self._start(0)
                self._note("enters" if label in cells.cut else "appears", (), (names[label],))
        self._previous, self._names = cells, names
        self._find_exchanges({_pair(names[a], names[b]): area for a, b, area in contacts.tolist()})
        return names

    def tracks(self) -> pd.DataFrame:
        """One row per label: `label`, `parent` (0 for none), `first_frame`, `last_frame`."""
        rows = [(label, *rest) for label, rest in sorted(self._tracks.items())]
        return pd.DataFrame(rows, columns=["label", "parent", "first_frame", "last_frame"])

    def events(self) -> pd.DataFrame:
        """One row per event: `frame`, `event`, and the labels that it concerns before and after."""
        rows = [
            (t, kind, *(" ".join(map(str, s)) for s in sides)) for t, kind, *sides in self._events
        ]
        return pd.DataFrame(rows, columns=["frame", "event", "labels_before", "labels_after"])

    def _follow(self, before: Snapshot, cells: Snapshot) -> dict[int, int]:
        names, ended = {}, set(self._names.values())
        for rows, later in match_cells(before, cells)[0]:
            # Cells do not fuse: where two became one, the larger goes on.
            track = self._names[before.labels[max(rows, key=lambda row: before.volumes[row])]]
            ended.remove(track)
            found = sorted(cells.labels[list(later)].tolist())
            if len(found) == 1:
                names[found[0]], self._tracks[track][2] = track, self._frame
            else:
                names |= {label: self._start(track) for label in found}
                self._note("division", (track,), tuple(names[label] for label in found))
        cut = {self._names.get(label) for label in before.cut.tolist()}
        for track in sorted(ended):
            self._note("leaves" if track in cut else "vanishes", (track,), ())
        return names

    def _start(self, parent: int, label: int = 0) -> int:
        label = label or self._highest + 1
        self._tracks[label] = [parent, self._frame, self._frame]
        self._highest = max(self._highest, label)
        return label

    def _note(self, kind: str, before: tuple[int, ...], after: tuple[int, ...]) -> None:
        self._events.append((self._frame, kind, before, after))

    def _find_exchanges(self, areas: dict[Pair, float]) -> None:
        """Two cells have parted, and two others that touch both have met: a T1 transition."""
        now, least = self._frame, FIRM_CONTACT * np.median([*areas.values()] or 0)
        firm = {pair for pair, area in areas.items() if area >= least or pair in self._firm}
        for recent, pairs in ((self._lost, self._firm - firm), (self._made, firm - self._firm)):
            for pair in pairs:
                if all(self._tracks[cell][1] < now == self._tracks[cell][2] for cell in pair):
                    recent[pair] = now
        self._firm, since = firm, now - EXCHANGE_FRAMES
        self._lost = {p: t for p, t in self._lost.items() if t > since and p not in areas}
        self._made = {p: t for p, t in self._made.items() if t > since and p in firm}

        neighbours: dict[int, set[int]] = {cell: set() for cell in self._names.values()}
        for one, other in areas:
            neighbours[one].add(other)
            neighbours[other].add(one)
        for parted in sorted(self._lost):
            common = neighbours.get(parted[0], set()) & neighbours.get(parted[1], set())
            if met := next((p for p in combinations(sorted(common), 2) if p in self._made), None):
                self._note("exchange", parted, met)
                del self._lost[parted], self._made[met]


def _pair(one: int, other: int) -> Pair:
    return min(one, other), max(one, other)
