"""Label files: TIFF, PNG, .npy and OME-Zarr. Every way of writing them goes through here."""

import contextlib
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuseg.image.arrays import to_numpy
from gpuseg.image.placement import Georeference, Spacing
from gpuseg.image.windows import Window, whole
from gpuseg.io.contents import name_of
from gpuseg.io.errors import decoding
from gpuseg.io.grid import Grid
from gpuseg.io.label_blocks import Pyramid, WindowedLabels, write_raw
from gpuseg.io.label_zarrs import check_zarr, write_zarr
from gpuseg.io.layers import labels_in
from gpuseg.io.names import STAMP
from gpuseg.io.pixels import check_memory
from gpuseg.io.reading import open_file
from gpuseg.io.stored import Request
from gpuseg.system.atomic import replacing

_BUFFERED_PIXELS = 2**22


def write_labels(
    path: str | os.PathLike[str] | BinaryIO,
    labels: Any,
    georeference: Georeference | tuple[()] = (),
    spacing: Sequence[float] | None = None,
    *,
    time: bool = False,
    format: str | None = None,
) -> None:
    """Write a label image. The file appears whole or not at all.

    Parameters
    ----------
    path : path-like or file object
        Its ending picks the format: `.tif` or `.tiff` (int32, deflated), `.png` (16 bits), `.npy` or `.zarr`.
    labels : ([T,] [D,] H, W) array of int
    georeference, spacing : optional
        Those of the `Raster` that was segmented; its spacing knows its unit. TIFF and Zarr keep them.
    time : bool
        Whether the first axis is time.
    format : {"tif", "png", "npy"}, optional
        For a file object. By default its name decides, and one with no name gets a TIFF.

    Raises
    ------
    ValueError
        If the format cannot hold these labels.

    Examples
    --------
    >>> cells = gpuseg.io.read("cells.ome.tif", frame=0)  # doctest: +SKIP
    >>> gpuseg.io.write_labels("labels.tif", gpuseg.segment(cells), spacing=cells.spacing)  # doctest: +SKIP
    """
    if not isinstance(path, str | os.PathLike):
        suffix = f".{format}" if format else os.path.splitext(name_of(path))[1] or ".tif"
        encode_labels(buffer := io.BytesIO(), suffix, labels, georeference, spacing, time)  # a stream cannot seek
        path.write(buffer.getbuffer())
        return
    path = Path(path)
    if path.suffix.lower() == ".zarr":
        check_zarr(path)
        write_zarr(path, _checked(labels, spacing, time), georeference, spacing, time)
    else:
        with replacing(path) as file:
            encode_labels(file, f".{format}" if format else path.suffix, labels, georeference, spacing, time)


def encode_labels(
    file: BinaryIO, suffix: str, labels: Any, georeference: Any = (), spacing: Any = None, time: bool = False
) -> None:
    """Into an open file, for the formats that are one file."""
    labels = _checked(labels, spacing, time)
    match suffix.lower():
        case ".tif" | ".tiff":
            from gpuseg.io.label_tiffs import write_tiff

            # tifffile seeks at every turn, and threads change over at each system call, so a small file is buffered.
            if isinstance(labels, np.ndarray) and math.prod(labels.shape) <= _BUFFERED_PIXELS:
                write_tiff(buffer := io.BytesIO(), labels, georeference, spacing, time)
                file.write(buffer.getbuffer())
            else:
                write_tiff(file, labels, georeference, spacing, time)
        case ".npy":
            _write_npy(file, labels)
        case ".png" if len(labels.shape) > 2:
            raise ValueError(f"a PNG cannot hold a {'time series' if time else 'volume'}; use the tif or npy format")
        case ".png":
            pixels = labels if isinstance(labels, np.ndarray) else labels.reader[whole(labels.shape)]
            write_png(file, _fitted(pixels, np.uint16, "a PNG (the tif and npy formats hold more)"), STAMP)
        case _:
            raise ValueError(f"a label file's name ends in .tif, .png, .npy or .zarr, not {suffix!r}")


