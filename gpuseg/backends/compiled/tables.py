"""Measuring regions and their edges."""

import numpy as np

from gpuseg.backends import hulls
from gpuseg.backends.compiled.graph import Graph
from gpuseg.backends.compiled.layout import starts_of
from gpuseg.backends.compiled.partition import Partition
from gpuseg.backends.constants.graph import INT_LIMIT, EdgeMeasure
from gpuseg.backends.measures import Measures

_SYMMETRIC = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]  # where each of a Shape's moments lies in their matrix


def measure_regions(regions: Partition) -> list[Measures]:
    columns, measures = _columns(regions), []
    runs = [] if regions.batch.is_volume else regions.runs(None, regions.device_starts)
    for index, (names, edges) in enumerate(zip(regions.names, _edges(regions), strict=True)):
        start, end = regions.starts[index : index + 2]
        labels = np.arange(1, end - start + 1) if names is None else names
        used = np.flatnonzero(columns["areas"][start:end])
        own = {name: column[start + used] for name, column in columns.items()}
        own["corners"] = hulls.corners_of(runs[index], used + 1) if runs else np.empty((0, 3), np.int64)
        measures.append(Measures(labels[used], pairs=labels[edges[:, :2]], lengths=edges[:, 2], **own))
    return measures


def _columns(regions: Partition) -> dict[str, np.ndarray]:
    batch, runtime = regions.batch, regions.batch.runtime
    extents, shapes = runtime.filled("Extent", regions.total), runtime.filled("Shape", regions.total)
    values = runtime.filled("Values", regions.total * batch.bands)
    regions.on_pieces("measure_extents", extents)
    regions.on_pieces("measure_shapes", extents, None if batch.is_volume else regions.labels, shapes)
    for has_sums in False, True:
        regions.on_pieces("measure_values", batch.sources, has_sums, values)

    extent, shape, value = map(runtime.download, (extents, shapes, values))
    value = value.reshape(-1, batch.bands)
    extremes = np.stack([~value["least"], value["most"]])
    extremes = np.where(extremes >> 63, extremes ^ (1 << 63), ~extremes).view(np.float64)
    extremes[:, np.isnan(extremes).any(axis=0)] = np.nan  # by its sign, a NaN sorts to one end only
    return {
        "areas": runtime.download(regions.areas()).astype(np.int64),
        "place_sums": extent["sum"],
        "lows": INT_LIMIT - extent["low"].astype(np.int64),
        "highs": extent["high"].astype(np.int64),
        "moments": shape["moments"][:, _SYMMETRIC],
        "outlines": np.stack([shape["straight"], shape["diagonal"]], axis=1, dtype=np.int64),
        "sums": value["sum"],
        "squared_deviations": value["squared_deviations"],
        "minima": extremes[0],
        "maxima": extremes[1],
    }


def _edges(regions: Partition) -> list[np.ndarray]:
    """For each image, rows of two regions and their boundary's length."""
    runtime, graph = regions.batch.runtime, Graph(regions, EdgeMeasure.LENGTH)
    starts = starts_of(graph.states()["edges"])
    rows = runtime.empty("i64", 3 * starts[-1])
    graph.on_teams("export_edges", runtime.upload("int", starts), rows)
    return np.split(runtime.download(rows).reshape(-1, 3), starts[1:-1])
