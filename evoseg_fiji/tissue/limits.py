"""What a segmentation would take, and the stacks that are refused before it starts."""

import math

from evoseg_fiji.core.errors import InputError
from evoseg_fiji.core.executor.resources import usable_memory
from evoseg_fiji.core.options import option
from evoseg_fiji.tissue.settings import SegmentSettings

LIBRARY_BYTES = 250_000_000
BYTES_PER_SURFEL = 600
BLOCK_VOXELS_PER_CELL = 40_000
"""Where cells have more voxels than this, a block holds fewer of them than `block_cells`."""
BLOCK_BYTES = 600_000_000
"""What the work on one block of the default size takes."""


def memory_needed(shape: tuple[int, ...], itemsize: int, settings: SegmentSettings) -> int:
    """The least memory in which a stack can be segmented, from its header alone.

    Parameters
    ----------
    shape
        The (z, y, x) size of one channel of one frame.
    itemsize
        Bytes per voxel.
    settings
        The default method works in blocks, and pages the whole stack in from temporary files.

    Returns
    -------
    int
        Bytes for the libraries, the image, its labels and their scratch space. Many small cells
        take more.
    """
    voxels = math.prod(shape)
    if settings.uses_network:
        voxels = min(voxels, settings.block_cells * BLOCK_VOXELS_PER_CELL)
    return LIBRARY_BYTES + voxels * (itemsize + 3)


def check_fits(
    name: str,
    shape: tuple[int, ...],
    itemsize: int,
    z_scale: float | None,
    settings: SegmentSettings,
) -> None:
    """Refuse, from its header alone, a stack with an absurd Z scale or too large for the memory."""
    if z_scale is not None:
        check_scale(name, shape, z_scale)
    if (needed := memory_needed(shape, itemsize, settings)) > (free := usable_memory()):
        raise InputError(
            f"{name} needs at least {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are "
            "free. Crop or bin it, or use a larger machine."
        )


def check_scale(name: str, shape: tuple[int, ...], z_scale: float) -> None:
    """Refuse a Z scale at which no cell could show in several slices and in several pixels."""
    depth, width = shape[0] * z_scale, max(shape[1:])
    if z_scale > width / 4:
        fault = f"its slices would be {z_scale:g} pixels apart, and it is {width} wide"
    elif depth < 1:
        fault = f"all its slices together would be {depth:.2g} pixels deep"
    else:
        return
    raise InputError(
        f"The Z scale of {name} cannot be right: {fault}. Give {option('z_scale')} as voxel "
        "depth divided by voxel width, both in one unit."
    )
