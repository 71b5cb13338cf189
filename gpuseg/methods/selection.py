"""Choosing a cut by Si·Se."""

import numpy as np

from gpuseg.backends.operations import Forest, Operations
from gpuseg.cuts import merges_for_count

DEFAULT_SIGMA = 20.0
MOST_REGIONS = 1024  # finer cuts are not candidates for select="goodness"


def best_partition(f: np.ndarray) -> int:
    """The first maximum of an F curve, never counting the last partition, whose regions have no neighbours."""
    return int(np.argmax(f[:-1])) if len(f) > 1 else 0


def merges_of_best_partition(
    ops: Operations, forest: Forest, sigma: float, most_regions: int | None = None
) -> np.ndarray:
    skipped = np.zeros_like(forest.merge_counts)
    if most_regions is not None:
        skipped = merges_for_count(most_regions, forest.leaves.counts, forest.merge_counts)
    curves = ops.trace_goodness(forest.above(skipped), sigma)
    return skipped + np.array([best_partition(curve.prod(axis=1)) for curve in curves])
