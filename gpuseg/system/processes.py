"""An executor of worker processes on this machine."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

from gpuseg.system.budget import Budget
from gpuseg.system.executors import Executor


class Seat(NamedTuple):
    """What one worker may use, and the environment variables that it starts with."""

    budget: Budget
    environment: dict[str, str]


class Processes(Executor):
    """Calls `run(item, budget)`. Loky starts the workers, since it needs no `__main__` guard in the caller's script.

    Each worker has a pool of its own, because a death breaks the whole of its pool.
    """

    deaths = (BrokenProcessPool,)

    def __init__(self, seats: Sequence[Seat]) -> None:
        self._seats = seats
        self._pools: list[Any] = [None] * len(seats)
        self._last: list[Any] = [None] * len(seats)

    @property
    def slots(self) -> int:
        return len(self._seats)

    def submit(self, run: Callable[..., Any], item: Any) -> Any:
        index = next(index for index, future in enumerate(self._last) if future is None or future.done())
        budget, environment = self._seats[index]
        try:
            future = self._pools[index] and self._pools[index].submit(run, item, budget)
        except BrokenProcessPool:
            future = None
        if future is None:
            from loky import ProcessPoolExecutor

            self._pools[index] = ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=environment)
            future = self._pools[index].submit(run, item, budget)
        self._last[index] = future
        return future

    def abandon(self, running: list[Any]) -> None:
        if running:
            self.close(kill=True)

    def close(self, kill: bool = False) -> None:
        """Nothing is lost by killing a worker, since its outputs appear whole or not at all."""
        pools, self._pools = list(filter(None, self._pools)), [None] * len(self._seats)
        closers = [threading.Thread(target=pool.shutdown, kwargs={"kill_workers": kill}) for pool in pools]
        for step in (threading.Thread.start, threading.Thread.join):
            for closer in closers:
                step(closer)


def _serve(parent: int) -> None:
    """Signals reach the whole process group, and it is the parent that ends the job. A worker never outlives it."""
    import psutil

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def watch(process: Any) -> None:
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, args=(psutil.Process(parent),), daemon=True).start()
