"""The `cpu` backend: the kernels compiled for the processor, and called through ctypes."""

import contextlib
import ctypes
import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from gpuseg.backends import compiled, launching
from gpuseg.backends.host import HostBackend
from gpuseg.backends.operations import Batch, OperationsOn, provided
from gpuseg.backends.runtime import source
from gpuseg.backends.runtime.launcher import Buffer, Runtime, dtype_of
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling
from gpuseg.image.stack import unlike
from gpuseg.image.validation import pixel_count
from gpuseg.system import memory, native
from gpuseg.system.budget import Budget
from gpuseg.system.threads import pool, thread_count

TILE = (32, 256)
SHARED_PIXELS = 2**20  # from this size, all cores work on one image
SHARED_BLOCKS = 64  # a smaller launch is not worth waking them
SHARES = 4  # for each thread, so that all end at about the same time
SPARE_BYTES = 2**27  # for each thread
LARGEST_SPARE = 2**24
SMALL_BUFFER, SLAB = 2**14, 2**18  # small buffers are cut from a slab, which is quicker than a lease for each
NOT_WORTH_ASKING = 2**26  # bytes that are taken to be free


KERNELS = native.Code("kernels", "the CPU kernels", functools.partial(source.full_source, TILE), is_vectorised=True)


@functools.cache
def _loaded() -> native.Loaded:
    return native.load(KERNELS)


@functools.cache
def _function(name: str) -> Any:
    function = _loaded().library[name]
    function.argtypes = [source.declared_type(parameter) for parameter in source.signature(name).parameters]
    function.restype = None
    return function


class _Spares:
    """Freed memory, by size. Fresh pages from the system would cost a third of a photo's time."""

    def __init__(self) -> None:
        self.blocks: defaultdict[int, list[tuple[np.ndarray, int]]] = defaultdict(list)
        self.nbytes = 0


