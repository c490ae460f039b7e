"""A person's corrections of a cornea's cells.

`edit` takes the points of `--add` and `--remove` before any polygon is fitted. The other edits are
of a finished field: each returns patches for its images, which `update.update_field` carries out.
"""

from dataclasses import replace

import numpy as np
import skimage  # it loads its parts on first use, and most runs make no edit
from scipy import ndimage

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array
from evoseg_fiji.core.regions import Box, cell_boxes, reaching, widened
from evoseg_fiji.core.undo import Patch
from evoseg_fiji.cornea.field import Field
from evoseg_fiji.cornea.mosaic import Mosaic, areas_of, whole_regions

# In cell widths, which are square roots of areas.
_REACH = 0.62  # from a regular hexagon's centre to its corners
_OFF_CENTRE = 0.2
_BETWEEN = 0.25  # a point this near to two uncounted pieces may stand for both
_BORDER_BLUR = 0.06
_COMPACTNESS = 0.5  # of a split's watershed: the cost of a width's distance, in ranges of grey

Patches = dict[str, Patch]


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
    width = mosaic.mean_area**0.5
    counted[mosaic.regions[*remove.T]] = False
    kept = int(counted.sum())

    regions, count = mosaic.regions.copy(), len(counted)
    for point in add:
        if (owner := regions[*point]) and not counted[owner]:
            box = _window(point, width)
            taken = counted.copy()
            taken[regions[*add.T]], taken[owner] = True, False
            free = regions[box] * ~taken[regions[box]]
            regions[box][_pieces_at(free, point - _corner(box), width)] = owner
    owners, boxes = regions[*add.T], ndimage.find_objects(regions)
    for owner in np.unique(owners):
        points = np.unique(add[owners == owner], axis=0)
        if owner == 0:
            pixels = np.argwhere(regions == 0)
        else:
            pixels = np.argwhere(regions[boxes[owner - 1]] == owner) + _corner(boxes[owner - 1])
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
    sharp, bare = mosaic.sharp | new, mosaic.bare & ~new
    if mosaic.expected is not None:  # a person's cell is one cell
        mosaic = replace(mosaic, expected=np.r_[mosaic.expected, np.ones(edited.sum())])
    return replace(mosaic, regions=regions, counted=counted, sharp=sharp, bare=bare), edited, tally


def delete(field: Field, label: int) -> Patches:
    """The cell is no longer counted. Its place stays sharp, and does not become bare."""
    box = _box_of(field, label)
    return _relabel(field, box, field.labels[box] == label, 0)


def merge(field: Field, kept: int, absorbed: int) -> Patches:
    """One cell takes the other's pixels."""
    box = _box_of(field, kept, absorbed)
    first, second = field.labels[box] == kept, field.labels[box] == absorbed
    if not (ndimage.binary_dilation(first) & second).any():
        raise InputError(f"Cells {kept} and {absorbed} do not touch, so they cannot be one cell.")
    return _relabel(field, box, second, kept)


def split(field: Field, label: int, points: Array, new: int) -> Patches:
    """The part around the second of two (y, x) `points` gets the label `new`."""
    box = widened(_box_of(field, label), np.full(2, 3))
    cell = field.labels[box] == label
    return _relabel(field, box, _second_part(field, box, cell, points - _corner(box)), new)


def add(field: Field, point: Array, new: int) -> Patches:
    """Count the cell at `point`, or part it from the counted cell that holds it."""
    if label := int(field.labels[*point]):
        box = _box_of(field, label)
        pixels = np.argwhere(field.labels[box] == label) + _corner(box)
        if len(pixels) == 1:
            raise InputError(f"Cell {label} is a single pixel, which cannot hold another cell.")
        # The other cell is taken to lie opposite, as far from the centre as that of a half would.
        centre = pixels.mean(0)
        away = centre - point
        if np.hypot(*away) < _OFF_CENTRE / 2 * len(pixels) ** 0.5:
            axis = np.linalg.eigh(np.cov(pixels.T))[1][:, 1]
            away = axis if axis @ away >= 0 else -axis
        rival = centre + away / np.hypot(*away) * 0.35 * len(pixels) ** 0.5
        pixels = pixels[(pixels != point).any(1)]
        nearest = pixels[np.linalg.norm(pixels - rival, axis=1).argmin()]
        return split(field, label, np.array([nearest, point]), new)
    box, cell = _uncounted_at(field, point)
    return _relabel(field, box, cell, new)


