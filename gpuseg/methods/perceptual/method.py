"""The default method: mutual nearest neighbours merge in parallel, under a cost like PSEG's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image.raster import Raster
from gpuseg.methods.memory import perceptual_bytes
from gpuseg.methods.method import Group
from gpuseg.methods.perceptual import drawings, second_pass
from gpuseg.methods.perceptual import tuning as tunings
from gpuseg.methods.perceptual.detail import LOOKED_AT, top_of
from gpuseg.methods.perceptual.plan import Plan, by_plan
from gpuseg.methods.perceptual.tuning import Tuning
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
    takes: ClassVar[tuple[str, ...]] = ("edges", "features")
    tuning: Tuning | None = None

    def __repr__(self) -> str:
        return f"Perceptual({self.tuning or ''})"

    def groups(self, batch: Batch) -> Iterator[Group]:
        return (Group(images, own, Planned(plan)) for images, own, plan in by_plan(batch, self.tuning))

    def bytes_needed(self, raster: Raster) -> int:
        return perceptual_bytes(raster) + second_pass.bytes_needed(raster)


def cues_of(ops: Operations, batch: Batch, tuning: Tuning) -> object:
    cues = ops.pixel_cues(batch, tuning.cues)
    if batch.rasters[0].edges is not None:
        ops.add_edges(cues, 0.0 if tuning.cost.strength_alone else 1.0, tunings.EDGE_WEIGHT)
    return cues


class Planned:
    """Builds and cuts the hierarchies of images that share a plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.subject = plan, plan.subject

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        plan = self._plan
        cues = cues_of(ops, batch, plan.tuning)
        graph = ops.perceptual_graph(cues, leaves or ops.basins(cues), plan.tuning.cost)
        del cues
        forest = second_pass.merged(ops, batch, graph, plan.network)
        del graph
        return (drawings.without_shreds(ops, forest) if plan.is_drawing else forest).without_small(min_size)

    def altitudes(self, forest: Forest) -> list[np.ndarray]:
        return [self._plan.tuning.cut.altitudes(costs, *top_of(costs)) for costs in forest.altitudes()]

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        highest = forest.top_heights(LOOKED_AT)
        limits = self._plan.tuning.cut.limits(highest, forest.merge_counts)
        is_open = highest > limits[:, None]
        # The device need only be asked about a cut that lies below all of these heights.
        merges = forest.merges_up_to(limits) if is_open[:, -1].any() else forest.merge_counts - is_open.sum(axis=1)
        return drawings.keeping_shapes(ops, forest, merges) if self._plan.is_drawing else merges
