"""Keeping a frontier small where exactness would not.

A flat background that crosses a block's edge stops all its neighbours at once, so nearly every leaf may be left for
the last block. Past a fixed size, such a block instead makes its cheapest merges as if it were the whole image.
"""

import dataclasses

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gpuseg.backends.constants.seams import SPLIT, WIDE_AREA
from gpuseg.backends.seams import Advance
from gpuseg.methods.perceptual.detail import CutRule, automatic_merges
from gpuseg.tiling.frontier import NO_RANK, Frontier
from gpuseg.tiling.joining import contracted
from gpuseg.tiling.joins import components
from gpuseg.tiling.sizes import taken_for_size

TRUSTED_AREA = 4096  # from which the part of a split leaf is taken to be like the whole of it


def released(part: Frontier) -> Frontier:
    """With every region awake from the first round."""
    return dataclasses.replace(part, rounds=np.zeros_like(part.rounds), ranks=np.full_like(part.ranks, NO_RANK))


def cheapest(part: Frontier, advance: Advance, count: int, rule: CutRule, min_size: int) -> Advance:
    """The first of its merges, which leave about `count` regions, or else those of the automatic cut.

    Split leaves stay apart, and small ones alone.
    """
    regions, is_split = len(part.names), part.rounds == SPLIT
    order = np.lexsort([advance.witnesses, advance.stages, advance.heights])
    order = order[: automatic_merges(rule, advance.heights[order])]
    is_doubtful = is_split & (part.sums[:, WIDE_AREA] < max(TRUSTED_AREA, min_size))
    order = order[~is_doubtful[part.ends[advance.witnesses[order]]].any(axis=1)][: regions - count]
    # With all split leaves tied to one root, a spanning tree drops the last merge on each path between two.
    ties = np.column_stack([np.flatnonzero(is_split), np.full(np.count_nonzero(is_split), regions)])
    ends = np.concatenate([ties, part.ends[advance.witnesses[order]]])
    ranks = sparse.coo_array((np.arange(len(ends)) + 1.0, ends.T.astype(np.int32)), shape=(regions + 1,) * 2)
    taken = order[np.sort(csgraph.minimum_spanning_tree(ranks).data).astype(int)[len(ties) :] - 1 - len(ties)]
    rows, stages, heights = advance.witnesses[taken], advance.stages[taken], advance.heights[taken]
    # The merges that are left out no longer count towards the regions' areas.
    is_small = taken_for_size(part.ends[rows], part.sums[:, WIDE_AREA], min_size, np.zeros(len(rows), bool))
    return Advance(advance.left, advance.stopped, rows, stages, heights, is_small.astype(np.float32))


def merged(part: Frontier, advance: Advance) -> Frontier:
    """After these merges. A split leaf keeps its name and its altitude of 0, which its other pieces have too."""
    ends, split = part.ends[advance.witnesses], np.flatnonzero(part.rounds == SPLIT)
    numbers, kept = components(len(part.names), *ends.T)
    kept[numbers[split]] = split
    altitudes, successors = part.altitudes.copy(), kept[numbers]
    np.maximum.at(altitudes, successors[ends[:, 0]], advance.heights)
    altitudes[split] = 0
    return contracted(dataclasses.replace(released(part), altitudes=altitudes), [part.sums], successors, np.sort(kept))
