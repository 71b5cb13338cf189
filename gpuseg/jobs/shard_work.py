"""The work on one shard, or on a group of loose files. Its pieces are its images, and they all go into one output."""

import contextlib
import dataclasses
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gpuseg.io import names, packed
from gpuseg.io.shards import samples_in
from gpuseg.jobs.outputs import FATAL_ERRORS, cause_of, sync_path
from gpuseg.jobs.products import Product
from gpuseg.jobs.receipts import Receipt, Store
from gpuseg.jobs.records import Input, Outcome, Summary, printable
from gpuseg.jobs.work import Engine, Opened, Recipe, TooLarge
from gpuseg.system.budget import Budget
from gpuseg.system.memory import check_memory
from gpuseg.system.scheduling import Load

DIED = "each worker that tried it died, perhaps out of memory"


@dataclasses.dataclass(frozen=True)
class ShardOrder:
    receipt: Receipt
    #: A group's loose files, each with its name.
    files: tuple[tuple[str, Input], ...] = ()
    #: The ending or the column of the images, and of each layer; and the layers that are one file for all.
    member: str | None = None
    layer_members: dict[str, str] = dataclasses.field(default_factory=dict)
    layer_files: dict[str, str] = dataclasses.field(default_factory=dict)
    #: Whether it has all the memory to itself, so that an image that lacks memory will never have more.
    is_alone: bool = False
    #: After a worker's death: a file that names each image before it is touched, and those that were found to kill.
    trace: Path | None = None
    blamed: tuple[int, ...] = ()

    def failure(self, error: str) -> Outcome:
        return Outcome(self.receipt.source, self.receipt.name, error=error)


class ShardOutcome(NamedTuple):
    receipt: Receipt
    counts: Summary


@dataclasses.dataclass(slots=True)
class _Piece:
    number: int
    key: str
    name: str
    image: Input
    opened: Opened = Opened(None, (), 0, 0)  # noqa: RUF009
    error: str = ""


