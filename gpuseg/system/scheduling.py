"""The one scheduler of batches, jobs and tiles: it packs items into batches, and starts each when there is room."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gpuseg.system.executors import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(slots=True)
class Load:
    """What some images ask of the machine."""

    images: int = 0
    pixels: int = 0
    #: The most bytes that they take while they are worked on.
    needed: int = 0
    #: The bytes of the host that they take for as long as they are under way, also while they wait.
    held: int = 0

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.images + other.images, self.pixels + other.pixels, self.needed + other.needed, self.held + other.held
        )


@dataclass(slots=True)
class Packed(Generic[Item]):
    """Consecutive items that are worked on together."""

    items: Any
    load: Load
    is_last: bool = False


def packed(items: Iterable[tuple[Item, Load]], fits: Callable[[Load, Item, Item], bool]) -> Iterator[Packed[Item]]:
    """Each batch takes items for as long as `fits(joint load, its first item, the next item)` holds.

    An item that stands for no image always joins the batch before it.
    """
    batch: Packed[Item] | None = None
    for item, load in items:
        if batch is not None:
            joint = batch.load + load
            if not load.images or fits(joint, batch.items[0], item):
                batch.items.append(item)
                batch.load = joint
                continue
            yield batch
        batch = Packed([item], load)
    if batch is not None:
        batch.is_last = True
        yield batch


def scheduled(
    executor: Executor,
    run: Callable[[Item], Any],
    items: Iterable[Item],
    has_room: Callable[[list[Item]], bool] | None = None,
    keep_order: bool = True,
) -> Generator[tuple[Item, Any], None, None]:
    """Runs each item, and yields it with its future.

    An item starts once the executor has a slot for it and `has_room` for it beside those under way, or else alone.
    Closing the generator drops the items that have not started.
    """
    running: deque[tuple[Item, Any]] = deque()

    def next_finished() -> tuple[Item, Any]:
        done = executor.wait_for_any([running[0][1]] if keep_order else [future for _, future in running])
        index = next(index for index, (_, future) in enumerate(running) if future is done)
        finished = running[index]
        del running[index]
        return finished

    try:
        for item in items:
            while running and (
                len(running) >= executor.slots or (has_room and not has_room([*(each for each, _ in running), item]))
            ):
                yield next_finished()
            running.append((item, executor.submit(run, item)))
            while running and running[0][1].done():
                yield running.popleft()
        while running:
            yield next_finished()
    finally:
        executor.abandon([future for _, future in running])


def in_order(
    executor: Executor,
    run: Callable[[Item], Result],
    items: Iterable[Item],
    has_room: Callable[[list[Item]], bool] | None = None,
) -> Generator[Result, None, None]:
    """The result of each item, as `map` would give them."""
    futures = scheduled(executor, run, items, has_room)
    try:
        for _, future in futures:
            yield future.result()
    finally:
        futures.close()
