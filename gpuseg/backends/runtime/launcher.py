"""What `cuda` and `cpu` have in common: typed buffers, and launches checked against the kernels' signatures."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuseg.backends.constants.graph import SCAN_CHUNK
from gpuseg.backends.launching import Launching
from gpuseg.backends.runtime import source

MARGIN = 64  # spare bytes at each end of a buffer; kernels/base/batch.cuh says why


@functools.cache
def dtype_of(type_name: str) -> np.dtype:
    return np.dtype(source.c_type(type_name))


class Buffer:
    """`size` elements of one of the kernels' types, on the device. `owner` keeps the memory alive."""

    __slots__ = ("address", "owner", "size", "type")

    def __init__(self, type_name: str, size: int, address: int, owner: Any) -> None:
        self.type, self.size, self.address, self.owner = type_name, size, address, owner

    @property
    def nbytes(self) -> int:
        return self.size * dtype_of(self.type).itemsize

    def view(self, start: int, size: int, type_name: str | None = None) -> "Buffer":
        """`size` elements of the same type or another, from this buffer's element `start` on."""
        return Buffer(type_name or self.type, size, self.address + start * dtype_of(self.type).itemsize, self.owner)


def _with_addresses(values: list[Any], pointers: Sequence[tuple[int, source.Declaration]]) -> list[Any]:
    """Replaces each buffer by its address. None is a null pointer."""
    for index, pointer in pointers:
        if (buffer := values[index]) is not None and buffer.type != pointer.type:
            raise TypeError(f"{pointer.name} must point at {pointer.type}, not {buffer.type}")
        values[index] = 0 if buffer is None else buffer.address
    return values


@functools.cache
def _struct_plan(type_name: str) -> tuple[Any, list[str], list[tuple[int, source.Declaration]]]:
    fields = source.fields(type_name)
    return source.c_type(type_name), [field.name for field in fields], source.pointers_among(fields)


def struct(type_name: str, **values: Any) -> Any:
    """One of the kernels' structs, to pass by value. It keeps its buffers, in `values`."""
    c_type, names, pointers = _struct_plan(type_name)
    made = c_type(*_with_addresses([values[name] for name in names], pointers))
    made.values = values
    return made


@functools.lru_cache(maxsize=64)
def struct_of_floats(fields: Any) -> Any:
    """One of the frozen dataclasses of `gpuseg.backends.constants`, as its struct."""
    return struct(type(fields).__name__, **vars(fields))


class Runtime(ABC):
    """Allocates, copies and launches on one device."""

    tile: tuple[int, int]
    launching: Launching
    #: An image with more edges than this takes its rounds as launches of many blocks.
    edges_for_one_block: int
    #: Whether one thread runs all of each kernel.
    is_serial = False

    @abstractmethod
    def _allocate(self, nbytes: int) -> tuple[int, Any]:
        """The address and the owner of new memory."""

    @abstractmethod
    def _run(self, kernel: source.Signature, blocks: int, arguments: list[Any]) -> None: ...

    @abstractmethod
    def _write(self, buffer: Buffer, array: np.ndarray) -> None:
        """From a 1-D array of the buffer's dtype and size, which is not empty."""

    @abstractmethod
    def _read(self, buffer: Buffer) -> np.ndarray:
        """The reverse, into a new array."""

    @abstractmethod
    def sort(self, keys: Buffer) -> None:
        """Sorts u64 keys in place."""

    @abstractmethod
    def parts(self, images: int, items: int) -> int:
        """How many blocks share each image's list, the longest of which has `items`."""

    @abstractmethod
    def expose(self, arrays: Sequence[Any]) -> tuple[list[tuple[int, tuple[int, ...]]], Any]:
        """Each array's address and strides as kernels can read them, and whatever keeps those valid."""

    @abstractmethod
    def fill(self, labels: Any, launch: Callable[[Buffer], None]) -> None:
        """Has `launch` write an int32 array in C order that the caller will keep, on the host or on the device."""

    @abstractmethod
    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        """A new array that kernels can write where it lies."""

    def launch(self, name: str, blocks: int, *arguments: Any) -> None:
        kernel = source.signature(name)
        if len(arguments) != len(kernel.parameters):
            raise TypeError(f"{name} takes {len(kernel.parameters)} arguments, not {len(arguments)}")
        checked = _with_addresses(list(arguments), kernel.pointers)
        if blocks > 0:
            self._run(kernel, int(blocks), checked)

    def launch_over(self, name: str, items: int, *arguments: Any) -> None:
        """Launches a kernel that strides over `items` with the whole grid."""
        self.launch(name, -(-int(items) // self.launching.items_per_block), *arguments)

    def reserve(self, nbytes: int) -> None:  # noqa: B027
        """Raises `MemoryError` if a step that takes this much cannot fit. A GPU says so by itself."""

    def empty(self, type_name: str, size: int) -> Buffer:
        size = int(size)
        address, owner = self._allocate(size * dtype_of(type_name).itemsize + 2 * MARGIN)
        return Buffer(type_name, size, address + MARGIN, owner)

    def filled(self, type_name: str, size: int, word: int = 0) -> Buffer:
        """A buffer with `word` in every four bytes."""
        buffer = self.empty(type_name, size)
        self._fill_words(buffer, -(-buffer.nbytes // 4), word)
        return buffer

    def _fill_words(self, buffer: Buffer, words: int, word: int) -> None:
        for first in range(0, words, 2**30):
            part = Buffer("int", min(words - first, 2**30), buffer.address + 4 * first, buffer.owner)
            self.launch_over("fill_words", -(-part.size // 16), part, part.size, word)

    def indices(self, size: int) -> Buffer:
        buffer = self.empty("int", size)
        self.launch_over("fill_indices", size, buffer, buffer.size)
        return buffer

    def upload(self, type_name: str, values: Any) -> Buffer:
        array = np.ascontiguousarray(values, dtype_of(type_name))
        buffer = self.empty(type_name, array.size)
        if array.size:
            self._write(buffer, array.ravel())
        return buffer

    def constant(self, type_name: str, array: np.ndarray) -> Buffer:
        """As `upload`, for a C-ordered array of that type which nothing writes and which is never freed."""
        return self.upload(type_name, array)

    def download(self, buffer: Buffer) -> np.ndarray:
        """A copy on the host. This waits for the device."""
        return self._read(buffer) if buffer.size else np.empty(0, dtype_of(buffer.type))

    def take(self, values: Buffer, indices: Buffer) -> Buffer:
        out = self.empty("int", indices.size)
        self.launch_over("take", out.size, values, indices, out.size, out)
        return out

    def prefix_sum(self, values: Buffer) -> None:
        """Replaces each int by the sum of those before it. The last one's own value is never read."""
        count, chunks = values.size - 1, -(-values.size // SCAN_CHUNK)
        before = None
        if chunks > 1:
            before = self.empty("int", -(-count // SCAN_CHUNK) + 1)
            self.launch("total_chunks", chunks, values, count, before)
            self.prefix_sum(before)
        self.launch("sum_within_chunks", chunks, values, count, before)
