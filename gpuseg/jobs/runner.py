"""One run of a job, from its plan to its manifest."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from gpuseg.jobs.inputs import Inputs
from gpuseg.jobs.ledger import Ledger, open_ledger
from gpuseg.jobs.manifest import check_manifest_is_ours, withdraw_manifest, write_manifest
from gpuseg.jobs.planning import Planner
from gpuseg.jobs.records import Outcome, Summary, printable
from gpuseg.jobs.spreading import process_here, process_on, watching
from gpuseg.jobs.tiles import process_in_tiles, remove_tiles
from gpuseg.jobs.work import Recipe, TooLarge
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Cluster

Progress = Callable[[Summary, Outcome | None], None]

_EXAMPLES = 3
_COMMIT_SECONDS = 1.0  # a crash costs no more work than this


def log_failures(summary: Summary, outcome: Outcome | None) -> None:
    if outcome and outcome.error:
        logging.getLogger("gpuseg").warning("%s", printable(f"{outcome.source}: {outcome.error}"))


def run(inputs: Inputs, folder: Path, recipe: Recipe, overwrite: bool, client: Any, progress: Progress) -> Summary:
    summary = Summary(passed_over=inputs.passed_over)
    with open_ledger(folder) as ledger:
        check_manifest_is_ours(ledger)
        planner = Planner(ledger, inputs, recipe.settings, recipe.extras.suffixes, overwrite)
        planner.plan(summary)
        withdraw_manifest(folder)
        ledger.commit()
        summary.total += sum(1 for _ in inputs.unmatched())
        write_manifest(ledger, inputs.unmatched())
        progress(summary, None)

        def close() -> None:
            planner.check_seals()
            ledger.commit()
            write_manifest(ledger, inputs.unmatched())

        try:
            with watching(client):
                _Run(ledger, recipe, client, summary, progress).do_all(inputs)
        except BaseException:
            with suppress(Exception):  # on a full disk this fails too, and the first error says more
                close()
            raise
        close()
        remove_tiles(ledger.destination, ledger.unfinished())
    return summary


class _Run:
    def __init__(self, ledger: Ledger, recipe: Recipe, client: Any, summary: Summary, progress: Progress) -> None:
        self.ledger, self.recipe, self.client, self.summary, self.progress = ledger, recipe, client, summary, progress
        self._start = self._committed = time.monotonic()

    def do_all(self, inputs: Inputs) -> None:
        """Images that need tiles come last, one by one, since each of them keeps all the workers busy."""
        ledger, summary, put_off = self.ledger, self.summary, []
        for path, error in inputs.unmatched():
            self._record(Outcome(path, error=error))
        if self.client is None:
            summary.backend = self.recipe.engine(budget := Budget()).name
            outcomes = process_here(ledger.orders(), self.recipe, ledger.destination, budget)
        else:
            outcomes = process_on(Cluster(self.client), ledger.orders(), self.recipe, ledger.destination, summary)
        self._start = time.monotonic()  # the kernels are built by now
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, TooLarge):
                    put_off.append(outcome)
                else:
                    self._record(outcome)
        for large in put_off:
            ledger.commit()
            outcome = process_in_tiles(large, self.recipe, ledger.destination, self.client, self._show_tiles)
            summary.tiles = None
            self._record(outcome)

    def _show_tiles(self, stage: str, done: int, total: int) -> None:
        self.summary.tiles, self.summary.seconds = (stage, done, total), time.monotonic() - self._start
        self.progress(self.summary, None)

    def _record(self, outcome: Outcome) -> None:
        summary, now = self.summary, time.monotonic()
        self.ledger.record(outcome)
        if now > self._committed + _COMMIT_SECONDS:
            self.ledger.commit()
            self._committed = now
        summary.seconds = now - self._start
        if outcome.error:
            summary.failed += 1
        else:
            summary.done += 1
            summary.tiled += bool(outcome.tile_size)
            summary.removed += outcome.removed
            summary.regions += outcome.regions
            summary.pixels += math.prod(outcome.shape) * max(outcome.frames, 1)
            summary.subjects.update(filter(None, [outcome.subject]))
            if outcome.subject and summary.subjects[outcome.subject] <= _EXAMPLES:
                summary.examples.setdefault(outcome.subject, []).append(outcome.source)
        self.progress(summary, outcome)
