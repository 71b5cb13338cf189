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
    *(".mrxs", ".vms", ".dcm", ".nd2", ".czi", ".lif", ".nc", ".nc4", ".bsq", ".bil", ".bip", ".npy", ".zarr"),
)

# The groups for the formats that Pillow reads are named after its plugins.
_SIGNATURES = re.compile(
    rb"(?P<Jpeg>\xff\xd8\xff)|(?P<Png>\x89PNG)|(?P<WebP>RIFF....WEBP)|(?P<Gif>GIF8[79]a)|(?P<Bmp>BM)|(?P<Ppm>P[1-6]\s)"
    rb"|(?P<Avif>....ftyp(?:....){0,8}avi[fs])|(?P<Heif>....ftyp(?:he[iv][cxms]|m[is]f1))"
    rb"|(?P<Tiff>II[*+]\0|MM\0[*+])|(?P<Npy>\x93NUMPY)"
    rb"|(?P<Nd2>\xda\xce\xbe\x0a)|(?P<Czi>ZISRAWFILE)|(?P<Lif>\x70\0\0\0....\x2a)|(?P<NetCdf>CDF[\x01\x02\x05])"
    rb"|(?P<Jpeg2000>\0\0\0\x0cjP  |\xff\x4f\xff\x51)|(?P<Erdas>EHFA_HEADER_TAG)|(?P<Vrt>[^\0]*<VRTDataset)",
    re.DOTALL,
)
#: GDAL's driver for each format that can be placed on a map.
DRIVERS = {
    **{"Tiff": "GTiff", "Jpeg2000": "JP2OpenJPEG", "Erdas": "HFA", "Vrt": "VRT", "Envi": "ENVI", "NetCdf": "netCDF"},
    **{"Jpeg": "JPEG", "Png": "PNG", "Bmp": "BMP", "Gif": "GIF"},
}
_HDF5 = b"\x89HDF"
#: Formats that are refused by their name: the signature, and a library that reads them.
_OTHERS = {
    "HDF5 or Imaris": (_HDF5, "h5py"),
    "HDF4": (rb"\x0e\x03\x13\x01", "pyhdf"),
    "NIfTI": (rb".{344}n[+i]1\0|....n[+i]2\0", "nibabel"),
    "NRRD": (rb"NRRD", "pynrrd"),
    "MetaImage": (rb"ObjectType *=", "SimpleITK"),
    "MRC": (rb".{208}MAP[ \0]", "mrcfile"),
    "DeltaVision": (rb".{96}(\xa0\xc0|\xc0\xa0)", "bioio-dv"),
    "Digital Micrograph": (rb"\0\0\0(\x03.{4}|\x04.{8})\0\0\0\x01", "rosettasciio"),
    "Olympus OIR": (rb"OLYMPUSRAWFORMAT", "bioio-bioformats"),
    "Olympus OIB or Zeiss ZVI": (rb"\xd0\xcf\x11\xe0", "bioio-bioformats"),
    "Philips iSyntax": (rb".{0,80}<DataObject", "pyisyntax"),
    "FITS": (rb"SIMPLE  =", "astropy"),
    "GRIB": (rb"GRIB", "rasterio"),
    "NITF": (rb"NITF|NSIF", "rasterio"),
    "GeoPackage or SQLite": (rb"SQLite format", "rasterio"),
    "MATLAB": (rb"MATLAB", "scipy.io"),
    "OpenEXR": (rb"v/1\x01", "OpenEXR"),
    "Radiance": (rb"#\?R", "imageio"),
    "JPEG XL": (rb"\xff\x0a|\0\0\0\x0cJXL ", "imagecodecs"),
    "Photoshop": (rb"8BPS", "psd-tools"),
    "camera raw": (rb"....ftypcrx|FUJIFILM|IIRO|IIU\0", "rawpy"),
    "PDF": (rb"%PDF", "pypdfium2"),
    "video": (rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3", "imageio"),
    "gzip, as a .nii.gz is": (rb"\x1f\x8b", "nibabel"),
}
_SLIDES_BY_NAME, _RAW_ENDINGS = (".mrxs", ".vms", ".vmu"), (".img", ".bsq", ".bil", ".bip", ".dat", ".raw", ".bin", "")
HEAD_BYTES = 1024  # that tell a format
# The endings of sidecars, besides those of world files that are formed from the image's own.
_AFTER_THE_NAME, _AFTER_THE_STEM = (
    (".aux.xml", ".hdr", ".aux", ".msk", ".ovr"),
    (".wld", ".hdr", ".aux", ".tab", ".rpb", "_rpc.txt"),
)


def is_zarr(path: str | os.PathLike[str]) -> bool:
    return any(os.path.exists(os.path.join(path, name)) for name in ("zarr.json", ".zgroup", ".zarray"))


def identify(path: Contents) -> str:
    name = path.lower() if isinstance(path, str) else ""
    if isinstance(path, str) and os.path.isdir(path):
        if is_zarr(path):
            return "Zarr"
        raise Refused("it is a folder, and one image is needed here; name a file in it")
    if not (head := bytes_in(path, HEAD_BYTES)):
        raise Refused("the file is empty")
    if name.endswith(_SLIDES_BY_NAME) or head[128:132] == b"DICM":  # the first is a JPEG, and DICOM may be a TIFF too
        return "Slide"
    if name.endswith((".nd2", ".nc", ".nc4")) and head.startswith((_HDF5, b"\0\0\0\x0cjP")):
        return "Nd2" if name.endswith(".nd2") else "NetCdf"
    match = _SIGNATURES.match(head)
    # Raw samples may begin like one of the short signatures.
    if isinstance(path, str) and (not match or match.end() < 4) and has_envi_header(path):
        return "Envi"
    if match:
        return str(match.lastgroup)
    for kind, (signature, library) in _OTHERS.items():
        if re.match(signature, head, re.DOTALL):
            raise Refused(
                f"its format is {kind}, which gpuseg does not read; "
                f"open it with {library}, and pass the array to gpuseg.segment or save it as .npy"
            )
    raise Refused(
        "it is not a JPEG, PNG, TIFF or any other image that gpuseg knows; pass its pixels as an array, or convert it"
    )


def has_envi_header(path: str) -> bool:
    headers = sidecars(path) if os.path.splitext(path)[1].lower() in _RAW_ENDINGS else ()
    return any(bytes_in(each, 4) == b"ENVI" for each in headers if each.lower().endswith(".hdr"))


def data_file(path: Contents) -> Contents:
    """ENVI's header stands for the samples beside it."""
    if isinstance(path, str) and path.lower().endswith(".hdr"):
        return next(filter(os.path.isfile, (path[:-4] + ending for ending in _RAW_ENDINGS)), path)
    return path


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
