"""The public jobs."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, Unpack

from gpuseg.api.tasks import Segmentation
from gpuseg.image.options import options_of
from gpuseg.image.raster import LAYERS, given
from gpuseg.io import IMAGE_SUFFIXES, storage
from gpuseg.io.names import HIERARCHY, PACKED
from gpuseg.io.part import Part
from gpuseg.io.search import absolute
from gpuseg.jobs.crew import Crew
from gpuseg.jobs.cutting import Cutting
from gpuseg.jobs.inputs import Inputs, PathLike
from gpuseg.jobs.products import Extras
from gpuseg.jobs.records import Summary
from gpuseg.jobs.runner import Progress, Run, log_failures
from gpuseg.jobs.segmenting import Segmenting
from gpuseg.jobs.settings import plain, those_set
from gpuseg.jobs.shares import Share
from gpuseg.jobs.stacks import Stacking
from gpuseg.tree.cuts import Cut, CutOptions


def segment_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    files_from: PathLike | None = None,
    stack: str | Iterable[str] | None = None,
    backend: str | None = None,
    format: str = "tif",
    preview: bool = False,
    table: bool = False,
    save_hierarchy: bool = False,
    polygons: bool | str | tuple[str, ...] = False,
    simplify: float | None = None,
    coco: bool = False,
    tile_size: int | None = None,
    overwrite: bool = False,
    member: str | None = None,
    root: PathLike | None = None,
    part: str | tuple[int, int] | None = None,
    workers: int | None = None,
    device: int | Sequence[int] | None = None,
    client: Any = None,
    progress: Progress = log_failures,
    **options: Any,
) -> Summary:
    """Segment image files or shards into a folder of label files, as `gpuseg segment` does.

    Calling it again finishes what an interrupted call left, and redoes the inputs that have changed.
    A bad file does not stop the job: it is logged, counted in `failed` and listed in `manifest.csv`.

    Parameters
    ----------
    inputs : path-like, or an iterable of them
        Files, and folders to search with all their subfolders. Shards (tar, zip, Parquet) may also be at a URL.
    output : path-like, or a URL for the packed formats
        The folder to write to. With `inputs="photos"`, `photos/a/cat.jpg` gives `a/cat.jpg.labels.tif` in it.
    files_from : path-like, optional
        A text file with one more input on each line, or "-" for standard input.
    stack : "all" or sequence of str, optional
        Files whose names differ only in one of these bands, such as `["B02", "B03", "B04"]`, are one image.
    format : {"tif", "png", "npy", "zarr", "parquet", "tar"}
        Of the label files. The last two pack a shard's results, or those of 1,000 files, into one file.
    preview, table, save_hierarchy : bool
        Also write each image's boundary overlay, its region and edge tables, or its hierarchy.
    polygons : bool, "gpkg", "geojson" or a tuple of both
        Also write each image's regions as polygons, by default in a GeoPackage.
    simplify : float, optional
        The polygons' tolerance, in pixels.
    coco : bool
        Also write each image's regions as COCO masks.
    tile_size : int, optional
        Segment any larger image in tiles of this side. By default, only images that do not fit the memory.
    overwrite : bool
        Replace results that were made with other settings or from other files, each once its successor is whole.
    member : str, optional
        The ending of a shard's images, or their Parquet column, where there is a choice.
    root : path-like, optional
        The folder at which the outputs' names start. By default the deepest that holds all the inputs.
    part : str or (int, int), optional
        Do only this part, such as "3/8", counted from 0, while others do theirs. "auto" asks torchrun or SLURM.
    workers : int, optional
        The number of worker processes. By default a large job has one for each core, and a small one has none.
    device : int or sequence of int, optional
        The GPUs to use; by default all.
    client : distributed.Client, optional
        Run on this Dask cluster, whose workers must see the inputs and `output` at the same paths.
    progress : callable, optional
        Called with the `Summary` and None once the work is known, then with it and each file's `Outcome`,
        and with None after each tile.
    backend, **options
        As in `gpuseg.segment` and `gpuseg.io.read`, for every file. `mask`, `markers`, `edges` and the other
        arrays are paths here: of one file for all the images, or of a folder whose files are matched by name.
        In shards they may name a sibling member's ending, such as "mask.png", or a column. `features` may also be a
        function from a list of images to their maps. The job then stays in this process, unless `workers` is given.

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
    segmentation = Segmentation.taken_from(options)
    share, within = Share.of(part), Part(**{name: options.pop(name, None) for name in options_of(Part)})
    reading = given(options) | those_set(vars(within))
    network = reading.pop("features") if callable(reading.get("features")) else None
    layers = {name: reading.pop(name) for name in LAYERS if name in reading}
    stacking = None if stack is None else Stacking(stack)
    with closing(Inputs(IMAGE_SUFFIXES, layers, stacking, share, root)) as found:
        # By their names alone, so that a project's folder can move. A change of their contents redoes the image.
        other_files = {name: os.path.basename(absolute(path)) for name, path in layers.items()}
        recipe = Segmenting(
            segmentation,
            {name: plain(value) for name, value in sorted(reading.items())},
            other_files | those_set({"stack": stacking and str(stacking), "member": member}),
            Extras(format, preview, table, save_hierarchy, polygons, simplify, coco),
            backend,
            tile_size,
            network,
        )
        # The machine that drives a cluster needs neither a GPU nor a compiler.
        (recipe if client is None else dataclasses.replace(recipe, backend="numpy")).check()
        folder, crew = _folder(output, format), Crew(workers, device, share, is_light=network is None)
        if client is None:
            crew.budget(backend)  # refuses a GPU that is not there
        elif workers or device is not None:
            raise ValueError("workers and device are for this machine, and a cluster has its own; leave them out")
        found.splits_plates = within.series is None
        found.gather(_paths(inputs), files_from, format in PACKED)
        return Run(found, folder, recipe, overwrite, progress, client, crew, backend, member).run()


