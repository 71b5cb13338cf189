"""What the `cuda` backend keeps for each GPU."""

import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Any

from gpuseg.backends import launching
from gpuseg.backends.cuda.modules import Modules
from gpuseg.backends.runtime.launcher import Buffer

#: Batches take turns on this many streams, so that one's copies and Python overlap another's kernels.
STREAMS = 2


class Card:
    def __init__(self, cupy: Any, device: int) -> None:
        properties = cupy.cuda.runtime.getDeviceProperties(device)
        self.name: str = properties["name"].decode()
        #: All that could change what the kernels compute here, apart from their source.
        self.identity = (
            f"{self.name}, driver {cupy.cuda.runtime.driverGetVersion()} {_driver_build()}, "
            f"NVRTC {cupy.cuda.nvrtc.getVersion()}, CuPy {cupy.__version__}"
        )
        self.modules, self.launching = Modules(cupy, device), launching.GPU
        #: Tables that never change, by the `id` of their array on the host.
        self.constants: dict[int, Buffer] = {}
        # The stream that came back last goes out first, since CuPy's pool holds its freed memory for that stream.
        self._idle_streams = queue.LifoQueue[Any]()
        with cupy.cuda.Device(device):
            for _ in range(STREAMS):
                self._idle_streams.put(cupy.cuda.Stream(non_blocking=True))
        self._borrowed = threading.local()

    @contextlib.contextmanager
    def borrowed_stream(self) -> Iterator[Any]:
        """Makes one of the card's streams current, waiting for one if all are lent.

        CuPy pools memory for each stream apart, so a stream for each calling thread would multiply that memory.
        """
        if held := getattr(self._borrowed, "stream", None):  # a batch within a batch must not wait for itself
            yield held
            return
        self._borrowed.stream = stream = self._idle_streams.get()
        try:
            with stream:
                yield stream
        finally:
            self._borrowed.stream = None
            self._idle_streams.put(stream)


def _driver_build() -> str:
    """CUDA tells only which of its versions a driver supports. Linux also tells the driver's own."""
    try:
        with open("/proc/driver/nvidia/version") as file:
            return file.readline().strip()
    except OSError:
        return ""
