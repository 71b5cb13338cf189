"""Measuring regions and their edges."""

import numpy as np

from gpuseg.backends import hulls
from gpuseg.backends.measures import Measures, outline_steps
from gpuseg.backends.reference.partition import Edges, Partition
from gpuseg.image.runs import Runs


def measure_regions(regions: Partition) -> list[Measures]:
    batch, areas, count = regions.batch, regions.totals(), regions.count
    inside = regions.labels >= 0
    places, labels = np.stack(np.nonzero(inside), axis=1), regions.labels[inside]
    order, starts = np.argsort(labels, kind="stable"), np.cumsum(areas) - areas

    def each(by: np.ufunc, values: np.ndarray) -> np.ndarray:
        return by.reduceat(values[order], starts)

    lows = each(np.minimum, places)
    offsets = (places - lows[labels]).T.astype(np.float64)
    moments = np.array([[each(np.add, a * b) for a in offsets] for b in offsets]).T
    outlines = np.zeros((count, 2), np.int64) if batch.is_volume else outline_steps(regions.labels[0] + 1, count)
    sums, deviations, minima, maxima = np.empty((4, count, len(batch.values)))
    for index, band in enumerate(batch.values):
        values = band[inside].astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):  # values may be infinite
            sums[:, index] = each(np.add, values)
            deviations[:, index] = each(np.add, np.square(values - (sums[:, index] / areas)[labels]))
            minima[:, index], maxima[:, index] = each(np.minimum, values), each(np.maximum, values)
    edges = Edges.between(regions)
    names = np.arange(1, count + 1) if regions.names is None else regions.names
    shapes = each(np.add, places), lows, each(np.maximum, places) + 1, moments, outlines
    pairs = names[np.stack([edges.a, edges.b], axis=1)]
    corners = hulls.corners_of(Runs.of(regions.paint()[0]), np.arange(1, count + 1))
    return [Measures(names, areas, *shapes, sums, deviations, minima, maxima, pairs, edges.sums[:, 0], corners)]
