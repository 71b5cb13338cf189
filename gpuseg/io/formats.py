"""Telling a file's format by its contents, and finding the files that go with it."""

import os
import re

from gpuseg.io.contents import Contents, bytes_in
from gpuseg.io.errors import Refused

#: The endings by which the images in a folder are known, in lower case. A `.zarr` image is itself a folder.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".gif", ".bmp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".j2k", ".jpf", ".jpx", ".vrt", ".img"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".gtiff", ".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".lsm", ".stk"),
    *(".npy", ".zarr"),
)

# The groups for the formats that Pillow reads are named after its plugins.
_SIGNATURES = re.compile(
    rb"(?P<Jpeg>\xff\xd8\xff)|(?P<Png>\x89PNG)|(?P<WebP>RIFF....WEBP)|(?P<Gif>GIF8[79]a)|(?P<Bmp>BM)|(?P<Ppm>P[1-6]\s)"
    rb"|(?P<Avif>....ftyp(?:....){0,8}avi[fs])|(?P<Heif>....ftyp(?:he[iv][cxms]|m[is]f1))"
    rb"|(?P<Tiff>II[*+]\0|MM\0[*+])|(?P<Npy>\x93NUMPY)"
    rb"|(?P<Jpeg2000>\0\0\0\x0cjP  |\xff\x4f\xff\x51)|(?P<Erdas>EHFA_HEADER_TAG)|(?P<Vrt>[^\0]*<VRTDataset)",
    re.DOTALL,
)
#: GDAL's driver for each format that can be placed on a map.
DRIVERS = {
    **{"Tiff": "GTiff", "Jpeg2000": "JP2OpenJPEG", "Erdas": "HFA", "Vrt": "VRT"},
    **{"Jpeg": "JPEG", "Png": "PNG", "Bmp": "BMP", "Gif": "GIF"},
}
HEAD_BYTES = 1024  # that tell a format
# The endings of sidecars, besides those of world files that are formed from the image's own.
_AFTER_THE_NAME, _AFTER_THE_STEM = (".aux.xml", ".aux", ".msk", ".ovr"), (".wld", ".aux", ".tab", ".rpb", "_rpc.txt")


def identify(path: Contents) -> str:
    if isinstance(path, str) and os.path.isdir(path) and {"zarr.json", ".zgroup", ".zarray"} & set(os.listdir(path)):
        return "Zarr"
    if not (head := bytes_in(path, HEAD_BYTES)):
        raise Refused("the file is empty")
    if not (match := _SIGNATURES.match(head)):
        raise Refused(
            "it is not a JPEG, PNG, TIFF, WebP, AVIF, HEIC, GIF, BMP, PNM, JPEG 2000, VRT, ERDAS or .npy image; "
            "convert it to one of those"
        )
    return str(match.lastgroup)


def may_be_a_sidecar(name: str) -> bool:
    return name.lower().endswith(("w", *_AFTER_THE_NAME, *_AFTER_THE_STEM))


def sidecars(path: Contents) -> list[str]:
    """The files beside an image in which GDAL looks for its place on the map, its mask or its overviews."""
    if isinstance(path, bytes):
        return []
    stem, ending = os.path.splitext(path)
    world_files = (ending[:2] + ending[-1:] + "w", ending + "w")
    places = [(path, _AFTER_THE_NAME), (stem, (*world_files, *_AFTER_THE_STEM))]
    names = (start + end for start, ends in places for each in ends for end in (each.lower(), each.upper()))
    # Where case makes no difference, both spellings are one file.
    return list(
        {os.stat(name).st_ino or name: name for name in reversed(list(names)) if os.access(name, os.F_OK)}.values()
    )[::-1]
