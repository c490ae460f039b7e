"""The size of the cells, from the image alone."""

import math

import numpy as np
from scipy import ndimage

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.tissue.seeding.grid import compress, curvature, make_grid

SMALLEST_STEP = 0.5
STEP_RATIO = math.sqrt(2)
WINDOW_VOXELS = 64**3
POCKET_SIGMA = 2.0
RADIUS_PER_SIGMA = 1.55


def cell_radii(stack: Stack) -> list[float]:
    """Candidates for the radius, in xy pixels, that fits in a typical cell; the likeliest first.

    Blurred by a little under half its radius, a cell is a pocket: brightness curves upwards in
    every direction. Noise, sheets and the background make few pockets, so their strength peaks at
    that blur. Each blur is tried on a window of one size in voxels, so the cost is fixed.
    """
    extent = np.array(stack.data.shape) * stack.spacing
    focus = _busiest_place(stack, max((extent.prod() / WINDOW_VOXELS) ** (1 / 3), 1))
    count = max(int(math.log(np.median(extent) / 8 / SMALLEST_STEP, STEP_RATIO)) + 1, 3)
    steps = SMALLEST_STEP * STEP_RATIO ** np.arange(count)
    scores = np.array([_pockets(make_grid(_window(stack, focus, s), s).data) for s in steps])
    # The scores rise again where the whole specimen is one pocket, so the ends are no peaks.
    peaks = 1 + np.flatnonzero((scores[1:-1] > scores[:-2]) & (scores[1:-1] >= scores[2:]))
    order = peaks[np.argsort(-scores[peaks])] if len(peaks) else [np.argmax(scores[:-1])]
    fading = SMALLEST_STEP * STEP_RATIO ** np.array([_half_way_down(scores, int(k)) for k in order])
    return [float(RADIUS_PER_SIGMA * POCKET_SIGMA * step) for step in fading]


def _half_way_down(scores: Array, peak: int) -> float:
    """Where the cells melt away. That is a sharper mark than the peak, which texture widens."""
    half, last = scores[peak] / 2, peak
    while last + 2 < len(scores) and half < scores[last + 1] < scores[last]:
        last += 1
    drop = max(scores[last] - scores[last + 1], 1e-300)
    return float(last + min((scores[last] - half) / drop, 1))


def _pockets(data: Array) -> float:
    """The strength of the pockets, times their share of all curvature."""
    bends = curvature(compress(data), POCKET_SIGMA).astype(float)
    pockets = bends[bends > 0]
    strength = (np.sum(pockets * pockets * pockets) / bends.size) ** (1 / 3)
    return float(strength * np.sqrt(np.sum(pockets**2) / (np.sum(bends**2) + 1e-300)))


def _busiest_place(stack: Stack, step: float) -> Array:
    overview = make_grid(stack, step)
    ridges = np.minimum(curvature(compress(overview.data), 1), 0)
    busy = ndimage.gaussian_filter(ridges, 4, mode="constant")
    return overview.to_stack(np.array(np.unravel_index(busy.argmin(), busy.shape)))


def _window(stack: Stack, focus: Array, step: float) -> Stack:
    """The part of the stack around `focus` that fills WINDOW_VOXELS voxels of length `step`."""
    shape = np.array(stack.data.shape)
    sides, room = shape * stack.spacing / step, float(WINDOW_VOXELS)
    for done, axis in enumerate(np.argsort(sides)):
        sides[axis] = min(sides[axis], room ** (1 / (3 - done)))
        room /= sides[axis]
    sizes = np.ceil(sides * step / stack.spacing).astype(int).clip(1, shape)
    starts = np.clip(np.rint(focus - sizes / 2).astype(int), 0, shape - sizes)
    return Stack(stack.data[tuple(map(slice, starts, starts + sizes))], stack.z_scale)
