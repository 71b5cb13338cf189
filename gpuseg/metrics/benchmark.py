"""The BSDS500 benchmark over a whole data set, one image at a time."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg import methods
from gpuseg.api.segmenting import hierarchy_stream
from gpuseg.image.options import options_of
from gpuseg.image.raster import LAYERS, SETTINGS
from gpuseg.io import read
from gpuseg.io.matching import LayerFiles
from gpuseg.io.part import Part
from gpuseg.io.search import absolute
from gpuseg.metrics.boundaries import BoundaryScores, boundary_scores, compare_boundaries
from gpuseg.metrics.files import Sample, read_partitions, read_ucm2
from gpuseg.metrics.objects import ObjectScores, Zero, compare_objects, object_scores
from gpuseg.metrics.partitions import Partitions
from gpuseg.metrics.regions import RegionScores, compare_regions, region_scores
from gpuseg.metrics.thresholds import common_thresholds, ucm2_thresholds
from gpuseg.tree.hierarchy import Hierarchy

FORMAT_VERSION = 1

#: Wraps a pass over the samples, as `rich.progress.track(samples, description)` does.
Track = Callable[[Sequence[Sample], str], Iterable[Sample]]


def _silently(samples: Sequence[Sample], description: str) -> Iterable[Sample]:
    return samples


@dataclass(frozen=True)
class Report:
    """A method's scores on a data set."""

    n_images: int
    #: What `thresholds` are: "altitude", "level", "strength", or "place" among label images.
    scale: str
    thresholds: np.ndarray
    regions: RegionScores
    boundaries: BoundaryScores | None
    #: The scores of a hierarchy's automatic cut alone.
    automatic: "Report | None" = None
    objects: ObjectScores | None = None

    def to_dict(self) -> dict[str, Any]:
        """The report in the types of JSON."""

        def plain(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in items}

        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self, dict_factory=plain)}


def evaluate(
    samples: Sequence[Sample],
    method: Any = None,
    *,
    n_thresholds: int = 99,
    boundaries: bool = False,
    zero: Zero | None = None,
    track: Track = _silently,
    **options: Any,
) -> Report:
    """Score a method's hierarchies, and their automatic cuts, against ground truth.

    Parameters
    ----------
    samples : sequence of Sample
        From `find_samples`.
    method : str, method or function
        As in `gpuseg.segment`; or your own function from an image's pixels to a `Hierarchy`.
    n_thresholds : int
        How many cuts of each hierarchy to score. A method with levels is cut at each instead.
    boundaries : bool
        Score the boundaries too, which takes a few seconds a photo.
    zero : {"background", "unlabelled"}, optional
        Score objects too, taking the truth's 0 as this. See `compare_objects`.
    track : function, optional
        For a progress bar, `rich.progress.track`.
    **options
        For `gpuseg.hierarchy`, such as `min_size` or `backend`, and for `gpuseg.io.read`. `mask`, `edges` and the
        like are each a file, or a folder of files named after the images.

    Examples
    --------
    >>> evaluate(find_samples("BSDS500/data", "test"), "hmnn").regions.covering.ods  # doctest: +SKIP
    """
    reading = {key: options.pop(key) for key in (*SETTINGS, *options_of(Part)) if key in options}
    layers = _layer_files(samples, {key: options.pop(key) for key in LAYERS if key in options})

    def trees(description: str) -> Iterator[Hierarchy]:
        images = (read(sample.image, **reading, **layers[sample]) for sample in track(samples, description))
        if callable(method):
            yield from (method(image.pixels, **options) for image in images)
            return
        for index, tree in enumerate(hierarchy_stream(images, method=method, errors="yield", **options)):
            if isinstance(tree, Exception):
                raise ValueError(f"{samples[index].image}: {tree}") from tree
            yield tree

    by_level = not callable(method) and method is not None and methods.resolve(method).has_levels
    # Building each tree twice keeps memory flat, however many images there are.
    thresholds = None if by_level else common_thresholds(trees("Finding thresholds"), n_thresholds)
    series, automatic = _Tally(boundaries, zero), _Tally(boundaries, zero)
    for tree, sample in zip(trees("Scoring"), samples, strict=True):
        truth = read_partitions(sample.truth)
        cuts = np.arange(tree.altitudes.max(initial=0) + 1) if by_level else thresholds
        series.add(sample, Partitions.from_hierarchy(tree, cuts), truth)
        is_level = tree.objects is None
        own = (
            Partitions.from_hierarchy(tree, n_segments=tree.n_auto)
            if is_level
            else Partitions.from_labels([tree.cut()])
        )
        automatic.add(sample, own, truth)
    report = series.report("level" if by_level else "altitude", thresholds)
    return dataclasses.replace(report, automatic=automatic.report("place"))


