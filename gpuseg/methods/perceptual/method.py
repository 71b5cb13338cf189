"""The default method: mutual nearest neighbours merge in parallel, under a cost like PSEG's."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image.raster import Raster
from gpuseg.methods.memory import perceptual_bytes
from gpuseg.methods.perceptual import drawings, top
from gpuseg.methods.perceptual.detail import LOOKED_AT, top_of
from gpuseg.methods.perceptual.tuning import EDGE_WEIGHT, Tuning, tuning_for
from gpuseg.methods.selection import DEFAULT_SIGMA


@dataclass(frozen=True)
class Perceptual:
    """The default method. From basins of the gradient, regions that are each other's cheapest neighbour merge.

    A merge costs difference · size^p · (1 + strength)^r / length^q. The difference is between the two regions'
    histograms of colour and texture, and the strength is the mean local contrast along their boundary. A merge's
    altitude is the larger of its cost and its children's, on the scale of the image's subject.

    A photo's last 100 merges are then made again, with costs that a small network corrects. It was fitted on
    BSDS500's training photos. Given `features`, their likeness corrects the costs instead.

    Parameters
    ----------
    tuning : Tuning, optional
        Other weights and another cut, for every kind of image, as `benchmarks/fit.py` tries them. The network,
        which suits only the usual weights, is then left out.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> gpuseg.segment(np.array([[0, 0, 9, 9]]), method=gpuseg.Perceptual())
    array([[1, 1, 2, 2]], dtype=int32)
    """

    name: ClassVar[str] = "perceptual"
    has_levels: ClassVar[bool] = False
    sigma: ClassVar[float] = DEFAULT_SIGMA
    takes: ClassVar[tuple[str, ...]] = ("subject", "edges", "features")
    tuning: Tuning | None = None

    def __repr__(self) -> str:
        return f"Perceptual({self.tuning or ''})"

    def tuning_for(self, batch: Batch) -> Tuning:
        usual = tuning_for(batch.subject, batch.rasters[0].colorspace, batch.is_volume)
        return self.tuning or top.adapted(usual, batch)

    def cues(self, ops: Operations, batch: Batch) -> object:
        tuning = self.tuning_for(batch)
        cues = ops.pixel_cues(batch, tuning.cues)
        if batch.rasters[0].edges is not None:
            ops.add_edges(cues, 0.0 if tuning.cost.strength_alone else 1.0, EDGE_WEIGHT)
        return cues

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        cues = self.cues(ops, batch)
        graph = ops.perceptual_graph(cues, leaves or ops.basins(cues), self.tuning_for(batch).cost)
        del cues
        forest = top.merged(ops, batch, graph, None if self.tuning else top.fitted_for(batch))
        del graph
        return drawings.without_shreds(ops, batch, forest).without_small(min_size)

    def altitudes(self, forest: Forest) -> list[np.ndarray]:
        rule = self.tuning_for(forest.leaves.batch).cut
        return [rule.altitudes(costs, *top_of(costs)) for costs in forest.altitudes()]

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        highest = forest.top_heights(LOOKED_AT)
        limits = self.tuning_for(batch).cut.limits(highest, forest.merge_counts)
        is_open = highest > limits[:, None]
        # The device need only be asked about a cut that lies below all of these heights.
        merges = forest.merges_up_to(limits) if is_open[:, -1].any() else forest.merge_counts - is_open.sum(axis=1)
        return drawings.keeping_shapes(ops, batch, forest, merges)

    def bytes_needed(self, raster: Raster) -> int:
        return perceptual_bytes(raster) + top.bytes_needed(raster)
