"""Spreading an image's tiles over this machine's threads or a Dask cluster."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from gpuseg import startup
from gpuseg.backends.operations import Batch, Operations
from gpuseg.image.raster import Raster
from gpuseg.system.memory import free_host_memory
from gpuseg.system.threads import pool, thread_count
from gpuseg.version import VERSION

FREE_SHARE = 0.8  # of the memory; the needs are estimates

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Processor:
    """A backend by its name, and the caller's GPU. A cluster's workers each have their own."""

    name: str | None
    device: int | None = None

    @contextlib.contextmanager
    def load(self, raster: Raster) -> Iterator[tuple[Operations, Batch]]:
        backend = startup.resolve(self.name)
        with backend.load([raster], backend.current_device() if self.device is None else self.device) as batch:
            batch.subject = raster.subject
            yield backend.ops, batch


@dataclass(frozen=True)
class Workers:
    """Who does the work, and who hears of it.

    Attributes
    ----------
    client : dask.distributed.Client, optional
        Without one, this machine's threads do it.
    progress : callable, optional
        Called with the name of a stage, the tiles or blocks that it has finished, and their total.
    memory : int, optional
        The bytes that this machine's threads may use together; by default, most of what is free.
    threads : int, optional
        The most of them; by default, one for each core.
    """

    client: Any = None
    progress: Callable[[str, int, int], object] | None = None
    memory: int | None = None
    threads: int | None = None

    def budget(self) -> int:
        return int(FREE_SHARE * free_host_memory()) if self.memory is None else self.memory

    def on(self, backend: str | None) -> tuple["Workers", "Processor"]:
        """As many workers as the backend has use for, and where they compute."""
        if self.client is not None:
            return self, Processor(backend)
        chosen = startup.resolve(backend)
        return replace(self, threads=chosen.workers(from_device=False)), Processor(backend, chosen.current_device())

    def map(
        self, stage: str, run: Callable[[Item], Result], items: Sequence[Item], nbytes: int = 1, finished: int = 0
    ) -> Iterator[Result]:
        """The results in order. Each item needs `nbytes`, and `finished` more were done by an earlier run."""
        report, total = self.progress or (lambda *_: None), finished + len(items)
        results = self._on_threads(run, items, nbytes) if self.client is None else self._on_cluster(run, items)
        report(stage, finished, total)
        try:
            for done, result in enumerate(results, finished + 1):
                report(stage, done, total)
                yield result
        finally:
            results.close()

    def each(self, *arguments: Any, **options: Any) -> None:
        """`map`, for work that gives no result."""
        deque(self.map(*arguments, **options), 0)

    def _on_threads(self, run: Callable[[Any], Any], items: Sequence[Any], nbytes: int) -> Any:
        threads = max(min(self.threads or thread_count(), self.budget() // max(nbytes, 1)), 1)
        running = deque[Any]()
        try:
            yield from _in_order(lambda item: pool("tiles", threads).submit(run, item), items, running, 2 * threads)
        finally:
            wait([future for future in running if not future.cancel()])  # so that none writes to a deleted folder

    def _on_cluster(self, run: Callable[[Any], Any], items: Sequence[Any]) -> Any:
        client, running = self.client, deque[Any]()
        shared = client.submit(_Shared, run, pure=False)  # travels once, and can be made again if a worker dies
        slots = 2 * max(sum(client.nthreads().values()), 1)
        try:
            yield from _in_order(
                lambda item: client.submit(_run_shared, VERSION, shared, _Shared(item), pure=False),
                items,
                running,
                slots,
            )
        finally:
            client.cancel([shared, *running])


def _in_order(submit: Callable[[Any], Any], items: Sequence[Any], running: deque[Any], most: int) -> Iterator[Any]:
    for count, item in enumerate(items, 1):
        running.append(submit(item))
        while running and (len(running) >= most or count == len(items)):
            yield running[0].result()
            running.popleft()


class _Shared:
    """Keeps Dask from looking into a value for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run_shared(version: str, run: _Shared, item: _Shared) -> Any:
    import dask

    if version != VERSION:
        raise RuntimeError(f"a worker has gpuseg {VERSION}, not {version}; install the same on all")
    with dask.config.set(scheduler="synchronous"):  # a window of a Dask array must not wait for a free worker
        return run.value(item.value)
