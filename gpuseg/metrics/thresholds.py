"""The thresholds at which all images of a data set are cut."""

from collections.abc import Iterable

import numpy as np

from gpuseg.tree import Hierarchy

_FEWEST_OPEN, _MOST_OPEN = 0.25, 1000  # merges left undone, on average, at the two ends of the scale


def common_thresholds(trees: Iterable[Hierarchy], n: int = 99) -> np.ndarray:
    """`n` rising thresholds that suit these hierarchies, whatever the scale of their altitudes.

    The mean number of regions falls from about 1,000 to 1.25 in steps of constant ratio. No ground truth
    is looked at, and only the top of each tree is kept.
    """
    tops = [tree.altitudes[-10 * _MOST_OPEN :].copy() for tree in trees]
    falling = np.sort(np.concatenate([*tops, [0.0]]))[::-1]
    left_open = np.geomspace(_MOST_OPEN, _FEWEST_OPEN, n) * len(tops)
    return falling[np.minimum(left_open.astype(int), len(falling) - 1)]


def ucm2_thresholds(n: int = 99) -> np.ndarray:
    """The BSDS500 benchmark's thresholds for contour maps on 0..1: i / (n + 1)."""
    return np.arange(1, n + 1) / (n + 1)


def common_counts(n: int = 99, most: int = 256) -> np.ndarray:
    """Up to `n` different region counts, falling from `most` to 1, in ratios as even as can be."""
    counts = [1]
    while counts[-1] < most and (left := n - len(counts)):
        counts.append(max(counts[-1] + 1, round(counts[-1] * (most / counts[-1]) ** (1 / left))))
    return np.array(counts[::-1])
