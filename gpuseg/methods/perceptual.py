"""The default method: mutual nearest neighbours merge in parallel, under a cost like PSEG's."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.cuts import merges_up_to
from gpuseg.inputs import pixel_count
from gpuseg.raster import Raster

WEIGHTS = {"floor": 0.01, "texture": 1.4, "histogram": 3.5, "fine": 0.9, "contrast": 1.9}


@dataclass(frozen=True)
class Perceptual:
    """The default method."""

    name: ClassVar[str] = "perceptual"

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        cues = ops.pixel_cues(batch)
        graph = ops.perceptual_graph(cues, leaves or ops.basins(cues), WEIGHTS)
        del cues
        while graph.is_large():
            graph.merge_round()
        return graph.finish().without_small(min_size)

    def automatic_merges(self, ops: Operations, forest: Forest) -> np.ndarray:
        return np.array([merges_up_to(9e5, altitudes) for altitudes in forest.altitudes()])

    def bytes_needed(self, raster: Raster) -> int:
        return pixel_count(raster) * ((80 if len(raster.shape) == 3 else 160) + 18 * raster.shape[-1])
