"""Spreading a job's orders over other processes, which read and write the storage themselves."""

import contextlib
import dataclasses
import functools
import itertools
import shutil
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from gpuseg.jobs.file_work import FileWork
from gpuseg.jobs.pipeline import process
from gpuseg.jobs.receipts import Store
from gpuseg.jobs.records import Summary
from gpuseg.jobs.shard_work import DIED, ShardOrder, ShardWork
from gpuseg.jobs.work import Recipe, Work
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Executor
from gpuseg.system.scheduling import in_order, scheduled

# A worker gets enough files at a time to fill the backend's batches, and no more, since its death would lose them.
CHUNK_FILES = {"cuda": 1024, "cpu": 64, "numpy": 8}
_MOST_KILLERS = 16  # in one shard. With more, the fault is hardly the images'


@contextlib.contextmanager
def watching(client: Any) -> Iterator[None]:
    """Dask has many errors for a scheduler that has gone. They become one."""
    try:
        yield
    except Exception as error:
        if client is not None and (client.status != "running" or isinstance(error, CancelledError)):
            raise ConnectionError(
                "the connection to the Dask scheduler was lost; once it is back, running this again finishes the rest"
            ) from error
        raise


def process_here(orders: Iterable[Any], recipe: Recipe, store: Store, budget: Budget) -> Generator[Any, None, None]:
    def work_on(order: Any) -> Work:
        if isinstance(order, ShardOrder):
            return ShardWork(order, recipe, store)
        assert store.destination
        return FileWork(order, recipe, store.destination)

    return process(map(work_on, orders), recipe, budget)


def process_on(
    executor: Executor, orders: Iterator[Any], count: int, recipe: Recipe, store: Store, summary: Summary
) -> Generator[Any, None, None]:
    """What became of each of `count` orders, which are all files or all shards, as soon as that is known."""
    run, suspects = functools.partial(_run_chunk, recipe, store), []

    def chunks() -> Iterator[list[Any]]:
        """They hold one file until a worker names its backend, and shrink towards the end, so that all end together."""
        unsent = count
        for first in orders:
            most = 1 if isinstance(first, ShardOrder) else CHUNK_FILES.get(summary.backend, 1)
            yield (chunk := [first, *itertools.islice(orders, min(most - 1, unsent // (2 * executor.slots)))])
            unsent -= len(chunk)

    with contextlib.closing(scheduled(executor, run, chunks(), keep_order=False)) as finished:
        for chunk, future in finished:
            try:
                summary.backend, outcomes = future.result()
            except executor.deaths:
                suspects += chunk
            else:
                yield from outcomes
    for order in suspects:  # one at a time, so that only the file that causes the crashes is blamed
        yield from _tried_alone(executor, run, order, store)


def _tried_alone(executor: Executor, run: Any, order: Any, store: Store) -> list[Any]:
    """A shard that kills its worker again is taken one image at a time, to find those at fault and leave them out."""
    with contextlib.ExitStack() as cleanup:
        while True:
            try:
                (outcomes,) = in_order(executor, run, [[order]])
                return outcomes[1]
            except executor.deaths:
                if not isinstance(order, ShardOrder) or len(order.blamed) >= _MOST_KILLERS:
                    return [order.failure(DIED)]
            if order.trace is None:
                cleanup.callback(shutil.rmtree, folder := store.new_staging(), ignore_errors=True)
                order = dataclasses.replace(order, trace=folder / "trace")
            elif order.trace.exists() and (number := int(order.trace.read_text() or -1)) not in (-1, *order.blamed):
                order = dataclasses.replace(order, blamed=(*order.blamed, number))
            else:
                return [order.failure(DIED)]


def _run_chunk(recipe: Recipe, store: Store, orders: list[Any], budget: Budget | None = None) -> tuple[str, list[Any]]:
    if store.destination and not store.destination.staging.is_dir():
        raise RuntimeError(f"a worker cannot see {store.place}; share it at the same path everywhere")
    budget = budget or Budget()
    if getattr(orders[0], "trace", None):
        budget = dataclasses.replace(budget, threads=1)
    return recipe.engine(budget).name, list(process_here(orders, recipe, store, budget))
