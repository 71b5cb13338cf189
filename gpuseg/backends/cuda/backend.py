"""The backend itself: the `cpu` backend's launches, on CuPy's runtime."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from gpuseg.backends import compiled, cpu, extras
from gpuseg.backends.cuda.card import STREAMS, Card
from gpuseg.backends.cuda.runtime import CudaRuntime
from gpuseg.backends.launching import Launching
from gpuseg.backends.operations import Batch
from gpuseg.image import arrays
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling
from gpuseg.image.stack import Stack
from gpuseg.system.budget import Budget


class CudaBackend:
    name = "cuda"
    ops = cpu.CpuBackend.ops
    on_device = True
    memory_name = "GPU memory"
    memory_factor = 1.0

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            cause = str(error).strip().splitlines()[0]
            raise RuntimeError(f"CuPy cannot be imported ({cause}); {extras.advice()}") from error
        self.cupy, self._cards, self._lock = cupy, dict[int, Card](), threading.Lock()
        try:
            card = self.card(None)
            runtime = CudaRuntime(cupy, card)
            runtime.download(runtime.indices(1))
        except Exception as error:  # CuPy's driver, runtime and compiler errors share no base class
            raise RuntimeError(f"{type(error).__name__}: {str(error).strip()[:2000]}; {extras.advice()}") from error
        self.detail = f"{card.name}, CuPy {cupy.__version__}"

    def card(self, device: int | None) -> Card:
        """That of this number, or else the current one."""
        device = self.current_device() if device is None else device
        with self._lock:
            if device not in self._cards:
                self._cards[device] = Card(self.cupy, device)
                self._cards[device].modules.load_default()
            return self._cards[device]

    def own_budget(self, budget: Budget) -> Budget:
        device = self.current_device() if budget.device is None else budget.device
        return Budget(STREAMS, device, free_bytes=functools.partial(self.free_bytes, device))

    def launching(self, device: int | None) -> Launching:
        return self.card(device).launching

    def current_device(self) -> int:
        return self.cupy.cuda.Device().id

    def free_bytes(self, device: int | None) -> int:
        """What CuPy's pool can still give, within its limit."""
        with self.cupy.cuda.Device(device) as chosen:
            pool = self.cupy.get_default_memory_pool()
            most = chosen.mem_info[0] + pool.total_bytes()
            return min(most, pool.get_limit() or most) - pool.used_bytes()

    @contextlib.contextmanager
    def load(
        self, rasters: Sequence[Raster], budget: Budget, scalings: Sequence[Scaling] | None = None
    ) -> Iterator[Batch]:
        holder = arrays.device_of(rasters[0].pixels)
        device = budget.device if holder is None else holder
        card = self.card(device)
        with self.cupy.cuda.Device(device), self._stream(card, rasters) as stream:
            runtime = CudaRuntime(self.cupy, card, len(rasters))
            try:
                yield compiled.Batch(runtime, rasters, scalings)
            finally:
                # Now the pinned memory and the inputs may go, and any stream may read the results.
                stream.synchronize()

    def _stream(self, card: Card, rasters: Sequence[Raster]) -> Any:
        """Device arrays stay on the caller's stream, which may still be writing them. A `Stack` is complete."""
        if arrays.device_of(rasters[0].pixels) is not None and not isinstance(rasters, Stack):
            return contextlib.nullcontext(self.cupy.cuda.get_current_stream())
        return card.borrowed_stream()
