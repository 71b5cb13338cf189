"""One run of a job, from its plan to its manifest."""

import contextlib
import dataclasses
import itertools
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gpuseg.io import names, storage
from gpuseg.jobs import joint_files, manifest
from gpuseg.jobs.crew import Crew
from gpuseg.jobs.inputs import Inputs
from gpuseg.jobs.ledger import Ledger, open_ledger
from gpuseg.jobs.planning import Planner
from gpuseg.jobs.receipts import Store
from gpuseg.jobs.records import Outcome, Summary, printable
from gpuseg.jobs.shard_book import ShardBook
from gpuseg.jobs.shares import claimed
from gpuseg.jobs.spreading import process_here, process_on, watching
from gpuseg.jobs.tiles import process_in_tiles, remove_tiles
from gpuseg.jobs.work import Recipe, TooLarge
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Cluster

Progress = Callable[[Summary, Outcome | None], None]
_COMMIT_SECONDS = 1.0  # a crash costs no more work than this


class Terminated(SystemExit):
    """The process was asked to end, as by a scheduler's time limit."""


def log_failures(summary: Summary, outcome: Outcome | None) -> None:
    if outcome and outcome.error:
        logging.getLogger("gpuseg").warning("%s", printable(f"{outcome.source}: {outcome.error}"))


