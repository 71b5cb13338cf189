"""What microscopes and slide scanners write into a TIFF: the pixel size, the channels' names and the other files."""

import json
import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import RESUNIT
from tifffile.tifffile import imagej_description_metadata

from gpuseg.image.placement import in_one_unit, metres
from gpuseg.io.names import STAMP

_MICROSCOPES = ("ome", "svs", "ndpi", "scn", "qpi", "philips", "lsm", "stk", "micromanager", "scanimage")
_MICROMETRES = {RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1.0}
_COARSEST_MICROMETRES = 20  # a larger pixel, about 1,200 dpi, is a setting for print

_TIFFFILE = "1.11a"  # the version of ImageJ that tifffile claims to be. It leaves out a spacing that it was not told
Calibration = tuple[dict[str, float], str | None]


def is_from_a_microscope(tiff: Any, steps: Mapping[str, float], unit: str | None) -> bool:
    width = steps.get("X", 0) * (metres(unit) or 0)
    return 0 < width < _COARSEST_MICROMETRES * 1e-6 or any(getattr(tiff, f"is_{kind}") for kind in _MICROSCOPES)


def calibration(tiff: Any, series: Any) -> Calibration:
    """The pixel's size along those of Z, Y and X for which the file gives it, and their unit."""
    page = series.keyframe
    down, across = (1 / count if count else 0 for count in reversed(page.resolution))
    if series.kind == "ome":
        stated = _pixels(tiff, series).attrib
        steps = {axis: float(stated[key]) for axis in "ZYX" if (key := f"PhysicalSize{axis}") in stated}
        return in_one_unit(steps, {axis: stated.get(f"PhysicalSize{axis}Unit", "µm") for axis in steps})
    if page.software == STAMP and page.description.startswith("{"):
        stated = json.loads(page.description)
        return dict(zip("YX", stated["spacing"], strict=True)), stated["unit"]
    if {"spacing", "unit"} & (stated := _imagej_metadata(page)).keys():
        # ImageJ leaves out a spacing of 1, and the unit of an axis that shares X's.
        steps = {"Z": abs(float(stated.get("spacing", 1))), "Y": down, "X": across}
        if "spacing" not in stated and stated.get("ImageJ") == _TIFFFILE:
            del steps["Z"]
        return in_one_unit(steps, {axis: stated.get(f"{axis.lower()}unit", stated.get("unit")) for axis in steps})
    if tiff.is_lsm:
        return {axis: 1e6 * tiff.lsm_metadata[f"VoxelSize{axis}"] for axis in "ZYX"}, "µm"
    if tiff.is_svs and (size := re.search(r"\|MPP = ([\d.,]+)", page.description)):
        return dict.fromkeys("YX", float(size[1].replace(",", "."))), "µm"
    # libvips states a slide's resolution in inches, and so does a scanner a photo's. Only the slide has tiles.
    scale = _MICROMETRES.get(page.resolutionunit, 25400 * (page.is_tiled and page.resolutionunit == RESUNIT.INCH))
    return (
        ({"Y": down * scale, "X": across * scale}, "µm") if 0 < across * scale < _COARSEST_MICROMETRES else ({}, None)
    )


def _imagej_metadata(page: Any) -> dict[str, Any]:
    """Also where the file was opened without regard to it."""
    return imagej_description_metadata(page.imagej_description) if page.is_imagej else {}


def channel_names(tiff: Any, series: Any) -> tuple[str, ...] | None:
    count, names = dict(zip(series.axes, series.shape, strict=True)).get("C", 1), list[Any]()
    if series.kind == "ome":
        names = [each.get("Name") for each in _pixels(tiff, series).findall("{*}Channel")]
    elif tiff.is_qpi and "S" not in series.axes:
        described = [
            ElementTree.fromstring(page.aspage().description.partition("?>")[2] or page.aspage().description)
            for page in series
        ]
        names = [each.findtext("Biomarker") or each.findtext("Name") for each in described]
    elif tiff.is_lsm:
        names = tiff.lsm_metadata.get("ChannelColors", {}).get("ColorNames", [])
    elif count > 1 and isinstance(labels := (tiff.imagej_metadata or {}).get("Labels"), list):
        names = [label.partition("\n")[0] for label in labels[:count]]  # one for each plane, and channels change first
    return tuple(name or str(number) for number, name in enumerate(names)) if any(names) else None


def _pixels(tiff: Any, series: Any) -> Any:
    """OME's description of a series. tifffile makes none of an image that has no pages."""
    described = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")
    return [pixels for pixels in described if pixels.find("{*}TiffData") is not None][tiff.series.index(series)]


def own_part(xml: str, name: str) -> str | None:
    """For one file of an OME data set that spans several, a description of that file alone.

    Otherwise tifffile would read them all, and a job would segment the whole set once for each of its files.
    """
    root = ElementTree.fromstring(xml)
    files = {each.text: each.get("FileName", "") for each in root.findall(".//{*}TiffData/{*}UUID")}
    own = {root.get("UUID")} & files.keys() or {key for key in files if files[key] == name or len(files) == 1}
    if not files:
        return None
    for pixels in root.findall("{*}Image/{*}Pixels"):
        axes = pixels.attrib["DimensionOrder"][:1:-1]
        channels = pixels.findall("{*}Channel")
        samples = int(channels[0].get("SamplesPerPixel", 1)) if channels else 1
        lengths = [int(pixels.attrib[f"Size{axis}"]) // (samples if axis == "C" else 1) for axis in axes]
        planes, everywhere = dict[tuple[int, ...], int](), set()
        for entry in pixels.findall("{*}TiffData"):
            pixels.remove(entry)
            everywhere.add(entry.findtext("{*}UUID"))
            if entry.findtext("{*}UUID") in (None, *own):
                planes |= _planes(entry, axes, lengths)
        # A file that is alone keeps the stated lengths, so that missing planes are noticed.
        alone = everywhere <= {None, *own}
        kept = [range(n) if alone else sorted({plane[i] for plane in planes}) for i, n in enumerate(lengths)]
        for axis, numbers in zip(axes, kept, strict=True):
            pixels.set(f"Size{axis}", str(len(numbers) * (samples if axis == "C" else 1)))
        for number, channel in enumerate(channels):
            if number not in kept[axes.index("C")]:
                pixels.remove(channel)
        for plane, page in planes.items():
            place = {
                f"First{axis}": str(numbers.index(at)) for axis, numbers, at in zip(axes, kept, plane, strict=True)
            }
            ElementTree.SubElement(pixels, pixels.tag.replace("Pixels", "TiffData"), place, IFD=str(page))
    return ElementTree.tostring(root, encoding="unicode")


def _planes(entry: Any, axes: str, lengths: list[int]) -> dict[tuple[int, ...], int]:
    """The place of each plane that a TiffData element lists, and its page."""
    first = int(np.ravel_multi_index([int(entry.get(f"First{axis}", 0)) for axis in axes], lengths))
    count = int(
        entry.get("PlaneCount", entry.get("NumPlanes", 1 if "IFD" in entry.attrib else np.prod(lengths) - first))
    )
    places = np.transpose(np.unravel_index(range(first, first + count), lengths)).tolist()
    return {tuple(place): page for page, place in enumerate(places, int(entry.get("IFD", 0)))}
