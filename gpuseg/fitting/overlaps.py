"""How well each node of a hierarchy matches a true object."""

import numpy as np

from gpuseg.tree.dendrogram import Dendrogram, joined_merges
from gpuseg.tree.hierarchy import Hierarchy
from gpuseg.tree.nodes import chain_ends

_PROBES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # the places in a node whose objects it is compared with


class NodeOverlaps:
    """Lines the leaves up so that every node is one stretch. What a node holds is then a difference of running sums."""

    def __init__(self, tree: Hierarchy) -> None:
        self._leaves, count = np.asarray(tree.leaves), tree.n_leaves + len(tree.merges)
        position = Dendrogram(tree).position.astype(np.int64)
        ends = (chain_ends(np.append(np.arange(tree.n_leaves), side))[:count] for side in joined_merges(tree).T)
        self._starts, self._stops = (position[end] + past for past, end in enumerate(ends))
        self._positions = np.append(-1, position)[self._leaves]
        self._areas_before = self._before(self._leaves > 0)
        self.areas = self._areas_before[self._stops] - self._areas_before[self._starts]

    def _before(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self._positions[chosen & (self._leaves > 0)] + 1, minlength=self._stops.max() + 1).cumsum()

    def shares_in(self, chosen: np.ndarray) -> np.ndarray:
        """Of each node's pixels, the share that are chosen."""
        before = self._before(chosen)
        return (before[self._stops] - before[self._starts]) / self.areas

    def best_matches(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's intersection over union with its object, and that object. `truth` counts from 1."""
        inside, span = (truth > 0) & (self._leaves > 0), len(self._areas_before)
        keys, shared = np.unique(truth[inside].astype(np.int64) * span + self._positions[inside], return_counts=True)
        shared_before, sizes = np.append(0, shared.cumsum()), np.bincount(truth.ravel())
        # A leaf stands for the object that has most of it.
        by_share, owners = np.argsort(shared, kind="stable"), np.zeros(span, np.int64)
        owners[keys[by_share] % span] = keys[by_share] // span
        probes = self._areas_before[self._starts] + _PROBES[:, None] * self.areas
        objects = owners[np.searchsorted(self._areas_before, probes, "right") - 1]
        first, last = (shared_before[np.searchsorted(keys, objects * span + at)] for at in (self._starts, self._stops))
        ious = (last - first) / (self.areas + sizes[objects] - (last - first))
        best = ious.argmax(axis=0), np.arange(len(self.areas))
        return ious[best], objects[best]
