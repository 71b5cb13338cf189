"""Arrays as images: .npy files, and the arrays of NumPy, Zarr, Dask and xarray."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy

from gpuseg.image import arrays
from gpuseg.image.placement import Georeference
from gpuseg.image.windows import Window
from gpuseg.io.axes import array_axes
from gpuseg.io.contents import Contents, opened, size_of
from gpuseg.io.errors import Refused
from gpuseg.io.part import checked_choice
from gpuseg.io.stored import Block, Colour, Request, Stored, read_raw


def open_npy(path: Contents, request: Request) -> Stored:
    with opened(path) as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, is_fortran, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
        offset, step = file.tell(), -1 if is_fortran else 1
    outline = open_array(np.broadcast_to(np.zeros((), dtype), shape), request)
    if offset + math.prod(shape) * dtype.itemsize > size_of(path):
        raise EOFError("its pixels run past the end of the file")

    def fetch(box: Window) -> Block:
        samples = read_raw(path, offset, dtype, shape[::step], box[::step])
        return Block(samples if step == 1 else samples.T)

    return dataclasses.replace(outline, fetch=fetch)


def open_array(array: Any, request: Request) -> Stored:
    stored = stored_of(array, "")
    if len(stored.shape) not in (2, 3, 4):
        raise Refused(f"it holds {stored.dtype} values of shape {stored.shape}, which is no image or volume")
    checked_choice("series", request.series, 1)
    checked_choice("level", request.level, 1)
    return dataclasses.replace(stored, axes=array_axes(stored.shape, request), georeference=_place_of(array))


def stored_of(array: Any, axes: str) -> Stored:
    shape = tuple(array.shape)
    dtype = array.dtype if isinstance(array.dtype, np.dtype) else arrays.to_numpy(array[:0]).dtype
    if dtype.kind not in "buif" or 0 in shape:
        raise Refused(f"it holds {dtype} values of shape {shape}, which is no image or volume")
    dtype = dtype.newbyteorder("=")

    def fetch(box: Window) -> Block:
        part = arrays.loaded(array[box])
        return Block(np.array(part, dtype), np.ma.getmaskarray(part) if np.ma.is_masked(part) else None)

    # Dask lists the length of every chunk, and Zarr that of one.
    chunks = tuple(int(np.max(each)) for each in getattr(array, "chunks", None) or (1,) * len(shape))
    return Stored(axes, shape, dtype, fetch, chunks, Colour("array"), nodata=arrays.nodata_of(array)[:1])


def _place_of(array: Any) -> Georeference:
    """That of a `DataArray`, if the caller has imported rioxarray."""
    if not hasattr(array, "rio") or not (crs := array.rio.crs) or array.rio.y_dim not in array.dims[:-1]:
        return Georeference()
    return Georeference(crs.to_wkt(version="WKT2_2019"), tuple(array.rio.transform(recalc=True))[:6])
