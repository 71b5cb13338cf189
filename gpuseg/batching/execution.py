"""Runs a task over any number of images: in order, in batches that fit, on the backend's threads."""

import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from gpuseg.backends.operations import Backend, Batch, Operations
from gpuseg.batching.turns import turn
from gpuseg.image import arrays, validation
from gpuseg.image.raster import Raster
from gpuseg.image.stack import Stack
from gpuseg.system import memory
from gpuseg.system.threads import pool

BAD_IMAGE = (ValueError, TypeError, MemoryError)
NOT_WORTH_ASKING = 2**28  # bytes that are taken to be free
CHUNK_INPUT = 2**26  # the most bytes of host images in a chunk of several
READ_AHEAD = 2**27  # and in the chunks that wait for a worker


@dataclass(frozen=True)
class Task:
    run: Callable[[Operations, Batch], Sequence[Any]]  # gives a result for each image of the batch
    bytes_needed: Callable[[Raster], int]
    prepare: Callable[[Raster], Raster] = lambda raster: raster  # applied to each described raster, in order
    method: str = "perceptual"  # whose kernels a GPU must have proved before it runs this


@dataclass
class _Chunk:
    """Consecutive images, as a list or a `Stack`. One that was refused already stands as its exception."""

    items: Any
    pixels: int = 0
    needed_bytes: int = 0
    host_bytes: int = 0  # that the images themselves take
    from_device: bool = False


