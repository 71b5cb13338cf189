"""The TIFF tags that place labels on the map. GDAL makes them, for a file of one pixel."""

import functools
import io
import warnings
from typing import Any

import rasterio
import tifffile

from gpuseg.image.placement import CRS_ITEM, Georeference
from gpuseg.io.local_gdal import gdal

_FIRST_PRIVATE_TAG = 32768


def geotiff_tags(georeference: Georeference) -> list[Any]:
    """In the form of tifffile's `extratags`. They also say that 0 is no data."""
    items = {}
    if not (flavour := _flavour(georeference.crs)):
        items[CRS_ITEM] = str(georeference.crs)
        warnings.warn(f"no GeoTIFF can state this CRS to a GIS; it is in the metadata item {CRS_ITEM}", stacklevel=1)
    with tifffile.TiffFile(io.BytesIO(_one_pixel(georeference, flavour or "STANDARD", items))) as tiff:
        return [tag.astuple() for tag in tiff.pages.first.tags if tag.code >= _FIRST_PRIVATE_TAG]


def _one_pixel(georeference: Georeference, flavour: str, items: dict[str, str]) -> bytes:
    options = {"dtype": "int32", "nodata": 0, "geotiff_keys_flavor": flavour, **georeference.profile()}
    with gdal(), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", 1, 1, 1, **options) as out:
            out.update_tags(**items)
        return memory.read()


@functools.lru_cache(maxsize=128)
def _flavour(crs: str | None) -> str | None:
    """GeoTIFF's standard keys lack some projections, such as Equal Earth, which Esri's extension can hold.

    Left to itself, GDAL would put those in a second file.
    """
    place, nearest = Georeference(crs, (1, 0, 1, 0, -1, 1)), None
    for flavour in "STANDARD", "ESRI_PE":
        with gdal(), rasterio.MemoryFile(_one_pixel(place, flavour, {})) as memory, memory.open() as dataset:
            if not crs or dataset.crs == place.profile()["crs"]:
                return flavour
            nearest = nearest or (flavour if dataset.crs else None)
    return nearest
