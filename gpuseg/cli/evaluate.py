"""`gpuseg evaluate`: scores against ground truth."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gpuseg.cli import common
from gpuseg.cli.view import check_output, write_output
from gpuseg.image.raster import Raster
from gpuseg.methods.objects.method import ObjectOptions

if TYPE_CHECKING:
    from gpuseg.metrics import Report
    from gpuseg.metrics.benchmark import Track

_DATA, _OTHERS = "The data set", "Score another tool's results"


@common.with_options("reading", Raster, without=["markers"])
@common.with_options("hints", ObjectOptions)
def evaluate(
    root: Annotated[
        Path, typer.Argument(help="A folder with images/, and truth/ or groundTruth/; or, with --truth, of images.")
    ],
    split: Annotated[
        str | None,
        typer.Option(help="The subfolder to score; by default test, if it exists.", rich_help_panel=_DATA),
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(help="Your own label files, named after the images.", rich_help_panel=_DATA)
    ] = None,
    subset: Annotated[
        bool, typer.Option("--subset", help="Pass over images without a label file.", rich_help_panel=_DATA)
    ] = False,
    zero: Annotated[
        Literal["background", "unlabelled"] | None,
        typer.Option(help="Score objects, such as cells or fields: what 0 is in the truth.", rich_help_panel=_DATA),
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="A folder of label images.", rich_help_panel=_OTHERS)] = None,
    ucm2: Annotated[
        Path | None, typer.Option(help="A folder of contour maps, .mat or .npy.", rich_help_panel=_OTHERS)
    ] = None,
    method: common.Method = None,
    min_size: common.MinSize = None,
    shrink: common.Shrink = None,
    n_thresholds: Annotated[int, typer.Option(min=2, max=9999, help="How many cuts to score.")] = 99,
    boundaries: Annotated[
        bool, typer.Option("--boundaries", help="Score boundaries too: a few seconds a photo.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Write the precision-recall plot here. Implies --boundaries.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every score and curve as JSON.")] = False,
    backend: common.Backend = None,
    *,
    hints: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Score segmentations against ground truth, as the BSDS500 benchmark does."""
    from gpuseg import metrics
    from gpuseg.metrics.plot import new_axes

    results = labels or ucm2
    if (labels and ucm2) or (results and (method or min_size or shrink or hints)):
        raise ValueError("score one thing at a time: --labels, --ucm2, or --method with its --min-size")
    samples = metrics.find_samples(root, split, truth=truth, results=results, subset=subset)
    if plot:
        check_output(plot, [".png", ".svg", ".pdf"], *(p for s in samples for p in vars(s).values()))
        axes = new_axes()  # so that a missing Matplotlib is found before the long run

    with progress() as track:
        shared: dict[str, Any] = {"boundaries": boundaries or bool(plot), "zero": zero, "track": track}
        if labels:
            report = metrics.evaluate_labels(samples, **shared)
        elif ucm2:
            report = metrics.evaluate_ucm2(samples, n_thresholds=n_thresholds, **shared)
        else:
            shared |= reading | hints
            report = metrics.evaluate(
                samples, method, n_thresholds=n_thresholds, min_size=min_size, shrink=shrink, backend=backend, **shared
            )

    name = common.one_line(str(results or method or ("objects" if hints else "perceptual")))
    print(json.dumps({"name": name, **report.to_dict()}) if as_json else "\n".join(_lines(name, report)))
    if plot and report.boundaries:
        file = io.BytesIO()
        figure = metrics.precision_recall_plot({Path(name).name: report.boundaries}, axes)
        figure.savefig(file, format=plot.suffix[1:].lower())
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            write_output(plot, file.getvalue())


@contextmanager
def progress() -> Iterator["Track"]:
    """A progress bar on standard error, where that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield lambda samples, description: bar.track(samples, description=description)


def _lines(name: str, report: "Report") -> Iterator[str]:
    """One row for each measure; a single partition per image has no ODS or OIS."""
    scores, auto = _measures(report), report.automatic
    yield f"{name} on {report.n_images:,} image{'s' * (report.n_images != 1)}\n"
    if len(report.thresholds) == 1 and not auto:
        yield from (f"{measure:12}{score.ods:.4f}" for measure, score in scores.items())
        if report.boundaries:
            yield f"{'precision':12}{report.boundaries.precision[0]:.4f}"
            yield f"{'recall':12}{report.boundaries.recall[0]:.4f}"
        yield f"\nMedian number of regions: {report.regions.n_regions[0]:,g}"
        yield from _matches(report, "")
        return
    automatic = {measure: f"{score.ods:11.4f}" for measure, score in _measures(auto).items()} if auto else {}
    yield f"{'ODS':>18}{'OIS':>8}{'  automatic' * bool(auto)}{'ODS ' + report.scale:>17}  median regions"
    for measure, score in scores.items():
        yield (
            f"{measure:10}{score.ods:8.4f}{score.ois:8.4f}{automatic.get(measure, '')}"
            f"{report.thresholds[score.index]:17.6g}{report.regions.n_regions[score.index]:16,g}"
        )
    yield "" if report.objects else f"\nBest covering: {report.regions.best_covering:.4f}"
    yield from _matches(report, " at F1's ODS")
    if report.boundaries:
        yield f"Boundary average precision: {report.boundaries.average_precision:.4f}"
    if auto:
        yield f"Median number of regions of the automatic cut: {auto.regions.n_regions[0]:,g}"
        yield from _matches(auto, " by the automatic cut")


def _matches(report: "Report", where: str) -> Iterator[str]:
    if objects := report.objects:
        yield f"Objects matched{where}: {objects.n_matched[objects.f1.index]:,} of {objects.n_objects:,}"


def _measures(report: "Report") -> dict[str, Any]:
    scores = {"covering": report.regions.covering, "PRI": report.regions.pri, "VI": report.regions.vi}
    if objects := report.objects:  # the others would take the truth's 0 for one more region
        scores = {"object F1": objects.f1, "covering": objects.covering, "VI": objects.vi}
    return scores | ({"boundary F": report.boundaries.f} if report.boundaries else {})
