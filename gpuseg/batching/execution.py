"""Runs a task over any number of images: in order, in batches that fit, on the backend's threads."""

import itertools
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpuseg.backends.launching import Launching
from gpuseg.backends.operations import Backend, Batch, Operations
from gpuseg.batching.turns import turn
from gpuseg.image import arrays, validation
from gpuseg.image.raster import Raster
from gpuseg.image.stack import Stack
from gpuseg.system import memory
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Threads
from gpuseg.system.scheduling import Load, Packed, in_order, packed

BAD_IMAGE = (ValueError, TypeError, MemoryError)
NOT_WORTH_ASKING = 2**28  # so few bytes are taken to be free, since asking the system costs more than a small image
BATCH_INPUT = 2**26  # the most bytes of host images in a batch of several
SHRUNK_BATCH = 8  # how many times the usual pixels a batch on the host takes, if its images are shrunk
READ_AHEAD = 2**27  # the most bytes of host images in the batches that wait for a worker


@dataclass(frozen=True)
class Task:
    run: Callable[[Operations, Batch], Sequence[Any]]  # gives a result for each image of the batch
    bytes_needed: Callable[[Raster], int]
    prepare: Callable[[Raster], Raster] = lambda raster: raster  # applied to each described raster, in order
    method: str = "perceptual"  # whose kernels a GPU must have proved before it runs this
    is_shrunk: bool = False

    def launching_on(self, backend: Backend, device: int | None) -> Launching:
        """A CPU's batch is sized for its cache, which holds more images if they are reduced."""
        launching = backend.launching(device)
        if not self.is_shrunk or backend.on_device:
            return launching
        return replace(launching, host_batch_pixels=launching.host_batch_pixels * SHRUNK_BATCH)


class Runner:
    """Its items are described rasters. An image that was refused already stands as its exception."""

    def __init__(self, backend: Backend, task: Task, budget: Budget) -> None:
        self._backend, self._task, self._budget = backend, task, backend.own_budget(budget)
        self._launching = task.launching_on(backend, self._budget.device)
        self._most_images = self._launching.batch_images  # shrinks when memory runs out

    def result(self, raster: Raster) -> Any:
        """The result of one described raster, or the exception that it raised."""
        return self.results_of_batch([self._with_load(raster)[0]])[0]

    def results(self, items: Iterable[Raster | Exception]) -> Iterator[Any]:
        """A result for each described raster, or the exception that it raised."""
        failures: list[Exception] = []

        def until_failure() -> Iterator[Raster | Exception]:
            """If the source fails, what it has given so far is finished first."""
            try:
                yield from items
            except Exception as error:
                failures.append(error)

        for results in self._run_all(packed(map(self._with_load, until_failure()), self._may_join)):
            yield from results
        if failures:
            raise failures[0]

    def results_of_stack(self, stack: Stack) -> Iterator[list[Any]]:
        """The same in lists, one after another, with no work here for each image."""
        return self._run_all(self._slices(stack))

    def results_of_batch(self, items: Sequence[Raster | Exception]) -> list[Any]:
        """For items that have been packed already. They run on this thread, those of each kind together."""
        if isinstance(items, Stack):
            return self._run_batch(items)
        results: list[Any] = list(items)
        by_kind = defaultdict(list)
        for index, item in enumerate(items):
            if isinstance(item, Raster):
                by_kind[validation.kind_of(item) if len(results) > 1 else ()].append(index)
        for indices in by_kind.values():
            for index, result in zip(indices, self._run_batch([results[index] for index in indices]), strict=True):
                results[index] = result
        return results

    def _run_all(self, batches: Iterable[Packed[Any]]) -> Iterator[list[Any]]:
        threads = self._budget.threads

        def runs_here(numbered: tuple[int, Packed[Any]]) -> bool:
            """Device images stay on the caller's stream. For a `Stack`, `run_stack` has waited for that stream."""
            number, batch = numbered
            needs_callers_stream = not isinstance(batch.items, Stack) and _is_on_device(batch.items[0])
            return threads == 1 or needs_callers_stream or (number == 0 and batch.is_last)

        def has_room(batches: list[Packed[Any]]) -> bool:
            waiting_bytes = sum(batch.load.held for batch in batches[threads:])
            return waiting_bytes <= READ_AHEAD and self._has_room(sum(batch.load.needed for batch in batches))

        def run(batch: Packed[Any]) -> list[Any]:
            return self.results_of_batch(batch.items)

        for is_here, numbered in itertools.groupby(enumerate(batches), runs_here):
            alike = (batch for _, batch in numbered)
            yield from map(run, alike) if is_here else in_order(Threads("batches", threads), run, alike, has_room)

    def _has_room(self, nbytes: int) -> bool:
        return nbytes <= NOT_WORTH_ASKING or self._budget.has_room(nbytes)

    def _most_pixels(self, first: Raster | Exception) -> int:
        return self._launching.device_batch_pixels if _is_on_device(first) else self._launching.host_batch_pixels

    def _may_join(self, joint: Load, first: Raster | Exception, item: Raster | Exception) -> bool:
        return (
            joint.images <= self._most_images
            and joint.pixels <= self._most_pixels(first)
            and joint.held <= BATCH_INPUT
            and _is_on_device(first) == _is_on_device(item)
            and self._has_room(2 * joint.needed)
        )

    def _with_load(self, item: Raster | Exception) -> tuple[Raster | Exception, Load]:
        """An image that cannot fit the host is refused now, since the system would kill the process for it."""
        if isinstance(item, Exception):
            return item, Load(1)
        needed = int(self._task.bytes_needed(item) * self._backend.memory_factor)
        if not self._backend.on_device and not self._has_room(needed):
            try:
                with turn(alone=True):  # what other batches hold now will be free for this one
                    self._budget = self._budget.renewed()
                    memory.check_memory(needed, self._budget.nbytes, self._backend.memory_name)
            except MemoryError as error:
                return error, Load(1)
        return item, Load(1, validation.pixel_count(item), needed, 0 if _is_on_device(item) else item.pixels.nbytes)

    def _slices(self, stack: Stack) -> Iterator[Packed[Any]]:
        """Even batches, one at least for each worker if the stack is large."""
        first, one = self._with_load(stack.first)
        if isinstance(first, Exception):
            yield Packed([first], one, is_last=True)
            return
        most = min(self._most_pixels(first) // one.pixels, BATCH_INPUT // max(one.held, 1))
        if len(stack) * one.pixels > self._launching.host_batch_pixels:
            most = min(most, -(-len(stack) // self._budget.threads))
        most = max(min(most, len(stack)), 1)
        while most > 1 and not self._has_room(2 * most * one.needed):
            most //= 2
        start = 0
        while left := len(stack) - start:
            count = left // -(-left // min(most, self._most_images))
            yield Packed(stack[start : start + count], Load(count, needed=count * one.needed), count == left)
            start += count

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
        with turn(alone=alone):
            try:
                return self._run_task(rasters)
            except BAD_IMAGE as error:
                traceback.clear_frames(error.__traceback__)  # they hold the buffers, which the next turn needs
                raise

    def _run_task(self, rasters: Sequence[Raster]) -> list[Any]:
        with self._backend.load(rasters, self._budget) as batch:
            return list(self._task.run(self._backend.ops, batch))


def _is_on_device(item: Raster | Exception) -> bool:
    return isinstance(item, Raster) and arrays.device_of(item.pixels) is not None


def _for_caller(error: Exception, backend: Backend) -> Exception:
    if not isinstance(error, MemoryError):
        return error
    return MemoryError(f"the image does not fit the {backend.memory_name} at hand ({error}); crop it or scale it down")
