"""Working on a reduced image, and giving results at the full size."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.backends.shrinking import Steps
from gpuseg.image import arrays, validation
from gpuseg.image.placement import Spacing
from gpuseg.image.raster import Raster, changed

MOST_SHRINK = 64


def steps_for(raster: Raster, shrink: int) -> Steps:
    """An axis that is coarser than the finest is reduced less."""
    z, y, x = (max(round(shrink * sharp), 1) for sharp in validation.inverse_spacing_of(raster))
    return z if len(raster.shape) == 4 else 1, y, x


def has_gaps(raster: Raster) -> bool:
    return raster.mask is not None and not arrays.is_all_true(raster.mask)


def shrunk(ops: Operations, batch: Batch, steps: Steps) -> list[Raster]:
    """A thin line in a map of boundaries must not fade, so there a cell takes its greatest value."""
    first, nothing = batch.rasters[0], [None] * len(batch.rasters)
    pixels = ops.shrunk(batch, "pixels", steps, first.colorspace == "edges")
    edges = nothing if first.edges is None else ops.shrunk(batch, "edges", steps, True)
    masks = ops.shrunk(batch, "mask", steps, True) if has_gaps(first) else nothing
    spacing = Spacing([size * step for size, step in zip(first.spacing, steps[-len(first.spacing) :], strict=True)])
    return [
        changed(raster, pixels=own, edges=edge, mask=mask, markers=None, spacing=spacing, georeference=place)
        for raster, own, edge, mask in zip(batch.rasters, pixels, edges, masks, strict=True)
        for place in [raster.georeference and raster.georeference.moved(0, 0, steps[1:])]
    ]


@dataclass(frozen=True)
class Enlarging:
    """Brings the results for a `small` batch to the `full` one."""

    ops: Operations
    full: Batch
    small: Batch
    steps: Steps

    @property
    def cell_pixels(self) -> int:
        return math.prod(self.steps)

    def with_ranks(self, forest: Forest) -> tuple[Forest, Callable[[], np.ndarray]]:
        gains = np.empty((len(self.small.rasters), self.small.rasters[0].shape[-1]))
        for row, scaling in zip(gains, self.small.scalings, strict=True):
            row[:] = scaling.regions.gain
        return self.ops.enlarged(forest, self.full, self.steps, gains)

    def forest(self, forest: Forest) -> Forest:
        return self.with_ranks(forest)[0]

    def regions(self, regions: Partition) -> Partition:
        return self.forest(self.ops.forest_of(regions)).leaves

    def without_small(self, forest: Forest, min_size: int) -> Forest:
        """The small forest, judged by the areas that its leaves will have."""
        if min_size <= 1:
            return forest
        larger, ranks = self.with_ranks(forest)
        areas = np.concatenate(larger.region_areas(0 * forest.merge_counts))
        return self.ops.without_light(forest, areas[ranks()], min(min_size, 2**30))
