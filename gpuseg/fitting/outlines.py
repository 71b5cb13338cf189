"""A truth that is drawn as polygons, in QuPath or in a GIS."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine, features, warp

from gpuseg.api.columns import transform_of
from gpuseg.image.windows import Window, extent
from gpuseg.io.errors import Refused, decoding
from gpuseg.io.source import Source

SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")
_UNSTATED = "OGC:CRS84"
#: An object's polygons, each as its rings of (column, row) points.
Shape = list[list[np.ndarray]]


def read(path: str, image: Source) -> list[Shape]:
    """Those that lie on the image, in its pixels."""
    with decoding(path):
        if len(image.shape) != 2:
            raise Refused("polygons cannot outline the objects of a volume; give a label image")
        geometries, crs = _in_geojson(path) if path.lower().endswith("json") else _in_gis_file(path)
        geometries = [each for each in geometries if each and each["type"].endswith("Polygon") and each["coordinates"]]
        if not geometries:
            raise Refused("it holds no polygons")
        place = image.georeference if transform_of(image.georeference) else None
        if crs == _UNSTATED and place and not _lie_on_the_map(geometries, place, image.shape):
            place = None
        if place and place.crs and crs:
            geometries = warp.transform_geom(crs, place.crs, geometries)
        # QuPath counts in the pixels of a slide's full size.
        placed = _in_pixels(
            geometries, lambda points: place.mapped(points, True) if place else points / image.downsample[::-1]
        )
        shapes = [shape for shape in placed if _overlaps(bounds([shape]), image.shape)]
        if not shapes:
            raise Refused(
                "its polygons all lie outside the image; save them in its coordinate system, or in its pixels"
            )
    return shapes


def _lie_on_the_map(geometries: list[Any], place: Any, shape: tuple[int, ...]) -> bool:
    """GeoJSON that names no coordinate system is in degrees from a GIS, and in pixels from QuPath."""
    corners = place.mapped(np.array([[0.0, 0.0], shape[::-1]]))
    limits = (*corners.min(axis=0), *corners.max(axis=0))
    west, south, east, north = warp.transform_bounds(place.crs, _UNSTATED, *limits) if place.crs else limits
    x, y = np.vstack([rings[0] for each in _in_pixels(geometries, np.asarray) for rings in each]).T
    return bool(((west <= x) & (x <= east) & (south <= y) & (y <= north)).any())


def _in_geojson(path: str) -> tuple[list[Any], str]:
    """QuPath writes a collection, a bare list or one feature."""
    found = json.loads(Path(path).read_bytes())
    entries = found if isinstance(found, list) else found.get("features", [found])
    crs = None if isinstance(found, list) else found.get("crs")
    return [each.get("geometry", each) for each in entries], crs["properties"]["name"] if crs else _UNSTATED


def _in_gis_file(path: str) -> tuple[list[Any], str | None]:
    from gpuseg.vectors import check_polygons

    check_polygons()
    import pyogrio
    import shapely

    facts, _, shapes, _ = pyogrio.raw.read(Path(path).absolute(), columns=[])
    return [each and each.__geo_interface__ for each in shapely.from_wkb(shapes)], facts["crs"]


def _in_pixels(geometries: list[Any], to_pixels: Any) -> list[Shape]:
    polygons = ([each["coordinates"]] if each["type"] == "Polygon" else each["coordinates"] for each in geometries)
    return [[[to_pixels(np.array(ring, float)[:, :2]) for ring in rings] for rings in each] for each in polygons]


def bounds(shapes: list[Shape]) -> Window:
    points = np.vstack([rings[0][:, 1::-1] for shape in shapes for rings in shape])
    return tuple(map(slice, np.floor(points.min(axis=0)).astype(int), np.ceil(points.max(axis=0)).astype(int)))


def _overlaps(box: Window, shape: tuple[int, ...]) -> bool:
    return all(span.stop > 0 and span.start < end for span, end in zip(box, shape, strict=True))


def burnt(shapes: list[Shape], window: Window) -> np.ndarray:
    """A label for each object. A polygon round several others marks where the truth is known, and beyond it is -1."""
    by_size = sorted(shapes, key=lambda shape: np.prod(extent(bounds([shape]))))
    geometries = [
        {"type": "MultiPolygon", "coordinates": [[ring.tolist() for ring in rings] for rings in shape]}
        for shape in by_size
    ]

    def burn(labels: Any) -> np.ndarray:
        """Later ones cover earlier ones."""
        corner, pairs = Affine.translation(window[1].start, window[0].start), [(geometries[n - 1], n) for n in labels]
        return features.rasterize(pairs, extent(window), transform=corner, dtype="int32")

    labels = np.arange(1, len(shapes) + 1)
    innermost, outermost = burn(labels[::-1]), burn(labels)
    pairs, shared = np.unique(outermost.astype(np.int64) << 32 | innermost, return_counts=True)
    outer, inner = pairs >> 32, pairs & 0xFFFFFFFF
    is_held = (outer != inner) & (shared > 0.5 * np.bincount(innermost.ravel())[inner])
    frames = np.flatnonzero(np.bincount(outer[is_held]) > 1)
    objects = np.where(np.isin(innermost, frames), 0, innermost)
    return np.where(np.isin(outermost, frames) | (objects > 0), objects, -1) if len(frames) else objects
