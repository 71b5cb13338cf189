"""What the two backends that run on the host have in common, and the `numpy` one."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

from gpuseg import limits
from gpuseg.backends.threads import thread_count
from gpuseg.raster import Raster


class HostBackend:
    on_device = False
    memory_name = "memory"
    memory_factor = 1.0

    def workers(self, from_device: bool) -> int:
        return thread_count()

    def chunk_pixels(self, from_device: bool) -> int:
        return 2**17  # thumbnails share their launches; a photo alone stays in the cache

    def current_device(self) -> int | None:
        return None

    def free_bytes(self, device: int | None) -> int:
        return limits.free_host_memory()


class NumpyBackend(HostBackend):
    name = "numpy"
    detail = "the reference, in NumPy and SciPy"
    chunk_images = 1
    memory_factor = 4.0

    def __init__(self) -> None:
        self.ops: Any = importlib.import_module("gpuseg.backends.reference")

    @contextlib.contextmanager
    def load(self, rasters: Sequence[Raster], device: int | None) -> Iterator[Any]:
        (raster,) = rasters
        yield self.ops.Batch(raster)
