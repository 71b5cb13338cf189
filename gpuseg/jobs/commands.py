"""The public jobs."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from gpuseg import methods
from gpuseg.io import IMAGE_SUFFIXES
from gpuseg.jobs.inputs import Inputs, PathLike
from gpuseg.jobs.recipes import Cutting, Segmenting
from gpuseg.jobs.records import EDGES, HIERARCHY, LABELS, PREVIEW, REGIONS, Summary
from gpuseg.jobs.runner import Progress, log_failures, run
from gpuseg.raster import ChannelAxis


def segment_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    files_from: PathLike | None = None,
    method: str | methods.Method = "perceptual",
    n_segments: int | None = None,
    threshold: float | None = None,
    select: str | None = None,
    min_size: int | None = None,
    colorspace: str | None = None,
    channel_axis: ChannelAxis = "auto",
    spacing: Sequence[float] | None = None,
    backend: str | None = None,
    format: str = "tif",
    preview: bool = False,
    table: bool = False,
    save_hierarchy: bool = False,
    overwrite: bool = False,
    client: Any = None,
    progress: Progress = log_failures,
) -> Summary:
    """Segment image files into a folder of label files, as `gpuseg segment` does.

    Calling it again finishes what an interrupted call left, and redoes the inputs that have changed.
    A bad file does not stop the job: it is logged, counted in `failed` and listed in `manifest.csv`.

    Parameters
    ----------
    inputs : path-like, or an iterable of them
        Files, and folders to search with all their subfolders.
    output : path-like
        The folder to write to. With `inputs="photos"`, `photos/a/cat.jpg` gives `a/cat.jpg.labels.tif` in it.
    files_from : path-like, optional
        A text file with one more input on each line, or "-" for standard input.
    method, n_segments, threshold, select, min_size, backend : optional
        As in `gpuseg.segment`.
    colorspace, channel_axis, spacing : optional
        As in `gpuseg.io.read`, for every file.
    format : {"tif", "png", "npy"}
        Of the label files.
    preview, table, save_hierarchy : bool
        Also write each image's boundary overlay, its region and edge tables, or its hierarchy.
    overwrite : bool
        Replace results that were made with other settings or from other files. Current ones are still kept.
    client : distributed.Client, optional
        Run on this Dask cluster, whose workers must see the inputs and `output` at the same paths.
    progress : callable, optional
        Called with the `Summary` and None once the work is known, then with it and each file's `Outcome`.

    Returns
    -------
    Summary

    Raises
    ------
    FileNotFoundError
        If one of `inputs` matches nothing.
    FileExistsError
        If the job would replace other results, and `overwrite` is false. Nothing has been changed.
    RuntimeError
        If another job is using `output`.

    Examples
    --------
    >>> summary = segment_files("photos", "out", n_segments=50)  # doctest: +SKIP
    >>> summary.done, summary.failed  # doctest: +SKIP
    (1200, 0)
    """
    reading = _given(colorspace=colorspace, spacing=None if spacing is None else tuple(map(float, spacing)))
    extras = {PREVIEW: preview, REGIONS: table, EDGES: table, HIERARCHY: save_hierarchy}
    recipe = Segmenting(
        reading if channel_axis == "auto" else reading | {"channel_axis": channel_axis},
        _given(method=methods.resolve(method), min_size=min_size),
        _given(n_segments=n_segments, threshold=None if threshold is None else float(threshold), select=select),
        backend,
        (_label_suffix(format), *(suffix for suffix, wanted in extras.items() if wanted)),
    )
    # The machine that drives a cluster needs neither a GPU nor a compiler.
    (recipe if client is None else dataclasses.replace(recipe, backend="numpy")).check()
    with closing(Inputs(IMAGE_SUFFIXES)) as found:
        found.gather(_paths(inputs), files_from)
        return run(found, _folder(output), recipe, overwrite, client, progress)


def cut_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    n_segments: int | None = None,
    threshold: float | None = None,
    format: str = "tif",
    overwrite: bool = False,
    progress: Progress = log_failures,
) -> Summary:
    """Cut saved hierarchies at another level of detail, as `gpuseg cut` does.

    Parameters
    ----------
    inputs : path-like, or an iterable of them
        `.gpuseg` files, or folders of them such as `segment_files(..., save_hierarchy=True)` leaves.
    output : path-like
        Another folder, in which `a/cat.jpg.gpuseg` gives `a/cat.jpg.labels.tif`.
    n_segments, threshold : optional
        As in `Hierarchy.cut`.
    format, overwrite, progress : optional
        As in `segment_files`.

    Returns
    -------
    Summary
    """
    cutting = _given(n_segments=n_segments, threshold=None if threshold is None else float(threshold))
    recipe = Cutting(cutting, (_label_suffix(format),))
    recipe.check()
    with closing(Inputs((HIERARCHY,))) as found:
        found.gather(_paths(inputs), None)
        return run(found, _folder(output), recipe, overwrite, None, progress)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _paths(inputs: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else inputs


def _folder(output: PathLike) -> Path:
    if os.path.isfile(output):
        raise NotADirectoryError(f"{os.fspath(output)} is a file; the output is a folder to put label files in")
    return Path(output).absolute()


def _label_suffix(format: str) -> str:
    if format not in LABELS:
        raise ValueError(f"format is one of {', '.join(LABELS)}, not {format!r}")
    return LABELS[format]
