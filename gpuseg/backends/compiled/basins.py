"""The default method's leaves."""

import numpy as np

from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.cues import Cues
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.layout import direction_set
from gpuseg.backends.compiled.partition import Partition, link_pixels
from gpuseg.backends.constants.pixels import with_opposites
from gpuseg.backends.constants.values import LONE
from gpuseg.backends.runtime.launcher import Buffer


def add_edges(cues: Cues, kept: float, weight: float) -> None:
    batch = cues.batch
    levels = batch.planes("u16")
    batch.on_tiles("read_edges", batch.expose([raster.edges for raster in batch.rasters]), levels)
    batch.on_tiles("add_edges", levels, kept, weight, cues.gradient, cues.strength, batch.crisp)


def downhill_choices(cues: Cues) -> Buffer:
    batch, choices = cues.batch, cues.batch.planes("u32")
    batch.on_tiles("choose_downhill", cues.gradient, batch.crisp, choices)
    return choices


def basins(cues: Cues) -> Partition:
    return link_pixels(cues.batch, downhill_choices(cues))


def crisp_pixels(batch: Batch) -> np.ndarray:
    return (batch.runtime.download(batch.crisp) % LONE > 0).reshape(batch.shapes[0])


def leaf_traits(leaves: Partition) -> np.ndarray:
    batch, runtime = leaves.batch, leaves.batch.runtime
    traits = runtime.filled("int", leaves.total)
    directions = direction_set(with_opposites(batch.earlier(diagonals=True)))
    batch.on_tiles("find_leaf_traits", leaves.labels, batch.levels, batch.crisp, directions, traits)
    return runtime.download(traits)


def without_light(forest: Forest, weights: np.ndarray, least: int) -> Forest:
    return forest.without_light(forest.runtime.upload("int", weights), least)
