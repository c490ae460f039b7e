"""A user's corrections: cells removed or added by pointing at them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array
from evoseg_fiji.cornea.mosaic import Mosaic, areas_of, whole_regions

_REACH = 0.62  # from a regular hexagon's centre to its corners, in cell widths
_OFF_CENTRE = 0.2  # in cell widths


def edit(
    mosaic: Mosaic, add: Array, remove: Array, within: Array | None
) -> tuple[Mosaic, Array, dict[str, int]]:
    """Remove, then add, the cells at whole (y, x) points.

    Returns the new mosaic, whether each region comes from an edit, and how many points added a
    cell, removed one, or changed nothing.
    """
    counted = mosaic.counted.copy()
    if not counted.any() or len(add) + len(remove) == 0:
        tally = {"added": 0, "removed": 0, "ignored": len(add) + len(remove)}
        return mosaic, np.zeros_like(counted), tally
    width = float(areas_of(mosaic.regions, len(counted))[counted].mean() ** 0.5)
    counted[mosaic.regions[*remove.T]] = False
    kept = int(counted.sum())

    regions, count = mosaic.regions.copy(), len(counted)
    owners, boxes = regions[*add.T], ndimage.find_objects(regions)
    for owner in np.unique(owners):
        points = np.unique(add[owners == owner], axis=0)
        if owner == 0:
            pixels = np.argwhere(regions == 0)
        else:
            box = boxes[owner - 1]
            pixels = np.argwhere(regions[box] == owner) + np.array([box[0].start, box[1].start])
        if counted[owner] and len(points) == 1:  # the point marks one of two merged cells
            centre = pixels.mean(0)
            if np.hypot(*(points[0] - centre)) < _OFF_CENTRE * len(pixels) ** 0.5:
                continue
            points = np.stack([points[0], 2 * centre - points[0]])
        count = _share_out(regions, pixels, points, np.inf if owner else _REACH * width, count)
        counted[owner] = False

    edited = np.arange(count) >= len(counted)
    counted = np.pad(counted, (0, count - len(counted)), constant_values=True)
    counted &= whole_regions(regions, count, within) & (areas_of(regions, count) > 0)
    added, removed = int(counted.sum()) - kept, int(mosaic.counted.sum()) - kept
    heeded = np.unique(regions[*add.T])
    ignored = len(add) - int((edited & counted)[heeded].sum()) + len(remove) - removed
    tally = {"added": added, "removed": removed, "ignored": ignored}
    new = (edited & counted)[regions]
    interiors = None if mosaic.interiors is None else mosaic.interiors | new
    sharp, bare = mosaic.sharp | new, mosaic.bare & ~new
    mosaic = replace(
        mosaic, regions=regions, counted=counted, sharp=sharp, bare=bare, interiors=interiors
    )
    return mosaic, edited, tally


def _share_out(regions: Array, pixels: Array, points: Array, reach: float, count: int) -> int:
    """Give each pixel within reach to its nearest point, as new regions from number `count` on."""
    from scipy.spatial import KDTree

    distance, nearest = KDTree(points).query(pixels, distance_upper_bound=reach)
    reached = np.isfinite(distance)
    regions[*pixels[reached].T] = count + nearest[reached]
    return count + len(points)
