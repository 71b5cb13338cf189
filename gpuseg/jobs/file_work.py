"""The work on one image file. Its pieces are its time points, and its outputs are files of its own."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.image.placement import Place
from gpuseg.image.windows import covering
from gpuseg.io.names import LABELS
from gpuseg.jobs.outputs import Outputs, of_frame
from gpuseg.jobs.products import Product, write_label_file
from gpuseg.jobs.records import Destination, Order, Outcome
from gpuseg.jobs.stamps import digest_of, stamp_of
from gpuseg.jobs.work import Engine, Opened, Recipe, TooLarge
from gpuseg.system.budget import Budget
from gpuseg.system.memory import check_memory
from gpuseg.system.scheduling import Load


class FileWork:
    opened = Opened(None, (), 0, 0)

    def __init__(self, order: Order, recipe: Recipe, destination: Destination) -> None:
        self.order, self.recipe, self.outputs = order, recipe, Outputs(order, destination)
        self.error: Exception | None = ValueError(order.input.error) if order.input.error else None
        self._digest, self._tile_size = "", 0
        self._regions, self._subjects, self._place = 0, set[str](), Place()

    def attempt(self, frame: int | None, step: Callable[..., Any], *arguments: Any) -> Any:
        """The step's result, or None if it or an earlier one failed."""
        try:
            return None if self.error else step(*arguments)
        except Exception as error:
            if frame is not None and isinstance(error, ValueError):
                error = ValueError(f"at time point {frame}, {error}")
            error.__traceback__ = error.__context__ = error.__cause__ = None  # they would keep the image in memory
            self.error = self.error or error
            return None

    def open(self, engine: Engine, budget: Budget) -> int:
        self.attempt(None, self._open, engine, budget)
        return self.opened.held

    def _open(self, engine: Engine, budget: Budget) -> None:
        self.opened = self.recipe.open(self.order.input, engine, self.order.tile_size)
        if self.opened.too_large:
            raise MemoryError(self.opened.too_large)
        check_memory(self.opened.needed, budget.nbytes, "memory")
        self.take_digest()

    def take_digest(self) -> None:
        """Before the pixels are read, so that it also brings a file from slow storage into the system's cache."""
        self._digest = digest_of(self.order.input.files)

    def pieces(self) -> Iterator[tuple[int | None, Load]]:
        frames: Any = range(self.opened.frames) or [None]
        return ((frame, self.opened.load) for frame in frames if not self.error)

    def load(self, frame: int | None) -> Any:
        return self.attempt(frame, self.recipe.load, self.order.input, self.opened, frame)

    def store(self, frame: int | None, product: Product | Exception | None) -> Product | None:
        return self.attempt(frame, self._store, frame, product)

    def _store(self, frame: int | None, product: Product | Exception) -> Product:
        """Writes one time point's files. Its labels wait on the disk for those of the others."""
        if isinstance(product, Exception):
            raise product
        for suffix in self.order.suffixes:
            if frame is None or suffix not in LABELS.values():
                path = self.outputs.path(suffix if frame is None else of_frame(frame, suffix))
                self.recipe.extras.write(path, suffix, product, self.order.name)
            else:
                self._add_to_series(frame, product)
        return product.without_arrays()

    def keep(self, product: Product | None) -> None:
        if product:
            self._regions += product.regions
            self._subjects.add(product.subject)
            self._place, self._tile_size = product.place, product.tile_size
            if product.is_provisional:
                self._digest = ""

    def sync(self) -> None:
        if self.opened.frames:
            self.attempt(None, self._write_series)
            Path(self.outputs.scratch(".series")).unlink(missing_ok=True)
        self.attempt(None, self.outputs.sync)

    def finish(self) -> Outcome | TooLarge:
        order, opened = self.order, self.opened
        self.attempt(None, self.outputs.publish)
        if self.error:
            failure = self.outputs.failure(self.error)
            lacks_memory = isinstance(self.error, MemoryError)
            return TooLarge(order, failure.error, opened.frames, bool(opened.too_large)) if lacks_memory else failure
        # If the input changed meanwhile, the digest may not be of what was read.
        digest = self._digest if stamp_of(order.input.files) == order.stamp else ""
        subject = " and ".join(sorted(self._subjects))
        facts = (opened.shape, self._regions, digest, "", subject, opened.frames, self._tile_size, self.outputs.removed)
        return Outcome(order.input.source, order.name, *facts, getattr(opened.source, "orientation", 1))

    def _add_to_series(self, frame: int, product: Product) -> None:
        shape = self.opened.shape
        (series := Path(self.outputs.scratch(".series"))).touch()
        rows = max(2**24 // math.prod(shape[1:]), 1)  # labels that were made in tiles are never whole in memory
        with series.open("r+b") as file:
            file.seek(4 * frame * math.prod(shape))
            for window in covering(shape, (rows, *shape[1:])):
                file.write(np.ascontiguousarray(product.labels[window], np.int32).data)

    def _write_series(self) -> None:
        for suffix in set(self.order.suffixes).intersection(LABELS.values()):
            labels = np.memmap(
                self.outputs.scratch(".series"), np.int32, "r", 0, (self.opened.frames, *self.opened.shape)
            )
            write_label_file(self.outputs.path(suffix), labels, self._place, time=True)
