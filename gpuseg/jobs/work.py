"""What a job's pipeline works on: a source of images, with the sink that takes their results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gpuseg.jobs.products import Extras, Product
from gpuseg.jobs.records import Input, Order
from gpuseg.system.budget import Budget
from gpuseg.system.scheduling import Load


class Engine(NamedTuple):
    """What computes, and the batches that it wants."""

    name: str
    #: How many batches it takes at once.
    workers: int
    batch_pixels: int = 0
    batch_images: int = 1
    is_gpu: bool = False


class Opened(NamedTuple):
    """What an image's header tells. The sizes are those of one time point."""

    source: Any
    shape: tuple[int, ...]
    held: int  #: the bytes of its pixels and labels
    needed: int  #: the most bytes that it takes at any moment
    frames: int = 0
    too_large: str = ""  #: why it must be done in tiles whatever memory is free, if so

    @property
    def load(self) -> Load:
        return Load(1, math.prod(self.shape), self.needed, self.held)


class Recipe(Protocol):
    """What a job does to each image. It travels to other processes, so it is plain data."""

    @property
    def settings(self) -> str:
        """Everything that decides the outputs, as text."""

    @property
    def extras(self) -> Extras: ...

    def engine(self, budget: Budget) -> Engine: ...

    def open(self, image: Input, engine: Engine, tile_size: int | None) -> Opened:
        """`tile_size` is as in `Order`."""

    def load(self, image: Input, opened: Opened, frame: int | None) -> Any: ...

    def compute(self, loaded: list[Any], budget: Budget) -> list[Product | Exception]: ...

    def in_tiles(self, order: Order, frame: int | None, scratch: Path, workers: Any) -> Product: ...


@dataclass(frozen=True)
class TooLarge:
    """An order that is put off until it can have all the memory, or with `needs_tiles` be done in tiles."""

    order: Any
    cause: str
    frames: int = 0
    needs_tiles: bool = False


class Work(Protocol):
    """One input on its way. It gives one or more *pieces*, each an image, and takes their results.

    `load` and `store` run on any thread, for several pieces at once. They note a piece's failure, and do not raise.
    """

    def open(self, engine: Engine, budget: Budget) -> int:
        """Reads what must be known before the first piece. Returns the bytes that a piece will hold."""

    def pieces(self) -> Iterator[tuple[Any, Load]]: ...

    def load(self, piece: Any) -> Any:
        """What the recipe computes on, or None if it cannot be had."""

    def store(self, piece: Any, product: Product | Exception | None) -> Any:
        """Encodes a result. `keep` then gets what this returns, in the order of the pieces."""

    def keep(self, stored: Any) -> None: ...

    def sync(self) -> None:
        """Waits until all that was written is on the disk."""

    def finish(self) -> Any:
        """Publishes the outputs, and says what became of the input.

        Raises only if no later input could succeed, as on a full disk.
        """
