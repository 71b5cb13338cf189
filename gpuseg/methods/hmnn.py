"""Hierarchical mutual nearest neighbours (Abdullah, Tischer, Wijewickrema and Paplinski)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image.options import whole_number
from gpuseg.image.raster import Raster
from gpuseg.methods.memory import hmnn_bytes
from gpuseg.methods.method import SameForAll
from gpuseg.methods.selection import DEFAULT_SIGMA, merges_of_best_level


@dataclass(frozen=True)
class HMNN(SameForAll):
    """Hierarchical mutual nearest neighbours. A merge's altitude is its level: 1, 2, ...

    Each level joins the neighbouring segments whose median colours are among each other's nearest, by CIEDE2000.
    It has no fitted constant. The automatic cut is the level of highest Si·Se, which in an image of over 1,024 pixels
    is measured on fixed samples of them.

    Parameters
    ----------
    k : int, default 3
        Two pixels share a leaf if each is among the other's `k` nearest of its 8 (or 26) neighbours.
    region_k : int, default 1
        The same for segments at the higher levels. Larger values give fewer levels.

    See Also
    --------
    gpuseg.hierarchy : Keeps every level; ``tree.cut(threshold=3)`` is the third.

    References
    ----------
    .. [1] Abdullah, Tischer, Wijewickrema and Paplinski, "Hierarchical Mutual Nearest Neighbour Image Segmentation",
           Algorithms 1 and 2.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> gpuseg.segment(np.array([[0, 0, 9, 9]]), method=gpuseg.HMNN(k=1), n_segments=2)
    array([[1, 1, 2, 2]], dtype=int32)
    """

    name: ClassVar[str] = "hmnn"
    has_levels: ClassVar[bool] = True
    takes: ClassVar[tuple[str, ...]] = ()
    sigma: ClassVar[float] = DEFAULT_SIGMA
    k: int = 3
    region_k: int = 1

    def __post_init__(self) -> None:
        whole_number("k", self.k, 1, 26)
        whole_number("region_k", self.region_k, 1, 64)

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        colours = ops.colours(batch)
        graph = ops.segment_graph(colours, leaves or ops.natural_segments(batch, colours, self.k))
        del colours
        while graph.has_edges():
            graph.measure_distances()
            accepts = graph.kth_nearest(self.region_k)
            reaches = graph.kth_nearest(self.region_k, ignoring=accepts)
            graph.merge_partners(accepts, reaches)
        return graph.finish().without_small(min_size)

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        return merges_of_best_level(ops, forest)

    def bytes_needed(self, raster: Raster) -> int:
        return hmnn_bytes(raster)
