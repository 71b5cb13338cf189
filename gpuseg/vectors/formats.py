"""Files of features, written a batch at a time."""

import itertools
import json
import math
import shutil
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyogrio
import shapely
from rasterio.crs import CRS

from gpuseg.api.columns import Columns
from gpuseg.io.names import FORMAT_VERSION

Batches = Iterable[tuple[np.ndarray, np.ndarray]]  # rows of the table, and their shapes

MAX_COLUMNS = 1998  # SQLite's 2,000, less the feature's number and its shape


def _write_geopackage(file: BinaryIO, regions: Columns, batches: Batches, crs: str | None) -> None:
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
                    crs=crs,
                    append=path.exists(),
                    layer_metadata={"format_version": str(FORMAT_VERSION)},
                    dataset_options={"VERSION": "1.2"},  # older releases of QGIS warn of later ones
                )
            except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
                raise OSError(f"the GeoPackage could not be written in {Path(folder).parent}: {error}") from error
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


def _write_geojson(file: BinaryIO, regions: Columns, batches: Batches, crs: str | None) -> None:
    head: dict[str, object] = {"type": "FeatureCollection", "format_version": FORMAT_VERSION}
    if crs:
        code = CRS.from_wkt(crs).to_epsg(confidence_threshold=100)
        head["crs"] = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}" if code else crs}}
    file.write(f'{json.dumps(head)[:-1]}, "features": ['.encode())
    comma = ""
    for rows, shapes in batches:
        cells = zip(*(column[rows].tolist() for column in regions.values()), strict=True)
        for values, shape in zip(cells, shapely.to_geojson(shapes), strict=True):
            numbers = {name: value for name, value in zip(regions, values, strict=True) if math.isfinite(value)}
            for_qupath = (
                {}
                if crs
                else {"objectType": "detection", "measurements": {name: +value for name, value in numbers.items()}}
            )
            properties = json.dumps(dict.fromkeys(regions) | numbers | for_qupath, separators=(",", ":"))
            file.write(f'{comma}\n{{"type":"Feature","geometry":{shape},"properties":{properties}}}'.encode())
            comma = ","
    file.write(b"\n]}\n")


WRITERS = {".gpkg": _write_geopackage, ".geojson": _write_geojson}
