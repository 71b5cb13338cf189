"""The public functions, each from a source to a label file."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from gpuseg import io
from gpuseg.api.tables import RegionTable
from gpuseg.api.tasks import Segmentation
from gpuseg.io.label_zarrs import check_zarr
from gpuseg.io.labels import is_label_file
from gpuseg.system.atomic import replacing
from gpuseg.tiling import building, windows
from gpuseg.tiling.saved import SavedCut
from gpuseg.tiling.workers import Workers
from gpuseg.tree.cuts import Cut

PathLike = str | os.PathLike[str]
Progress = Callable[[str, int, int], object]


@dataclass(frozen=True)
class TiledResult:
    """What `segment_tiled` and `cut_tiled` return. The labels themselves are in the file."""

    path: Path
    shape: tuple[int, ...]
    n_regions: int
    subject: str
    table: RegionTable | None = dataclasses.field(default=None, repr=False)
    preview: np.ndarray | None = dataclasses.field(default=None, repr=False)


def segment_tiled(
    image: Any,
    output: PathLike,
    *,
    tile_size: int | None = None,
    table: bool = False,
    preview: bool = False,
    hierarchy: PathLike | None = None,
    client: Any = None,
    progress: Progress | None = None,
    scratch: PathLike | None = None,
    backend: str | None = None,
    **options: Any,
) -> TiledResult:
    """Segments an image of any size, tile by tile, into a label file. They are the labels that `segment` gives.

    If it is killed, the same call keeps the tiles that were finished.

    Parameters
    ----------
    image : path-like, list of path-like, or array
        What `gpuseg.io.open_image` takes: a file, a file for each band, or a Zarr, Dask or NumPy array.
    output : path-like
        The label file: `.tif` (a tiled BigTIFF with overviews), `.zarr` (OME-Zarr) or `.npy`.
    tile_size : int, optional
        A tile's side in pixels. It changes time and memory. Only a vast flat background lets it change labels.
    table, preview : bool
        Whether the result has the `RegionTable`, and a picture of at most 2,048 pixels a side.
    hierarchy : path-like, optional
        Where to save the hierarchy, for `cut_tiled`.
    client : dask.distributed.Client, optional
        Its workers do the tiles. They must see the image, the output's folder and `scratch` at the same paths.
    progress : callable, optional
        Called with the name of a stage, how many of its parts are done, and their total.
    scratch : path-like, optional
        The folder in which to make the scratch folder; by default the output's.
    **options
        Those of `segment` and `gpuseg.io.read`, except `select`, `leaves`, `markers` and `features`.
        The method is the default or "objects", of which at least 99% are those that `segment` finds.

    Returns
    -------
    TiledResult
        With `path`, `shape`, `n_regions`, `subject`, `table` and `preview`.

    References
    ----------
    .. [1] Lassalle, Inglada, Michel, Grizonnet and Malik, "A Scalable Tile-Based Framework for Region-Merging
           Segmentation", IEEE Transactions on Geoscience and Remote Sensing, 2015.

    Examples
    --------
    >>> gpuseg.segment_tiled("slide.svs", "labels.tif", region_size="400um2").n_regions  # doctest: +SKIP
    """
    segmentation, work = Segmentation.taken_from(options), Workers(client, progress)
    building.check(segmentation, tile_size, hierarchy is not None)
    source = io.open_image(image, **options)
    _check_outputs(Path(output), hierarchy, source.files)
    with _scratch_for(Path(output), scratch) as folder:
        source = windows.by_windows(source)
        labels, subject, tree = building.segmented(source, segmentation, folder, work, tile_size, backend)
        extras = labels.table(source, backend) if table else None, labels.preview(source) if preview else None
        if tree and hierarchy is not None:
            with replacing(Path(hierarchy)) as file:
                tree.save(file)
        io.write_labels(output, labels, labels.georeference, labels.spacing)
    return TiledResult(Path(output), labels.shape, labels.count, subject, *extras)


def cut_tiled(
    hierarchy: PathLike,
    output: PathLike,
    *,
    table: bool = False,
    client: Any = None,
    progress: Progress | None = None,
    scratch: PathLike | None = None,
    **level: Any,
) -> TiledResult:
    """Cuts a saved hierarchy into a label file. It needs neither the image nor, if it is tiled, much memory.

    Parameters
    ----------
    hierarchy : path-like
    output, table, client, progress, scratch
        As in `segment_tiled`. The table has no intensities.
    **level
        `n_segments`, `region_size` or `threshold`; with none, the automatic cut.

    Returns
    -------
    TiledResult

    Examples
    --------
    >>> gpuseg.cut_tiled("slide.gpuseg", "coarse.tif", threshold=2)  # doctest: +SKIP
    """
    cut = Cut(**level)
    _check_outputs(Path(output), None, (hierarchy,))
    _check_holds_only_labels(Path(output))
    with _scratch_for(Path(output), scratch) as folder:
        saved = SavedCut.of(hierarchy, cut, folder, Workers(client, progress))
        io.write_labels(output, saved.labels, saved.place.georeference, saved.place.spacing)
        return TiledResult(
            Path(output), saved.labels.shape, saved.count, saved.subject, saved.table() if table else None
        )


def _check_outputs(output: Path, hierarchy: PathLike | None, inputs: tuple[PathLike, ...]) -> None:
    """Refuses a bad name now, since the work may take hours."""
    if output.suffix.lower() not in (".tif", ".tiff", ".zarr", ".npy"):
        raise ValueError(f"a tiled image's labels go in a .tif, .zarr or .npy file, not {output.name!r}")
    if output.suffix.lower() == ".zarr":
        check_zarr(output)
    taken = [Path(each).resolve() for each in inputs]
    for path in (output, *([] if hierarchy is None else [Path(hierarchy)])):
        if not path.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {path.parent} to write {path.name} in; make it first")
        if any(each.is_relative_to(path.resolve()) for each in taken):
            raise ValueError(f"writing {path} would replace an input or another output; choose another name")
        taken.append(path.resolve())


def _check_holds_only_labels(path: Path) -> None:
    """A hierarchy does not say which file its image is, so nothing is replaced that could be the image."""
    if path.is_file() and path.stat().st_size and not is_label_file(path):
        raise ValueError(
            f"{path} is no label file of gpuseg's, and may be the image; choose another name, or delete it"
        )


@contextlib.contextmanager
def _scratch_for(output: Path, parent: PathLike | None) -> Iterator[Path]:
    """A folder of this output's own. It is deleted, unless a later call can go on from it."""
    folder = Path(parent or output.parent) / f"{output.name}.gpuseg-scratch"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock", timeout=0).acquire()
    except filelock.Timeout:
        raise RuntimeError(f"another run is using {folder}; wait for it, or name another output") from None
    is_kept = False
    try:
        with lock:
            try:
                yield folder
            except BaseException as error:
                # After a ValueError the same call would fail again.
                is_kept = (folder / building.TILES).exists() and not isinstance(error, ValueError | TypeError)
                raise
            finally:
                if not is_kept:
                    shutil.rmtree(folder, ignore_errors=True)
    finally:
        with contextlib.suppress(OSError):  # Windows deletes the lock only once it is closed, which leaves the folder
            folder.rmdir()
