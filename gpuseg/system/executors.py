"""Where the scheduler's work runs: on threads of this process, or on the workers of a Dask cluster."""

import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any

from gpuseg.system.threads import pool
from gpuseg.version import VERSION


class Executor:
    """Runs each item at once on the caller's own thread. Its subclasses run them elsewhere."""

    #: The errors with which a future says that its worker died.
    deaths: tuple[type[BaseException], ...] = ()

    @property
    def slots(self) -> int:
        """How many items may be under way. There are enough for each worker to find its next one waiting."""
        return 1

    def submit(self, run: Callable[[Any], Any], item: Any) -> Any:
        future: futures.Future[Any] = futures.Future()
        future.set_result(run(item))
        return future

    def wait_for_any(self, running: list[Any]) -> Any:
        return futures.wait(running, return_when=futures.FIRST_COMPLETED).done.pop()

    def abandon(self, running: list[Any]) -> None:
        """Waits for those that have started, so that none goes on writing to a folder that the caller deletes."""
        futures.wait([future for future in running if not future.cancel()])


class Threads(Executor):
    def __init__(self, purpose: str, count: int) -> None:
        self._purpose, self._count = purpose, count
        #: Set once nobody waits for the results any more, so that a long item can stop early.
        self.abandoned = threading.Event()

    @property
    def slots(self) -> int:
        return 2 * self._count

    def submit(self, run: Callable[[Any], Any], item: Any) -> Any:
        return pool(self._purpose, self._count).submit(run, item)

    def abandon(self, running: list[Any]) -> None:
        if running:
            self.abandoned.set()
        super().abandon(running)


class Cluster(Executor):
    """The workers of a `distributed.Client`. They may join or leave at any time, and Dask reruns what they lose."""

    def __init__(self, client: Any) -> None:
        from distributed import KilledWorker

        self._client, self.deaths = client, (KilledWorker,)
        self._sent: tuple[Any, Any] = None, None

    @property
    def slots(self) -> int:
        return 2 * max(sum(self._client.nthreads().values()), 1)

    def submit(self, run: Callable[[Any], Any], item: Any) -> Any:
        if self._sent[0] is not run:  # it may be large, so it travels only once
            self._sent = run, self._client.submit(_Opaque, run, pure=False)
        return self._client.submit(_run_on_worker, VERSION, self._sent[1], _Opaque(item), pure=False)

    def wait_for_any(self, running: list[Any]) -> Any:
        from distributed import wait

        return wait(running, return_when="FIRST_COMPLETED").done.pop()

    def abandon(self, running: list[Any]) -> None:
        self._sent = None, None
        self._client.cancel(running)


class _Opaque:
    """Keeps Dask from looking into a value for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run_on_worker(version: str, run: _Opaque, item: _Opaque) -> Any:
    import dask

    if version != VERSION:
        raise RuntimeError(f"a worker has gpuseg {VERSION}, not {version}; install the same on all")
    with dask.config.set(scheduler="synchronous"):  # a window of a Dask array must not wait for a free worker
        return run.value(item.value)
