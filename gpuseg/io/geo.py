"""Files through GDAL: GeoTIFF, JPEG 2000, VRT, ERDAS, ENVI, NetCDF and pictures that a world file places."""

import base64
import contextlib
import math
from typing import Any

import numpy as np
from rasterio import windows
from rasterio.enums import ColorInterp, MaskFlags

from gpuseg.image.placement import Georeference
from gpuseg.image.windows import Window, extent
from gpuseg.io.axes import check_fixed_axes
from gpuseg.io.contents import Contents, size_of
from gpuseg.io.errors import Refused
from gpuseg.io.local_gdal import checked_bytes, dataset_at, local_files
from gpuseg.io.part import checked_choice
from gpuseg.io.products import is_band_of_a_product
from gpuseg.io.stored import Block, Colour, Request, Stored

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def open_geo(path: Contents, kind: str, request: Request, page: int | str = 0) -> Stored:
    files = local_files(path) if isinstance(path, str) else [checked_bytes(path)]
    if kind == "NetCdf":
        page = _variable(path, request)
    else:
        checked_choice("series", request.series, 1)
    with dataset_at(path, kind, page) as full:
        if any("complex" in name for name in full.dtypes):
            raise Refused("its values are complex numbers; save their amplitude")
        dtype, is_mixed = np.result_type(*full.dtypes), len(set(full.dtypes)) > 1
        levels = 1 + len(full.overviews(1))
        level, place, size = checked_choice("level", request.level, levels), Georeference.of(full), full.shape
        with dataset_at(path, kind, page, level) if level else contextlib.nullcontext(full) as dataset:
            shape, chunks = (*dataset.shape, dataset.count), dataset.block_shapes[0]
        colour, names = _colour(full, kind, bool(place)), full.descriptions
        # Where a file has a mask of its own, GDAL goes by that and not by the nodata value.
        flags = {flag for band in full.mask_flag_enums for flag in band}
        has_mask = not flags or (MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags)
        has_nodata = MaskFlags.nodata in flags and not has_mask
        nodata = tuple(math.nan if value is None else value for value in full.nodatavals) if has_nodata else ()
        if not nodata and not has_mask and isinstance(path, str) and is_band_of_a_product(path):
            nodata = (0.0,)  # as the product's own metadata say, beside the band
        scales, frames = tuple(zip(full.scales, full.offsets, strict=True)), _time_points(full)
        if (
            kind == "Envi"
            and not full.tags(ns="ENVI").get("file_compression")
            and size_of(path) < math.prod(shape) * dtype.itemsize
        ):
            raise EOFError("its pixels run past the end of the file")  # GDAL would fill them with 0
    check_fixed_axes(shape[2], request)
    # A picture's own transparent colour is nodata to GDAL too.
    marks_gaps = (has_nodata and kind not in ("Png", "Gif")) or any(name.lower().endswith(".msk") for name in files)

    channels = shape[2] // frames

    def fetch(box: Window) -> Block:
        samples, window = np.empty(extent(box)[:3], dtype), windows.Window.from_slices(*box[:2])
        first = 1 + (box[3].start * channels if frames > 1 else 0)
        bands = list(range(first + box[2].start, first + box[2].stop))
        with dataset_at(path, kind, page, level) as dataset:
            if is_mixed:
                for place, band in enumerate(bands):
                    samples[..., place] = dataset.read(band, window=window)
            else:
                dataset.read(bands, out=samples.transpose(2, 0, 1), window=window)
            valid = dataset.read_masks([1] if flags else bands, window=window) if has_mask else None
        in_time = np.s_[..., None] if frames > 1 else np.s_[...]
        return Block(samples[in_time], None if valid is None else valid.transpose(1, 2, 0)[in_time] == 0)

    return Stored(
        "YXCT" if frames > 1 else "YXC",
        (*shape[:2], channels, frames) if frames > 1 else shape,
        dtype,
        fetch,
        chunks=(*chunks, channels, 1)[: 3 + (frames > 1)] if kind not in ("Jpeg", "Png", "Bmp", "Gif") else None,
        colour=colour,
        nodata=nodata[:channels],
        lossy=kind == "Jpeg",
        levels=levels,
        georeference=place.moved(0, 0, (size[0] / shape[0], size[1] / shape[1])),
        band_names=tuple(name or str(number) for number, name in enumerate(names)) if any(names) else None,
        band_scales=scales[:channels] if set(scales) != {(1, 0)} else None,
        downsample=(size[0] / shape[0], size[1] / shape[1]),
        is_geospatial=bool(place) or marks_gaps,
        companions=tuple(files[1:]),
    )


def _variable(path: Contents, request: Request) -> int | str:
    """The name of the one to read, or 0 in a file that has only one."""
    with dataset_at(path, "NetCdf") as dataset:
        names = [each.rpartition(":")[2] for each in dataset.subdatasets]
    if len(names) > 1 and request.series is None:
        listed = ", ".join(f"{number} for {name}" for number, name in enumerate(names[:12]))
        raise Refused(f"it holds {len(names)} variables; choose one with series={listed}")
    return (names or [0])[checked_choice("series", request.series, len(names) or 1)]


def _time_points(dataset: Any) -> int:
    """GDAL makes bands of all a NetCDF variable's further axes, of which time is by convention the first."""
    tags = dataset.tags()
    first = tags.get("NETCDF_DIM_EXTRA", "").strip("{}").split(",")[0]
    return int(tags[f"NETCDF_DIM_{first}_DEF"].strip("{}").split(",")[0]) if first.lower() in ("time", "t") else 1


def _colour(dataset: Any, kind: str, is_placed: bool) -> Colour:
    """A scene's values stay GDAL's: no profile is applied, and no depth is stretched."""
    roles = dataset.colorinterp
    alpha = roles.index(ColorInterp.alpha) if ColorInterp.alpha in roles[1:] else None
    colours = tuple(role for channel, role in enumerate(roles) if channel != alpha)
    if colours == (ColorInterp.palette,) and dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS") != "1":
        return Colour("palette", palette=np.array(list(dataset.colormap(1).values()), np.uint8), alpha=alpha)
    if kind == "Jpeg2000" and not is_placed:  # a photo, whose colours a bare codestream does not name
        profile = base64.b64decode(dataset.tags(ns="COLOR_PROFILE").get("SOURCE_ICC_PROFILE", ""))
        return Colour("rgb" if len(colours) == 3 else "gray", profile=profile, alpha=alpha)
    if colours[:3] == _RGB:
        return Colour("rgb", alpha=alpha, doubtful_alpha=kind in ("Tiff", "Vrt", "Erdas"))
    return Colour("gray", alpha=alpha)
