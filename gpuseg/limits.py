"""The largest inputs that gpuseg takes. The kernels' integer sums are sized for them."""

import math
from collections.abc import Sequence

MAX_PIXELS = 2**28 - 1
MAX_BANDS = 1024


def check_size(spatial_shape: Sequence[int], bands: int) -> None:
    """Raise `ValueError` for an image past the limits. Needs only the shape, so call it before allocating."""
    pixels = math.prod(int(length) for length in spatial_shape)
    if pixels > MAX_PIXELS:
        raise ValueError(
            f"the image has {pixels:,} pixels and the limit is {MAX_PIXELS:,}; crop it or split it into tiles"
        )
    if bands > MAX_BANDS:
        raise ValueError(f"the image has {bands:,} bands and the limit is {MAX_BANDS:,}; select fewer bands")


def check_host_memory(needed_bytes: int) -> None:
    """Raise `MemoryError` now, where the system would otherwise kill the process later."""
    import psutil

    check_memory(needed_bytes, psutil.virtual_memory().available, "memory")


def check_memory(needed_bytes: int, free_bytes: int, what: str) -> None:
    if needed_bytes > free_bytes:
        raise MemoryError(
            f"the image needs about {needed_bytes / 1e9:.1f} GB of {what} and {free_bytes / 1e9:.1f} GB is free; "
            "crop it, scale it down or split it into tiles"
        )