def _layer_files(samples: Sequence[Sample], paths: dict[str, Any]) -> dict[Sample, dict[str, Any]]:
    images, found = {sample: absolute(sample.image) for sample in samples}, {}
    root = os.path.commonpath([os.path.dirname(image) for image in images.values()] or [""])
    with contextlib.closing(LayerFiles(paths)) as files:
        for sample, image in images.items():
            try:
                found[sample] = files.of(image, root)
            except ValueError as error:
                raise ValueError(f"{sample.image}: {error}") from None
    return found


def evaluate_labels(
    samples: Sequence[Sample],
    segment: Callable[[Sample], Sequence[Any]] | None = None,
    *,
    boundaries: bool = False,
    zero: Zero | None = None,
    track: Track = _silently,
) -> Report:
    """Score another tool's label images: each sample's `result`, or the list that `segment(sample)` returns.

    The other arguments are those of `evaluate`.
    """
    tally = _Tally(boundaries, zero)
    for sample in track(samples, "Scoring"):
        found = Partitions.from_labels(segment(sample)) if segment else read_partitions(_result(sample))
        tally.add(sample, found, read_partitions(sample.truth))
    return tally.report("place")


def evaluate_ucm2(
    samples: Sequence[Sample],
    *,
    n_thresholds: int = 99,
    boundaries: bool = False,
    zero: Zero | None = None,
    track: Track = _silently,
) -> Report:
    """Score the contour map that is each sample's `result`. The arguments are those of `evaluate`."""
    tally, thresholds = _Tally(boundaries, zero), ucm2_thresholds(n_thresholds)
    for sample in track(samples, "Scoring"):
        tally.add(sample, read_ucm2(_result(sample), thresholds), read_partitions(sample.truth))
    return tally.report("strength", thresholds)


def _result(sample: Sample) -> Any:
    if sample.result is None:
        raise ValueError("these samples have no results to score; pass results=FOLDER to find_samples")
    return sample.result


class _Tally:
    def __init__(self, boundaries: bool, zero: Zero | None) -> None:
        self.zero = zero
        self.regions: list[Any] = []
        self.objects: list[Any] = []
        self.boundaries: list[np.ndarray] | None = [] if boundaries else None

    def add(self, sample: Sample, found: Partitions, truth: Partitions) -> None:
        try:
            self.regions.append(compare_regions(found, truth))
            if self.zero is not None:
                self.objects.append(compare_objects(found, truth, self.zero))
            if self.boundaries is not None:
                self.boundaries.append(compare_boundaries(found, truth))
        except ValueError as error:
            raise ValueError(f"{sample.result or sample.image} against {sample.truth}: {error}") from None

    def report(self, scale: str, thresholds: np.ndarray | None = None) -> Report:
        regions = region_scores(self.regions)
        if thresholds is None:
            thresholds = np.arange(len(regions.n_regions))
        boundaries = boundary_scores(self.boundaries) if self.boundaries else None
        objects = object_scores(self.objects) if self.objects else None
        return Report(len(self.regions), scale, thresholds, regions, boundaries, objects=objects)
