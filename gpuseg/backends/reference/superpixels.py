"""Even superpixels: their leaves, and their rounds of merging."""

import numpy as np

from gpuseg.backends.constants.cues import CUE_STEPS
from gpuseg.backends.constants.superpixels import (
    CELL_SIDE,
    COST_CLASSES,
    MOMENTS,
    OFF_GRID_STRETCH,
    EvenWeights,
    geometry,
)
from gpuseg.backends.reference.batch import Batch
from gpuseg.backends.reference.cues import Cues
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.maths import rough_log2
from gpuseg.backends.reference.partition import Edges, Partition
from gpuseg.backends.reference.regions import rough_exp2


def cells(cues: Cues, depth: float, split: np.ndarray) -> Partition:
    batch = cues.batch
    bowls = sum(np.square(2 * (at % CELL_SIDE) - (CELL_SIDE - 1)) for at in np.indices(batch.shape, sparse=True))
    relief = np.where(batch.valid, cues.gradient + np.float32(depth) * np.asarray(bowls, np.float32), np.inf)
    lowest, chosen = np.full(batch.shape, np.inf, np.float32), batch.indices.copy()
    for _, own, theirs in batch.neighbours(later_too=True):
        lower = batch.valid[own] & (relief[theirs] < lowest[own]) & (not split[0])
        lowest[own] = np.where(lower, relief[theirs], lowest[own])
        chosen[own] = np.where(lower, batch.indices[theirs], chosen[own])
    return Partition.linked(batch, [(batch.indices.ravel(), chosen.ravel())])


def _costs(batch: Batch, sums: np.ndarray, edges: Edges, weights: EvenWeights) -> np.ndarray:
    """Binary logarithms: whole classes, and a fraction of one that shuffles them."""
    a, b = (sums[end].astype(np.float32).T for end in (edges.a, edges.b))
    means = np.stack([a * (1 / a[0]), b * (1 / b[0])])
    gaps = means[0] - means[1]
    *steps, area_to_square = geometry(batch.inverse_spacing, batch.is_volume)
    along_z, along_y, along_x = (np.square(step * gap) for step, gap in zip(steps, gaps[1:MOMENTS], strict=True))
    centres = (np.array(steps, np.float32)[:, None] * means[:, 1:MOMENTS]).astype(np.int32)
    differing = np.bitwise_or.reduce(centres[0] ^ centres[1]).astype(np.float32)
    grid_line = (differing.view(np.int32) & 0x7F800000).view(np.float32)  # the highest bit
    bands = np.square(gaps[MOMENTS:])
    first, others = (bands[0], bands[1] + bands[2]) if batch.is_colour else (bands.max(axis=0), 0)
    difference = weights.floor + weights.lightness * first + weights.chroma * others
    length, strength = edges.sums.astype(np.float32).T

    joint = rough_log2(a[0] + b[0])
    smaller = rough_log2(a[0] * b[0]) - joint
    edge = rough_exp2(weights.strength_power * rough_log2(1 + strength / (CUE_STEPS * length)))
    per_square = rough_exp2(-area_to_square * joint)
    stretch = (along_z + along_y + along_x) * per_square
    stretch[np.square(grid_line) * per_square > 0.75] *= OFF_GRID_STRETCH
    unlike = rough_log2(difference * edge + weights.shape * stretch)
    size = weights.smaller_power * smaller + weights.joint_power * joint
    classes = np.floor(COST_CLASSES * np.maximum((unlike + size) - weights.length_power * rough_log2(length), 0))

    mixed = edges.a.astype(np.uint32) * np.uint32(0x9E3779B1) + edges.b.astype(np.uint32)
    shuffle = ((mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B) >> 20).astype(np.float32) * 2**-12
    return (classes + shuffle) / COST_CLASSES


def merge_evenly(cues: Cues, leaves: Partition, weights: EvenWeights) -> Forest:
    planes = None, *np.indices(cues.batch.shape), *cues.places[2:]
    sums = np.stack([leaves.totals(plane) for plane in planes], axis=1).astype(np.int64)
    edges, altitudes = Edges.between(leaves, cues=[cues.strength]), np.zeros(leaves.count, np.float32)
    witnesses, heights = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    while len(edges):
        a, b, costs = edges.a, edges.b, _costs(cues.batch, sums, edges, weights)
        cheapest, ranks = np.full(leaves.count, 2**63 - 1), costs.view(np.int32).astype(np.int64) << 32
        np.minimum.at(cheapest, a, ranks | b)
        np.minimum.at(cheapest, b, ranks | a)
        mutual = np.flatnonzero((cheapest[a] == ranks | b) & (cheapest[b] == ranks | a))
        mutual = mutual[np.argsort(edges.witness[mutual])]
        kept, gone, names = a[mutual], b[mutual], np.arange(leaves.count)
        altitudes[kept] = np.maximum(costs[mutual], np.maximum(altitudes[kept], altitudes[gone]))
        sums[kept] += sums[gone]
        witnesses.append(edges.witness[mutual])
        heights.append(altitudes[kept])
        names[gone] = kept
        edges = edges.renamed(names)
    order = np.argsort(all_heights := np.concatenate(heights), kind="stable")
    return Forest.witnessed(leaves, np.concatenate(witnesses)[order], all_heights[order])
