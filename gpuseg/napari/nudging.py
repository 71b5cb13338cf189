"""Correcting an object with a click, by taking another node of its hierarchy."""

import numpy as np

import gpuseg

_LEAST_CHANGE = 1.1  # in area; most merges add a few pixels, and a click must show


class Ladder:
    """The nodes of a hierarchy that hold one pixel, from its leaf to the root."""

    def __init__(self, tree: gpuseg.Hierarchy) -> None:
        self._tree, self._parents = tree, tree.to_parents()[0].tolist()
        self._areas = np.bincount(tree.leaves.ravel())[1:].tolist()
        for one, other in tree.merges.tolist():
            self._areas.append(self._areas[one] + self._areas[other])

    def above(self, pixel: tuple[int, ...], area: float) -> np.ndarray | None:
        """The mask of the first node that is clearly larger than `area`, if there is one."""
        larger = [node for node in self._nodes_at(pixel) if self._areas[node] > area * _LEAST_CHANGE]
        return self._tree.mask(larger[0]) if larger else None

    def below(self, pixel: tuple[int, ...], area: float) -> np.ndarray | None:
        smaller = [node for node in self._nodes_at(pixel) if self._areas[node] * _LEAST_CHANGE < area]
        return self._tree.mask(smaller[-1]) if smaller else None

    def _nodes_at(self, pixel: tuple[int, ...]) -> list[int]:
        nodes, node = list[int](), int(self._tree.leaves[pixel]) - 1
        while 0 <= node < len(self._areas) and node not in nodes[-1:]:
            nodes.append(node)
            node = self._parents[node]
        return nodes


def nudged(labels: np.ndarray, ladder: Ladder, pixel: tuple[int, ...], action: str) -> np.ndarray:
    """The labels after a click that is to "grow", "shrink" or "drop" an object. Growing the background adds one."""
    label = labels[pixel]
    own = (labels == label) & (label > 0)
    if action == "drop":
        return np.where(own, 0, labels)
    if label:
        mask = (ladder.above if action == "grow" else ladder.below)(pixel, int(own.sum()))
    else:
        areas, label = np.unique(labels[labels > 0], return_counts=True)[1], labels.max() + 1
        mask = ladder.above(pixel, np.median(areas) / 2 if len(areas) else 16) if action == "grow" else None
    return labels if mask is None else np.where(mask, label, np.where(own, 0, labels))


def truth_in(labels: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The labels as `Objects.fit` takes them, with -1 outside an area. An object counts where most of it lies."""
    area, (names, numbered) = np.broadcast_to(area, labels.shape), np.unique(labels, return_inverse=True)
    is_inside = 2 * np.bincount(numbered[area], minlength=len(names)) > np.bincount(numbered.ravel())
    return np.where(np.where(labels > 0, is_inside[numbered], area), labels, -1)
