"""The surfel model of LimeSeg (Machado et al. 2019), as rules for one surfel.

The rules have no branches on a surfel's values, so the same text serves one CUDA thread and
eight SIMD lanes. Lengths and forces are in units of d0.

A surfel is eight float32 values: x, y, z, cell, nx, ny, nz, age. A negative age marks it as
converged. Its "mark" is a copy of it from its last convergence check.

One step for a surfel is: `feel` each surfel within `REACH`, starting from `nothing_felt`; then,
if it `is_active`, `advance` it, drop it if `is_removed`, and add its `child` if it `splits`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from evoseg_fiji.engines.elementwise import Flag, Real, root, voxel, where
from evoseg_fiji.jit import inline

Surfel = tuple[Real, Real, Real, Real, Real, Real, Real, Real]
Vector = tuple[Real, Real, Real]

CELL, AGE = 3, 7
REACH = 1.75

ZERO, HALF, ONE, TINY = f32(0), f32(0.5), f32(1), f32(1e-20)
DARKEST = f32(-math.inf)
REACH_SQUARED = f32(REACH**2)
COHESION, CORE_STIFFNESS, FLATTENING, BENDING = f32(0.05), f32(0.3), f32(0.05), f32(0.1)
IMAGE_FORCE, LONGEST_MOVE = f32(0.03), f32(0.3)
FEWEST_NEIGHBOURS, SPLIT_NEIGHBOURS, MOST_NEIGHBOURS = f32(5), f32(6), f32(11)
ADULT_AGE, CHECK_INTERVAL, STILLNESS = f32(10), f32(20), f32(0.1)


class Physics(NamedTuple):
    """The constants of one phase of one run."""

    pressure: np.float32
    samples: int
    """Image samples on each side of the probe's start; -1 switches the image off."""
    probe_offset: np.float32
    sample_step: np.float32
    xy_voxels: np.float32
    """Voxels per d0."""
    z_voxels: np.float32
    x_limit: np.float32
    """The outermost voxel centre."""
    y_limit: np.float32
    z_limit: np.float32


class Felt(NamedTuple):
    """Sums over a surfel's neighbours."""

    force: Vector
    torque: Vector
    crowding: Vector
    """The repulsion from its own cell, which points into holes."""
    flattening: Real
    neighbours: Real
    """Of its own cell."""
    touched: Real
    """Positive if a neighbour is of another cell."""
    woken: Real
    """Positive if a neighbour has not converged."""


@inline
def dot(a: Vector, b: Vector) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def along(start: Vector, amount: Real, direction: Vector) -> Vector:
    x, y, z = start
    return x + amount * direction[0], y + amount * direction[1], z + amount * direction[2]


@inline
def clamp(value: Real, highest: Real) -> Real:
    value = where(value > ZERO, value, ZERO)
    return where(value < highest, value, highest)


@inline
def nothing_felt(me: Surfel) -> Felt:
    zero = me[CELL] * ZERO
    none = (zero, zero, zero)
    return Felt(none, none, none, zero, zero, zero, zero)


@inline
def feel(felt: Felt, me: Surfel, other: Surfel) -> Felt:
    """Add the pair forces from `other`; nothing if it is out of reach or is the surfel itself."""
    apart = (other[0] - me[0], other[1] - me[1], other[2] - me[2])
    squared = dot(apart, apart)
    near = (squared < REACH_SQUARED) & (squared > TINY)
    distance = root(squared)
    inverse = where(near, ONE / distance, ZERO)
    kin = other[CELL] == me[CELL]
    kin_inverse = where(kin, inverse, ZERO)

    power2 = inverse * inverse
    power4 = power2 * power2
    power6 = power4 * power2
    attraction = COHESION * where(power6 < ONE, power6, ONE)
    core = CORE_STIFFNESS * distance - (COHESION + CORE_STIFFNESS)
    repulsion = where(squared < ONE, core, -COHESION * power6 * power4)

    tilt = dot((me[4], me[5], me[6]), apart)
    other_tilt = dot((other[4], other[5], other[6]), apart)
    return Felt(
        along(felt.force, repulsion * inverse + attraction * kin_inverse, apart),
        along(felt.torque, tilt * kin_inverse * inverse, apart),
        along(felt.crowding, repulsion * kin_inverse, apart),
        felt.flattening + (tilt + other_tilt) * kin_inverse,
        felt.neighbours + where(near & kin, ONE, ZERO),
        felt.touched + (inverse - kin_inverse),
        felt.woken + where(other[AGE] > ZERO, inverse, ZERO),
    )


@inline
def is_active(me: Surfel, felt: Felt) -> Flag:
    return (me[AGE] > ZERO) | (felt.woken > ZERO)


