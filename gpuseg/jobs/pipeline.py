"""Taking a job's inputs through one process, within its budget.

Headers are read ahead, so each image's needs are known before its pixels are. A batch starts once it fits beside
those under way. One thread then takes it from reading to writing, and others wait for the disk and publish it.
Small files pass between threads in groups, since waking a thread costs as much as a step's work on one of them.
"""

import contextlib
import itertools
import threading
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from gpuseg.jobs.work import Recipe, Work
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Executor, Threads
from gpuseg.system.memory import threads_with_room
from gpuseg.system.scheduling import Load, Packed, in_order, packed

# The pixels and labels under way take no more than the larger of these, though two images may always overlap.
HELD_BYTES, HELD_BYTES_PER_THREAD = 192 * 2**20, 16 * 2**20
GROUP_FILES, GROUP_BYTES = 32, 2**24  # the most files in a group, and the most bytes of their pixels and labels
_END = object()  # follows the last piece of each input


def process(works: Iterable[Work], recipe: Recipe, budget: Budget) -> Generator[Any, None, None]:
    """What became of each input, in order. Raises only if no later one could succeed, as on a full disk."""
    pipeline = _Pipeline(recipe, budget.renewed())
    with contextlib.ExitStack() as stages:

        def stage(*arguments: Any) -> Iterator[Any]:
            return itertools.chain.from_iterable(stages.enter_context(contextlib.closing(in_order(*arguments))))

        opened = stage(pipeline.files, pipeline.open, pipeline.in_groups(works))
        stored = stage(pipeline.takers, pipeline.take, packed(_pieces(opened), pipeline.may_join), pipeline.has_room)
        yield from stage(pipeline.files, _finish, pipeline.in_groups(_kept(stored)))


class _Pipeline:
    def __init__(self, recipe: Recipe, budget: Budget) -> None:
        self._recipe, self._budget = recipe, budget
        self._engine = engine = recipe.engine(budget)
        threads = min(budget.threads, threads_with_room())
        self.takers = Threads("job", threads) if threads > 1 else Executor()
        self.files = Threads("files", threads)
        self._threads, self._group_size = threads, 1
        for_a_gpu = 8 * engine.batch_pixels * 2 * threads if engine.is_gpu else 0
        self._most_held = max(HELD_BYTES, HELD_BYTES_PER_THREAD * threads, for_a_gpu)
        self._computing = threading.Semaphore(engine.workers)
        # Once it has freed such a block, glibc keeps twice as much for reuse, so a batch needs no page faults.
        np.empty(2**24, np.uint8)

    def in_groups(self, works: Iterable[Work]) -> Iterator[list[Work]]:
        remaining = iter(works)
        while group := list(itertools.islice(remaining, self._group_size)):
            yield group

    def open(self, works: list[Work]) -> list[Work]:
        # After Ctrl-C, the rest of a group may be large files on slow storage.
        held = [work.open(self._engine, self._budget) for work in works if not self.files.abandoned.is_set()]
        self._group_size = min(GROUP_BYTES // (max(held, default=0) + 1) + 1, GROUP_FILES)  # the next are likely alike
        return works

    def may_join(self, joint: Load, *_: Any) -> bool:
        return (
            joint.images <= self._engine.batch_images
            and joint.pixels <= self._engine.batch_pixels
            and max(4, 2 * self._threads) * joint.held <= self._most_held
            and self._budget.has_room(max(2, self._threads) * joint.needed)
        )

    def has_room(self, batches: list[Packed[Any]]) -> bool:
        total = sum((batch.load for batch in batches), Load())
        return self._budget.has_room(total.needed) and (len(batches) <= 2 or total.held <= self._most_held)

    def take(self, batch: Packed[Any]) -> list[tuple[Work, Any]]:
        """Each step is taken for all the batch before the next, while its code is in the processor's cache."""
        loaded = [None if piece is _END else work.load(piece) for work, piece in batch.items]
        with self._computing:
            made = iter(self._recipe.compute([image for image in loaded if image is not None], self._budget))
        return [
            (work, _END if piece is _END else work.store(piece, None if image is None else next(made)))
            for (work, piece), image in zip(batch.items, loaded, strict=True)
        ]


def _pieces(works: Iterable[Work]) -> Iterator[tuple[tuple[Work, Any], Load]]:
    for work in works:
        for piece, load in work.pieces():
            yield (work, piece), load
        yield (work, _END), Load()


def _kept(results: Iterable[tuple[Work, Any]]) -> Iterator[Work]:
    """Hands each result to its sink, and yields the inputs that have got all of theirs."""
    for work, stored in results:
        if stored is _END:
            yield work
        else:
            work.keep(stored)


def _finish(works: list[Work]) -> list[Any]:
    """All are synced before any is renamed, since a rename gives the next sync a folder to write too."""
    for work in works:
        work.sync()
    return [work.finish() for work in works]
