"""The surfel model of LimeSeg (Machado et al. 2019), as rules for one surfel.

The rules have no branches on a surfel's values, so the same text serves one CUDA thread and
eight SIMD lanes. Lengths and forces are in units of d0.

A surfel is eight float32 values: x, y, z, cell, nx, ny, nz, age. A negative age marks it as
converged. Its "mark" is a copy of it from its last convergence check.

One step for a surfel is: `feel` its `pair` with each surfel within `REACH`, starting from
`nothing_felt`; then, if it `is_active`, `probe` the image, `advance` it, drop it if `is_removed`,
and add its `child` if it `splits`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from evoseg_fiji.core.jit import inline
from evoseg_fiji.engines.elementwise import Flag, Real, root, voxel, where

Surfel = tuple[Real, Real, Real, Real, Real, Real, Real, Real]
Vector = tuple[Real, Real, Real]
Pair = tuple[Real, Real, Real, Real, Real, Real, Real, Real]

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


class Seen(NamedTuple):
    """The image samples so far along a surfel's normal."""

    brightest: Real
    darkest: Real
    winner: Real
    """Where the first of the brightest lies, in samples from the probe's start."""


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
def pair(me: Surfel, other: Surfel) -> Pair:
    """How `other` lies from `me`."""
    x, y, z = apart = (other[0] - me[0], other[1] - me[1], other[2] - me[2])
    tilt = dot((me[4], me[5], me[6]), apart)
    other_tilt = dot((other[4], other[5], other[6]), apart)
    return x, y, z, dot(apart, apart), tilt, other_tilt, other[CELL] - me[CELL], other[AGE]


@inline
def feel(felt: Felt, pair: Pair) -> Felt:
    """Add a pair's forces; nothing if the other is out of reach or is the surfel itself."""
    x, y, z, squared, tilt, other_tilt, cells_apart, other_age = pair
    apart, distance = (x, y, z), root(squared)
    power2 = where((squared < REACH_SQUARED) & (squared > TINY), ONE / squared, ZERO)
    kin_power2 = where(cells_apart == ZERO, power2, ZERO)
    inverse, kin_inverse = distance * power2, distance * kin_power2

    power4 = power2 * power2
    power6 = power4 * power2
    attraction = COHESION * where(power6 < ONE, power6, ONE)
    core = CORE_STIFFNESS * distance - (COHESION + CORE_STIFFNESS)
    repulsion = where(squared < ONE, core, -COHESION * power6 * power4)
    return Felt(
        along(felt.force, repulsion * inverse + attraction * kin_inverse, apart),
        along(felt.torque, tilt * kin_power2, apart),
        along(felt.crowding, repulsion * kin_inverse, apart),
        felt.flattening + (tilt + other_tilt) * kin_inverse,
        felt.neighbours + where(kin_inverse > ZERO, ONE, ZERO),
        felt.touched + (inverse - kin_inverse),
        felt.woken + where(other_age > ZERO, inverse, ZERO),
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
def sample_count(physics: Physics) -> int:
    return 2 * physics.samples + 1


@inline
def sample_offset(sample: int, physics: Physics) -> np.float32:
    """The probe's start comes first, then the samples outwards, then those inwards."""
    return f32(sample if sample <= physics.samples else physics.samples - sample)


@inline
def sample_point(me: Surfel, offset: np.float32, physics: Physics) -> Vector:
    """In voxel coordinates."""
    xy, z = physics.xy_voxels, physics.z_voxels
    normal = (me[4] * xy, me[5] * xy, me[6] * z)
    start = along((me[0] * xy, me[1] * xy, me[2] * z), physics.probe_offset, normal)
    return along(start, offset * physics.sample_step, normal)


@inline
def nothing_seen(me: Surfel) -> Seen:
    zero = me[CELL] * ZERO
    return Seen(zero + DARKEST, zero - DARKEST, zero)


@inline
def see(seen: Seen, offset: np.float32, value: Real) -> Seen:
    """Add a sample. NaN, from outside the image, changes nothing."""
    return Seen(
        where(value > seen.brightest, value, seen.brightest),
        where(value < seen.darkest, value, seen.darkest),
        where(value > seen.brightest, offset, seen.winner),
    )


@inline
def probe(image: Any, me: Surfel, physics: Physics) -> Seen:
    seen = nothing_seen(me)
    for sample in range(sample_count(physics)):
        offset = sample_offset(sample, physics)
        x, y, z = sample_point(me, offset, physics)
        seen = see(seen, offset, voxel(image, x, y, z))
    return seen


@inline
def image_force(me: Surfel, seen: Seen) -> tuple[Real, Flag]:
    """The force along the normal, and whether the surfel sits on the brightest sample."""
    winner, adult = seen.winner, is_adult(me)
    force = where(winner > ZERO, IMAGE_FORCE, where(winner < ZERO, -IMAGE_FORCE, ZERO))
    on_membrane = (winner * winner <= ONE) & (seen.darkest < seen.brightest)
    return where(adult, force, ZERO), adult & on_membrane


@inline
def displaced(position: Vector, force: Vector, physics: Physics) -> Vector:
    length = root(dot(force, force))
    x, y, z = along(position, where(length > LONGEST_MOVE, LONGEST_MOVE / length, ONE), force)
    return clamp(x, physics.x_limit), clamp(y, physics.y_limit), clamp(z, physics.z_limit)


@inline
def advance(
    me: Surfel, mark: Surfel, felt: Felt, seen: Seen, physics: Physics
) -> tuple[Surfel, Surfel]:
    """The surfel after one move, and its mark. An inactive surfel's mark does not change."""
    normal = (me[4], me[5], me[6])
    pull, on_membrane = image_force(me, seen)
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
