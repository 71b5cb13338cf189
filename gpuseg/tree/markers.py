"""The cut of a hierarchy in which each region grows from marked pixels.

The merges are replayed in order, except that regions with different markers never join. An unmarked branch that
merges with marked regions takes the marker with which it shares the longest boundary. That makes a seeded spanning
forest of the leaves, with each pair weighted by the merge that joins it.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.markers import checked_markers
from gpuseg.tree.dendrogram import Dendrogram
from gpuseg.tree.nodes import Tree, chain_ends  #: The pixels along an axis that have a neighbour one such step away.

_OVERLAPS = {-1: np.s_[1:], 0: np.s_[:], 1: np.s_[:-1]}


def grow(tree: Tree, markers: Any) -> Any:
    """Each pixel's marker, in the leaves' kind of array; 0 where masked or cut off from every marker."""
    origin, leaves = arrays.Origin.of(tree.leaves), arrays.to_numpy(tree.leaves)
    markers, n_leaves = checked_markers(markers, leaves.shape).ravel(), tree.n_leaves
    marked = np.flatnonzero(markers != 0)
    marked = marked[leaves.take(marked) > 0]
    if not marked.size:
        return origin.restore(np.zeros(leaves.shape, np.int32))
    diagonals = tree.method == "hmnn"  # its regions may hang together by their corners
    owners, values = leaves.take(marked) - 1, markers[marked]
    marker_of_leaf = np.zeros(n_leaves, np.int32)
    np.maximum.at(marker_of_leaf, owners, values)

    # Branch j < n_leaves is the unmarked side of merge j, and the next is the mask. Then comes one for each marker.
    line, names = Dendrogram(tree), np.unique(values)
    rows, nearest = _first_meetings(line, marker_of_leaf > 0)
    labels = np.concatenate([np.zeros(n_leaves + 1, np.int32), names])
    is_reached = (rows >= 0) & (rows < len(tree.merges))  # later rows join the pieces of a mask
    labels[rows[is_reached]] = marker_of_leaf[nearest[is_reached]]  # stands if the two sides do not touch
    branch_of_leaf = np.where(rows < 0, n_leaves + 1 + np.searchsorted(names, marker_of_leaf), rows)
    branches = np.append(n_leaves, branch_of_leaf).astype(np.int32).take(leaves)

    if (outvoted := owners[values != marker_of_leaf[owners]]).size:
        pixels, shares = _nearest_within_leaves(leaves, np.isin(leaves, outvoted + 1), marked, diagonals)
        np.put(branches, pixels, n_leaves + 1 + np.searchsorted(names, markers[shares]))
    return origin.restore(_voted(labels, *_contacts(line, leaves, branches, n_leaves, diagonals)).take(branches))


def _first_meetings(line: Dendrogram, is_marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each leaf, the first merge that brings it together with a marked leaf, and that leaf; -1 if it is marked."""
    marked, unmarked = np.flatnonzero(is_marked), np.flatnonzero(~is_marked)
    marked = marked[np.argsort(line.position[marked])]
    after = np.searchsorted(line.position[marked], line.position[unmarked])
    # Along the dendrogram's line, a leaf meets the nearest marked one on a side before any beyond it.
    sides = marked.take([after - 1, after], mode="clip")
    joins = line.joining_merges(np.tile(unmarked, 2), sides.ravel()).reshape(2, -1)
    rows, nearest = np.full((2, len(is_marked)), -1)
    rows[unmarked], nearest[unmarked] = joins.min(axis=0), np.where(joins[0] <= joins[1], *sides)
    return rows, nearest


def _neighbours(image: np.ndarray, related: np.ufunc, diagonals: bool) -> Iterator[np.ndarray]:
    """For each direction, (2, pairs): the flat indices of the neighbouring pixels whose values are `related`."""
    strides = [math.prod(image.shape[axis + 1 :]) for axis in range(image.ndim)]
    for steps in itertools.product((-1, 0, 1), repeat=image.ndim):
        if steps > (0,) * image.ndim and (diagonals or np.count_nonzero(steps) == 1):
            own, theirs = (tuple(_OVERLAPS[sign * step] for step in steps) for sign in (1, -1))
            related(image[own], image[theirs], out=(found := np.zeros(image.shape, bool))[own])
            yield np.flatnonzero(found) + np.array([[0], [np.dot(steps, strides)]])


def _nearest_within_leaves(
    leaves: np.ndarray, contested: np.ndarray, marked: np.ndarray, diagonals: bool
) -> tuple[np.ndarray, ...]:
    """The `contested` pixels, and for each the marked pixel that is the fewest steps away within its leaf."""
    from scipy import sparse

    pixels = np.flatnonzero(contested)
    same_leaf = np.hstack([pairs[:, contested.take(pairs[0])] for pairs in _neighbours(leaves, np.equal, diagonals)])
    seeds, source = np.searchsorted(pixels, marked[contested.take(marked)]), len(pixels)
    ends = np.hstack([np.searchsorted(pixels, same_leaf), [np.full(len(seeds), source), seeds]])
    links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(source + 1, source + 1))
    previous = sparse.csgraph.breadth_first_order(links, source, directed=False)[1][:-1]
    is_reached = previous >= 0
    previous = np.where(is_reached & (previous != source), previous, np.arange(source))
    return pixels[is_reached], pixels[chain_ends(previous)[is_reached]]


def _contacts(
    line: Dendrogram, leaves: np.ndarray, branches: np.ndarray, n_leaves: int, diagonals: bool
) -> tuple[np.ndarray, ...]:
    """Each unmarked branch, a branch that it touches on the other side of its merge, and their boundary's length."""
    pairs = np.hstack(list(_neighbours(branches, np.not_equal, diagonals)))
    pairs = pairs[:, (leaves.take(pairs) > 0).all(axis=0) & (branches.take(pairs) < n_leaves).any(axis=0)]
    rows, ends = line.joining_merges(*(leaves.take(pairs) - 1)), branches.take(pairs).astype(np.int64)
    keys = np.concatenate([(own << 32 | other)[own == rows] for own, other in (ends, ends[::-1])])
    keys, lengths = np.unique(keys, return_counts=True)
    return keys >> 32, keys & 0xFFFFFFFF, lengths


def _voted(labels: np.ndarray, branches: np.ndarray, others: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The labels after each branch, in order, has taken that of the longest boundary; of equal ones, the lowest."""
    current, label_of = -1, labels.tolist()
    for branch, other, length in zip(branches.tolist(), others.tolist(), lengths.tolist(), strict=True):
        if branch != current:
            current, best, votes = branch, (0, 0), dict[int, int]()
        label = label_of[other]
        votes[label] = total = votes.get(label, 0) + length
        best = max(best, (total, -label))
        label_of[branch] = -best[1]
    return np.array(label_of, np.int32)