@inline
def is_removed(felt: Felt) -> Flag:
    return (felt.neighbours < FEWEST_NEIGHBOURS) | (felt.neighbours > MOST_NEIGHBOURS)


@inline
def is_adult(me: Surfel) -> Flag:
    return (me[AGE] > ADULT_AGE) | (me[AGE] < ZERO)


@inline
def splits(me: Surfel, felt: Felt) -> Flag:
    return (felt.neighbours == SPLIT_NEIGHBOURS) & is_adult(me)


@inline
def probe(image: Any, me: Surfel, physics: Physics) -> tuple[Real, Flag]:
    """The image force along the normal, and whether the surfel sits on the brightest sample."""
    xy, z = physics.xy_voxels, physics.z_voxels
    normal = (me[4] * xy, me[5] * xy, me[6] * z)
    start = along((me[0] * xy, me[1] * xy, me[2] * z), physics.probe_offset, normal)
    first = voxel(image, start[0], start[1], start[2])
    best = where(first >= DARKEST, first, DARKEST)
    darkest = where(first >= DARKEST, first, -DARKEST)
    winner = me[CELL] * ZERO
    for side in (ONE, -ONE):
        for sample in range(1, physics.samples + 1):
            offset = side * f32(sample)
            point = along(start, offset * physics.sample_step, normal)
            value = voxel(image, point[0], point[1], point[2])
            winner = where(value > best, offset, winner)
            best = where(value > best, value, best)
            darkest = where(value < darkest, value, darkest)
    felt = is_adult(me) & (f32(physics.samples) >= ZERO)
    force = where(winner > ZERO, IMAGE_FORCE, where(winner < ZERO, -IMAGE_FORCE, ZERO))
    return where(felt, force, ZERO), felt & (winner * winner <= ONE) & (darkest < best)


@inline
def displaced(position: Vector, force: Vector, physics: Physics) -> Vector:
    length = root(dot(force, force))
    x, y, z = along(position, where(length > LONGEST_MOVE, LONGEST_MOVE / length, ONE), force)
    return clamp(x, physics.x_limit), clamp(y, physics.y_limit), clamp(z, physics.z_limit)


@inline
def advance(
    image: Any, me: Surfel, mark: Surfel, felt: Felt, physics: Physics
) -> tuple[Surfel, Surfel]:
    """The surfel after one move, and its mark. An inactive surfel's mark does not change."""
    normal = (me[4], me[5], me[6])
    pull, on_membrane = probe(image, me, physics)
    pressure = where(on_membrane | (felt.touched > ZERO), ZERO, physics.pressure)
    force = along(felt.force, FLATTENING * felt.flattening + pull + pressure, normal)
    x, y, z = displaced((me[0], me[1], me[2]), force, physics)
    turned = along(normal, -BENDING, felt.torque)
    scale = ONE / root(dot(turned, turned) + TINY)
    normal = (turned[0] * scale, turned[1] * scale, turned[2] * scale)

    # Ages run 1 ... 20 ... 39, 20 ...: all that matters is "above 10" and "a multiple of 20".
    split = splits(me, felt)
    age = where(split, ZERO, where(me[AGE] < ZERO, -me[AGE], me[AGE])) + ONE
    age = where(age == CHECK_INTERVAL + CHECK_INTERVAL, CHECK_INTERVAL, age)
    due = age == CHECK_INTERVAL
    drift = dot((x - mark[0], y - mark[1], z - mark[2]), normal)
    turn = along(normal, -ONE, (mark[4], mark[5], mark[6]))
    still = (drift * drift < STILLNESS * STILLNESS) & (dot(turn, turn) < STILLNESS * STILLNESS)
    age = where(due, where(still, -age, age), where(split | (me[AGE] > ZERO), age, -age))

    moved = (x, y, z, me[CELL], normal[0], normal[1], normal[2], age)
    renew = (due | split) & is_active(me, felt)
    return moved, (
        where(renew, x, mark[0]),
        where(renew, y, mark[1]),
        where(renew, z, mark[2]),
        mark[CELL],
        where(renew, normal[0], mark[4]),
        where(renew, normal[1], mark[5]),
        where(renew, normal[2], mark[6]),
        mark[AGE],
    )


@inline
def child(me: Surfel, felt: Felt, physics: Physics) -> Surfel:
    """The surfel that a split adds, after its first move. It is its own mark."""
    normal = (me[4], me[5], me[6])
    gap = along(felt.crowding, -dot(felt.crowding, normal), normal)
    birthplace = along((me[0], me[1], me[2]), HALF / root(dot(gap, gap) + TINY), gap)
    push = (physics.pressure * me[4], physics.pressure * me[5], physics.pressure * me[6])
    x, y, z = displaced(birthplace, push, physics)
    return x, y, z, me[CELL], me[4], me[5], me[6], me[CELL] * ZERO + ONE
