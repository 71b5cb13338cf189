"""Showing a job's progress: a bar on a terminal, plain lines in a log."""

import os
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING

import typer

from gpuseg.cli.common import complain, one_line
from gpuseg.io.names import MANIFEST

if TYPE_CHECKING:
    from gpuseg.jobs import Outcome, Summary

LOG_SECONDS = 10.0


def run_job(job: Callable[..., "Summary"], output: str, manifest: str = MANIFEST, is_upright: bool = True) -> None:
    """Run `job(progress=...)`, sum it up, and exit with status 1 if any file failed."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    bar = Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True)
    row = bar.add_task("finding the files", total=None)
    logged = -LOG_SECONDS

    def show(summary: "Summary", outcome: "Outcome | None") -> None:
        nonlocal logged
        if outcome and outcome.error:
            complain(f"{outcome.source}: {outcome.error}")
        if console.is_interactive:
            images = summary.done + summary.skipped + summary.failed, summary.total
            finished, total = summary.tiles[1:] if summary.tiles else summary.shards or images
            bar.update(row, total=total, completed=finished, description=_status(summary))
        elif summary.seconds >= logged + LOG_SECONDS:
            logged = summary.seconds
            print(_status(summary), file=sys.stderr)

    try:
        if console.is_interactive:
            bar.start()
        summary = job(progress=show)
    except (KeyboardInterrupt, SystemExit) as signal:
        complain("interrupted; the same command finishes the rest")
        raise typer.Exit(getattr(signal, "code", 130)) from None
    finally:
        if console.is_interactive:
            bar.stop()
    print("\n".join(map(one_line, _closing_lines(summary, os.path.join(output, manifest), is_upright))))
    if summary.failed:
        raise typer.Exit(1)


def _status(summary: "Summary") -> str:
    handled = summary.done + summary.failed
    text = f"{handled + summary.skipped:,}/{summary.total:,} images"
    if summary.tiles:
        return "{}, {}: {:,}/{:,} tiles".format(text, *summary.tiles)
    if summary.shards:
        pace = f", {handled / summary.seconds:,.1f} a second" if summary.seconds else ""
        return "{:,}/{:,} shards, ".format(*summary.shards) + f"{handled + summary.skipped:,} images{pace}"
    if not (handled and summary.seconds):
        return text
    rate = handled / summary.seconds
    left = timedelta(seconds=round((summary.total - summary.skipped - handled) / rate))
    return f"{text}, {rate:,.1f} a second, {left} left"


def _closing_lines(summary: "Summary", manifest: str, is_upright: bool) -> list[str]:
    lines = []
    if summary.done:
        seconds, megapixels = max(summary.seconds, 1e-6), summary.pixels / 1e6
        lines.append(
            f"{_counted(summary.done, 'image')}, {_counted(summary.regions, 'region')} in {seconds:,.2f} s: "
            f"{summary.done / seconds:,.1f} images and {megapixels / seconds:,.1f} megapixels a second"
            + (f", {summary.backend} backend" if summary.backend else "")
        )
    if summary.subjects:
        taken = [f"{count:,} as {subject}" for subject, count in summary.subjects.most_common()]
        lines.append(f"subject: {', '.join(taken)}")
    if len(summary.subjects) > 1:
        (usual, _), (rare, count), *_ = summary.subjects.most_common()
        named = ", ".join(summary.examples[rare]) + " and others" * (count > len(summary.examples[rare]))
        lines.append(f"taken as {rare}: {named}; --subject {usual.split()[0]} treats all the images alike")
    if summary.turned and is_upright:
        advice = "Pillow's Image.open does not turn them, and --orientation stored matches it"
        lines.append(f"{_counted(summary.turned, 'photo')} turned upright, by EXIF data; {advice}")
    if summary.tiled:
        lines.append(f"{_counted(summary.tiled, 'image')} done in tiles")
    if summary.removed:
        lines.append(f"{_counted(summary.removed, 'outdated file')} deleted, of kinds that this run did not ask for")
    if summary.skipped:
        lines.append(f"{_counted(summary.skipped, 'image')} already done")
    if summary.passed_over:
        kinds = ", ".join(f"{count:,} {ending}" for ending, count in summary.passed_over.most_common(5))
        lines.append(f"{_counted(summary.passed_over.total(), 'other file')} passed over ({kinds})")
    if summary.failed:
        lines.append(f"{_counted(summary.failed, 'input')} failed")
    return [*lines, f"The results are listed in {manifest}"]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
