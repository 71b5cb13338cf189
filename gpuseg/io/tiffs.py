"""TIFF files: photos, stacks, microscope files and slides, through tifffile. GeoTIFFs go on to GDAL."""

import contextlib
import dataclasses
import io
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from gpuseg.io import microscopes, tiff_pages
from gpuseg.io.axes import named_axes
from gpuseg.io.contents import Contents
from gpuseg.io.errors import Refused
from gpuseg.io.formats import sidecars
from gpuseg.io.names import STAMP
from gpuseg.io.part import checked_choice
from gpuseg.io.stored import Colour, Request, Stored

_MODELS: dict[int, Any] = {
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.YCBCR: "rgb",
    PHOTOMETRIC.CIELAB: "lab",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
# Pixel scale, tie points, transformation, GeoKeys, a raw scene's RPC model, and GDAL's metadata and nodata.
_GDAL_TAGS = (33550, 33922, 34264, 34735, 50844, 42112, 42113)
_LERC_CODEC, _JPEG_CODECS = 34887, (6, 7)
_BESIDE_A_SLIDE = re.compile(r"\b(label|macro|thumbnail|overview|preview|map)( image)?$", re.IGNORECASE)


def open_tiff(path: Contents, request: Request) -> Stored:
    with _opened(path) as tiff:
        if isinstance(path, str) and request.series is None and (slide := _as_slide(path, tiff, request)):
            return slide
        parts = _chosen(tiff, request.series)
        page = parts[0].keyframe
        has_mask = any(series.keyframe.is_mask for series in tiff.series)
        is_gdals = has_mask or page.compression == _LERC_CODEC or any(code in page.tags for code in _GDAL_TAGS)
        if not is_gdals and (request.lacks_sidecars or not sidecars(path)):
            return _stored(path, tiff, parts, request)

        from gpuseg.io.geo import open_geo

        if len(parts) > 1 or parts[0].size > page.size:  # a stack, of which GDAL sees the first page
            stack, first = _stored(path, tiff, parts, request), open_geo(path, "Tiff", Request(level=request.level))
            return dataclasses.replace(
                stack, georeference=first.georeference, nodata=first.nodata[:1], companions=first.companions
            )
        placed = open_geo(path, "Tiff", request._replace(series=None), page.index)
        if not (is_gdals or placed.is_geospatial):
            return _stored(path, tiff, parts, request)
        steps, unit = ({}, None) if placed.georeference else microscopes.calibration(tiff, parts[0])
        steps = {axis: step * page.imagewidth / placed.length("X") for axis, step in steps.items()}
        return dataclasses.replace(placed, steps=steps, unit=unit, lossy=page.compression in _JPEG_CODECS)


def _as_slide(path: str, tiff: Any, request: Request) -> Stored | None:
    """None for all that OpenSlide cannot read or would flatten into colours, such as a fluorescence slide."""
    page = tiff.pages.first
    is_rgb = page.dtype == np.uint8 and page.samplesperpixel == 3 and not (tiff.is_ome or tiff.is_imagej or tiff.is_qpi)
    has_gaps = page.is_tiled and not all(page.databytecounts) and not any(code in page.tags for code in _GDAL_TAGS)
    is_a_scanners = tiff.is_svs or tiff.is_ndpi or tiff.is_scn or tiff.is_philips or page.software.startswith("MedScan")
    if not (tiff.is_bif or (is_rgb and (is_a_scanners or has_gaps))):
        return None
    from gpuseg.io import slides

    # Of a scanner's file that it does not recognise, OpenSlide would take the first picture for the slide.
    if not (vendor := slides.vendor_of(path)) or (vendor == "generic-tiff" and (is_a_scanners or tiff.is_bif)):
        return None
    try:
        slide = slides.open_slide(path, request)
    except slides.openslide.OpenSlideError:
        return None
    if tiff.is_svs and (level := request.level or 0) < len(levels := tiff.series[0].levels):
        # Whole JPEG tiles decode to the same pixels here, three times as fast as OpenSlide paints them.
        own = levels[level]
        if own.keyframe.compression == 7 and own.shape == slide.shape and all(own.keyframe.databytecounts):
            return dataclasses.replace(slide, fetch=tiff_pages.fetcher(path, [own], own.shape)[0])
    return slide


@contextlib.contextmanager
def _opened(path: Contents) -> Iterator[Any]:
    """Each file stands alone, also where its metadata points at others."""

    def opening(**overrides: Any) -> Any:
        file = io.BytesIO(path) if isinstance(path, bytes) else path
        return tifffile.TiffFile(file, is_mmstack=False, is_ndtiff=False, **overrides)

    with opening() as tiff:
        tiff_pages.check_directories(tiff)
        overrides: dict[str, Any] = {}
        if xml := tiff.ome_metadata and microscopes.own_part(tiff.ome_metadata, tiff.filename):
            overrides["omexml"] = xml
        # Release 0.2.0 gave tiled labels ImageJ's description, under which their overviews pass for slices.
        if tiff.is_imagej and tiff.pages.first.software == STAMP and getattr(tiff.pages[-1], "is_reduced", False):
            overrides["is_imagej"] = False
        with opening(**overrides) if overrides else contextlib.nullcontext(tiff) as alone:
            yield alone


def _chosen(tiff: Any, number: int | None) -> list[Any]:
    """The image: one series of pages, or several alike that were appended one by one."""
    every = tiff.series
    if every[0].kind == "generic" and (tiff.imagej_metadata or {}).get("images", 1) > len(tiff.pages):
        raise EOFError("it has fewer pages than its ImageJ description counts")
    if tiff.is_bif:
        raise Refused(
            "the tiles of a Ventana slide overlap, and OpenSlide cannot join these; "
            "convert it to OME-TIFF, as bfconvert does"
        )
    if number is not None:
        return [every[checked_choice("series", number, every)]]
    images = [each for each in every if not (each.keyframe.is_mask or each.keyframe.is_subifd)]
    images = [each for each in images if not each.keyframe.is_reduced] or images
    largest = max(images, key=_area)
    parts = [each for each in images if not _is_beside(each, largest)]
    alike = all((part.shape, part.dtype) == (largest.shape, largest.dtype) for part in parts)
    if len(parts) > 1 and not (alike and largest.kind in ("shaped", "generic")):
        listed = ", ".join(f"{every.index(part)} for {part.name or part.shape}" for part in parts[:6])
        raise Refused(f"it holds {len(parts)} separate images; choose one with series={listed}")
    return parts


def _area(series: Any) -> int:
    return int(series.keyframe.imagelength * series.keyframe.imagewidth)


def _is_beside(series: Any, largest: Any) -> bool:
    """A slide comes with small pictures of its label and of the whole glass, which not every writer names."""
    if _area(series) >= _area(largest):
        return False
    is_tiny = largest.is_pyramidal and not series.is_pyramidal and 16 * _area(series) < _area(largest)
    is_leica_macro = series.kind == "scn" and series is series.parent.series[0]
    return bool(is_tiny or is_leica_macro or _BESIDE_A_SLIDE.search(series.name))


def _stored(path: Contents, tiff: Any, parts: list[Any], request: Request) -> Stored:
    full, level = parts[0], checked_choice("level", request.level, parts[0].levels)
    steps, unit = microscopes.calibration(tiff, full)
    parts = [part.levels[level] for part in parts]
    page, axes, shape = parts[0].keyframe, "I" + parts[0].axes, (len(parts), *parts[0].shape)
    shrunk = {"Y": full.keyframe.imagelength / page.imagelength, "X": full.keyframe.imagewidth / page.imagewidth}
    is_scene = microscopes.is_from_a_microscope(tiff, steps, unit)
    channels = math.prod(length for axis, length in zip(axes, shape, strict=True) if axis in "CE")
    colour = _colour(page, channels, is_scene or tiff.is_imagej)
    if "S" not in axes and page.samplesperpixel not in (1, channels):  # slices or time points, stored as if colours
        colour = Colour()
    fetch, windowed = tiff_pages.fetcher(path, parts, shape)
    segment = dict(zip("YX", tiff_pages.segment_shape(page)[2:], strict=True))
    orientation = page.tags.valueof("Orientation")
    stored = Stored(
        axes,
        shape,
        page.dtype,
        fetch,
        chunks=tuple(min(segment.get(axis, 1), n) for axis, n in zip(axes, shape, strict=True)) if windowed else None,
        colour=colour,
        orientation=orientation if orientation in range(1, 9) else 1,
        lossy=page.compression in _JPEG_CODECS,
        levels=len(full.levels),
        steps={axis: step * shrunk.get(axis, 1) for axis, step in steps.items()},
        unit=unit,
        downsample=(shrunk["Y"], shrunk["X"]),
        band_names=microscopes.channel_names(tiff, full),
        is_scene=is_scene,
    )
    return named_axes(stored, request)


def _colour(page: Any, channels: int, is_measured: bool) -> Colour:
    if page.photometric not in _MODELS or page.dtype is None or page.dtype.kind == "c":
        kind = getattr(page.photometric, "name", page.photometric)
        raise Refused(f"TIFFs of {kind} colour and {page.dtype} samples are not supported; convert it to RGB or grey")
    kinds = page.extrasamples
    places = [i for i, kind in enumerate(kinds, page.samplesperpixel - len(kinds)) if kind != EXTRASAMPLE.UNSPECIFIED]
    model, palette = _MODELS[page.photometric], None
    if model == "palette":
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        # A microscope's lookup table only tints the values for display.
        if channels * (page.samplesperpixel - len(places)) > 1 or (is_measured and _is_ramp(palette)):
            return Colour()
    premultiplied = EXTRASAMPLE.ASSOCALPHA in kinds
    return Colour(
        model,
        page.bitspersample if isinstance(page.bitspersample, int) else None,
        palette,
        page.iccprofile,
        alpha=places[0] if places else None,
        premultiplied=premultiplied,
        doubtful_alpha=model == "rgb" and not premultiplied,
    )


def _is_ramp(palette: np.ndarray) -> bool:
    """Whether it runs smoothly through many shades, unlike the colours that were chosen for one picture."""
    steps = np.abs(np.diff(palette.astype(int), axis=0)).max(axis=1)
    return bool(np.count_nonzero(steps) > 128 and np.median(steps) < 16)
