"""The surfel model of LimeSeg (Machado et al. 2019), as rules for one surfel.

The rules have no branches on a surfel's values, so the same text serves one CUDA thread and
eight SIMD lanes. Lengths and forces are in units of d0.

A surfel is eight float32 values: x, y, z, cell, nx, ny, nz, age. A negative age marks it as
converged. Its snapshot is a copy of it from its last convergence check.

One step for a surfel: sum the forces of its pairs within `CUTOFF` (`pair`, `add_pair`). Then, if it
`is_active`, `probe` the image, `advance` it, drop it if `is_removed`, and add its `child` if it
`splits`.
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
CUTOFF = 1.75

ZERO, HALF, ONE, TINY = f32(0), f32(0.5), f32(1), f32(1e-20)
DARKEST = f32(-math.inf)
CUTOFF_SQUARED = f32(CUTOFF**2)
COHESION, CORE_STIFFNESS, FLATTENING, BENDING = f32(0.05), f32(0.3), f32(0.05), f32(0.1)
IMAGE_FORCE, LONGEST_MOVE = f32(0.03), f32(0.3)
FEWEST_NEIGHBOURS, SPLIT_NEIGHBOURS, MOST_NEIGHBOURS = f32(5), f32(6), f32(11)
MATURE_AGE, CHECK_INTERVAL, TOLERANCE = f32(10), f32(20), f32(0.1)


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


class PairSums(NamedTuple):
    """Sums over a surfel's neighbours."""

    force: Vector
    torque: Vector
    own_repulsion: Vector
    """The repulsion from its own cell, which points into holes."""
    flattening: Real
    neighbours: Real
    """Of its own cell."""
    foreign: Real
    """Positive if a neighbour is of another cell."""
    unconverged: Real
    """Positive if a neighbour has not converged."""


class Profile(NamedTuple):
    """The image samples so far along a surfel's normal."""

    brightest: Real
    darkest: Real
    peak: Real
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
def empty_sums(me: Surfel) -> PairSums:
    zero = me[CELL] * ZERO
    none = (zero, zero, zero)
    return PairSums(none, none, none, zero, zero, zero, zero)


@inline
def pair(me: Surfel, other: Surfel) -> Pair:
    """Offset, squared distance, offset along each normal, difference of cells, other's age."""
    x, y, z = apart = (other[0] - me[0], other[1] - me[1], other[2] - me[2])
    tilt = dot((me[4], me[5], me[6]), apart)
    other_tilt = dot((other[4], other[5], other[6]), apart)
    return x, y, z, dot(apart, apart), tilt, other_tilt, other[CELL] - me[CELL], other[AGE]


@inline
def add_pair(sums: PairSums, pair: Pair) -> PairSums:
    """Add a pair's forces; nothing if the other is beyond the cutoff or is the surfel itself."""
    x, y, z, squared, tilt, other_tilt, cells_apart, other_age = pair
    apart, distance = (x, y, z), root(squared)
    power2 = where((squared < CUTOFF_SQUARED) & (squared > TINY), ONE / squared, ZERO)
    own_power2 = where(cells_apart == ZERO, power2, ZERO)
    inverse, own_inverse = distance * power2, distance * own_power2

    power4 = power2 * power2
    power6 = power4 * power2
    attraction = COHESION * where(power6 < ONE, power6, ONE)
    core = CORE_STIFFNESS * distance - (COHESION + CORE_STIFFNESS)
    repulsion = where(squared < ONE, core, -COHESION * power6 * power4)
    return PairSums(
        along(sums.force, repulsion * inverse + attraction * own_inverse, apart),
        along(sums.torque, tilt * own_power2, apart),
        along(sums.own_repulsion, repulsion * own_inverse, apart),
        sums.flattening + (tilt + other_tilt) * own_inverse,
        sums.neighbours + where(own_inverse > ZERO, ONE, ZERO),
        sums.foreign + (inverse - own_inverse),
        sums.unconverged + where(other_age > ZERO, inverse, ZERO),
    )


@inline
def is_active(me: Surfel, sums: PairSums) -> Flag:
    return (me[AGE] > ZERO) | (sums.unconverged > ZERO)


@inline
def is_removed(sums: PairSums) -> Flag:
    return (sums.neighbours < FEWEST_NEIGHBOURS) | (sums.neighbours > MOST_NEIGHBOURS)


@inline
def is_mature(me: Surfel) -> Flag:
    return (me[AGE] > MATURE_AGE) | (me[AGE] < ZERO)


