"""One image's hierarchy: joins in merge order that form a spanning forest of its leaves."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gpuseg.backends.reference.partition import Partition, components
from gpuseg.image.runs import Runs


class Forest:
    def __init__(self, leaves: Partition, joins: np.ndarray, altitudes: np.ndarray) -> None:
        self.leaves, self.joins, self._altitudes = leaves, joins, altitudes.astype(np.float32)

    @classmethod
    def witnessed(cls, leaves: Partition, witnesses: np.ndarray, altitudes: np.ndarray) -> "Forest":
        """From each merged edge's witness: a pair of leaves that touch across it, packed in one integer."""
        return cls(leaves, np.stack([witnesses >> 32, witnesses & 0xFFFFFFFF], axis=1), altitudes)

    @property
    def merge_counts(self) -> np.ndarray:
        return np.array([len(self.joins)])

    def altitudes(self) -> list[np.ndarray]:
        return [self._altitudes]

    def top_heights(self, count: int) -> np.ndarray:
        return np.pad(self._altitudes[::-1], (0, count))[None, :count]

    def merges_up_to(self, heights: np.ndarray) -> np.ndarray:
        return self._altitudes.searchsorted(heights, "right")

    def merges(self) -> list[np.ndarray]:
        count = self.leaves.count
        parent, merges = list(range(count + len(self.joins))), []

        def top(node: int) -> int:
            while parent[node] != node:
                parent[node] = parent[parent[node]]
                node = parent[node]
            return node

        for node, (a, b) in enumerate(self.joins.tolist(), count):
            a, b = sorted((top(a), top(b)))
            parent[a] = parent[b] = node
            merges.append((a, b))
        return [np.array(merges, np.int32).reshape(-1, 2)]

    def paint(self, applied: np.ndarray) -> list[np.ndarray]:
        return self.above(applied).leaves.paint()

    def runs(self, applied: np.ndarray) -> list[Runs]:
        return list(map(Runs.of, self.paint(applied)))

    def region_areas(self, applied: np.ndarray) -> list[np.ndarray]:
        return [self.above(applied).leaves.totals()]

    def above(self, applied: np.ndarray) -> "Forest":
        return self._contract(np.arange(len(self.joins)) < applied[0])

    def _contract(self, taken: np.ndarray) -> "Forest":
        if not taken.any():
            return self
        table = components(self.leaves.count, *self.joins[taken].T)
        return Forest(self.leaves.merged(table), table[self.joins[~taken]], self._altitudes[~taken])

    def without_small(self, min_size: int) -> "Forest":
        return self.without_light(self.leaves.totals(), min_size)

    def without_light(self, weights: np.ndarray, least: int, among: int | None = None) -> "Forest":
        """Each leaf of a weight under `least` takes its earliest join, if that is among the first `among`."""
        among = len(self.joins) if among is None else among
        leaves, firsts = np.unique(self.joins[:among], return_index=True)
        taken = np.zeros(len(self.joins), bool)
        taken[firsts[weights[leaves] < least] // 2] = True
        if not taken.any():
            return self
        merged = np.bincount(components(self.leaves.count, *self.joins[taken].T), weights)
        return self._contract(taken).without_light(merged, least, among - int(taken.sum()))

    def without_specks(self, share: float, among: np.ndarray) -> "Forest":
        return self.without_light(self.leaves.totals(), math.ceil(share * self.joined_area()), int(among[0]))

    def joined_area(self) -> int:
        """The image's pixels, less those of the leaves that never merge."""
        return int(self.leaves.totals()[np.unique(self.joins)].sum())

    def without_cycles(self) -> "Forest":
        ends = self.joins.T.astype(np.int32)  # SciPy before 1.17.1 takes no wider indices here
        ranks = sparse.coo_array((np.arange(len(self.joins)) + 1.0, ends), shape=(self.leaves.count,) * 2)
        kept = np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(int) - 1
        return Forest(self.leaves, self.joins[kept], self._altitudes[kept])


def forest_of(leaves: Partition, joins: Sequence[np.ndarray] | None = None) -> Forest:
    pairs = joins[0] if joins else np.empty((0, 2), int)
    return Forest(leaves, pairs, np.zeros(len(pairs)))