class ShardWork:
    def __init__(self, order: ShardOrder, recipe: Recipe, store: Store) -> None:
        self.order, self._recipe, self._store = order, recipe, store
        self._suffixes, self._writer_type = recipe.extras.suffixes, packed.WRITERS.get(recipe.extras.format)
        self._counts, self._failures = Summary(), list[list[str]]()
        self._error: Exception | None = None  # of the shard as a whole
        self._taken_names: set[str] = set()
        self._cleanup = contextlib.ExitStack()

    def open(self, engine: Engine, budget: Budget) -> int:
        self._engine, self._budget = engine, budget
        return budget.nbytes  # so that no shard waits for others in a group

    def pieces(self) -> Iterator[tuple[_Piece, Load]]:
        try:
            self._begin_output()
            for number, (key, name, image) in enumerate(self._images()):
                if self._error:
                    return
                piece = _Piece(
                    number, key, self._unused(name), image, error=DIED if number in self.order.blamed else image.error
                )
                self._attempt(piece, self._open)
                # While a killer is sought, each image fills a batch.
                yield piece, Load(1, 2**62) if self.order.trace else piece.opened.load
        except Exception as error:
            self._error = error

    def _begin_output(self) -> None:
        self._staged = self._store.new_staging() / "output"
        self._cleanup.callback(shutil.rmtree, self._staged.parent, ignore_errors=True)
        if self._writer_type:
            self._file = self._cleanup.enter_context(self._staged.open("wb"))
            self._writer = self._writer_type(self._file, self._suffixes[1:])
        else:
            self._staged.mkdir()

    def _images(self) -> Iterator[tuple[str, str, Input]]:
        order, shard = self.order, self.order.receipt.source
        if order.files:
            yield from ((name, name, image) for name, image in order.files)
            return
        for key, name, data, layers, error in samples_in(
            shard, order.member, order.layer_members, self._counts.passed_over
        ):
            yield key, name, Input(f"{shard}/{name}", (), order.layer_files | layers, (), error, data)

    def _unused(self, name: str) -> str:
        """For loose outputs: a safe path that no other member's has, even on a disk that ignores case."""
        if self._writer_type:
            return name
        path = packed.safe_path(name)
        while path.lower() in self._taken_names:
            path += "~"
        self._taken_names.add(path.lower())
        return path

    def _attempt(self, piece: _Piece, step: Any, *arguments: Any) -> Any:
        """The step's result, or None if it or an earlier one failed."""
        if piece.error:
            return None
        if self.order.trace:
            self.order.trace.write_text(str(piece.number))
        try:
            return step(piece, *arguments)
        except Exception as error:
            # A lack of memory or of room to write is no fault of the image's, and must not stay in its row.
            if (isinstance(error, MemoryError) and not self.order.is_alone) or (
                step == self._encode and getattr(error, "errno", 0) in FATAL_ERRORS
            ):
                self._error = error.with_traceback(None)
            piece.error = cause_of(error, piece.image.source)
            return None

    def _open(self, piece: _Piece) -> None:
        opened = self._recipe.open(piece.image, self._engine, 0)
        if opened.too_large or opened.frames:
            cause = opened.too_large or f"it has {opened.frames} time points"
            raise ValueError(f"{cause}; segment it as a file of its own, with the tif format")
        check_memory(opened.needed, self._budget.nbytes, "memory")
        piece.opened = opened

    def load(self, piece: _Piece) -> Any:
        return self._attempt(piece, self._load)

    def _load(self, piece: _Piece) -> Any:
        return self._recipe.load(piece.image, piece.opened, None)

    def store(self, piece: _Piece, product: Product | Exception | None) -> tuple[packed.Row, str, int]:
        row = self._attempt(piece, self._encode, product) or packed.Row(
            printable(piece.key), error=printable(piece.error)
        )
        return (
            self._writer_type.encoded(row) if self._writer_type else row,
            piece.image.source,
            math.prod(piece.opened.shape),
        )

    def _encode(self, piece: _Piece, product: Product | Exception) -> packed.Row:
        if isinstance(product, Exception):
            raise product
        extras, facts = self._recipe.extras, (product.regions, product.subject, piece.opened.source.orientation)
        if self._writer_type:
            files = {
                suffix: extras.encoded(suffix, product, piece.key, self.order.receipt.name)
                for suffix in self._suffixes[1:]
            }
            return packed.Row(printable(piece.key), product.labels, *facts, "", files)
        start = self._staged.joinpath(*piece.name.split("/"))
        start.parent.mkdir(parents=True, exist_ok=True)
        for suffix in self._suffixes:
            extras.write(f"{start}{suffix}", suffix, product, piece.name, self.order.receipt.name)
        return packed.Row(piece.key, None, *facts)

    def keep(self, stored: tuple[packed.Row, str, int]) -> None:
        row, source, pixels = stored
        if row.error:
            self._failures.append([source, row.error])
        else:
            self._counts.count_image(source, pixels, row.regions, row.subject, row.orientation)
        if self._writer_type and not self._error:
            try:
                self._writer.add(row)
            except OSError as error:
                self._error = error

    def sync(self) -> None:
        try:
            if hasattr(self, "_writer"):
                self._writer.close()
                self._file.close()
            if not self._error:
                sync_path(os.fspath(self._staged))
        except OSError as error:
            self._error = self._error or error

    def finish(self) -> ShardOutcome | Outcome | TooLarge:
        counts = self._counts
        facts: dict[str, Any] = {"images": counts.done, "regions": counts.regions, "failures": self._failures}
        receipt = dataclasses.replace(
            self.order.receipt, status="done", subject=" and ".join(sorted(counts.subjects)), **facts
        )
        with self._cleanup:
            try:
                if self._error:
                    raise self._error
                if not counts.done and not self._failures:
                    raise ValueError("it holds no images")
                self._store.publish(self._staged, receipt)
            except Exception as error:
                cause = cause_of(error, receipt.source, self._store.destination)
                if isinstance(error, MemoryError) and not self.order.is_alone:
                    return TooLarge(dataclasses.replace(self.order, is_alone=True), cause)
                return self.order.failure(
                    cause if isinstance(error, ValueError | OSError) else f"damaged or truncated ({cause})"
                )
        return ShardOutcome(dataclasses.replace(receipt, members=[]), counts)


def output_name(name: str, format: str) -> str:
    """Label files of the other formats go into a folder."""
    return name + names.PACKED.get(format, ".labels")
