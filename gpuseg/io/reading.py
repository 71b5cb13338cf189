"""Opening and reading any image. Each format's library is imported when its first file comes."""

import dataclasses
import functools
import math
import os
from collections.abc import Sequence
from typing import Any, BinaryIO, Unpack

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.options import options_of
from gpuseg.image.raster import LAYERS, SETTINGS, ImageOptions, Raster, given
from gpuseg.io import band_files, instruments, stored_arrays
from gpuseg.io.axes import check_fixed_axes
from gpuseg.io.contents import Contents, bytes_in, contents_of, name_of
from gpuseg.io.errors import Refused, decoding
from gpuseg.io.formats import DRIVERS, data_file, identify, sidecars
from gpuseg.io.jpeg import open_jpeg
from gpuseg.io.layers import layer_of
from gpuseg.io.part import Part, checked_choice
from gpuseg.io.source import Source
from gpuseg.io.stored import Request, Stored

FileName = str | os.PathLike


def read(
    path: FileName | bytes | BinaryIO | Sequence[FileName],
    *,
    frame: int | None = None,
    level: int | None = None,
    series: int | None = None,
    orientation: str | None = None,
    **options: Unpack[ImageOptions],
) -> Raster[np.ndarray]:
    """Read an image file as a viewer, a GIS or a microscope's software shows it.

    Parameters
    ----------
    path : path-like, bytes, file object, or list of paths
        The file, whose contents decide the format. A list has one file for each band; coarser ones are enlarged.
    frame : int, optional
        The time point, from 0. A file that has several needs it.
    level : int, optional
        The level of a pyramid or of a GeoTIFF's overviews; by default 0, the full size.
    series : int, optional
        One of several images, from 0. A slide's main image needs none.
    orientation : {"upright", "stored"}, optional
        By default a photo is turned as its EXIF data say. "stored" gives the pixels of Pillow's `Image.open`.
    **options
        As in `gpuseg.segment`, for a file that does not say or says wrong. The axis is the stored array's.
        `mask` and the other arrays may be files too, and a mask is added to the file's own.

    Returns
    -------
    Raster
        Upright pixels, `(H, W)` or `(D, H, W)` with a last axis of channels unless they are grey; colours in sRGB;
        a mask where there is transparency or missing data; and the file's spacing, georeferencing and bands' names.

    Raises
    ------
    ValueError
        With the file's name and the cause, if it is empty, damaged, ambiguous, unsupported or past the size limits.
    MemoryError
        If the free memory cannot hold it.

    See Also
    --------
    open_image : Reads the header alone, and then windows.

    Examples
    --------
    >>> scene = gpuseg.io.read("scene.tif")  # doctest: +SKIP
    >>> gpuseg.io.write_labels("labels.tif", gpuseg.segment(scene), scene.georeference)  # doctest: +SKIP
    """
    return open_image(path, frame=frame, level=level, series=series, orientation=orientation, **options).read()


def open_image(
    image: Any,
    *,
    frame: int | None = None,
    level: int | None = None,
    series: int | None = None,
    orientation: str | None = None,
    **options: Unpack[ImageOptions],
) -> Source:
    """Open an image of any size without decoding it, to learn its shape or to read windows of it.

    Parameters
    ----------
    image : path-like, list of them, array or Raster
        What `read` takes, or a NumPy, Zarr, Dask or xarray array.
    frame, level, series, orientation, **options
        As in `read`.

    Returns
    -------
    Source

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> source = gpuseg.io.open_image(np.zeros((600, 800, 3), np.uint8))
    >>> source.shape, source.bands, source.read(np.s_[:64, -32:]).shape
    ((600, 800), 3, (64, 32, 3))
    """
    return open_source(image, {"frame": frame, "level": level, "series": series, "orientation": orientation, **options})


