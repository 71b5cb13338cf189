"""Hierarchies made without the segmentation methods, for testing what consumes them."""

import numpy as np
from hypothesis import strategies as st

from gpuseg import Hierarchy


def random_tree(seed, shape=(7, 9), masked=0.0):
    """Neighbouring pixels joined in random order: first into leaves, then by merges with tied altitudes."""
    rng = np.random.default_rng(seed)
    valid = rng.random(shape) >= masked
    pixel = np.arange(valid.size).reshape(shape)
    pairs = np.concatenate(
        [
            np.stack([np.delete(pixel, -1, axis).ravel(), np.delete(pixel, 0, axis).ravel()], 1)
            for axis in range(len(shape))
        ]
    )
    pairs = rng.permutation(pairs[valid.ravel()[pairs].all(1)])
    group = np.where(valid, pixel, -1).ravel()
    for a, b in pairs[: len(pairs) // 4]:
        group[group == max(group[a], group[b])] = min(group[a], group[b])
    node = np.where(group < 0, -1, np.searchsorted(np.unique(group[group >= 0]), group))
    leaves, n, merges = (node + 1).reshape(shape).astype(np.int32), node.max() + 1, []
    for a, b in pairs:
        if node[a] != node[b]:
            merges.append((node[a], node[b]))
            node[np.isin(node, merges[-1])] = n + len(merges) - 1
    altitudes = np.sort(10.0 ** (rng.integers(-6, 18, len(merges)) / 2)).astype(np.float32)
    n_auto = int(n - len(merges) * 3 // 4)
    return Hierarchy(leaves, np.array(merges, np.int32).reshape(-1, 2), altitudes, method="hmnn", n_auto=n_auto)


def chain(height, width):
    """One leaf a pixel, each swallowed in turn by one growing region, at altitudes 1, 2, ..."""
    n = height * width
    leaves = np.arange(1, n + 1, dtype=np.int32).reshape(height, width)
    merges = np.column_stack([np.r_[0, n : 2 * n - 2], np.arange(1, n)]).astype(np.int32)
    return Hierarchy(leaves, merges, np.arange(1, n, dtype=np.float32))


def trees(ndim=2):
    """Trees and forests, down to those with one leaf or none."""
    shapes = st.tuples(*[st.integers(1, 9 if ndim == 2 else 4)] * ndim)
    return st.builds(random_tree, st.integers(0, 2**32), shapes, st.sampled_from([0, 0, 0.2, 0.5, 1]))


def same_partition(a, b):
    a, b = np.ravel(a).tolist(), np.ravel(b).tolist()
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))
