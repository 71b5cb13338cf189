"""Arrays as images: .npy files, Zarr and OME-Zarr folders, and the arrays of NumPy, Zarr, Dask and xarray."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy

from gpuseg.image import arrays
from gpuseg.image.placement import Georeference, in_one_unit
from gpuseg.image.windows import Window
from gpuseg.io.axes import array_axes, named_axes
from gpuseg.io.contents import Contents, opened, size_of
from gpuseg.io.errors import Refused
from gpuseg.io.part import checked_choice
from gpuseg.io.stored import Block, Colour, Request, Stored, read_raw

_LETTERS = {"time": "T", "channel": "C"}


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
    stored = _stored(array, "")
    if len(stored.shape) not in (2, 3, 4):
        raise Refused(f"it holds {stored.dtype} values of shape {stored.shape}, which is no image or volume")
    checked_choice("series", request.series, 1)
    checked_choice("level", request.level, 1)
    return dataclasses.replace(stored, axes=array_axes(stored.shape, request), georeference=_place_of(array))


def _stored(array: Any, axes: str) -> Stored:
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


def open_zarr(path: str, request: Request) -> Stored:
    try:
        import zarr
    except ImportError:
        raise Refused("it is a Zarr image, which needs the zarr extra: pip install 'gpuseg[zarr]'") from None

    node: Any = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        return open_array(node, request)
    images = [node] if "multiscales" in _metadata(node) else _images_within(node)
    if len(images) > 1 and request.series is None:
        raise Refused(f"it holds {len(images)} separate images; choose one with series=0 to {len(images) - 1}")
    return _ome_image(images[checked_choice("series", request.series, images)], request)


def _metadata(group: Any) -> dict[str, Any]:
    """OME-Zarr 0.5 moved it under one key."""
    return dict(group.attrs.get("ome", group.attrs))


def _images_within(group: Any) -> list[Any]:
    """The fields of a plate or a well, or the numbered series that bioformats2raw writes."""
    stated = _metadata(group)
    if listed := stated.get("plate", {}).get("wells") or stated.get("well", {}).get("images"):
        members = [group[each["path"]] for each in listed]
    else:
        members = [group[name] for name in sorted(filter(str.isdigit, group.group_keys()), key=int)]
    images = [
        image for each in members for image in ([each] if "multiscales" in _metadata(each) else _images_within(each))
    ]
    if not images:
        raise Refused("it is a Zarr group but no OME-Zarr image; name the folder of one of its arrays")
    names = [str(_metadata(image)["multiscales"][0].get("name")).lower() for image in images]
    # A slide's label and macro pictures come last, so the numbers of the others stay.
    return [image for image, name in zip(images, names, strict=True) if name not in ("label image", "macro image")]


def _ome_image(group: Any, request: Request) -> Stored:
    pyramid = _metadata(group)["multiscales"][0]
    level = pyramid["datasets"][checked_choice("level", request.level, pyramid["datasets"])]
    array = group[level["path"]]
    axes = [each if isinstance(each, dict) else {"name": each} for each in pyramid.get("axes", "tczyx"[-array.ndim :])]
    letters = "".join(_LETTERS.get(axis.get("type", ""), axis["name"][0].upper()) for axis in axes)
    changes = level.get("coordinateTransformations", []) + pyramid.get("coordinateTransformations", [])
    scale = np.prod([np.ones(array.ndim), *(change["scale"] for change in changes if "scale" in change)], axis=0)
    space = {letter: axis for axis, letter in enumerate(letters) if letter in "ZYX" and array.shape[axis] > 1}
    steps, unit = in_one_unit(
        {letter: scale[axis] for letter, axis in space.items()},
        {letter: axes[axis].get("unit") for letter, axis in space.items()},
    )
    channels = _metadata(group).get("omero", {}).get("channels", [])
    names, tints = [each.get("label") for each in channels], [str(each.get("color")).upper() for each in channels]
    place = group.attrs.get("gpuseg", {}).get("georeference")  # OME-Zarr has no key for a place on the map
    stored = dataclasses.replace(
        _stored(array, letters),
        colour=Colour("rgb" if tints == ["FF0000", "00FF00", "0000FF"] and array.dtype == np.uint8 else None),
        levels=len(pyramid["datasets"]),
        steps=steps,
        unit=unit,
        band_names=tuple(names) if names and all(names) else None,
        is_scene=True,
        georeference=Georeference.from_json(place) if place else Georeference(),
    )
    return named_axes(stored, request)