@inline
def splits(me: Surfel, sums: PairSums) -> Flag:
    return (sums.neighbours == SPLIT_NEIGHBOURS) & is_mature(me)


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
def empty_profile(me: Surfel) -> Profile:
    zero = me[CELL] * ZERO
    return Profile(zero + DARKEST, zero - DARKEST, zero)


@inline
def add_sample(profile: Profile, offset: np.float32, value: Real) -> Profile:
    """Add a sample. NaN, from outside the image, changes nothing."""
    return Profile(
        where(value > profile.brightest, value, profile.brightest),
        where(value < profile.darkest, value, profile.darkest),
        where(value > profile.brightest, offset, profile.peak),
    )


@inline
def probe(image: Any, me: Surfel, physics: Physics) -> Profile:
    profile = empty_profile(me)
    for sample in range(sample_count(physics)):
        offset = sample_offset(sample, physics)
        x, y, z = sample_point(me, offset, physics)
        profile = add_sample(profile, offset, voxel(image, x, y, z))
    return profile


@inline
def image_force(me: Surfel, profile: Profile) -> tuple[Real, Flag]:
    """The force along the normal, and whether the surfel sits on the brightest sample."""
    peak, mature = profile.peak, is_mature(me)
    force = where(peak > ZERO, IMAGE_FORCE, where(peak < ZERO, -IMAGE_FORCE, ZERO))
    on_membrane = (peak * peak <= ONE) & (profile.darkest < profile.brightest)
    return where(mature, force, ZERO), mature & on_membrane


@inline
def displaced(position: Vector, force: Vector, physics: Physics) -> Vector:
    length = root(dot(force, force))
    x, y, z = along(position, where(length > LONGEST_MOVE, LONGEST_MOVE / length, ONE), force)
    return clamp(x, physics.x_limit), clamp(y, physics.y_limit), clamp(z, physics.z_limit)


@inline
def advance(
    me: Surfel, snapshot: Surfel, sums: PairSums, profile: Profile, physics: Physics
) -> tuple[Surfel, Surfel]:
    """The surfel after one move, and its snapshot, which is unchanged if it is inactive."""
    normal = (me[4], me[5], me[6])
    pull, on_membrane = image_force(me, profile)
    pressure = where(on_membrane | (sums.foreign > ZERO), ZERO, physics.pressure)
    force = along(sums.force, FLATTENING * sums.flattening + pull + pressure, normal)
    x, y, z = displaced((me[0], me[1], me[2]), force, physics)
    turned = along(normal, -BENDING, sums.torque)
    scale = ONE / root(dot(turned, turned) + TINY)
    normal = (turned[0] * scale, turned[1] * scale, turned[2] * scale)

    # Ages run 1 ... 20 ... 39, 20 ...: all that matters is "above 10" and "a multiple of 20".
    split = splits(me, sums)
    age = where(split, ZERO, where(me[AGE] < ZERO, -me[AGE], me[AGE])) + ONE
    age = where(age == CHECK_INTERVAL + CHECK_INTERVAL, CHECK_INTERVAL, age)
    due = age == CHECK_INTERVAL
    drift = dot((x - snapshot[0], y - snapshot[1], z - snapshot[2]), normal)
    turn = along(normal, -ONE, (snapshot[4], snapshot[5], snapshot[6]))
    still = (drift * drift < TOLERANCE * TOLERANCE) & (dot(turn, turn) < TOLERANCE * TOLERANCE)
    age = where(due, where(still, -age, age), where(split | (me[AGE] > ZERO), age, -age))

    moved = (x, y, z, me[CELL], normal[0], normal[1], normal[2], age)
    renew = (due | split) & is_active(me, sums)
    return moved, (
        where(renew, x, snapshot[0]),
        where(renew, y, snapshot[1]),
        where(renew, z, snapshot[2]),
        snapshot[CELL],
        where(renew, normal[0], snapshot[4]),
        where(renew, normal[1], snapshot[5]),
        where(renew, normal[2], snapshot[6]),
        snapshot[AGE],
    )


@inline
def child(me: Surfel, sums: PairSums, physics: Physics) -> Surfel:
    """The surfel that a split adds, after its first move. It is its own snapshot."""
    normal = (me[4], me[5], me[6])
    gap = along(sums.own_repulsion, -dot(sums.own_repulsion, normal), normal)
    birthplace = along((me[0], me[1], me[2]), HALF / root(dot(gap, gap) + TINY), gap)
    push = (physics.pressure * me[4], physics.pressure * me[5], physics.pressure * me[6])
    x, y, z = displaced(birthplace, push, physics)
    return x, y, z, me[CELL], me[4], me[5], me[6], me[CELL] * ZERO + ONE
