"""Allocating, copying and launching through CuPy."""

import ctypes
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuseg.backends.cuda.card import Card
from gpuseg.backends.cuda.modules import TILE
from gpuseg.backends.runtime import source
from gpuseg.backends.runtime.launcher import Buffer, Runtime, dtype_of

SMALL_COPY = 2**16  # bytes that CUDA takes from ordinary memory without waiting for the stream
MOST_PINNED = 2**28  # CuPy keeps pinned memory for good, so larger copies go without


class CudaRuntime(Runtime):
    """Queues one batch's work on the current stream."""

    tile = TILE

    def __init__(self, cupy: Any, card: Card, images: int = 1) -> None:
        self._cupy, self._card, self.launching = cupy, card, card.launching
        self.edges_for_one_block = self.launching.edges_for_one_block(images)
        self._in_flight: list[np.ndarray] = []  # pinned memory that queued copies have yet to read

    def _allocate(self, nbytes: int) -> tuple[int, Any]:
        memory = self._cupy.empty(nbytes, np.uint8)
        return memory.data.ptr, memory

    def _run(self, kernel: source.Signature, blocks: int, arguments: list[Any]) -> None:
        packed = tuple(map(operator.call, _packers(kernel.name), arguments))
        self._card.modules.kernel(kernel.name)((min(blocks, self.launching.most_blocks),), (kernel.threads,), packed)

    @staticmethod
    def _bytes(buffer: Buffer) -> Any:
        start = buffer.address - buffer.owner.data.ptr
        return buffer.owner[start : start + buffer.nbytes]

    def _staging(self, nbytes: int) -> np.ndarray:
        """Host memory for one copy, pinned where that lets it overlap other work."""
        if not SMALL_COPY < nbytes <= MOST_PINNED:
            return np.empty(nbytes, np.uint8)
        self._in_flight.append(np.frombuffer(self._cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes))
        return self._in_flight[-1]

    def _write(self, buffer: Buffer, array: np.ndarray) -> None:
        staging = self._staging(array.nbytes)
        staging[:] = np.frombuffer(array, np.uint8)
        self._bytes(buffer).set(staging)

    def _read(self, buffer: Buffer) -> np.ndarray:
        return np.frombuffer(self._fetch(self._bytes(buffer), np.empty(buffer.nbytes, np.uint8)), dtype_of(buffer.type))

    def _fetch(self, array: Any, out: np.ndarray) -> np.ndarray:
        """Callers may keep any number of results, so none stays in pinned memory, which is scarce."""
        if SMALL_COPY < array.nbytes <= MOST_PINNED:
            out[:] = array.get(out=self._staging(array.nbytes).view(array.dtype))
        else:
            array.get(out=out)
        self._in_flight.clear()
        return out

    def constant(self, type_name: str, array: np.ndarray) -> Buffer:
        if (buffer := self._card.constants.get(id(array))) is None:
            buffer = self.upload(type_name, array)
            self._cupy.cuda.get_current_stream().synchronize()  # other streams may read it from now on
            buffer = self._card.constants.setdefault(id(array), buffer)
        return buffer

    def sort(self, keys: Buffer) -> None:
        self._bytes(keys).view(np.uint64).sort()

    def parts(self, images: int, items: int) -> int:
        return max(1, min(-(-int(items) // self.launching.items_per_block), self.launching.most_blocks // images))

    def expose(self, arrays: Sequence[Any]) -> tuple[list[tuple[int, tuple[int, ...]]], Any]:
        """Host arrays travel together in one copy. Those on this GPU are read where they lie."""
        sizes = [-(-array.nbytes // 16) * 16 if isinstance(array, np.ndarray) else 0 for array in arrays]
        staged, staging = self.empty("u8", sum(sizes)), self._staging(sum(sizes))
        places, owners, start = [], [staged], 0
        for array, size in zip(arrays, sizes, strict=True):
            if size:
                places.append((staged.address + start, _copy_into(staging[start : start + array.nbytes], array)))
                start += size
            else:
                local = self._cupy.asarray(array)  # a mask may be on another GPU than its image
                places.append((local.data.ptr, local.strides))
                owners.append(local)
        if staged.size:
            self._bytes(staged).set(staging)
        return places, owners

    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        return self._cupy.empty(shape, dtype)

    def fill(self, labels: Any, launch: Callable[[Buffer], None]) -> None:
        on_device = self._cupy.empty(labels.size, np.int32) if isinstance(labels, np.ndarray) else labels
        launch(Buffer("int", labels.size, on_device.data.ptr, on_device))
        if on_device is not labels:
            self._fetch(on_device, labels.reshape(-1))


def _copy_into(memory: np.ndarray, array: np.ndarray) -> tuple[int, ...]:
    """Returns the copy's strides. It keeps the order of the axes, since the host is slow to transpose."""
    axes = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    in_order = array.transpose(axes)
    copy = memory.view(array.dtype).reshape(in_order.shape)
    copy[...] = in_order
    return tuple(copy.strides[axes.index(axis)] for axis in range(array.ndim))


@functools.cache
def _packers(kernel: str) -> list[Callable[[Any], Any]]:
    """CuPy passes what it is given without a check, so each value gets exactly its parameter's bytes."""
    return [_packer(parameter) for parameter in source.signature(kernel).parameters]


def _packer(parameter: source.Declaration) -> Callable[[Any], Any]:
    if parameter.is_pointer:
        return np.uint64
    expected = source.c_type(parameter.type)
    if parameter.type in source.SCALARS:
        return np.dtype(expected).type
    whole = np.dtype((np.void, ctypes.sizeof(expected)))

    def pack_struct(value: Any) -> np.ndarray:
        if not isinstance(value, expected):
            raise TypeError(f"{parameter.name} must be a {parameter.type}")
        return np.frombuffer(value, whole)  # an array of one element goes by value

    return pack_struct
