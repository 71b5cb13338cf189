"""One run of a job, from its plan to its manifest."""

import itertools
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpuseg.jobs.cluster import process_on
from gpuseg.jobs.inputs import Inputs
from gpuseg.jobs.ledger import open_ledger
from gpuseg.jobs.pipeline import Recipe, process
from gpuseg.jobs.planning import Planner
from gpuseg.jobs.records import Outcome, Summary, printable
from gpuseg.jobs.tables import check_manifest_is_ours, write_manifest

Progress = Callable[[Summary, Outcome | None], None]

_COMMIT_SECONDS = 1.0  # a crash costs no more work than this


def log_failures(summary: Summary, outcome: Outcome | None) -> None:
    if outcome and outcome.error:
        logging.getLogger("gpuseg").warning("%s", printable(f"{outcome.source}: {outcome.error}"))


def run(inputs: Inputs, folder: Path, recipe: Recipe, overwrite: bool, client: Any, progress: Progress) -> Summary:
    summary = Summary(passed_over=inputs.passed_over)
    check_manifest_is_ours(folder)
    with open_ledger(folder) as ledger:
        Planner(ledger, inputs, recipe.settings, recipe.suffixes, overwrite).plan(summary)
        summary.total += sum(1 for _ in inputs.unmatched())
        write_manifest(ledger, inputs.unmatched())
        progress(summary, None)
        if client is None:
            summary.backend = recipe.backend_name()
            outcomes = process(ledger.tasks(), recipe, ledger.destination)
        else:
            outcomes = process_on(client, ledger.tasks(), recipe, ledger.destination, summary)
        unmatched = (Outcome(path, error=error) for path, error in inputs.unmatched())
        start = committed = time.monotonic()
        try:
            for outcome in itertools.chain(unmatched, outcomes):
                ledger.record(outcome)
                if (now := time.monotonic()) > committed + _COMMIT_SECONDS:
                    ledger.commit()
                    committed = now
                summary.seconds = now - start
                _count(summary, outcome)
                progress(summary, outcome)
        except BaseException:
            with suppress(Exception):  # on a full disk this fails too, and the first error says more
                outcomes.close()
                ledger.commit()
                write_manifest(ledger, inputs.unmatched())
            raise
        ledger.commit()
        write_manifest(ledger, inputs.unmatched())
    return summary


def _count(summary: Summary, outcome: Outcome) -> None:
    if outcome.error:
        summary.failed += 1
    else:
        summary.done += 1
        summary.regions += outcome.regions
        summary.pixels += math.prod(outcome.shape)
