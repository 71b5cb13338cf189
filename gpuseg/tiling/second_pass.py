"""A photo's second pass, as methods/perceptual/second_pass.py makes it for a whole image.

The first pass is cut below its last merges. The tiles are read once more, for the sums of that cut's few regions and
of the boundaries between them, and the host merges those again.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from gpuseg.backends.constants.regions import sums_per_region
from gpuseg.backends.host import merged_again
from gpuseg.backends.seams import TopCut
from gpuseg.image.windows import Window, extent, within
from gpuseg.io.source import Source
from gpuseg.methods.perceptual.second_pass import TOP_MERGES
from gpuseg.tiling import joining, windows
from gpuseg.tiling.hierarchy import TiledHierarchy
from gpuseg.tiling.joins import ALWAYS, Joins, least_linked, renamed
from gpuseg.tiling.labels import Painted
from gpuseg.tiling.merging import Merging
from gpuseg.tiling.records import Record
from gpuseg.tiling.scratch import KINDS, Scratch
from gpuseg.tiling.workers import Workers

FIRST_STAGE = 2**30  # of the new joins, which count on from here in their order


class _Split(NamedTuple):
    """What a tile's joins tell, once those below the cut are put aside."""

    mends: Joins  # between the pieces of one leaf
    upper: Joins
    highest_below: np.float32


def second_pass(
    first: TiledHierarchy, merging: Merging, source: Source, network: np.ndarray, work: Workers, nbytes: int
) -> Scratch:
    """The same scratch folder, showing the joins of both passes in place of the `first`'s."""
    tiles, limit = range(len(merging.grid)), first.limit_leaving(TOP_MERGES, work)
    second = dataclasses.replace(merging.scratch, edition="second-")
    splits = list(work.map("splitting", functools.partial(_copy_lower, merging.scratch, second, limit), tiles))
    if not len((upper := Joins.together([split.upper for split in splits])).heights):
        return second
    upper, painted = upper.in_order(), first.painted(limit, work).painted

    # Only the regions that merge get a row each. A mask may leave millions of others, which share the last.
    labels, joined = np.unique(_labels_at(painted, np.append(upper.firsts, upper.seconds)), return_inverse=True)
    measure = functools.partial(_measure, merging, source, painted, labels)
    sums, pairs = np.zeros((len(labels) + 1, sums_per_region(merging.pixel.shape[-1])), np.int64), []
    for own_sums, own_pairs in work.map("summing", measure, tiles, nbytes):
        sums[: len(own_sums)] += own_sums
        pairs.append(own_pairs)
    ends, pieces, measures = np.split(np.concatenate(pairs), 3, axis=1)
    mends = Joins.together([split.mends for split in splits])
    witnesses = renamed(pieces, *least_linked(np.stack([mends.firsts, mends.seconds])))  # a leaf's first piece names it
    edges = joining.fused(joining.ordered(ends), joining.ordered(witnesses), measures)

    cut = TopCut(sums[sums.any(axis=1)], edges["ends"], edges["measures"], joined.reshape(2, -1).T, upper.heights)
    chosen, heights = merged_again(merging.pixel, cut, merging.plan.tuning.cost, network)
    heights += max(split.highest_below for split in splits)
    joins = Joins(heights, FIRST_STAGE + np.arange(len(chosen), dtype=np.int32), *edges["witnesses"][chosen].T)
    kind = "candidates" if merging.min_size > 1 else "joins"
    joins.write_by_tile(merging.grid, functools.partial(second.joins, part="upper", kind=kind))
    return second


def _copy_lower(first: Scratch, second: Scratch, limit: tuple[float, ...], tile: int) -> _Split:
    lower, upper = [], []
    for kind in KINDS:
        if stored := first.every(kind, tile):
            joins = Joins.read(stored)
            is_lower = joins.come_before(limit)
            lower.append(joins.chosen(is_lower))
            upper.append(joins.chosen(~is_lower))
            lower[-1].write(second.joins(tile, "lower", kind))
    kept = Joins.together(lower)
    return _Split(kept.chosen(kept.heights == ALWAYS), Joins.together(upper), kept.heights.max(initial=0))


def _labels_at(painted: Painted, positions: np.ndarray) -> np.ndarray:
    grid, labels = painted.grid, np.empty(len(positions), np.int32)
    (y, x), homes = np.unravel_index(positions, grid.shape), grid.tiles_at(positions)
    for tile in np.unique(homes).tolist():
        is_here = homes == tile
        labels[is_here] = painted[grid.window(tile)][y[is_here] % grid.size, x[is_here] % grid.size]
    return labels


def _measure(
    merging: Merging, source: Source, painted: Painted, labels: np.ndarray, tile: int
) -> tuple[np.ndarray, np.ndarray]:
    """A tile's sums for each of the `labels` and then for all others, as far as it holds any.

    With them comes a row for each pair of pixels between two regions: those two, the names of the two pieces of
    leaves, a length of 1 and the strength.
    """
    grid, own = merging.grid, merging.grid.window(tile)
    raster, window = windows.read_tile(source, grid, tile)
    # With the next row and column, since a pair of pixels belongs to the tile of its first.
    reach = tuple(slice(span.start, wide.stop) for span, wide in zip(own, grid.widened(own, 1), strict=True))
    regions, inside = painted[reach], np.zeros(extent(window), np.int32)
    numbers = np.full(labels[-1] + 2, len(labels) + 1, np.int32)
    numbers[0], numbers[labels] = 0, np.arange(len(labels)) + 1
    regions = numbers.take(regions, mode="clip")
    inside[within(own, window)] = regions[within(own, reach)]
    with merging.cues(raster) as (ops, cues):
        sums, strength = ops.region_sums(cues, inside, windows.origin_of(window))

    names, strength, rows = _leaf_names(merging, reach), strength[within(reach, window)], []
    height, width = extent(own)
    for down, across in ((1, 0), (0, 1)):
        beside = regions[down : height + down, across : width + across]
        here = regions[: beside.shape[0], : beside.shape[1]]
        y, x = np.nonzero((here != beside) & (here > 0) & (beside > 0))
        pair = np.column_stack([y, y + down]), np.column_stack([x, x + across])
        rows.append(np.column_stack([regions[pair] - 1, names[pair], np.ones_like(y), strength[pair].max(axis=1)]))
    return sums, np.concatenate(rows)


def _leaf_names(merging: Merging, window: Window) -> np.ndarray:
    """For each pixel, the name of its leaf's piece in its own tile."""
    found = np.empty(extent(window), np.int64)
    for tile in merging.grid.tiles_in(window):
        own = merging.grid.window(tile)
        labels, names = Record(merging.scratch.leaves(tile)).read("labels", "names").values()
        found[within(own, window)] = np.append(-1, names)[labels.reshape(extent(own))[within(window, own)]]
    return found
