"""The hierarchy of one image, and its cuts."""

from typing import Any

import numpy as np


class Hierarchy:
    def __init__(
        self, leaves: Any, merges: np.ndarray, altitudes: np.ndarray, *, method: str = "", n_auto: int = 1
    ) -> None:
        self.leaves, self.merges, self.altitudes = leaves, np.asarray(merges), np.asarray(altitudes)
        self.method, self.n_auto = method, n_auto
        self.n_leaves = int(leaves.max())

    def leaf_regions(self, n_segments: int | None = None, *, threshold: float | None = None) -> np.ndarray:
        """The lookup table from leaf label to region label of a cut: int32, `n_leaves + 1` long."""
        n = self.n_leaves
        if threshold is not None:
            applied = int(np.searchsorted(self.altitudes.astype(np.float64), threshold, side="right"))
        else:
            applied = min(max(n - (n_segments or self.n_auto), 0), len(self.merges))
        top = np.arange(n + applied)
        top[self.merges[:applied]] = np.arange(n, n + applied)[:, None]
        while not np.array_equal(higher := top[top], top):
            top = higher
        _, first, inverse = np.unique(top[:n], return_index=True, return_inverse=True)
        return np.concatenate([[0], np.argsort(np.argsort(first))[inverse] + 1]).astype(np.int32)

    def cut(self, n_segments: int | None = None, *, threshold: float | None = None) -> Any:
        return self.leaf_regions(n_segments, threshold=threshold)[self.leaves]