@dataclasses.dataclass
class Run:
    """Files that become label files are kept in the ledger. Shards and packed outputs are kept in the book."""

    inputs: Inputs
    output: str
    recipe: Recipe
    overwrite: bool
    progress: Progress
    client: Any = None
    #: None for a job that computes nothing on a backend, and runs on this process's threads.
    crew: Crew | None = None
    backend: str | None = None
    member: str | None = None

    def run(self) -> Summary:
        self.summary = summary = Summary(passed_over=self.inputs.passed_over)
        with _ending_cleanly_on_sigterm(), contextlib.ExitStack() as held:
            self._open(held)
            if self.planner:
                self.planner.plan(summary)
            self.book.plan(summary)
            manifest.withdraw_manifests(self.store, self.inputs.share)
            if self.ledger:
                joint_files.withdraw(self.ledger, self.inputs.share)
            summary.total += sum(1 for _ in self.inputs.unmatched())
            self._write_records()
            self.progress(summary, None)
            try:
                with watching(self.client):
                    self._do_all()
            except BaseException:
                with contextlib.suppress(Exception):  # on a full disk this fails too, and the first error says more
                    self._write_records()
                raise
            self._write_records()
            if self.ledger:
                joint_files.write(self.ledger, self.inputs.share)
                remove_tiles(self.ledger.destination, self.ledger.unfinished())
        return summary

    def _open(self, held: contextlib.ExitStack) -> None:
        inputs, recipe = self.inputs, self.recipe
        self.ledger: Ledger | None = None
        self.planner: Planner | None = None
        if storage.is_url(self.output):
            self.store = Store(self.output.rstrip("/"), None)
        else:
            claim = held.enter_context(claimed(Path(self.output), inputs.share, inputs.share.tag and inputs.listing()))
            self.store, self.ledger = (
                Store(self.output, claim.destination),
                held.enter_context(open_ledger(claim, inputs.named)),
            )
            manifest.check_manifest_is_ours(self.ledger)
            if recipe.extras.format not in names.PACKED and (inputs.has_files or not inputs.shards):
                self.planner = Planner(self.ledger, inputs, recipe.settings, recipe.extras.suffixes, self.overwrite)
        book = ShardBook(self.store, inputs, recipe, self.overwrite, self.member)
        self.book = held.enter_context(contextlib.closing(book))

    def _write_records(self) -> None:
        if self.planner:
            self.planner.check_seals()
        if self.ledger:
            self.ledger.commit()
        files = itertools.starmap(manifest.file_row, self.ledger.entries_and_successors() if self.ledger else ())
        unmatched = (manifest.row_of(path, "failed", error) for path, error in self.inputs.unmatched())
        manifest.write_manifest(self.store, self.inputs.share, itertools.chain(files, self.book.rows(), unmatched))

    def _do_all(self) -> None:
        """What lacked memory beside others is tried again alone. What needs tiles comes last, with all the workers."""
        self._budget = self.crew.budget(self.backend) if self.crew and self.client is None else Budget()
        if self.client is None:
            self.summary.backend = self.recipe.engine(self._budget).name
        self._start = self._committed = time.monotonic()  # the kernels are ready by now
        for path, error in self.inputs.unmatched():
            self._record_file(Outcome(path, error=error))
        if self.ledger and self.ledger.queued:
            for large in self._do(self.ledger.orders(), self.ledger.queued, self.ledger.queued, self._record_file):
                self._do_in_tiles(large, self.ledger)
        if self.book.queued:
            self._do(self.book.orders(), self.book.queued, self.book.images, self._record_shard)

    def _do(self, orders: Iterator[Any], count: int, images: int, record: Callable[[Any], None]) -> list[TooLarge]:
        """Returns those that are too large even alone."""

        def take(outcomes: Any) -> list[TooLarge]:
            put_off = []
            with contextlib.closing(outcomes):
                for outcome in outcomes:
                    put_off.append(outcome) if isinstance(outcome, TooLarge) else record(outcome)
            return put_off

        with self._executor(count, images) as executor:

            def outcomes_of(orders: Iterator[Any], count: int, executor: Any) -> Any:
                if executor is None:
                    return process_here(orders, self.recipe, self.store, self._budget)
                return process_on(executor, orders, count, self.recipe, self.store, self.summary)

            put_off = take(outcomes_of(orders, count, executor))
        alone = executor if self.client else None  # a worker process has only its share of the memory
        return [
            large
            for each in put_off
            for large in ([each] if each.needs_tiles else take(outcomes_of(iter([each.order]), 1, alone)))
        ]

    def _executor(self, orders: int, images: int) -> contextlib.AbstractContextManager[Any]:
        if self.client is not None:
            return contextlib.nullcontext(Cluster(self.client))
        is_in_memory = any(place.startswith("memory:") for place in (self.output, self.inputs.root))
        if self.crew and not is_in_memory and (seats := self.crew.seats(self.backend, orders, images)):
            from gpuseg.system.processes import Processes

            return contextlib.closing(Processes(seats))
        return contextlib.nullcontext()

    def _do_in_tiles(self, large: TooLarge, ledger: Ledger) -> None:
        from gpuseg.tiling import Workers

        def show(stage: str, done: int, total: int) -> None:
            self.summary.tiles = stage, done, total
            self._report(None)

        ledger.commit()
        outcome = process_in_tiles(
            large, self.recipe, ledger.destination, Workers(self.client, show, self._budget.renewed())
        )
        self.summary.tiles = None
        self._record_file(outcome)

    def _record_file(self, outcome: Outcome) -> None:
        summary = self.summary
        if self.ledger:
            self.ledger.record(outcome)
            if (now := time.monotonic()) > self._committed + _COMMIT_SECONDS:
                self.ledger.commit()
                self._committed = now
        if outcome.error:
            summary.failed += 1
        else:
            pixels = math.prod(outcome.shape) * max(outcome.frames, 1)
            summary.count_image(outcome.source, pixels, outcome.regions, outcome.subject, outcome.orientation)
            summary.tiled += bool(outcome.tile_size)
            summary.removed += outcome.removed
        self._report(outcome)

    def _record_shard(self, result: Any) -> None:
        for outcome in self.book.record(result, self.summary):
            self._report(outcome)

    def _report(self, outcome: Outcome | None) -> None:
        self.summary.seconds = time.monotonic() - self._start
        self.progress(self.summary, outcome)


@contextlib.contextmanager
def _ending_cleanly_on_sigterm() -> Iterator[None]:
    """Only the main thread can take signals, and a program that has its own handler keeps it."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def end(number: int, frame: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # launchers pass it on, so it may come twice
        raise Terminated(128 + number)

    signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
