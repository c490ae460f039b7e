"""The mean of each channel in a cell's interior and on the faces of its surface."""

from collections.abc import Mapping

import numpy as np

from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import Box, ball_diameter
from evoseg_fiji.tissue.measuring.gaps import near
from evoseg_fiji.tissue.measuring.walls import EDGE, LUMEN, MARGIN, OUTSIDE, Spacing, Surface

CLEARANCE = 0.15
"""In cell diameters. The interior keeps this far from the surface, and each face from the others,
so that the light of one does not count for another."""


def mean_intensities(
    channels: Mapping[int, Array], surface: Surface, box: Box, spacing: Spacing, in_layer: bool
) -> dict[str, float]:
    """One cell's columns, such as `intensity_c2_apical`.

    The surface is sampled in the cell's own outermost voxels, each weighted by its area.
    """
    cell, inner, facing = surface.cell, surface.faces.first, surface.facing
    diameter = ball_diameter(np.count_nonzero(cell) * spacing[0])
    clearance = max(CLEARANCE * diameter, 1.5)
    clear_spacing = (min(spacing[0], clearance), 1, 1)

    def close_to(faces: Array) -> Array:
        marked = np.zeros(cell.shape, bool)
        marked.flat[inner[faces]] = True
        return near(marked, clear_spacing, clearance)[0].ravel()

    parts = {"membrane": facing != EDGE}
    if in_layer:
        kinds = {"apical": facing == LUMEN, "basal": facing == OUTSIDE, "lateral": facing >= 0}
        close = {name: close_to(faces) for name, faces in kinds.items()}
        for name, faces in kinds.items():
            clear = faces & ~np.any([close[k][inner] for k in kinds if k != name], axis=0)
            parts[name] = clear if 5 * clear.sum() > faces.sum() else faces
        shallow = np.any(list(close.values()), axis=0)
    else:
        shallow = close_to(parts["membrane"])
    deep = np.flatnonzero(cell.ravel() & ~shallow)
    deep = deep if len(deep) else np.flatnonzero(cell)
    samples = {"interior": (deep, np.ones(len(deep)))}
    samples |= {name: (inner[faces], surface.areas[faces]) for name, faces in parts.items()}

    columns, corner = {}, np.array([[side.start - MARGIN] for side in box])
    for name, (voxels, weights) in samples.items():
        at = tuple(np.unravel_index(voxels, cell.shape) + corner)
        for number, image in channels.items():
            mean = image[at] @ weights / weights.sum() if len(voxels) else np.nan
            columns[f"intensity_c{number}_{name}"] = float(mean)
    return columns
