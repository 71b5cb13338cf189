"""Compiling the kernels for a GPU. Each file is a module of its own, so only the files in use are compiled."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from gpuseg.backends.runtime import source
from gpuseg.system.threads import pool, thread_count

TILE = (32, 64)
OPTIONS = ("--std=c++17", "--fmad=false")
#: The files whose kernels the default method launches on a photo, the slowest to compile first.
DEFAULT_FILES = (
    *(
        "perceptual/cues.cu",
        "perceptual/basins.cu",
        "perceptual/hues.cu",
        "perceptual/rounds.cu",
        "perceptual/fitted_pass.cu",
        "image/ingest.cu",
    ),
    *("graph/components.cu", "graph/edges.cu", "graph/forest.cu", "perceptual/restart.cu", "perceptual/leaves.cu"),
    *("perceptual/regions.cu", "image/colours.cu", "base/arrays.cu"),
)


def all_kernels() -> str:
    return source.full_source(TILE)


class Modules:
    """The compiled kernels of one device. CuPy keeps them on disk between runs."""

    def __init__(self, cupy: Any, device: int) -> None:
        self._cupy, self._device = cupy, device
        self._kernels: dict[str, Any] = {}
        self._locks = {file: threading.Lock() for file in source.files()}

    def kernel(self, name: str) -> Any:
        if name not in self._kernels:
            with _explaining_a_wait():
                self._load(source.file_of(name))
        return self._kernels[name]

    def load_default(self) -> None:
        """Compiles the default method's files side by side, which is quicker than each at its first launch."""
        with _explaining_a_wait():
            list(pool("compiling", thread_count()).map(self._load, DEFAULT_FILES))

    def _load(self, file: str) -> None:
        with self._locks[file], self._cupy.cuda.Device(self._device):
            if missing := [name for name in source.kernels_in(file) if name not in self._kernels]:
                module = self._cupy.RawModule(code=source.source_of(file, TILE), options=OPTIONS)
                self._kernels |= {name: module.get_function(name) for name in missing}


@contextlib.contextmanager
def _explaining_a_wait() -> Iterator[None]:
    """CuPy does not tell whether its cache holds the kernels, but only compiling them takes this long."""
    notice = "gpuseg: compiling kernels for this GPU; this happens once and takes some seconds"
    timer = threading.Timer(2, print, [notice], {"file": sys.stderr})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
