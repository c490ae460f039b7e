"""`rules.probe` for eight surfels: in two halves, between which the voxels reach the cache."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from evoseg_fiji.core.jit import inline, intrinsic, never_inline, routine
from evoseg_fiji.core.model import Array
from evoseg_fiji.engines import rules
from evoseg_fiji.engines.builtin.lanes import ALL_LANES, FLOAT, INT, INTS, REALS, WIDTH, bits, splat
from evoseg_fiji.engines.builtin.memory import WORD, address, prefetch, save
from evoseg_fiji.engines.elementwise import OUTSIDE, where
from evoseg_fiji.engines.rules import HALF, ZERO, Physics, Profile, Surfel


@intrinsic
def _locate(typing: Any, image: Any, point: Any) -> Any:
    """The flat indices of the nearest voxels; for a point outside the image, of any voxel."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, index = context.make_array(image)(context, builder, args[0]), INTS(None)
        for axis, extent in enumerate(cgutils.unpack_tuple(builder, array.shape)):
            size, half = splat(builder, builder.trunc(extent, INT)), splat(builder, FLOAT(0.5))
            shifted = builder.fadd(builder.extract_value(args[1], 2 - axis), half)
            index = builder.add(builder.mul(index, size), builder.fptosi(shifted, INTS))
        last = splat(builder, builder.sub(builder.trunc(array.nitems, INT), INT(1)))
        index = builder.select(builder.icmp_unsigned("<", index, last), index, last)
        return builder.bitcast(index, REALS.vector)

    return REALS(image, point), emit


@intrinsic
def _read(typing: Any, image: Any, voxels: Any, start: Any) -> Any:
    """`image.flat[voxels.flat[start : start + 8]]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = ir.VectorType(context.get_data_type(image.dtype), WIDTH)(None)
        first = address(context, builder, voxels, args[1], args[2])
        for lane in map(INT, range(WIDTH)):
            index = builder.zext(builder.load(builder.gep(first, [lane])), WORD)
            value = builder.load(address(context, builder, image, args[0], index))
            values = builder.insert_element(values, value, lane)
        return values if image.dtype == types.float32 else builder.uitofp(values, REALS.vector)

    return REALS(image, voxels, types.int64), emit


@inline
def _is_inside(image: Array, me: Surfel, offset: np.float32, physics: Physics) -> Any:
    x, y, z = rules.sample_point(me, offset, physics)
    x, y, z = x + HALF, y + HALF, z + HALF
    depth, height, width = image.shape
    return (x >= ZERO) & (y >= ZERO) & (z >= ZERO) & (x < width) & (y < height) & (z < depth)


@routine
def locate_samples(image: Array, me: Surfel, physics: Physics, voxels: Array) -> None:
    """Write the voxels of each sample to a row of `voxels`, and prefetch them."""
    never_inline()
    for sample in range(rules.sample_count(physics)):
        point = rules.sample_point(me, rules.sample_offset(sample, physics), physics)
        save(voxels, WIDTH * sample, (_locate(image, point),))
    for sample in range(0, rules.sample_count(physics), 2):
        for lane in range(WIDTH):
            prefetch(image, voxels[np.uint64(sample), np.uint64(lane)])


@inline
def read_samples(image: Array, me: Surfel, physics: Physics, voxels: Array) -> Profile:
    """Read the `voxels` from `locate_samples`."""
    profile, end = rules.empty_profile(me), np.float32(physics.samples)
    ends_inside = _is_inside(image, me, end, physics) & _is_inside(image, me, -end, physics)
    all_inside = bits(ends_inside) == ALL_LANES
    for sample in range(rules.sample_count(physics)):
        offset = rules.sample_offset(sample, physics)
        value = _read(image, voxels, WIDTH * sample)
        if not all_inside:
            value = where(_is_inside(image, me, offset, physics), value, OUTSIDE)
        profile = rules.add_sample(profile, offset, value)
    return profile
