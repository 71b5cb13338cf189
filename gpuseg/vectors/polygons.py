"""Regions as features: a polygon and a row of the region table."""

import dataclasses
import importlib.util
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from gpuseg.api.columns import Columns, transform_of
from gpuseg.api.tables import RegionTable, region_table, shape_table
from gpuseg.image.arrays import to_numpy
from gpuseg.image.options import positive_number
from gpuseg.image.raster import ImageOptions, Raster
from gpuseg.image.validation import describe
from gpuseg.system.atomic import replacing
from gpuseg.vectors.sources import flat_labels


def region_polygons(image: Any, labels: Any, *, simplify: float | None = None, **options: Unpack[ImageOptions]) -> Any:
    """Each region as one valid feature, with its holes and its row of `region_table`. It needs the `geo` extra.

    Parameters
    ----------
    image : array, Raster or None
        A `Raster` from `gpuseg.io.read` brings its place on the map. With None there are no intensity columns.
    labels : (H, W) int array, or the path of a label file
        Label 0 is no region. A region in several pieces, or in parts that touch at a corner, is a MultiPolygon.
    simplify : float, optional
        Straightens the boundaries by about this many pixels, and leaves no gap or overlap between neighbours.
        By default the polygons follow the pixels' edges, and burn back to the labels exactly.
    **options
        Those of `gpuseg.segment` that say how to read the image.

    Returns
    -------
    geopandas.GeoDataFrame
        In the order of the labels. It is in the image's CRS, or else in pixels: x to the right and y down from the
        top left corner.

    See Also
    --------
    gpuseg.vectors.write_polygons : Writes them to a file, in bounded memory.

    References
    ----------
    .. [1] Visvalingam and Whyatt, "Line generalisation by repeated elimination of points", The Cartographic
           Journal, 1993.

    Examples
    --------
    >>> import numpy as np
    >>> region_polygons(None, np.array([[1, 1, 2], [1, 1, 2]])).bounds.to_numpy().tolist()
    [[0.0, 0.0, 2.0, 2.0], [2.0, 0.0, 3.0, 2.0]]
    """
    check_polygons(simplify)
    import geopandas

    labels = flat_labels(labels)
    georeference = getattr(labels, "georeference", ())
    reading: dict[str, Any] = dict(options)
    backend = reading.pop("backend", None)
    if image is None:
        spacing = reading.pop("spacing", getattr(labels, "spacing", None))
        if reading:
            raise TypeError(f"{min(reading)} says how to read an image, and there is none; leave it out")
        table = shape_table(labels, georeference, spacing, backend)
    else:
        raster = describe(image, **{**reading, "leaves": to_numpy(labels[0 : labels.shape[0], 0 : labels.shape[1]])})
        georeference = raster.georeference or georeference
        labels = raster.leaves if raster.mask is None else raster.leaves * raster.mask
        placed = dataclasses.replace(image if isinstance(image, Raster) else Raster(image), georeference=georeference)
        table = region_table(placed, labels, **options)
    shapes = np.empty(len(table.regions["label"]), object)
    for rows, found in _placed(labels, table.regions, georeference, simplify):
        shapes[rows] = found
    return geopandas.GeoDataFrame(table.regions, geometry=geopandas.GeoSeries(shapes), crs=_crs(georeference))


def write_polygons(
    path: str | os.PathLike[str],
    labels: Any,
    table: RegionTable | None = None,
    *,
    georeference: Any = None,
    simplify: float | None = None,
    downsample: Sequence[float] = (1, 1),
    frame: int = 0,
) -> None:
    """Writes the features of `region_polygons`, in memory that does not grow with the image's pixels.

    Parameters
    ----------
    path : path-like
        Its ending picks the format: `.gpkg`, or `.geojson`, which QuPath imports and which on a map is in longitude and
        latitude. It appears whole or not at all.
    labels : (H, W) int array, or the path of a label file
        A tiled TIFF, or a Zarr or Dask array, is read by windows.
    table : RegionTable, optional
        That of these labels. By default, the columns that need no image.
    georeference : optional
        That of the `Raster` that was segmented. By default, the label file's.
    simplify : float, optional
        As in `region_polygons`.
    downsample, frame : optional
        For QuPath, which counts in a slide's full size: the `Raster`'s `downsample`, and its time point.

    Examples
    --------
    >>> write_polygons("regions.gpkg", "labels.tif", simplify=1.5)  # doctest: +SKIP
    """
    check_polygons(simplify)
    from gpuseg.vectors.formats import WRITERS, Placing

    if not (write := WRITERS.get(Path(path).suffix.lower())):
        raise ValueError(f"{path}: the name of a file of polygons ends in {' or '.join(WRITERS)}")
    labels = flat_labels(labels)
    georeference = georeference or getattr(labels, "georeference", ())
    regions = (table or shape_table(labels, georeference, getattr(labels, "spacing", None))).regions
    with replacing(Path(path)) as file:
        write(
            file,
            regions,
            _placed(labels, regions, georeference, simplify),
            Placing(_crs(georeference), downsample, frame),
        )


def check_polygons(simplify: float | None = None) -> None:
    """Raises, at next to no cost, if the `geo` extra is missing or `simplify` is no distance."""
    if not all(map(importlib.util.find_spec, ("geopandas", "pyogrio", "shapely"))):
        raise ImportError('polygons need GeoPandas, pyogrio and Shapely; run: pip install "gpuseg[geo]"')
    if simplify not in (None, 0):
        positive_number("simplify", simplify)


def _placed(
    labels: Any, regions: Columns, georeference: Any, simplify: float | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    import shapely

    from gpuseg.vectors.tracing import traced

    transform = transform_of(georeference)
    for rows, shapes in traced(labels, regions, simplify or 0):
        placed = shapely.transform(shapes, georeference.mapped) if transform else shapes
        yield rows, shapely.orient_polygons(placed)


def _crs(georeference: Any) -> str | None:
    """A CRS with no transform places nothing."""
    return georeference.crs if transform_of(georeference) else None