class _Lease:
    """Owns a block, and hands it back to the spares when the last buffer in it goes."""

    __slots__ = ("address", "memory", "spares", "start")

    def __init__(self, spares: _Spares, nbytes: int) -> None:
        step = max(1 << nbytes.bit_length() >> 2, 1024)
        size = -(-nbytes // step) * step if nbytes < LARGEST_SPARE else nbytes
        if blocks := spares.blocks.get(size):
            self.memory, self.start = blocks.pop()
            spares.nbytes -= size
        else:
            self.memory = np.empty(size + 64, np.uint8)
            self.start = self.memory.ctypes.data
        self.address, self.spares = self.start + 63 & -64, spares

    def __del__(self) -> None:
        spares = getattr(self, "spares", None)  # unset if the allocation failed
        if spares is None or (size := self.memory.size - 64) >= LARGEST_SPARE:
            return
        if spares.nbytes + size > SPARE_BYTES:  # it holds sizes that earlier images needed
            spares.blocks.clear()
            spares.nbytes = 0
        spares.blocks[size].append((self.memory, self.start))
        spares.nbytes += size


_of_thread = threading.local()


def _share_out(launch: Callable[[], None], shares: int, threads: int) -> None:
    """Each thread takes one share of the launch's outer loop after another."""
    library, pending = _loaded().library, iter(range(shares))

    def take_shares() -> None:
        for index in pending:
            library.take_share(index, shares)
            launch()

    futures: list[Future[None]] = []
    library.count_shared_launches(1)
    try:
        futures.extend(pool("shares", threads).submit(take_shares) for _ in range(min(threads, shares)))
        for future in futures:
            future.result()
    finally:
        wait(futures)  # even after Ctrl-C, the buffers must outlive the kernels that write to them
        library.count_shared_launches(-1)


class CpuRuntime(Runtime):
    tile = TILE

    def __init__(self, threads: int = 1) -> None:
        self.threads, self.is_serial = threads, threads == 1
        self.launching = launching.ONE_CORE if self.is_serial else launching.SHARED_CORES
        self.edges_for_one_block = self.launching.one_block_edges
        if not hasattr(_of_thread, "spares"):
            _of_thread.spares = _Spares()
        self._spares = _of_thread.spares
        self._slab, self._slab_used = _Lease(self._spares, SLAB), 0

    def _allocate(self, nbytes: int) -> tuple[int, Any]:
        if nbytes > SMALL_BUFFER:
            lease = _Lease(self._spares, nbytes)
            return lease.address, lease
        if self._slab_used + nbytes > SLAB:
            self._slab, self._slab_used = _Lease(self._spares, SLAB), 0
        address = self._slab.address + self._slab_used
        self._slab_used += nbytes + 63 & -64
        return address, self._slab

    def _run(self, kernel: source.Signature, blocks: int, arguments: list[Any]) -> None:
        function = _function(kernel.name)
        if self.shares(kernel, blocks):
            _share_out(functools.partial(function, *arguments), min(SHARES * self.threads, blocks), self.threads)
        else:
            function(*arguments)

    def shares(self, kernel: source.Signature, blocks: int) -> bool:
        """Whether a launch runs on all its threads."""
        return not self.is_serial and not kernel.has_atomics and blocks >= SHARED_BLOCKS

    def constant(self, type_name: str, array: np.ndarray) -> Buffer:
        return Buffer(type_name, array.size, array.__array_interface__["data"][0], array)

    def reserve(self, nbytes: int) -> None:
        if nbytes > NOT_WORTH_ASKING:
            memory.check_host_memory(nbytes)

    def _fill_words(self, buffer: Buffer, words: int, word: int) -> None:
        if self.is_serial and word in (0, -1, 0x01010101):  # the same in each byte
            ctypes.memset(buffer.address, word, 4 * words)
        else:
            super()._fill_words(buffer, words, word)

    def _write(self, buffer: Buffer, array: np.ndarray) -> None:
        if array.nbytes <= SMALL_BUFFER:
            ctypes.memmove(buffer.address, array.tobytes(), array.nbytes)
        else:
            self._array(buffer)[:] = array

    def _read(self, buffer: Buffer) -> np.ndarray:
        return self._array(buffer).copy()

    @staticmethod
    def _array(buffer: Buffer) -> np.ndarray:
        return np.ndarray(buffer.size, dtype_of(buffer.type), buffer.owner.memory, buffer.address - buffer.owner.start)

    def sort(self, keys: Buffer) -> None:
        self._array(keys).sort()

    def parts(self, images: int, items: int) -> int:
        return max(SHARED_BLOCKS, SHARES * self.threads) if self.threads > 1 and items > 2**14 else 1

    def expose(self, arrays: Sequence[Any]) -> tuple[list[tuple[int, tuple[int, ...]]], Any]:
        return [(array.__array_interface__["data"][0], array.strides) for array in arrays], arrays

    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return np.empty(shape, dtype)

    def fill(self, labels: Any, launch: Callable[[Buffer], None]) -> None:
        launch(Buffer("int", labels.size, labels.__array_interface__["data"][0], labels))


_KERNELS: OperationsOn[compiled.Batch, compiled.Partition, compiled.Forest, compiled.Cues, Buffer] = compiled


class CpuBackend(HostBackend):
    name = "cpu"
    ops = provided(_KERNELS)

    def __init__(self) -> None:
        self._launching = launching.ONE_CORE
        self.detail = f"{thread_count()} threads, {_loaded().build}"

    @contextlib.contextmanager
    def load(
        self, rasters: Sequence[Raster], budget: Budget, scalings: Sequence[Scaling] | None = None
    ) -> Iterator[Batch]:
        is_large = any(pixel_count(raster) >= SHARED_PIXELS for raster in unlike(rasters))
        yield compiled.Batch(CpuRuntime(budget.threads if is_large else 1), rasters, scalings)
