"""Drawings of flat shapes, whose leaves under the default method are already their regions."""

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations

CRISP_SHARE = 0.95  # of the pixels, from which an image is a drawing
FEW_LINES = 12  # up to this many leaves that are not solid are straight lines; more are shreds


def _examine(ops: Operations, batch: Batch, forest: Forest) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image: whether it is a drawing, whether it has soft steps, and its shreds."""
    used, crisp, soft = ops.count_crisp(batch).T
    is_drawing, shreds = crisp >= CRISP_SHARE * used, np.zeros_like(used)
    if is_drawing.any():
        solid = ops.count_solid(forest.leaves)
        thin = forest.leaves.counts - solid
        shreds = np.where(is_drawing & (thin > FEW_LINES) & (solid > 0), thin, 0)
    return is_drawing, soft > 0, shreds


def without_shreds(ops: Operations, batch: Batch, forest: Forest) -> Forest:
    """A slanted line of one pixel falls apart by 4 neighbours. Its pieces join the shapes beside them."""
    _, has_soft, shreds = _examine(ops, batch, forest)
    shredded = (shreds > 0) & ~has_soft
    return ops.without_shreds(forest, shredded) if shredded.any() else forest


def keeping_shapes(ops: Operations, batch: Batch, forest: Forest, merges: np.ndarray) -> np.ndarray:
    """`merges`, lowered for a drawing so that as many regions as it has shapes are left."""
    is_drawing, _, shreds = _examine(ops, batch, forest)
    return np.where(is_drawing, np.minimum(merges, shreds), merges)
