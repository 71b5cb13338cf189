"""Spreading a job's orders over other processes, which read and write the storage themselves."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from gpuseg.jobs.file_work import FileWork
from gpuseg.jobs.pipeline import process
from gpuseg.jobs.records import Destination, Order, Outcome, Summary
from gpuseg.jobs.work import Recipe, TooLarge
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Executor
from gpuseg.system.scheduling import scheduled

# A worker gets enough files at a time to fill the backend's batches, and no more, since its death would lose them.
CHUNK_FILES = {"cuda": 1024, "cpu": 128, "numpy": 8}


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


def process_here(
    orders: Iterable[Order], recipe: Recipe, destination: Destination, budget: Budget
) -> Generator[Outcome | TooLarge, None, None]:
    """An image that lacks memory beside others is tried again alone. Only if it still does is it too large."""
    crowded = []
    with contextlib.closing(process((FileWork(each, recipe, destination) for each in orders), recipe, budget)) as run:
        for outcome in run:
            if isinstance(outcome, TooLarge) and not outcome.needs_tiles:
                crowded.append(outcome.order)
            else:
                yield outcome
    for order in crowded:
        yield from process([FileWork(order, recipe, destination)], recipe, budget)


def process_on(
    executor: Executor, orders: Iterator[Order], recipe: Recipe, destination: Destination, summary: Summary
) -> Generator[Outcome | TooLarge, None, None]:
    """The outcome of each order, as soon as it is known."""
    run, suspects = functools.partial(_run_chunk, recipe, destination), list[Order]()

    def chunks() -> Iterator[list[Order]]:
        """They hold one file until a worker names its backend, and shrink towards the end, so that all end together."""
        unsent = summary.total - summary.skipped - summary.failed
        while chunk := list(
            itertools.islice(orders, min(CHUNK_FILES.get(summary.backend, 1), 1 + unsent // executor.slots))
        ):
            unsent -= len(chunk)
            yield chunk

    with contextlib.closing(scheduled(executor, run, chunks(), keep_order=False)) as finished:
        for chunk, future in finished:
            try:
                summary.backend, outcomes = future.result()
            except executor.deaths:
                suspects += chunk
            else:
                yield from outcomes
    for order in suspects:  # one at a time, so that only the file that causes the crashes is blamed
        try:
            yield from executor.submit(run, [order]).result()[1]
        except executor.deaths:
            yield order.failure("each worker that tried it died, perhaps out of memory")


def _run_chunk(recipe: Recipe, destination: Destination, orders: list[Order]) -> tuple[str, list[Outcome | TooLarge]]:
    if not destination.staging.is_dir():
        raise RuntimeError(f"a worker cannot see {destination.folder}; share it at the same path everywhere")
    budget = Budget()
    return recipe.engine(budget).name, list(process_here(orders, recipe, destination, budget))
