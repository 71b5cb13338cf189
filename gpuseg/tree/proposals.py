"""A hierarchy's top nodes and their boxes, as selective search proposes them."""

import numpy as np

from gpuseg.image.arrays import to_numpy
from gpuseg.tree.nodes import Tree, chain_ends, parents_of


def top_nodes(tree: Tree, count: int) -> np.ndarray:
    is_root = np.ones(tree.n_leaves + len(tree.merges), bool)
    is_root[tree.merges] = False
    return np.append(np.flatnonzero(is_root)[::-1], tree.merges[: -count - 1 : -1, ::-1])[:count]


def boxes_of(tree: Tree, nodes: np.ndarray) -> np.ndarray:
    """Of nodes that come with all their ancestors."""
    leaves, count, parents = to_numpy(tree.leaves), len(nodes), parents_of(tree)
    rows = np.full(len(parents), count)  # the last row takes what lies under none of the nodes
    rows[nodes] = np.arange(count)
    above = np.append(rows[parents[nodes]], count)
    parents[nodes] = nodes
    pieces = np.append(count, rows[chain_ends(parents)[: tree.n_leaves]]).astype(np.int32).take(leaves)

    is_first = np.ones(leaves.shape, bool)
    np.not_equal(pieces[..., 1:], pieces[..., :-1], out=is_first[..., 1:])
    firsts = np.flatnonzero(is_first)
    *lines, left = np.unravel_index(firsts, leaves.shape)
    # The ends are negated, so that every column is a minimum.
    columns = [*lines, left, *(-1 - each for each in lines), -left - np.diff(firsts, append=leaves.size)]
    boxes, owners = np.full((len(columns), count + 1), leaves.size), pieces.ravel()[firsts]
    for box, column in zip(boxes, columns, strict=True):
        np.minimum.at(box, owners, column)
    while True:  # each round reaches twice as far up
        for box in boxes:
            np.minimum.at(box, above, box.copy())
        if np.array_equal(further := above[above], above):
            return np.abs(boxes[:, :count].T).astype(np.int32)
        above = further
