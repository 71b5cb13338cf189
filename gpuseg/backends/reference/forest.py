"""One image's hierarchy: joins in merge order that form a spanning forest of its leaves."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gpuseg.backends.reference.partition import Partition, components


class Forest:
    def __init__(self, leaves: Partition, joins: np.ndarray, altitudes: np.ndarray) -> None:
        self.leaves, self._joins, self._altitudes = leaves, joins, altitudes.astype(np.float32)

    @classmethod
    def witnessed(cls, leaves: Partition, witnesses: np.ndarray, altitudes: np.ndarray) -> "Forest":
        return cls(leaves, np.stack([witnesses >> 32, witnesses & 0xFFFFFFFF], axis=1), altitudes)

    @property
    def merge_counts(self) -> np.ndarray:
        return np.array([len(self._joins)])

    def altitudes(self) -> list[np.ndarray]:
        return [self._altitudes]

    def merges(self) -> list[np.ndarray]:
        count = self.leaves.count
        parent, merges = list(range(count + len(self._joins))), []

        def top(node: int) -> int:
            while parent[node] != node:
                parent[node] = parent[parent[node]]
                node = parent[node]
            return node

        for node, (a, b) in enumerate(self._joins.tolist(), count):
            a, b = sorted((top(a), top(b)))
            parent[a] = parent[b] = node
            merges.append((a, b))
        return [np.array(merges, np.int32).reshape(-1, 2)]

    def paint(self, applied: np.ndarray) -> list[np.ndarray]:
        return self.above(applied).leaves.paint()

    def above(self, applied: np.ndarray) -> "Forest":
        return self._contract(np.arange(len(self._joins)) < applied[0])

    def _contract(self, taken: np.ndarray) -> "Forest":
        if not taken.any():
            return self
        table = components(self.leaves.count, *self._joins[taken].T)
        return Forest(self.leaves.merged(table), table[self._joins[~taken]], self._altitudes[~taken])

    def without_small(self, min_size: int) -> "Forest":
        return self.without_light(self.leaves.totals(), min_size)

    def without_light(self, weights: np.ndarray, least: int) -> "Forest":
        leaves, firsts = np.unique(self._joins, return_index=True)
        taken = np.zeros(len(self._joins), bool)
        taken[firsts[weights[leaves] < least] // 2] = True
        if not taken.any():
            return self
        merged = np.bincount(components(self.leaves.count, *self._joins[taken].T), weights)
        return self._contract(taken).without_light(merged, least)

    def without_cycles(self) -> "Forest":
        ranks = sparse.coo_array((np.arange(len(self._joins)) + 1.0, self._joins.T), shape=(self.leaves.count,) * 2)
        kept = np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(int) - 1
        return Forest(self.leaves, self._joins[kept], self._altitudes[kept])


def forest_of(leaves: Partition, joins: Sequence[np.ndarray] | None = None) -> Forest:
    pairs = joins[0] if joins else np.empty((0, 2), int)
    return Forest(leaves, pairs, np.zeros(len(pairs)))