def exclude(field: Field, point: Array) -> Patches:
    """The cell at `point`, counted or not, becomes bare; where there is none, a cell's area."""
    if label := int(field.labels[*point]):
        box = _box_of(field, label)
        area = field.labels[box] == label
    else:
        box, area = _uncounted_at(field, point)
    masks = {name: getattr(field, name)[box] for name in ("sharp", "bare")}
    patches = {name: Patch.between(mask, mask | area, box) for name, mask in masks.items()}
    return patches | _relabel(field, box, area, 0)


def regions_around(labels: Array, found: Array | None) -> Array:
    """`labels`, and under higher numbers those of the regions `found` that it does not cover."""
    found = np.zeros_like(labels) if found is None else found
    covered = np.bincount(found.ravel(), labels.ravel() > 0) > areas_of(found) / 2
    others = found * ~covered[found]
    others = np.where(covered[found], skimage.segmentation.expand_labels(others, 3), others)
    return np.where(labels > 0, labels, (others + labels.max()) * (others > 0)).astype(np.int32)


def _uncounted_at(field: Field, point: Array) -> tuple[Box, Array]:
    """The uncounted cell at a point; if none was found, the free pixels within a cell's reach."""
    if field.cells.empty or field.regions is None:
        raise InputError("This image has no counted cells, so there is no cell size to go by.")
    width = float(field.cells["area_px"].mean()) ** 0.5
    box = _window(point, width)
    at, empty = point - _corner(box), field.labels[box] == 0
    free = field.regions[box] * empty * (field.bare[box] == field.bare[*point])
    y, x = np.indices(free.shape)
    distance = np.hypot(y - at[0], x - at[1])
    cell = _pieces_at(free, at, width) if free[*at] else empty & (free == 0)
    if not free[*at] or distance[cell].max() > 2.5 * width:
        cell &= distance <= _REACH * width
    return box, reaching(cell, distance == 0)


def _pieces_at(free: Array, point: Array, width: float) -> Array:
    """The region of `free` at `point`, joined by those with which the point is more central."""

    def off_centre(mask: Array) -> float:
        return float(np.hypot(*(np.argwhere(mask).mean(0) - point)))

    y, x = np.indices(free.shape)
    near = np.unique(free[np.hypot(y - point[0], x - point[1]) <= max(_BETWEEN * width, 1.5)])
    cell: Array = free == free[*point]
    for _ in near:
        cell = min([cell, *(cell | (free == other) for other in near if other)], key=off_centre)
    return cell


def _second_part(field: Field, box: Box, cell: Array, points: Array) -> Array:
    """Flood `cell` from two points. It parts on a border if there is one, and else about midway."""
    width = (cell.sum() / 2) ** 0.5
    image = ndimage.gaussian_filter(field.image[box].astype(float), _BORDER_BLUR * width)
    image *= 1 if field.record["borders"] == "bright" else -1
    markers = np.zeros(cell.shape, np.int32)
    markers[*points.T] = 1, 2
    height = (image - image[cell].min()) / (np.ptp(image[cell]) or 1)
    parts = skimage.segmentation.watershed(
        height, markers, mask=cell, compactness=_COMPACTNESS / width
    )
    return np.asarray(parts == 2)


def _share_out(regions: Array, pixels: Array, points: Array, reach: float, count: int) -> int:
    """Give each pixel within reach to its nearest point, as new regions from number `count` on."""
    from scipy.spatial import KDTree

    distance, nearest = KDTree(points).query(pixels, distance_upper_bound=reach)
    reached = np.isfinite(distance)
    regions[*pixels[reached].T] = count + nearest[reached]
    return count + len(points)


def _relabel(field: Field, box: Box, mask: Array, label: int) -> Patches:
    old = field.labels[box]
    return {"labels": Patch.between(old, np.where(mask, np.int32(label), old), box)}


def _box_of(field: Field, *labels: int) -> Box:
    return cell_boxes(np.isin(field.labels, labels, kind="sort").view(np.uint8))[1]


def _window(point: Array, width: float) -> Box:
    return widened(tuple(slice(at, at + 1) for at in point), np.full(2, 3 * width))


def _corner(box: Box) -> Array:
    return np.array([side.start for side in box])
