"""Files of features, written a batch at a time."""

import itertools
import json
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyogrio
import shapely
from rasterio import warp

from gpuseg.api.columns import Columns
from gpuseg.io.names import FORMAT_VERSION

Batches = Iterable[tuple[np.ndarray, np.ndarray]]  # rows of the table, and their shapes

_DEGREES = "OGC:CRS84"
MAX_COLUMNS = 1998  # SQLite's 2,000, less the feature's number and its shape


class Placing(NamedTuple):
    crs: str | None
    downsample: Sequence[float]
    frame: int


def _write_geopackage(file: BinaryIO, regions: Columns, batches: Batches, placing: Placing) -> None:
    if len(regions) > MAX_COLUMNS:
        raise ValueError(
            f"a GeoPackage holds {MAX_COLUMNS:,} columns and this table has {len(regions):,}; "
            "choose fewer bands, or write GeoJSON"
        )
    warnings.filterwarnings("ignore", "'crs' was not provided", module=__name__)  # pixels have none
    with tempfile.TemporaryDirectory() as folder:  # SQLite needs a path, and GDAL reads meaning into some names
        path = Path(folder, "regions.gpkg")
        # An empty batch makes the layer, which must be there even if no region is.
        for rows, shapes in itertools.chain([(np.empty(0, int), np.empty(0, object))], batches):
            try:
                pyogrio.raw.write(
                    path,
                    shapely.to_wkb(shapes),
                    [column[rows] for column in regions.values()],
                    list(regions),
                    geometry_type="MultiPolygon",
                    promote_to_multi=True,
                    crs=placing.crs,
                    append=path.exists(),
                    layer_metadata={"format_version": str(FORMAT_VERSION)},
                    dataset_options={"VERSION": "1.2"},  # older releases of QGIS warn of later ones
                )
            except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
                raise OSError(f"the GeoPackage could not be written in {Path(folder).parent}: {error}") from error
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


def _write_geojson(file: BinaryIO, regions: Columns, batches: Batches, placing: Placing) -> None:
    head: dict[str, object] = {"type": "FeatureCollection", "format_version": FORMAT_VERSION}
    crs, plane = placing.crs, f',"plane":{{"c":-1,"z":0,"t":{placing.frame}}}' if placing.frame else ""
    is_on_earth = crs is not None and _is_on_earth(crs)
    if crs and not is_on_earth:  # RFC 7946 has no place for a local grid, but GDAL still reads the older member
        head["crs"] = {"type": "name", "properties": {"name": crs}}
    file.write(f'{json.dumps(head)[:-1]}, "features": ['.encode())
    comma = ""
    for rows, shapes in batches:
        if crs is None:
            shapes = shapely.transform(shapes, lambda points: points * placing.downsample[::-1])
        elif is_on_earth:
            shapes = _in_degrees(shapes, crs)
        cells = zip(*(column[rows].tolist() for column in regions.values()), strict=True)
        for values, shape in zip(cells, shapely.to_geojson(shapes), strict=True):
            numbers = {name: value for name, value in zip(regions, values, strict=True) if math.isfinite(value)}
            for_qupath = (
                {}
                if crs
                else {"objectType": "detection", "measurements": {name: +value for name, value in numbers.items()}}
            )
            properties = json.dumps(dict.fromkeys(regions) | numbers | for_qupath, separators=(",", ":"))
            shape = shape if crs else f"{shape[:-1]}{plane}}}"
            file.write(f'{comma}\n{{"type":"Feature","geometry":{shape},"properties":{properties}}}'.encode())
            comma = ","
    file.write(b"\n]}\n")


def _is_on_earth(crs: str) -> bool:
    try:
        warp.transform(crs, _DEGREES, [], [])
    except Exception:  # rasterio's classes for GDAL's errors are private
        return False
    return True


def _in_degrees(shapes: np.ndarray, crs: str) -> np.ndarray:
    """As RFC 7946 asks: outer rings run anticlockwise, and a shape across the antimeridian is cut there."""
    turned = shapely.transform(shapes, lambda points: np.column_stack(warp.transform(crs, _DEGREES, *points.T)))
    west, _, east, _ = shapely.bounds(turned).T
    for row in np.flatnonzero(east - west > 180):
        turned[row] = shapely.geometry.shape(warp.transform_geom(crs, _DEGREES, shapes[row]))
    return shapely.orient_polygons(turned)


WRITERS = {".gpkg": _write_geopackage, ".geojson": _write_geojson}
