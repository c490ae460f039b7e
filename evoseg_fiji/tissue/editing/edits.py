"""Each edit of a tissue, as a patch for its labels. `update.apply_patch` carries one out.

Points are (z, y, x) voxels. `excluded` holds, with shape (3, n), voxels that a person has declared
to be no cell.
"""

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.model import Array, Params, Seeds
from evoseg_fiji.core.regions import Box, cell_boxes, reaching, widened
from evoseg_fiji.core.undo import Patch
from evoseg_fiji.tissue.editing.crop import Crop, seed_radius, trusted
from evoseg_fiji.tissue.editing.update import box_of
from evoseg_fiji.tissue.model import Tissue

SLIVER = 0.2
"""In seed radii: half the thickness below which a piece is a border's wobble, and stays put."""
NIBBLE = 0.05
"""A neighbour keeps all its voxels, and its measures, unless it has this share to give back."""
OFFSPRING, GENERATIONS = 3, 2
"""The budget of `regrow`, after its four founders."""
MUTATION = (0.15, 0.4, 0.3)
"""The standard deviations of the logarithms of d0, pressure and range."""
STALLED = 0.8
"""A surface that fills less of a closed space has stalled, and its cell gets the whole space."""


def delete(tissue: Tissue, label: int) -> Patch:
    """The cell becomes background."""
    crop = _around(tissue, [label], 0)
    return _patch(crop, np.where(crop.labels == label, 0, crop.labels))


def merge(tissue: Tissue, kept: int, absorbed: int) -> Patch:
    """One cell takes the other's voxels, and any slit of background between the two."""
    crop = _around(tissue, [kept, absorbed], 1)
    first, second, reach = crop.labels == kept, crop.labels == absorbed, crop.radius / 2
    between = crop.dilated(first, reach) & crop.dilated(second, reach)
    if not between.any():
        raise InputError(f"Cells {kept} and {absorbed} do not touch, so they cannot be one cell.")
    merged = first | second
    if not (crop.dilated(first, 0) & second).any():
        closed = ~crop.dilated(~crop.dilated(merged, reach), reach)
        merged |= between & closed & (crop.labels == 0)
    return _patch(crop, np.where(merged, kept, crop.labels))


def split(tissue: Tissue, label: int, points: Array, new: int) -> Patch:
    """Two cells grow inside one, from two `points` in it. The second gets the label `new`."""
    crop = _around(tissue, [label], 0.7)
    cell, points = crop.labels == label, points - crop.origin
    seeds = [crop.seed(cell, point) for point in points]
    second = _divide(tissue, crop, cell, seeds, points) == 2
    return _patch(crop, _swept(crop, np.where(second, new, crop.labels), points))


def add(tissue: Tissue, point: Array, new: int, excluded: Array | None = None) -> Patch:
    """A cell grows from `point`: into the background, or at the cost of the cell that it is in."""
    if tissue.labels[*point]:
        return _carve(tissue, point, new, excluded)
    for margin in (5, 10):
        crop = _crop(tissue, tuple(slice(at, at + 1) for at in point), margin)
        at, room = point - crop.origin, (crop.labels == 0) & ~_mask(crop, excluded, point)
        seed = crop.seed(room, at)
        cell = _fittest(crop, seed, room, _founders(tissue.params))
        if not crop.cuts(cell):
            break
    if not tissue.record["tissue"]["single_layer"]:  # there, the space may open into the lumen
        basin = crop.basin(room, seed.centres[0])
        cell = basin if cell.sum() < STALLED * basin.sum() else cell
    if crop.cuts(cell) or cell.sum() < (crop.ball(at, crop.radius / 2) & room).sum():
        cell = crop.ball(at, 1.5 * crop.radius) & room  # no membrane encloses the point
    return _patch(crop, np.where(_with_point(crop, cell, room, at), new, crop.labels))


def exclude(tissue: Tissue, point: Array) -> Patch:
    """Background grows from `point` as a cell would. A cell that lies wholly in it is removed."""
    if tissue.labels[*point]:
        return _carve(tissue, point, 0, None)
    # No label changes, but the patch tells later edits where not to grow.
    crop = _crop(tissue, tuple(slice(at, at + 1) for at in point), 1)
    ball = crop.ball(point - crop.origin, crop.radius) & (crop.labels == 0)
    return Patch.between(ball.astype(np.int32), np.zeros_like(crop.labels), crop.box)


