"""Seeds for LimeSeg's own Sphere Seg (Advanced) dialog."""

from pathlib import Path

from evoseg_fiji.core.model import Seeds
from evoseg_fiji.io.rois import circle_roi, write_rois


def write_dialog_seeds(path: str | Path, seeds: Seeds) -> None:
    """Write a ROI archive from which Sphere Seg grows the spheres of `seeds`, to the nearest slice.

    Sphere Seg takes an oval's centre, and its 1-based Z position, as 0-based voxel coordinates. So
    these ovals are drawn half a pixel up and left of their cells, and one slice before them.
    """
    ovals = []
    for label, ((z, y, x), radius) in enumerate(zip(seeds.centres, seeds.radii, strict=True), 1):
        oval = circle_roi(y - 0.5, x - 0.5, radius, f"cell {label}")
        oval.z_position = round(z)
        ovals.append(oval)
    write_rois(path, ovals)
