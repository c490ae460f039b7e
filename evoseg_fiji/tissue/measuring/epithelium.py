"""How the cells of a single-layer epithelium are packed on its apical and basal sides."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from evoseg_fiji.tissue.measuring.walls import EDGE, LUMEN, OUTSIDE, Walls

Neighbours = dict[int, set[int]]

SHARE_IF_GIVEN, SHARE_IF_FOUND = 0.5, 0.8
"""The least share of the cells that must reach from the lumen to the outside. A lumen that was
found needs more, as the holes left by a few lost cells touch half the cells of a small embryo."""
VERTEX_EDGES = 2
"""Cells whose junction has no more voxel edges than this on either side are at a point where four
meet. The voxel grid cannot show such a point without making two of them touch."""


@dataclass(frozen=True)
class Epithelium:
    """Neighbours along the lumen and along the outside, for every cell."""

    apical: Neighbours
    basal: Neighbours
    spanning: set[int]
    """The cells that touch both sides."""
    interior: set[int]
    """Those of them with a whole ring of neighbours: not at the image's edge or the tissue's."""

    def transitions(self, cell: int) -> int:
        """The number of neighbours on one side only."""
        return len(self.apical[cell] ^ self.basal[cell])

    def scutoids(self) -> set[int]:
        """The cells in groups of four in which two meet only apically and two only basally."""
        touching = {cell: self.apical[cell] | self.basal[cell] for cell in self.apical}
        found: set[int] = set()
        for a in self.apical:
            for b in self.apical[a] - self.basal[a]:
                for c, d in combinations(touching[a] & touching[b], 2):
                    if d in self.basal[c] - self.apical[c]:
                        found |= {a, b, c, d}
        return found

    def summary(self) -> dict[str, Any]:
        """Figures for the tissue, from its interior cells; None where there are none."""
        cells = self.interior
        transitions = [self.transitions(cell) for cell in cells]
        return {
            "interior_cells": len(cells),
            "scutoid_share": len(self.scutoids() & cells) / len(cells) if cells else None,
            "mean_transitions": float(np.mean(transitions)) if cells else None,
            "apical_polygons": _polygons(self.apical, cells),
            "basal_polygons": _polygons(self.basal, cells),
        }


def why_no_layer(walls: dict[int, Walls], lumen_given: bool) -> str | None:
    """Why the tissue is not a single layer around a lumen, or None if it is one."""
    spanning = _spanning(walls)
    # A cell that the image's edge cuts may have its missing side beyond the edge.
    judged = sum(cell in spanning or EDGE not in wall.areas for cell, wall in walls.items())
    if not any(LUMEN in wall.areas for wall in walls.values()):
        return "no cell touches a lumen"
    share = SHARE_IF_GIVEN if lumen_given else SHARE_IF_FOUND
    if len(spanning) < max(share * judged, 0.3 * len(walls)):
        return f"only {len(spanning)} of {len(walls)} cells reach from a lumen to the outside"
    return None


def describe_layer(walls: dict[int, Walls], rim: set[int]) -> Epithelium:
    apical, basal = {}, {}
    for cell, wall in walls.items():
        junctions = [*wall.apical.items(), *wall.basal.items()]
        real = {neighbour for neighbour, edges in junctions if edges > VERTEX_EDGES}
        apical[cell], basal[cell] = real.intersection(wall.apical), real.intersection(wall.basal)
    spanning = _spanning(walls)
    interior = {cell for cell in spanning - rim if EDGE not in walls[cell].areas}
    return Epithelium(apical, basal, spanning, interior)


def _spanning(walls: dict[int, Walls]) -> set[int]:
    return {cell for cell, wall in walls.items() if {LUMEN, OUTSIDE} <= wall.areas.keys()}


def _polygons(neighbours: Neighbours, cells: set[int]) -> dict[str, int]:
    """The number of cells with each number of sides. JSON's keys are text."""
    counts = Counter(len(neighbours[cell]) for cell in cells)
    return {str(sides): counts[sides] for sides in sorted(counts)}
