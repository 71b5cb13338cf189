"""The default method's leaves."""

import numpy as np
from scipy import ndimage

from gpuseg.backends.constants.cues import CUE_STEPS
from gpuseg.backends.constants.values import EDGE_HEIGHT, LEAST_EDGE, LeafTrait
from gpuseg.backends.reference.batch import Batch
from gpuseg.backends.reference.cues import Cues
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.partition import Partition
from gpuseg.image.levels import canonical


def add_edges(cues: Cues, kept: float, weight: float) -> None:
    batch = cues.batch
    levels = blurred = np.rint(canonical(batch.raster.edges.reshape(batch.shape), batch.valid).clip(0, 65535))
    for axis in range(3):  # so that a thick ridge drains to its sides
        blurred = ndimage.correlate1d(blurred, [1, 2, 1], axis, mode="nearest")
    cues.gradient = kept * cues.gradient + EDGE_HEIGHT * (blurred.astype(np.float32) / (64 * 65535))
    probability = levels.astype(np.float32) / 65535
    added = (CUE_STEPS * np.float32(weight)) * probability
    cues.strength = (kept * cues.strength.astype(np.float32) + added + 0.5).astype(np.int32)
    for flags in (batch.likeness.crisp, batch.likeness.lone):
        flags &= probability <= LEAST_EDGE


def basins(cues: Cues) -> Partition:
    return Partition.linked(cues.batch, downhill_links(cues))


def downhill_links(cues: Cues) -> list[tuple[np.ndarray, np.ndarray]]:
    """Equal crisp neighbours are linked. Any other pixel links to its neighbour of lowest gradient.

    For a crisp pixel that must be an equal one, and for a lone pixel one that is not crisp.
    """
    batch = cues.batch
    usable, equal, crisp, lone = batch.likeness
    links, on_plateau = [], np.zeros(batch.shape, bool)
    lowest, downhill = np.full(batch.shape, np.inf, np.float32), batch.indices.copy()
    for face, (_, own, theirs) in enumerate(batch.neighbours(later_too=True)):
        plateau = equal[face][own] & crisp[own] & crisp[theirs]
        links.append((batch.indices[own][plateau], batch.indices[theirs][plateau]))
        on_plateau[own] |= plateau
        is_open = usable[face][own] & (equal[face][own] | ~crisp[own]) & ~(lone[own] & crisp[theirs])
        lower = is_open & (cues.gradient[theirs] < lowest[own])
        lowest[own] = np.where(lower, cues.gradient[theirs], lowest[own])
        downhill[own] = np.where(lower, batch.indices[theirs], downhill[own])
    return [*links, (batch.indices[~on_plateau], downhill[~on_plateau])]


def crisp_pixels(batch: Batch) -> np.ndarray:
    return (batch.likeness.crisp & batch.valid).reshape(batch.raster.shape[:-1])


def leaf_traits(leaves: Partition) -> np.ndarray:
    batch, (_, equal, crisp, lone) = leaves.batch, leaves.batch.likeness
    hard = crisp | lone
    solid, interior = crisp & ((equal | equal[::-1]).sum(axis=0) > 2), hard.copy()
    soft, slanted = ~hard, np.zeros(batch.shape, bool)
    for _, own, theirs in batch.neighbours(diagonals=True, later_too=True):
        is_used, is_equal = batch.valid[theirs], (batch.levels[:, *own] == batch.levels[:, *theirs]).all(axis=0)
        interior[own] &= is_equal | ~is_used
        soft[own] |= is_used & ~hard[theirs]
        slanted[own] |= is_used & is_equal & (leaves.labels[own] != leaves.labels[theirs])
    holders = {
        LeafTrait.SOLID: solid,
        LeafTrait.SOFT: soft,
        LeafTrait.SLANTED: slanted & hard & ~solid,
        LeafTrait.INTERIOR: interior,
    }
    return np.sum([trait * (leaves.totals(pixels) > 0) for trait, pixels in holders.items()], axis=0)


def without_light(forest: Forest, weights: np.ndarray, least: int) -> Forest:
    return forest.without_light(weights, least)
