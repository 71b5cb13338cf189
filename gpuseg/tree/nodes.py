"""Merges as SciPy numbers them: leaf i is node i, and row j makes node n + j."""

from typing import Any, Protocol

import numpy as np


def check_merges(merges: np.ndarray, n_leaves: int) -> None:
    made = n_leaves + np.arange(len(merges))[:, None]
    if np.any((merges < 0) | (merges >= made)) or np.any(np.bincount(merges.ravel()) > 1):
        raise ValueError("the merges do not form a tree")


def chain_ends(links: np.ndarray) -> np.ndarray:
    """Where each chain of links ends, at an entry that links to itself."""
    while not np.array_equal(further := links[links], links):
        links = further
    return links


def leaf_pairs(merges: np.ndarray, n_leaves: int) -> np.ndarray:
    """For each merge, a leaf from either side."""
    check_merges(merges, n_leaves)
    return chain_ends(np.concatenate([np.arange(n_leaves), merges[:, 0]]))[merges]


class Tree(Protocol):
    """What the exports and the file read of a `Hierarchy`."""

    leaves: Any
    merges: np.ndarray
    altitudes: np.ndarray
    method: str
    n_auto: int
    subject: str
    min_size: int
    objects: np.ndarray | None

    @property
    def n_leaves(self) -> int: ...


def parents_of(tree: Tree) -> np.ndarray:
    """Each node's parent. A root is its own."""
    parents = np.arange(tree.n_leaves + len(tree.merges))
    parents[tree.merges] = parents[tree.n_leaves :, None].copy()
    return parents


def checked_nodes(tree: Tree, nodes: Any) -> np.ndarray:
    count, nodes = tree.n_leaves + len(tree.merges), np.ravel(nodes)
    if nodes.size and (nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= count):
        raise ValueError(f"this hierarchy's nodes are the whole numbers from 0 to {count - 1}, not {nodes}")
    return nodes.astype(np.int64)
