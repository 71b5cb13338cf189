"""The convex hulls of 2-D regions, all at once. The hull of a region's parts follows from the parts' corners.

A hull is kept as rows of (side, y, x), sorted. Side 2i is the right side of region i, and 2i + 1 its left side with x
negated, so that both are the outline of the greatest x at each y.
"""

import numpy as np

from gpuseg.image.runs import Runs

_EDGES_AT_ONCE = 2**16


def corners_of(runs: Runs, labels: np.ndarray) -> np.ndarray:
    """Those of the regions that have these sorted labels. A volume's have none."""
    if len(runs.shape) != 2:
        return np.empty((0, 3), np.int64)
    width, lasts = runs.shape[1], runs.lengths.cumsum(dtype=np.int64) - 1
    is_used = runs.values != 0
    firsts, lasts = (lasts - runs.lengths + 1)[is_used], lasts[is_used]
    sides, (top, left), (bottom, right) = (
        2 * np.searchsorted(labels, runs.values[is_used]),
        *(np.divmod(at, width) for at in (firsts, lasts)),
    )
    # A run that goes on in the next row reaches the frame on both sides.
    goes_on = top < bottom
    on_frame = [(sides, top, np.full_like(top, width - 1)), (sides, bottom - 1, np.full_like(top, width - 1))]
    on_frame += [(sides + 1, top + 1, 0 * top), (sides + 1, bottom, 0 * top)]
    points = [(sides, bottom, right), (sides + 1, top, -left), *([each[goes_on] for each in part] for part in on_frame)]
    return convex(np.hstack(points).T)


def moved(corners: np.ndarray, regions: np.ndarray, down: int = 0, across: int = 0) -> np.ndarray:
    """With region i as `regions[i]`, and shifted."""
    sides, y, x = corners.T
    return np.column_stack([2 * regions[sides // 2] + sides % 2, y + down, x + np.where(sides % 2, -across, across)])


def convex(points: np.ndarray) -> np.ndarray:
    """Sorts any points, and drops all that are no corners."""
    if not len(points):
        return points
    keys = points[:, 0] << 32 | points[:, 1] + 1
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    sides, y, x = points[order[firsts], 0], points[order[firsts], 1], np.maximum.reduceat(points[order, 2], firsts)
    while True:
        dy, dx, is_corner = y[1:] - y[:-1], x[1:] - x[:-1], np.ones(len(y), bool)
        is_corner[1:-1] = (sides[2:] != sides[:-2]) | (dx[:-1] * dy[1:] > dx[1:] * dy[:-1])
        if is_corner.all():
            return np.column_stack([sides, y, x])
        sides, y, x = sides[is_corner], y[is_corner], x[is_corner]


def convex_areas(corners: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The pixels whose centres lie in the hull of the middles of a region's pixels' sides, as in scikit-image."""
    halves = corners[:, None] * [1, 2, 2] + [[0, -1, 0], [0, 0, 1], [0, 1, 0]]
    sides, y, x = convex(halves.reshape(-1, 3)).T
    edges, areas = np.flatnonzero(sides[1:] == sides[:-1]), heights.astype(np.float64)
    for start in range(0, len(edges), _EDGES_AT_ONCE):
        # Each edge counts the pixels up to it, in the rows from its upper end to just before its lower one.
        own = edges[start : start + _EDGES_AT_ONCE]
        first_rows, counts = (y[own] + 1) // 2, (y[own + 1] + 1) // 2 - (y[own] + 1) // 2
        at = own.repeat(counts)
        rows = np.arange(len(at)) + (first_rows - counts.cumsum() + counts).repeat(counts)
        dy = y[at + 1] - y[at]
        np.add.at(
            areas,
            sides[at] // 2,
            ((x[at] * dy + (x[at + 1] - x[at]) * (2 * rows - y[at])) // (2 * dy)).astype(np.float64),
        )
    return areas