def _checked(labels: Any, spacing: Sequence[float] | None, time: bool) -> np.ndarray | WindowedLabels:
    if isinstance(labels, np.ndarray) or not isinstance(labels, WindowedLabels):
        labels = to_numpy(labels)
        if labels.dtype.kind not in "biu" or labels.ndim - time not in (2, 3):
            raise ValueError(
                f"labels are integers in 2 or 3 dimensions, after time if time=True, not {labels.dtype} of shape "
                f"{labels.shape}"
            )
        labels = _fitted(labels, np.int32, "a label file")
    if spacing is not None and len(spacing) < (dimensions := len(labels.shape) - time):
        raise ValueError(f"spacing must be {dimensions} numbers for labels of shape {labels.shape}, not {spacing!r}")
    return labels


def _write_npy(file: BinaryIO, labels: np.ndarray | WindowedLabels) -> None:
    if isinstance(labels, np.ndarray):
        np.save(file, labels)
        return
    np.lib.format.write_array_header_1_0(file, {"descr": "<i4", "fortran_order": False, "shape": labels.shape})
    start = file.tell()
    for window, block in Pyramid(labels, has_overviews=False).blocks(0, _as_it_is):
        write_raw(file, start, labels.shape, window, block)


def _as_it_is(window: Window, block: np.ndarray) -> np.ndarray:
    return block


def _fitted(labels: np.ndarray, dtype: Any, container: str) -> np.ndarray:
    fitted = labels.astype(dtype, copy=False)
    if fitted is not labels and not np.array_equal(fitted, labels):
        raise ValueError(f"labels from {labels.min():,} to {labels.max():,} do not fit {container}")
    return fitted


def write_png(file: BinaryIO, pixels: np.ndarray, software: str) -> None:
    from PIL import Image, PngImagePlugin

    text = PngImagePlugin.PngInfo()
    text.add_text("Software", software)
    Image.fromarray(pixels).save(file, "PNG", pnginfo=text, compress_level=1)


def read_labels(path: str | os.PathLike[str] | bytes | BinaryIO) -> np.ndarray:
    """Read a label image written by gpuseg or another tool.

    The values come as stored, with no colour management, and upright as `read` turns them.
    A palette image gives its indices, and no data gives 0.

    Parameters
    ----------
    path : path-like, bytes or file object
        A file of whole numbers in a lossless format, in one channel or as opaque grey in RGB or RGBA.

    Returns
    -------
    ([T,] [D,] H, W) array of int32

    Examples
    --------
    >>> gpuseg.io.read_labels("out/cat.jpg.labels.tif").shape  # doctest: +SKIP
    (300, 451)
    """
    with decoding(name_of(path)):
        grid = _grid_of(path)
        frames = grid.stored.length("T")
        if frames == 1:
            return labels_in(grid, whole(grid.shape), 0)
        check_memory(grid.shape, frames, 4)
        labels = np.empty((frames, *grid.shape), np.int32)
        for frame in range(frames):
            labels[frame] = labels_in(grid, whole(grid.shape), frame)
        return labels


def read_placement(path: str | os.PathLike[str]) -> tuple[Georeference, Spacing | None]:
    """The georeferencing and the spacing of an image or a label file, from its header."""
    with decoding(name_of(path)):
        grid = _grid_of(path)
        return grid.stored.georeference, grid.spacing


def is_label_file(path: Path) -> bool:
    """Whether gpuseg wrote this TIFF. An .npy file names no writer, so there it is whether it holds int32."""
    import tifffile

    with contextlib.suppress(ValueError, OSError):
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r").dtype == np.int32
        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software == STAMP
    return False


def _grid_of(path: Any) -> Grid:
    return Grid(open_file(path, Request(has_one_value=True)))
