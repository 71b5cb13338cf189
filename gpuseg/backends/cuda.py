"""The `cuda` backend: the kernels as CuPy RawKernels."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuseg import arrays
from gpuseg.backends import compiled, source
from gpuseg.backends.runtime import Buffer, Runtime
from gpuseg.raster import Raster

TILE = (32, 64)
OPTIONS = ("--std=c++17", "--fmad=false")
MAX_BLOCKS = 2**16  # kernels stride over whatever is left


class CudaRuntime(Runtime):
    tile = TILE
    edges_for_one_block = 2**15

    def __init__(self, cupy: Any, module: Any, kernels: dict[str, Any]) -> None:
        self._cupy, self._module, self._kernels = cupy, module, kernels

    def _allocate(self, nbytes: int) -> tuple[int, Any]:
        memory = self._cupy.empty(nbytes, np.uint8)
        return memory.data.ptr, memory

    def _run(self, kernel: source.Signature, blocks: int, arguments: list[Any]) -> None:
        if kernel.name not in self._kernels:
            self._kernels[kernel.name] = self._module.get_function(kernel.name)
        # CuPy passes what it is given without a check, so each value gets exactly its parameter's bytes.
        packed = tuple(
            _packed(value, parameter) for value, parameter in zip(arguments, kernel.parameters, strict=True)
        )
        self._kernels[kernel.name]((min(blocks, MAX_BLOCKS),), (kernel.threads,), packed)

    @staticmethod
    def _bytes(buffer: Buffer) -> Any:
        start = buffer.address - buffer.owner.data.ptr
        return buffer.owner[start : start + buffer.nbytes]

    def _write(self, buffer: Buffer, array: np.ndarray) -> None:
        self._bytes(buffer).set(array)

    def _read(self, buffer: Buffer) -> np.ndarray:
        return self._bytes(buffer).get()

    def sort(self, keys: Buffer) -> None:
        if keys.size:
            self._bytes(keys).view(np.uint64).sort()

    def parts(self, images: int, items: int) -> int:
        return max(1, min(-(-int(items) // 1024), 8192 // images))

    def expose(self, arrays: Sequence[Any]) -> tuple[list[tuple[int, tuple[int, ...]]], Any]:
        """Host arrays travel together, in one copy from pinned memory."""
        sizes = [-(-array.nbytes // 16) * 16 if isinstance(array, np.ndarray) else 0 for array in arrays]
        staged = self.empty("u8", sum(sizes))
        pinned = (
            np.frombuffer(self._cupy.cuda.alloc_pinned_memory(staged.size), np.uint8, staged.size)
            if staged.size
            else None
        )
        places, start = [], 0
        for array, size in zip(arrays, sizes, strict=True):
            if pinned is not None and size:
                copy = pinned[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
                copy[...] = array
                places.append((staged.address + start, copy.strides))
                start += size
            else:
                places.append((array.data.ptr, array.strides))
        if pinned is not None:
            self._write(staged, pinned)
        # The copy is asynchronous, so the pinned memory is kept for as long as the device's.
        return places, (arrays, staged, pinned)

    def output(self, size: int) -> Buffer:
        array = self._cupy.empty(size, np.int32)
        return Buffer("int", size, array.data.ptr, array)

    def deliver(self, output: Buffer, to_host: bool) -> Any:
        return output.owner.get() if to_host else output.owner


def _packed(value: Any, parameter: source.Declaration) -> Any:
    if parameter.is_pointer:
        return np.uint64(value)
    expected = source.c_type(parameter.type)
    if parameter.type in source.SCALARS:
        return np.dtype(expected).type(value)
    if not isinstance(value, expected):
        raise TypeError(f"{parameter.name} must be a {parameter.type}")
    return np.frombuffer(
        bytes(value), [("bytes", np.uint8, (ctypes.sizeof(value),))]
    )  # one element goes by value


class CudaBackend:
    name = "cuda"
    ops = compiled
    on_device = True
    chunk_images = 2**14
    memory_name = "GPU memory"
    memory_factor = 1.0

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            cause = str(error).strip().splitlines()[0]
            raise RuntimeError(
                f"CuPy cannot be imported ({cause}); install gpuseg's cuda12 or cuda13 extra"
            ) from error
        self._cupy = cupy
        self._modules: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._of_thread = threading.local()
        try:
            device = cupy.cuda.Device().id
            card = cupy.cuda.runtime.getDeviceProperties(device)["name"].decode()
            runtime = self._runtime(device)
            runtime.download(runtime.indices(1))
        except Exception as error:  # CuPy's driver, runtime and compiler errors share no base class
            raise RuntimeError(f"{type(error).__name__}: {str(error).strip()[:2000]}") from error
        self.detail = f"{card}, CuPy {cupy.__version__}"

    def _runtime(self, device: int) -> CudaRuntime:
        if device not in self._modules:
            self._modules[device] = self._cupy.RawModule(code=source.full_source(TILE), options=OPTIONS), {}
        return CudaRuntime(self._cupy, *self._modules[device])

    def workers(self, from_device: bool) -> int:
        """Host images take turns on two streams, so that one chunk's copies overlap the other's kernels."""
        return 1 if from_device else 2

    def chunk_pixels(self, from_device: bool) -> int:
        return 2**26 if from_device else 2**24

    def current_device(self) -> int:
        return self._cupy.cuda.Device().id

    def free_bytes(self, device: int | None) -> int:
        with self._cupy.cuda.Device(device) as chosen:
            return chosen.mem_info[0] + self._cupy.get_default_memory_pool().total_bytes()

    @contextlib.contextmanager
    def load(self, rasters: Sequence[Raster], device: int | None) -> Iterator[Any]:
        with self._cupy.cuda.Device(device) as chosen, self._stream(chosen.id, rasters):
            yield compiled.Batch(self._runtime(chosen.id), rasters)

    def _stream(self, device: int, rasters: Sequence[Raster]) -> Any:
        """Device arrays stay on the caller's stream, whose earlier work may still be writing them."""
        if any(arrays.device_of(raster.pixels) is not None for raster in rasters):
            return contextlib.nullcontext()
        streams = vars(self._of_thread)
        if str(device) not in streams:
            streams[str(device)] = self._cupy.cuda.Stream(non_blocking=True)
        return streams[str(device)]