def regrow(tissue: Tissue, label: int, random_seed: int, excluded: Array | None = None) -> Patch:
    """A small (1 + λ) evolution strategy finds parameters for this cell alone."""
    crop = _around(tissue, [label], 2.5)
    old, rng = crop.labels == label, np.random.default_rng(random_seed)
    seed, room = crop.seed(old), _room(tissue, crop, old, excluded)
    runs = crop.grow(seed, room, _founders(tissue.params))
    for _ in range(GENERATIONS):
        parent = max(runs, key=lambda run: run[0])[1]
        children = np.array(parent) * rng.lognormal(0, MUTATION, (OFFSPRING, 3))
        children[:, 1] = children[:, 1].clip(-0.04, 0.04)
        runs += crop.grow(seed, room, [Params(*child) for child in children.tolist()])
    fitness, params, surfaces = max(runs, key=lambda run: run[0])
    grown = (crop.inside(surfaces, params.d0) > 0) & room if fitness > 0 else old
    gained, lost = (crop.thick(part, SLIVER * crop.radius) for part in (grown & ~old, old & ~grown))
    gained = _without_nibbles(tissue, crop, gained)
    cell = reaching((old | gained) & ~lost, old & grown)
    if not cell.any():
        cell = old
    return _patch(
        crop, _swept(crop, np.where(cell, label, crop.labels * ~old), np.empty((0, 3), int))
    )


def _carve(tissue: Tissue, point: Array, new: int, excluded: Array | None) -> Patch:
    """Give to the label `new` the space that membranes enclose around a point inside a cell.

    That space may reach into the background and into the rims of the cell's neighbours.
    """
    label = int(tissue.labels[*point])
    crop = _around(tissue, [label], 2.5)
    host, at = crop.labels == label, point - crop.origin
    seed, room = crop.seed(host, at), _room(tissue, crop, host, excluded)
    space = _fittest(crop, seed, room, _founders(tissue.params))
    rest = crop.thick(host & ~space, 2 * SLIVER * crop.radius)
    if rest.sum() < 0.15 * host.sum():  # no membrane parts the cell, but the person says it is two
        rest = host & ~crop.ball(seed.centres[0], 2 * seed.radii[0])
        centre = crop.seed(host)
        if new == 0 and crop.ball(centre.centres[0], 2 * centre.radii[0])[*at]:
            rest[:] = False
        elif not rest.any():
            rest = host & ~crop.ball(at, 0)
    taken = host
    if rest.any():
        rival = crop.seed(rest)
        points = np.array([rival.centres[0], at], int)
        taken = _divide(tissue, crop, host, [rival, seed], points) == 2
    elif new:
        raise InputError(f"Cell {label} is a single voxel, which cannot hold another cell.")
    beyond = _without_nibbles(tissue, crop, crop.thick(space & ~host, 1.5 * SLIVER * crop.radius))
    labels = np.where(reaching(taken | beyond, taken), new, crop.labels)
    return _patch(crop, _swept(crop, labels, at[None]))


def _divide(tissue: Tissue, crop: Crop, cell: Array, seeds: list[Seeds], points: Array) -> Array:
    """`cell` shared out between the labels 1 and 2, each of which holds one of the `points`."""
    centres, radii = np.vstack([s.centres for s in seeds]), np.hstack([s.radii for s in seeds])
    if np.linalg.norm((centres[0] - centres[1]) * crop.spacing) < radii.sum():
        # Both slid into one hollow, so no membrane lies between the points.
        centres = points.astype(float)
    else:
        pressing = _founders(tissue.params)[2:3]
        ((_, params, surfaces),) = crop.grow(Seeds(centres, radii), cell, pressing)
        parts = crop.flooded(crop.inside(surfaces, params.d0) * cell, cell)
        if parts[*points.T].tolist() == [1, 2] and crop.on_ridge(parts == 1, parts == 2):
            return np.where(cell & (parts == 0), 1, parts)
    # The plane midway between the points.
    normal = (points[1] - points[0]) * crop.spacing**2
    indices = crop.indices(cell)
    height = sum((k - at) * n for k, at, n in zip(indices, points.mean(0), normal, strict=True))
    return np.asarray(cell * np.where(height > 0, 2, 1))


