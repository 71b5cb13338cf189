"""The default method: mutual nearest neighbours merge in parallel, under a cost like PSEG's."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.inputs import pixel_count
from gpuseg.methods import detail, drawings
from gpuseg.raster import Raster

# Fitted to BSDS500's training split by benchmarks/fit.py. docs/methods.md has the formulas.
WEIGHTS = {
    # A pixel's boundary strength.
    "gradient": 0.401,
    "fine_contrast": 11.0,
    "coarse_contrast": 2.78,
    "texture_edge": 15.4,
    "chroma_contrast": 9.2,
    # Two regions' difference.
    "floor": 0.299,
    "lightness": 2.45,
    "chroma": 6.0,
    "lightness_texture": 8.0,
    "chroma_texture": 9.95,
    "energy": 1.5,
    "orientation": 9.4,
    # Their sizes and their boundary.
    "speck": 60.7,
    "frame": 0.523,
    "size_power": 0.824,
    "length_power": 0.634,
    "strength_power": 4.53,
}
# The rim of a cell is not a texture, and texture within slices says little about a volume.
WITHOUT_COLOUR = {"floor": 2.0, "orientation": 3.0}
IN_VOLUMES = {"floor": 8.0} | dict.fromkeys(
    ("texture_edge", "lightness_texture", "chroma_texture", "energy", "orientation", "frame"), 0.0
)


@dataclass(frozen=True)
class Perceptual:
    """The default method. From basins of the gradient, regions that are each other's cheapest neighbour merge.

    A merge costs difference · size^p · (1 + strength)^r / length^q. The difference is between the two regions'
    histograms of colour and texture, and the strength is the mean local contrast along their boundary. A merge's
    altitude is the larger of its cost and its children's, on a scale that partly adapts to the image.
    """

    name: ClassVar[str] = "perceptual"

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        weights = WEIGHTS | ({} if batch.is_colour else WITHOUT_COLOUR) | (IN_VOLUMES if batch.is_volume else {})
        cues = ops.pixel_cues(batch, weights)
        graph = ops.perceptual_graph(cues, leaves or ops.basins(cues), weights)
        del cues
        while graph.is_large():
            graph.merge_round()
        forest = graph.finish() if leaves else drawings.without_shreds(ops, batch, graph.finish())
        return forest.without_small(min_size)

    def altitudes(self, forest: Forest) -> list[np.ndarray]:
        return [detail.rescaled(costs) for costs in forest.altitudes()]

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        merges = np.array([detail.merges_to_apply(costs, batch.is_volume) for costs in forest.altitudes()])
        if batch.rasters[0].leaves is not None:
            return merges
        return drawings.keeping_shapes(ops, batch, forest, merges)

    def bytes_needed(self, raster: Raster) -> int:
        return pixel_count(raster) * ((80 if len(raster.shape) == 3 else 160) + 18 * raster.shape[-1])
