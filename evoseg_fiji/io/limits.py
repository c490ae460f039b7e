"""The largest inputs accepted. Each is checked on a header, before memory is taken."""

from evoseg_fiji.core.errors import InputError

MAX_VOXELS = 2_000_000_000
"""One channel of one frame of a stack."""
MAX_PIXELS = 80_000_000
"""One plane."""
MAX_SEEDS = 65_535
MAX_ROIS = 100_000
MAX_ROI_BYTES = 128_000_000
"""A ROI archive, packed or unpacked."""
MAX_TABLE_BYTES = 32_000_000


def check_limit(name: str, amount: int, limit: int, what: str, fix: str) -> None:
    """Refuse the input `name` if it has more than `limit` of `what`."""
    if amount > limit:
        raise InputError(
            f"{name} is too large: {amount:,} {what}, and the limit is {limit:,}. {fix}"
        )