def _founders(params: Params) -> list[Params]:
    """The trusted parameters, and two that press on where those stall."""
    return [*trusted(params), params._replace(pressure=0.03), Params(1.3 * params.d0, 0.02, 3.0)]


def _fittest(crop: Crop, seed: Seeds, room: Array, individuals: list[Params]) -> Array:
    fitness, params, surfaces = max(crop.grow(seed, room, individuals), key=lambda run: run[0])
    return np.asarray((crop.inside(surfaces, params.d0) > 0) & room & (fitness >= 0))


def _room(tissue: Tissue, crop: Crop, cell: Array, excluded: Array | None) -> Array:
    """A cell, the background, and the rims of the neighbours that no person has edited."""
    neighbours = np.unique(crop.labels[ndimage.binary_dilation(cell) & ~cell])
    if "edited" in tissue.cells:
        neighbours = np.setdiff1d(neighbours, tissue.cells["label"][tissue.cells["edited"]])
    rims = np.isin(crop.labels, neighbours) & ~crop.cores(neighbours)
    return np.asarray(cell | ((crop.labels == 0) | rims) & ~_mask(crop, excluded))


def _without_nibbles(tissue: Tissue, crop: Crop, gained: Array) -> Array:
    """`gained`, but for the voxels of each neighbour that would lose less than `NIBBLE`."""
    owners = crop.labels[gained]
    labels, lost = np.unique(owners[owners > 0], return_counts=True)
    sizes = tissue.cells.set_index("label")["voxels"][labels].to_numpy(float)
    gained[gained.copy()] = ~np.isin(owners, labels[lost < NIBBLE * sizes])
    return gained


def _mask(crop: Crop, voxels: Array | None, unless: Array | None = None) -> Array:
    """`voxels` and the given lumen, but for the piece at the point `unless`: a later edit wins."""
    mask = np.zeros(crop.labels.shape, bool) if crop.lumen is None else crop.lumen.copy()
    if voxels is not None:
        local = voxels.T - crop.origin
        mask[*local[((local >= 0) & (local < mask.shape)).all(1)].T] = True
    if unless is not None and mask[*(unless - crop.origin)]:
        mask &= ~reaching(mask, crop.ball(unless - crop.origin, 0))
    return mask


def _with_point(crop: Crop, cell: Array, room: Array, point: Array) -> Array:
    """`cell`, joined to the clicked `point` if its surface stopped short of that."""
    if not cell[*point]:
        gap = np.linalg.norm((np.argwhere(cell) - point) * crop.spacing, axis=1).min()
        cell = cell | (crop.ball(point, gap + 1) & room)
    pieces = ndimage.label(cell)[0]
    largest = np.bincount(pieces[cell]).argmax()
    return np.asarray((pieces == largest) | (pieces == pieces[*point]))


def _swept(crop: Crop, labels: Array, points: Array) -> Array:
    """`labels`, with each crumb that the edit cut off a cell given to what surrounds it.

    A crumb is a piece of under a tenth of its cell that holds none of the clicked `points`.
    """
    changed, boxes = labels != crop.labels, cell_boxes(labels)
    concerned = np.union1d(labels[changed], crop.labels[changed])
    near, clicked = crop.dilated(changed, 0), np.zeros(labels.shape, bool)
    clicked[*points.T] = True
    for label in boxes.keys() & set(concerned.tolist()):
        box = widened(boxes[label], np.ones(3))
        part = labels[box]
        pieces, _ = ndimage.label(part == label)
        sizes = np.bincount(pieces.ravel())[1:]
        for number in np.flatnonzero(sizes < 0.1 * sizes.sum()) + 1:
            crumb = pieces == number
            if near[box][crumb].any() and not clicked[box][crumb].any():
                around = part[ndimage.binary_dilation(crumb) & ~crumb]
                around = around[np.isin(around, concerned) & (around != label)]
                part[crumb] = np.bincount(around).argmax() if len(around) else label
    return labels


def _crop(tissue: Tissue, box: Box, margin: float) -> Crop:
    """`margin` is in seed radii."""
    return Crop(tissue, widened(box, margin * seed_radius(tissue) / np.array(tissue.stack.spacing)))


def _around(tissue: Tissue, labels: list[int], margin: float) -> Crop:
    return _crop(tissue, box_of(tissue, labels), margin)


def _patch(crop: Crop, labels: Array) -> Patch:
    return Patch.between(crop.labels, labels, crop.box)
