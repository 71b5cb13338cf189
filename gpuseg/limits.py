"""The largest inputs that gpuseg takes. The kernels' integer sums are sized for them."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

MAX_PIXELS = 2**28 - 1
MAX_BANDS = 1024
MAX_PSEG_EDGES = 2**17  # each of its merges looks at every edge


def check_size(spatial_shape: Sequence[int], bands: int) -> None:
    """Raise `ValueError` for an image past the limits. Needs only the shape, so call it before allocating."""
    pixels = math.prod(int(length) for length in spatial_shape)
    if pixels > MAX_PIXELS:
        raise ValueError(
            f"the image has {pixels:,} pixels and the limit is {MAX_PIXELS:,}; crop it or split it into tiles"
        )
    if bands > MAX_BANDS:
        raise ValueError(f"the image has {bands:,} bands and the limit is {MAX_BANDS:,}; select fewer bands")


def check_pseg_edges(edges: int) -> None:
    if edges > MAX_PSEG_EDGES:
        raise ValueError(
            f"pseg starts from at most {MAX_PSEG_EDGES:,} pairs of neighbouring leaves and these have {edges:,}; "
            "pass coarser leaves or use another method"
        )


def free_host_memory() -> int:
    """The bytes that can still be had: the system's, or less under a container's or a job's limit."""
    import psutil

    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError, IndexError):  # no such limit here
        group = Path("/sys/fs/cgroup", Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
        free = min(free, int((group / "memory.max").read_text()) - psutil.Process().memory_info().rss)
    return free


def check_host_memory(needed_bytes: int) -> None:
    """Raise `MemoryError` now, where the system would otherwise kill the process later."""
    check_memory(needed_bytes, free_host_memory(), "memory")


def check_memory(needed_bytes: int, free_bytes: int, what: str) -> None:
    if needed_bytes > free_bytes:
        raise MemoryError(
            f"the image needs about {needed_bytes / 1e9:.1f} GB of {what} and {free_bytes / 1e9:.1f} GB is free; "
            "crop it, scale it down or split it into tiles"
        )
