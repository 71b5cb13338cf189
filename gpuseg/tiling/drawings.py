"""What methods/perceptual/drawings.py does for a whole image. It holds all the joins, which are usually few."""

import dataclasses
import functools

import numpy as np

from gpuseg.backends.constants.values import LeafTrait
from gpuseg.image.windows import within
from gpuseg.io.source import Source
from gpuseg.methods.perceptual.drawings import are_slivers
from gpuseg.tiling import windows
from gpuseg.tiling.joins import ALWAYS, Joins, components, firsts_of
from gpuseg.tiling.merging import Merging
from gpuseg.tiling.records import Record
from gpuseg.tiling.scratch import KINDS, Scratch
from gpuseg.tiling.sizes import taken_for_size
from gpuseg.tiling.workers import Workers


def settle(merging: Merging, source: Source, work: Workers, nbytes: int) -> tuple[int, Scratch]:
    """The number of shapes, and joins of which every cut applies those that shreds and then `min_size` take."""
    scratch, tiles = merging.scratch, range(len(merging.grid))
    leaves = np.hstack(list(work.map("tracing", functools.partial(_leaves_of, merging, source), tiles, nbytes)))
    names, areas, traits = leaves[:, np.argsort(leaves[0])]
    joins = Joins.read([part for tile in tiles for kind in KINDS for part in scratch.every(kind, tile)])
    joins = joins.chosen(joins.firsts != joins.seconds).in_order()
    ends, taken = np.searchsorted(names, np.column_stack([joins.firsts, joins.seconds])), joins.heights == ALWAYS

    owners, joined_traits = _joined(traits, ends[taken])
    taken = taken_for_size(ends, (joined_traits != LeafTrait.SLANTED)[owners], 1, taken)
    taken = taken_for_size(ends, areas, merging.min_size, taken)
    joins.heights[taken] = ALWAYS

    drawn = dataclasses.replace(scratch, edition="drawn-")
    path_of = functools.partial(drawn.joins, part=0)
    for tile in tiles:  # some have no joins
        joins.chosen(np.empty(0, int)).write(path_of(tile))
    joins.write_by_tile(merging.grid, path_of)
    is_sliver = are_slivers(_joined(traits, ends[taken])[1])
    return int(np.count_nonzero(~is_sliver)), drawn


def _leaves_of(merging: Merging, source: Source, tile: int) -> np.ndarray:
    """Rows of their names, areas and traits. Traits need the margin, lest the tile's edge seem a shape's."""
    labels, names = Record(merging.scratch.leaves(tile)).read("labels", "names").values()
    raster, window = windows.read_tile(source, merging.grid, tile)
    with merging.cues(raster) as (ops, cues):
        basins = ops.basins(cues)
        traits, wide = ops.leaf_traits(basins), basins.paint()[0]
    holders = wide[within(merging.grid.window(tile), window)].flat[firsts_of(labels)] - 1
    return np.stack([names, np.bincount(labels.ravel())[1:], traits[holders]])


def _joined(traits: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each leaf's region under these joins, and each region's traits."""
    owners, firsts = components(len(traits), *ends.T)
    np.bitwise_or.at(of_regions := np.zeros(len(firsts), traits.dtype), owners, traits)
    return owners, of_regions