def open_source(image: Any, options: dict[str, Any], lacks_sidecars: bool = False) -> Source:
    part = vars(Part(**{name: options.get(name) for name in options_of(Part)}))
    stated = given({name: value for name, value in options.items() if name not in part})
    stated |= {name: file for name in LAYERS if name in stated and (file := contents_of(stated[name])) is not None}
    if isinstance(image, Raster):
        image, stated = image.pixels, _fields_of(image) | stated
    fields = {name: value for name, value in stated.items() if name not in LAYERS}
    colorspace = "bands" if {"bands", "band_weights"} & fields.keys() else fields.get("colorspace")
    axis = fields.pop("channel_axis", "auto")
    request = Request(part["frame"], part["level"], part["series"], colorspace, axis, lacks_sidecars=lacks_sidecars)
    if not arrays.is_array(image) and (contents := contents_of(image)) is not None:
        name, image = name_of(image), contents
    elif isinstance(image, list | tuple) and image and all(isinstance(each, FileName) for each in image):
        name, image = f"the bands from {os.fspath(image[0])}", [contents_of(each) for each in image]
    elif arrays.is_array(image):
        name = "the array"
    else:
        raise TypeError(
            f"the image must be a path, a list of paths, bytes, a file object or an array, not {type(image).__name__}"
        )

    with decoding(name):
        if isinstance(image, str | bytes):
            stored = open_file(image, request)
        elif isinstance(image, list):
            stored = band_files.stacked([open_image(each, **part) for each in image])
        else:
            stored = stored_arrays.open_array(image, request)
        turn, opener = stored.orientation, open_file
        if part["orientation"] == "stored":
            stored, opener = dataclasses.replace(stored, orientation=1), _open_as_stored
        source = Source(name, stored, part["frame"], fields, functools.partial(_reopen, image, part, stated))
        source.orientation = turn
        source.files = (image, *source.files) if isinstance(image, str) else source.files
        source.layers = {each: layer_of(each, stated[each], source, opener) for each in LAYERS if each in stated}
    return source


def _open_as_stored(file: Any, request: Request) -> Stored:
    return dataclasses.replace(open_file(file, request), orientation=1)


def _fields_of(raster: Raster) -> dict[str, Any]:
    described = {
        name: value
        for name in ("georeference", "unit", "band_names", "band_scales", "downsample")
        if (value := getattr(raster, name))
    }
    return given({name: getattr(raster, name) for name in LAYERS + SETTINGS}) | described


def _reopen(image: Any, part: dict[str, Any], stated: dict[str, Any]) -> Source:
    if isinstance(image, str | bytes | list):
        return open_image(image, **part, **stated)
    return open_image(Raster(image, **stated), **part)


def open_file(file: Any, request: Request) -> Stored:
    """The header of any file, from the reader of its format."""
    if (path := contents_of(file)) is None:
        raise TypeError(f"a file is a path, bytes or a file object, not {type(file).__name__}")
    kind = identify(path := data_file(path))
    if kind == "Npy":
        return stored_arrays.open_npy(path, request)
    if kind == "Zarr":
        from gpuseg.io.zarrs import open_zarr

        return open_zarr(str(path), request)
    if kind in ("Slide", "Nd2", "Czi", "Lif", "NetCdf") and not isinstance(path, str):
        raise Refused("its library reads only files; save it, and give the path")
    if kind == "Slide":
        from gpuseg.io.slides import open_slide

        return open_slide(str(path), request)
    if kind in instruments.READERS:
        return instruments.READERS[kind](str(path), request)
    if kind == "Tiff":
        from gpuseg.io.tiffs import open_tiff

        return open_tiff(path, request)
    is_gdals = kind in ("Jpeg2000", "Erdas", "Vrt", "Envi", "NetCdf")
    if is_gdals or (kind in DRIVERS and not request.lacks_sidecars and sidecars(path)):
        from gpuseg.io.geo import open_geo

        placed = open_geo(path, kind, request)
        if is_gdals or placed.is_geospatial:  # a GIS also leaves mere statistics beside a photo
            return placed
    checked_choice("series", request.series, 1)
    checked_choice("level", request.level, 1)
    if kind == "Jpeg":
        stored = open_jpeg(path)
    else:
        from gpuseg.io.photos import open_photo, open_webp

        stored = open_webp(path) if kind == "WebP" else open_photo(path, kind)
    check_fixed_axes(stored.length("C"), request)
    return stored


class PlainPhoto:
    """An upright 8-bit RGB picture that needs nothing but decoding. It spares a job a `Source` for most photos."""

    bands, dtype, frames, orientation = 3, np.dtype(np.uint8), 1, 1
    georeference, spacing, unit, downsample = (), None, None, (1.0, 1.0)

    def __init__(self, name: str, stored: Stored) -> None:
        self._name, self._stored = name, stored
        self.shape, self.nbytes = stored.shape[:2], math.prod(stored.shape)

    @classmethod
    def of(cls, file: Contents) -> "PlainPhoto | None":
        """Only JPEGs are tried, which nearly all data sets hold. The caller knows that it has no sidecars."""
        if (isinstance(file, str) and not file.lower().endswith((".jpg", ".jpeg"))) or bytes_in(
            file, 3
        ) != b"\xff\xd8\xff":
            return None
        with decoding(name := name_of(file)):
            stored = open_jpeg(file)
        is_plain = stored.shape[2] == 3 and stored.dtype == cls.dtype and stored.orientation == 1
        return cls(name, stored) if is_plain and not stored.colour.profile else None

    def read(self, frame: None = None) -> np.ndarray:
        with decoding(self._name):
            return self._stored.fetch(()).samples
