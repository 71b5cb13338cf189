"""Perceptual grouping by Si·Se (Martínez-Usó, Pla and García-Sevilla)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuseg.backends.constants.goodness import band_groups
from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image import limits
from gpuseg.image.options import positive_number, whole_number
from gpuseg.image.raster import Raster
from gpuseg.image.validation import pixel_count
from gpuseg.methods.method import Builder, Group
from gpuseg.methods.perceptual.method import Perceptual
from gpuseg.methods.selection import DEFAULT_SIGMA, merges_leaving, merges_of_best_partition

SPECK = 1 / 3  # a region is a speck under this share of the mean size of those that pseg starts from


@dataclass(frozen=True)
class PSEG:
    """Merges the two least dissimilar regions, one pair at a time, and cuts where F = Si·Se is highest.

    The dissimilarity is D = (μa - μb)ᵀ (Ca⁻¹ + Cb⁻¹) (μa - μb) · (1 + δ), where μ is a region's mean, C its
    covariance, and δ the mean squared gradient along the boundary. A merge's altitude is the largest D so far.

    Parameters
    ----------
    sigma : float, default 20
        The spread that Si·Se allows a region, in grey levels of 255. Smaller values give more regions.
    start_regions : int, default 256
        It starts from up to this many regions of the default method, and one more for each further piece of a
        mask. Specks, of under a third of such a region's mean size, join a neighbour first, unless that method's
        automatic cut keeps them apart. With ``leaves=`` it starts from those instead.

    See Also
    --------
    gpuseg.goodness, gpuseg.goodness_curve : Si·Se of any labels, and of any hierarchy.

    Notes
    -----
    More than 16 bands are dealt in turn into groups of at most 16, and C is 0 between the groups. So every band
    counts, and the time grows only in step with their number.

    References
    ----------
    .. [1] Martínez-Usó, Pla and García-Sevilla, "Unsupervised colour image segmentation by low-level perceptual
           grouping", Pattern Analysis and Applications, 2011, Algorithm 1.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> image = np.array([[0, 90, 99]], np.uint8).repeat(3, axis=1)
    >>> gpuseg.segment(image, method="pseg")
    array([[1, 1, 1, 2, 2, 2, 2, 2, 2]], dtype=int32)
    >>> gpuseg.segment(image, method=gpuseg.PSEG(sigma=2))
    array([[1, 1, 1, 2, 2, 2, 3, 3, 3]], dtype=int32)
    """

    name: ClassVar[str] = "pseg"
    has_levels: ClassVar[bool] = False
    takes: ClassVar[tuple[str, ...]] = ()
    sigma: float = DEFAULT_SIGMA
    start_regions: int = 256

    def __post_init__(self) -> None:
        positive_number("sigma", self.sigma)
        # A picture's regions have under three pairs of neighbours each.
        whole_number("start_regions", self.start_regions, 1, limits.MAX_PSEG_EDGES // 4)

    def groups(self, batch: Batch) -> Iterator[Group]:
        return (group._replace(builder=_FromDefault(self, group.builder)) for group in Perceptual().groups(batch))

    def bytes_needed(self, raster: Raster) -> int:
        groups, width = band_groups(raster.shape[-1])
        matrices = min(int(self.start_regions), pixel_count(raster)) * groups
        return Perceptual().bytes_needed(raster) + 16 * matrices * width**2


@dataclass(frozen=True)
class _FromDefault:
    """Builds on the regions that the default method finds."""

    method: PSEG
    default: Builder

    @property
    def subject(self) -> str:
        return self.default.subject

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        if leaves is not None:
            return ops.merge_cheapest(leaves).without_small(min_size)
        fine, count = self.default.build(ops, batch, None, min_size), int(self.method.start_regions)
        fine = fine.without_specks(SPECK / count, among=self.default.automatic_merges(ops, batch, fine))
        return ops.merge_cheapest(fine.above(merges_leaving(count, fine)).leaves)

    def altitudes(self, forest: Forest) -> list[np.ndarray]:
        return forest.altitudes()

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        return merges_of_best_partition(ops, forest, self.method.sigma)
