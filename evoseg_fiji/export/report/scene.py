"""Coarse meshes, packed for the 3D view in `templates/view3d.js`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evoseg_fiji.core.model import Stack
from evoseg_fiji.export.meshes import cell_meshes
from evoseg_fiji.export.report.page import encode
from evoseg_fiji.export.report.slices import PALETTE, palette_index

TRIANGLES = 150_000
"""About as many as a browser turns smoothly without a graphics card."""


def scene(
    labels: Stack, cells: int, partners: Mapping[int, int] | None = None
) -> list[dict[str, Any]]:
    """One entry per cell, in less detail the more `cells` there are. All scenes of one stack
    share their coordinates, which are 16-bit."""
    detail = float(np.clip((TRIANGLES / 12 / max(cells, 1)) ** 0.5, 4, 24))
    margin = max(labels.spacing)
    extent = max(np.multiply(labels.data.shape, labels.spacing)) + 2 * margin
    entries = []
    for label, mesh in cell_meshes(labels, detail):
        vertices = np.rint((mesh.vertices + margin) / extent * 65535).clip(0, 65535)
        wide = len(vertices) > 65535
        entries.append(
            {
                "label": label,
                "colour": PALETTE[palette_index(label, partners), :3].tolist(),
                "vertices": encode(vertices.astype("<u2").tobytes()),
                "triangles": encode(mesh.triangles.astype("<u4" if wide else "<u2").tobytes()),
                "wide": wide,
            }
        )
    return entries