def cut_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    format: str = "tif",
    preview: bool = False,
    table: bool = False,
    polygons: bool | str | tuple[str, ...] = False,
    simplify: float | None = None,
    coco: bool = False,
    overwrite: bool = False,
    progress: Progress = log_failures,
    **cut: Unpack[CutOptions],
) -> Summary:
    """Cut saved hierarchies at another level of detail, as `gpuseg cut` does.

    Parameters
    ----------
    inputs : path-like, or an iterable of them
        `.gpuseg` files, or folders of them such as `segment_files(..., save_hierarchy=True)` leaves.
    output : path-like
        Another folder, in which `a/cat.jpg.gpuseg` gives `a/cat.jpg.labels.tif`.
    **cut
        As in `Hierarchy.cut`.
    format, preview, table, polygons, simplify, coco, overwrite, progress : optional
        As in `segment_files`. For a preview and a table's intensities, the image is read again.

    Returns
    -------
    Summary

    Examples
    --------
    >>> cut_files("out", "coarse", n_segments=10, table=True).done  # doctest: +SKIP
    1200
    """
    recipe = Cutting(Cut(**cut), Extras(format, preview, table, False, polygons, simplify, coco))
    if format in PACKED:
        raise ValueError(f"saved hierarchies are cut into label files, not into {format}; choose another format")
    if recipe.cut.select:
        raise TypeError("select needs the image's pixels; pass it to segment_files")
    with closing(Inputs((HIERARCHY,), {}, None)) as found:
        found.gather(_paths(inputs), None)
        return Run(found, _folder(output, format), recipe, overwrite, progress).run()


def _paths(inputs: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else inputs


def _folder(output: PathLike, format: str) -> str:
    if storage.is_url(output):
        if format not in PACKED:
            raise ValueError(
                f"{os.fspath(output)} is a URL, which takes only packed results; give format=parquet or tar"
            )
        system, path = storage.file_system(os.fspath(output))
        return system.unstrip_protocol(path)
    if os.path.isfile(output):
        raise NotADirectoryError(f"{os.fspath(output)} is a file; the output is a folder to put label files in")
    return absolute(output)
