"""Print the quality table of docs/quality.md, as Markdown.

    python -m benchmarks.quality BSDS_ROOT --cache DIR

Our methods are scored afresh each time. The baselines' scores are kept in DIR.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import baselines
from gpuseg import metrics
from gpuseg.cli.evaluate import progress
from gpuseg.metrics.benchmark import Track

METHODS = "perceptual", "hmnn", "pseg"
BASELINES = {
    "Felzenszwalb-Huttenlocher": baselines.FELZENSZWALB_COARSE,
    "Guimarães et al.": baselines.OBSERVATION_SCALES,
    "JSEG": baselines.JSEG,
    "SRM": baselines.SRM,
    "mean shift": baselines.MEAN_SHIFT,
    "normalised cuts": baselines.NORMALISED_CUTS,
    "watershed hierarchy": baselines.WATERSHED,
}
#: On the BSDS500 test split. docs/quality.md names the sources.
PUBLISHED = [
    ["hmnn, *published*", "0.50 / 0.55 / 0.64", "0.79 / 0.82", "2.22 / 1.98", "0.53 / 0.59", "0.26"],
    ["Felzenszwalb-Huttenlocher, *published*", "0.52 / 0.57 / –", "0.80 / 0.82", "2.21 / 1.87", "–", "–"],
    ["Guimarães et al., *published*", "0.42 / 0.52 / –", "0.75 / 0.81", "–", "–", "–"],
    ["normalised cuts, *published*", "0.45 / 0.53 / –", "0.78 / 0.80", "2.23 / 1.89", "–", "–"],
    [
        "gPb-owt-ucm, *published*",
        "0.588 / 0.647 / 0.744",
        "0.827 / 0.856",
        "1.69 / 1.48",
        "0.726 / 0.760",
        "0.727",
    ],
    ["LEP, *published*", "0.627 / – / –", "0.836 / –", "1.47 / –", "0.757 / –", "–"],
]


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def row(title: str, report: dict[str, Any]) -> list[str]:
    """A report's line of the table. With one partition per image, ODS and OIS are one figure."""
    regions, boundaries, is_series = report["regions"], report["boundaries"], len(report["thresholds"]) > 1

    def cell(score: dict[str, float], digits: int, *more: float) -> str:
        values = [score["ods"], score["ois"], *more] if is_series else [score["ods"]]
        return " / ".join(f"{value:.{digits}f}" for value in values)

    return [
        title,
        cell(regions["covering"], 3, regions["best_covering"]),
        cell(regions["pri"], 3),
        cell(regions["vi"], 2),
        cell(boundaries["f"], 3) if boundaries else "–",
        # A few settings trace too little of the curve for the area under it to mean anything.
        f"{boundaries['average_precision']:.3f}" if boundaries and report["scale"] != "place" else "–",
        f"{regions['n_regions'][regions['covering']['index']]:g}",
    ]


def by_method(rows: list[list[str]]) -> list[list[str]]:
    """The rows, with each method's published figures moved up beside those measured here."""
    names = [line[0].split(",")[0].strip("*") for line in rows]
    return [rows[i] for i in sorted(range(len(rows)), key=lambda i: names.index(names[i]))]


def kept(path: Path, compute: Callable[[], metrics.Report]) -> dict[str, Any]:
    if not path.exists():
        text = json.dumps(compute().to_dict())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


def baseline_rows(
    samples: list[metrics.Sample], names: Sequence[str], cache: Path, track: Track
) -> Iterator[list[str]]:
    shared: dict[str, Any] = {"boundaries": True, "track": track}

    def scores(baseline: baselines.Baseline) -> Path:
        asked = [sample.image.name for sample in samples], baseline.settings
        return cache / baseline.name / f"scores-{zlib.crc32(repr(asked).encode()):08x}.json"

    for title, baseline in BASELINES.items():
        if baseline is baselines.WATERSHED:
            compute = partial(metrics.evaluate, samples, baselines.watershed_hierarchy, n_thresholds=40, **shared)
        else:
            compute = partial(metrics.evaluate_labels, samples, partial(baseline.series, cache=cache), **shared)
        if baseline.name in names:
            yield row(title, kept(scores(baseline), compute))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = baselines.data_set_parser(__doc__)
    parser.add_argument("--methods", nargs="*", default=METHODS, choices=METHODS, help="which of ours")
    others = [baseline.name for baseline in BASELINES.values()]
    parser.add_argument("--baselines", nargs="*", default=others, choices=others, help="which of the others")
    parser.add_argument("--n-thresholds", type=int, default=99, help="for perceptual and pseg")
    parser.add_argument("--shrink", type=int, help="for our methods")
    parser.add_argument("--regions-only", action="store_true", help="leave out our methods' boundary scores")
    parser.add_argument("--plot", type=Path, help="write our methods' precision-recall plot here")
    args = parser.parse_args(arguments)
    if args.plot and args.regions_only:
        parser.error("--plot needs the boundary scores; leave out --regions-only")
    samples, rows = baselines.samples_of(args), []
    with progress() as track:
        shared: dict[str, Any] = {"n_thresholds": args.n_thresholds, "boundaries": not args.regions_only}
        shared["shrink"] = args.shrink
        reports = {method: metrics.evaluate(samples, method, track=track, **shared) for method in args.methods}
        for method, report in reports.items():
            scores = report.to_dict()
            rows += [row(f"**{method}**", scores), row(f"**{method}**, automatic cut", scores["automatic"])]
        rows += baseline_rows(samples, args.baselines, args.cache, track)
    if args.split == "test":
        rows += [[*line, "–"] for line in PUBLISHED]
    print(markdown(["method", "covering ↑", "PRI ↑", "VI ↓", "boundary F ↑", "AP ↑", "regions"], by_method(rows)))
    if args.plot:
        curves = {method: report.boundaries for method, report in reports.items() if report.boundaries}
        metrics.precision_recall_plot(curves).savefig(args.plot)


if __name__ == "__main__":
    main()
