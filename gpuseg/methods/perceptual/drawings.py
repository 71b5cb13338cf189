"""Drawings of flat shapes. Their leaves are already their regions, however small or faint."""

import numpy as np

from gpuseg.backends.constants.values import LeafTrait
from gpuseg.backends.operations import Forest, Operations


def without_shreds(ops: Operations, forest: Forest) -> Forest:
    """A slanted line of one pixel falls into shreds, since it is not connected. They join the shapes beside them."""
    return ops.without_light(forest, ops.leaf_traits(forest.leaves) != LeafTrait.SLANTED, 1)


def are_slivers(traits: np.ndarray) -> np.ndarray:
    return traits & (LeafTrait.INTERIOR | LeafTrait.SOFT) == LeafTrait.SOFT


def keeping_shapes(ops: Operations, forest: Forest, merges: np.ndarray) -> np.ndarray:
    """`merges`, lowered so that as many regions are left as each drawing has shapes."""
    is_sliver = are_slivers(ops.leaf_traits(forest.leaves))
    slivers = [np.count_nonzero(part) for part in np.split(is_sliver, np.cumsum(forest.leaves.counts)[:-1])]
    return np.minimum(merges, slivers)
