"""Opening files with GDAL, which must not leave this machine's disks.

GDAL opens whatever a VRT names, and any kind of file that lies beside an image as its mask or overviews: an
address, or the description of a web service. So before it reads, every file that it could come to is checked.
"""

import contextlib
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession

from gpuseg.io.contents import Contents, bytes_in
from gpuseg.io.errors import Refused
from gpuseg.io.formats import DRIVERS, HEAD_BYTES, identify, sidecars

# The elements, attributes and keys of a VRT that hold the name of a file.
_NAMES_A_FILE = re.compile(
    r"source(filename|dataset)|dempath|[xy]_dataset|overview_file|root_path|.*dataset_filename.*"
)
# A virtual file system, a network share, a URL, a driver's prefix or inline XML. A drive's letter is none of those.
_NO_PLAIN_PATH = re.compile(r"^[/\\](vsi|[/\\])|^[^/\\]{2,}:|://|<")
_LISTING_LIMIT = 1000  # in a larger folder, GDAL too only tries the usual spellings of a sidecar's name


@contextlib.contextmanager
def gdal() -> Iterator[None]:
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="gpuseg")
    with rasterio.Env(session=DummySession()):  # the usual one may look for cloud credentials
        yield


@contextlib.contextmanager
def dataset_at(path: Contents, kind: str, page: int | str = 0, level: int = 0) -> Iterator[Any]:
    """An open dataset: a TIFF's page, or a NetCDF file's variable. Closing it empties GDAL's cache of its blocks."""
    options = {"overview_level": level - 1} if level else {}
    with gdal(), contextlib.ExitStack() as stack:
        if isinstance(path, bytes) or re.search("[\ud800-\udfff]", path):  # GDAL takes only names in UTF-8
            path = stack.enter_context(rasterio.MemoryFile(bytes_in(path))).name
        name = (
            f'NETCDF:"{path!s}":{page}' if isinstance(page, str) else f"GTIFF_DIR:{page + 1}:{path!s}" if page else path
        )
        yield stack.enter_context(rasterio.io.DatasetReader(name, driver=DRIVERS[kind], **options))


def local_files(path: str) -> list[str]:
    """The file and all those that GDAL may read with it. Raises `Refused` unless all are local images."""
    rasters, others, seen, listings = [path], [], {path}, dict[str, dict[str, str]]()
    for raster in rasters:  # which grows
        kind = _checked_kind(raster, path)
        named = list(_named_in_vrt(raster)) if kind == "Vrt" else [(name, True) for name in _overviews(raster, kind)]
        folder, name = os.path.split(raster)
        if folder not in listings:
            with contextlib.suppress(PermissionError), os.scandir(folder) as entries:
                listings[folder] = {each.path: each.name.lower() for each in itertools.islice(entries, _LISTING_LIMIT)}
        wanted = (f"{name}.msk".lower(), f"{name}.ovr".lower())
        beside = sidecars(raster) + [each for each, lower in listings.get(folder, {}).items() if lower in wanted]
        for each, is_raster in named + [(each, each.lower().endswith((".msk", ".ovr"))) for each in beside]:
            if not is_raster:
                others.append(each)
            elif (place := _without_detours(each)) not in seen:
                seen.add(place)
                rasters.append(place)
    return list(dict.fromkeys(rasters + others))


def checked_bytes(data: bytes) -> str:
    """Raises `Refused` if an image in memory names other files, since it lies in no folder. Returns a name for it."""
    kind = identify(data)
    if kind != "Vrt" and not _could_be_xml(data):
        with dataset_at(data, kind) as dataset:
            if not dataset.tags(ns="OVERVIEWS"):
                return "the data"
    raise Refused("it refers to other files, so it must be read from its own folder and not from bytes")


def _could_be_xml(file: Contents) -> bool:
    """GDAL takes a file for XML if its first bytes hold a tag that it knows."""
    return bool(re.match(rb"[^\0]*<[A-Za-z]{3}", bytes_in(file, HEAD_BYTES)))


def _without_detours(path: str) -> str:
    """Keeps a linked file's own name, by which its sidecars are found."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _checked_kind(path: str, asked: str) -> str:
    with contextlib.suppress(Refused):
        kind = identify(path)
        if kind == "Vrt" or (kind in DRIVERS and not _could_be_xml(path)):
            return kind
    raise Refused(
        f"{'it' if path == asked else path} is no TIFF, JPEG 2000, ERDAS, ENVI, NetCDF, VRT, JPEG or PNG image, "
        "and other kinds could fetch from the network; convert it with gdal_translate"
    )


def _overviews(path: str, kind: str) -> list[str]:
    """A file's metadata can name any other as its overviews."""
    with dataset_at(path, kind) as dataset:
        names = [name for key, name in dataset.tags(ns="OVERVIEWS").items() if key.lower() == "overview_file"]
    return [place for name in names for place in _places(name.removeprefix(":::BASE:::"), path)]


def _named_in_vrt(path: str) -> Iterator[tuple[str, bool]]:
    """Each file, and whether GDAL opens it as an image and not as raw bytes."""
    root = ElementTree.parse(path).getroot()
    raw = {child for band in root.iter() if band.get("subClass") == "VRTRawRasterBand" for child in band}
    for element in root.iter():
        text = "".join(element.itertext())
        # GDAL finds a value in an attribute as well as in an element, and in any case of letters.
        labels = [element.tag, *(value for key, value in element.items() if key.lower() in ("key", "name"))]
        for label, value in [*element.items(), *((label, text) for label in labels)]:
            label, value = label.rpartition("}")[2].lower(), value.strip()
            if _NAMES_A_FILE.fullmatch(label) and value:
                yield from ((place, element not in raw) for place in _places(value, path))
            elif label.endswith(("srs", "projection")) and value.lower().startswith(("http", "/vsi")):
                raise Refused(f"it takes its coordinate system from {value}, and nothing is fetched from the network")


def _places(name: str, holder: str) -> list[str]:
    """Every file that a name within `holder` could mean."""
    if _NO_PLAIN_PATH.search(name):
        raise Refused(
            f"it refers to {name[:200]}, which is no plain local file, and nothing is fetched from the network; "
            "make a local copy with gdal_translate"
        )
    folders = os.path.dirname(holder), os.path.dirname(os.path.realpath(holder)), os.getcwd()
    if not (places := [place for folder in folders if os.path.exists(place := os.path.join(folder, name))]):
        raise Refused(f"it refers to {name}, which is missing")
    return places
