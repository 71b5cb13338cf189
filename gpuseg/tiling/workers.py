"""Spreading an image's tiles over this machine's threads or a Dask cluster."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gpuseg import startup
from gpuseg.backends.operations import Batch, Operations
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Cluster, Threads
from gpuseg.system.scheduling import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Processor:
    """A backend by its name, and what it may use. With no budget, as on a cluster, each worker takes its own."""

    name: str | None
    budget: Budget | None = None

    @contextlib.contextmanager
    def load(self, raster: Raster, scaling: Scaling | None = None) -> Iterator[tuple[Operations, Batch]]:
        backend = startup.resolve(self.name)
        with backend.load([raster], self.budget or Budget(), scaling and [scaling]) as batch:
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
    budget : Budget
        What this machine's threads may use together.
    """

    client: Any = None
    progress: Callable[[str, int, int], object] | None = None
    budget: Budget = field(default_factory=Budget)

    def on(self, backend: str | None) -> tuple["Workers", "Processor"]:
        """As many workers as the backend has use for, and where they compute."""
        if self.client is not None:
            return self, Processor(backend)
        own = startup.resolve(backend).own_budget(self.budget)
        return replace(self, budget=replace(self.budget, threads=own.threads)), Processor(backend, own)

    def map(
        self, stage: str, run: Callable[[Item], Result], items: Sequence[Item], nbytes: int = 1, finished: int = 0
    ) -> Iterator[Result]:
        """The results in order. Each item needs `nbytes`, and `finished` more were done by an earlier run."""
        report, total = self.progress or (lambda *_: None), finished + len(items)
        if self.client is None:
            executor: Any = Threads("tiles", self.budget.renewed().threads_for(nbytes))
        else:
            executor = Cluster(self.client)
        report(stage, finished, total)
        with contextlib.closing(in_order(executor, run, items)) as results:
            for done, result in enumerate(results, finished + 1):
                report(stage, done, total)
                yield result

    def each(self, *arguments: Any, **options: Any) -> None:
        """`map`, for work that gives no result."""
        deque(self.map(*arguments, **options), 0)