class Runner:
    def __init__(self, backend: Backend, task: Task, device: int | None = None) -> None:
        self._backend, self._task = backend, task
        self._device = backend.current_device() if device is None else device
        self._free: int | None = None
        launching = backend.launching(self._device)
        #: The most pixels in a chunk, by whether its images are on the device.
        self._most_pixels = {False: launching.host_batch_pixels, True: launching.device_batch_pixels}
        self._most_images = launching.batch_images  # shrinks when memory runs out

    def result(self, raster: Raster) -> Any:
        """That of one described raster, or the exception that it raised."""
        return self._run_chunk(self._measured(raster))[0]

    def results(self, items: Iterable[Raster | Exception]) -> Iterator[Any]:
        """A result for each described raster, or the exception that it raised."""
        failures: list[Exception] = []

        def until_failure() -> Iterator[Raster | Exception]:
            """If the source fails, what it has given so far is finished first."""
            try:
                yield from items
            except Exception as error:
                failures.append(error)

        for results in self._run_chunks(self._chunks(until_failure())):
            yield from results
        if failures:
            raise failures[0]

    def results_of_stack(self, stack: Stack) -> Iterator[list[Any]]:
        """The same in lists, one after another, with no work here for each image."""
        return self._run_chunks(self._slices(stack))

    def _run_chunks(self, chunks: Iterable[tuple[_Chunk, bool]]) -> Iterator[list[Any]]:
        running: deque[tuple[Future[list[Any]], _Chunk]] = deque()
        try:
            for number, (chunk, is_last) in enumerate(chunks):
                workers = self._backend.workers(chunk.from_device)
                inline = workers == 1 or (number == 0 and is_last)
                while running and (inline or not self._has_room([*(each for _, each in running), chunk], workers)):
                    yield running.popleft()[0].result()
                if inline:
                    yield self._run_chunk(chunk)
                else:
                    running.append((pool("batches", workers).submit(self._run_chunk, chunk), chunk))
                while running and running[0][0].done():
                    yield running.popleft()[0].result()
            while running:
                yield running.popleft()[0].result()
        finally:
            for future, _ in running:
                future.cancel()

    def _has_room(self, chunks: list[_Chunk], workers: int) -> bool:
        waiting = chunks[workers:]
        return (
            len(waiting) <= workers
            and sum(chunk.host_bytes for chunk in waiting) <= READ_AHEAD
            and self._fits(sum(chunk.needed_bytes for chunk in chunks))
        )

    def _fits(self, nbytes: int) -> bool:
        if nbytes <= NOT_WORTH_ASKING:
            return True
        if self._free is None:
            self._free = self._backend.free_bytes(self._device)
        return nbytes <= self._free

    def _measured(self, item: Raster | Exception) -> _Chunk:
        """One image as a chunk. The system would kill a process that outgrew it, where a GPU only says no."""
        if isinstance(item, Exception):
            return _Chunk([item])
        needed = int(self._task.bytes_needed(item) * self._backend.memory_factor)
        if not self._backend.on_device and not self._fits(needed):
            with turn(alone=True):  # what other batches hold now will be free for this one
                self._free = self._backend.free_bytes(self._device)
            try:
                memory.check_memory(needed, self._free, self._backend.memory_name)
            except MemoryError as error:
                return _Chunk([error])
        from_device = arrays.device_of(item.pixels) is not None
        return _Chunk(
            [item], validation.pixel_count(item), needed, 0 if from_device else item.pixels.nbytes, from_device
        )

    def _chunks(self, items: Iterable[Raster | Exception]) -> Iterator[tuple[_Chunk, bool]]:
        """Each chunk, and whether it is the last."""
        chunk = None
        for one in map(self._measured, items):
            if chunk and (
                len(chunk.items) < self._most_images
                and one.from_device == chunk.from_device
                and chunk.pixels + one.pixels <= self._most_pixels[one.from_device]
                and chunk.host_bytes + one.host_bytes <= CHUNK_INPUT
                and self._fits(2 * (chunk.needed_bytes + one.needed_bytes))
            ):
                chunk.items += one.items
                chunk.pixels += one.pixels
                chunk.needed_bytes += one.needed_bytes
                chunk.host_bytes += one.host_bytes
                continue
            if chunk:
                yield chunk, False
            chunk = one
        if chunk:
            yield chunk, True

    def _slices(self, stack: Stack) -> Iterator[tuple[_Chunk, bool]]:
        """Even chunks, one at least for each worker if the stack is large."""
        backend, one = self._backend, self._measured(stack.first)
        if isinstance(one.items[0], Exception):
            yield one, True
            return
        most = min(self._most_pixels[one.from_device] // one.pixels, CHUNK_INPUT // max(one.host_bytes, 1))
        if len(stack) * one.pixels > self._most_pixels[False]:
            most = min(most, -(-len(stack) // backend.workers(False)))
        most = max(min(most, len(stack)), 1)
        while most > 1 and not self._fits(2 * most * one.needed_bytes):
            most //= 2
        start = 0
        while left := len(stack) - start:
            count = left // -(-left // min(most, self._most_images))
            # `run_stack` has waited for the caller's stream, so the workers may take device images too.
            yield _Chunk(stack[start : start + count], needed_bytes=count * one.needed_bytes), count == left
            start += count

    def _run_chunk(self, chunk: _Chunk) -> list[Any]:
        if isinstance(chunk.items, Stack):
            return self._run_batch(chunk.items)
        results: list[Any] = list(chunk.items)
        by_kind = defaultdict(list)
        for index, item in enumerate(chunk.items):
            if isinstance(item, Raster):
                by_kind[validation.kind_of(item) if len(results) > 1 else ()].append(index)
        for indices in by_kind.values():
            for index, result in zip(indices, self._run_batch([results[index] for index in indices]), strict=True):
                results[index] = result
        return results

    def _run_batch(self, rasters: Sequence[Raster], alone: bool = False) -> list[Any]:
        """Halves a batch that fails, to fit the memory or to find the image at fault.

        A single image that does not fit is tried again once no other batch holds any memory.
        """
        try:
            return self._attempt(rasters, alone)
        except BAD_IMAGE as error:
            if len(rasters) > 1 and isinstance(error, MemoryError):
                self._most_images = min(self._most_images, len(rasters) // 2)
            if len(rasters) == 1 and (alone or not isinstance(error, MemoryError)):
                return [_for_caller(error, self._backend)]
        if len(rasters) == 1:
            return self._run_batch(rasters, alone=True)
        half = len(rasters) // 2
        return self._run_batch(rasters[:half]) + self._run_batch(rasters[half:])

    def _attempt(self, rasters: Sequence[Raster], alone: bool) -> list[Any]:
        device = arrays.device_of(rasters[0].pixels)
        with turn(alone=alone):
            try:
                return self._run_task(rasters, self._device if device is None else device)
            except BAD_IMAGE as error:
                traceback.clear_frames(error.__traceback__)  # they hold the buffers, which the next turn needs
                raise

    def _run_task(self, rasters: Sequence[Raster], device: int | None) -> list[Any]:
        with self._backend.load(rasters, device) as batch:
            return list(self._task.run(self._backend.ops, batch))


def _for_caller(error: Exception, backend: Backend) -> Exception:
    if not isinstance(error, MemoryError):
        return error
    return MemoryError(f"the image does not fit the {backend.memory_name} at hand ({error}); crop it or scale it down")
