"""Superpixels of even size and compact shape."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from gpuseg.backends.constants.superpixels import CELL_SIDE, EvenWeights
from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image.options import positive_number
from gpuseg.image.raster import Raster
from gpuseg.image.validation import pixel_count, pixel_size_of
from gpuseg.methods.method import SameForAll
from gpuseg.methods.perceptual.method import cues_of
from gpuseg.methods.perceptual.tuning import tuning_for
from gpuseg.methods.selection import DEFAULT_SIGMA
from gpuseg.tree.cuts import Cut, Hierarchies

AUTOMATIC_COUNT = 100  # as in scikit-image's `slic`

#: At a compactness of 10, chosen on BSDS500's training photos.
WEIGHTS = EvenWeights(
    shape=20000,
    floor=18,
    lightness=0.17,
    chroma=0.3,
    strength_power=3.2,
    smaller_power=3.7,
    joint_power=2.5,
    length_power=1.7,
)
BOWL_DEPTH = 0.01

_LEAVES_PER_REGION = 4  # with fewer, the regions would be as uneven as the leaves
_LEAST_AIM = 200  # so that a small image has one hierarchy, from its pixels, for every count


@dataclass(frozen=True)
class Superpixels(SameForAll):
    """Exactly `n_segments` connected regions of even size, 100 by default, for any count up to the pixels'.

    Neighbours that are each other's cheapest merge, at a cost of (contrast + compactness⁴ · stretch) · size / length^q.
    The contrast grows with the difference of their mean colours and the strength of their boundary, and the stretch is
    their centres' squared distance over their area. The size rises so steeply that small regions nearly always go
    first. An altitude is the binary logarithm of a cost.

    Parameters
    ----------
    compactness : float
        Shape against colour, as in SLIC: 1 follows every edge, and 100 gives nearly a grid. Grey values and
        bands are scaled like CIELAB's lightness, so that 10 suits them too.

    References
    ----------
    .. [1] Achanta, Shaji, Smith, Lucchi, Fua and Süsstrunk, "SLIC Superpixels Compared to State-of-the-Art
           Superpixel Methods", TPAMI, 2012.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> labels = gpuseg.segment(np.zeros((32, 32)), method=gpuseg.Superpixels(compactness=30), n_segments=75)
    >>> int(labels.max())
    75
    """

    name: ClassVar[str] = "superpixels"
    has_levels: ClassVar[bool] = False
    takes: ClassVar[tuple[str, ...]] = ("edges",)
    sigma: ClassVar[float] = DEFAULT_SIGMA
    compactness: float = 10.0
    _cut: Cut = field(default=Cut(), repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "compactness", positive_number("compactness", self.compactness))

    def aimed_at(self, cut: Cut) -> "Superpixels":
        """The same method, which will start from single pixels where its leaves are too few for this cut."""
        return replace(self, _cut=cut)

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        ratio = min(max(self.compactness / 10, 1e-2), 1e2)  # beyond these, one term is all that counts
        squared = ratio * ratio
        as_photo = tuning_for("photo", batch.rasters[0].colorspace, batch.is_volume)
        cues, depth = cues_of(ops, batch, as_photo), BOWL_DEPTH * squared
        if leaves is None:
            leaves = ops.cells(cues, depth, np.zeros(len(batch.rasters), bool))
            needed = [_leaves_needed(self._cut.in_pixels(pixel_size_of(each)), each) for each in batch.rasters]
            if (too_few := leaves.counts < needed).any():
                leaves = ops.cells(cues, depth, too_few)
        # Contrasts span many more octaves than SLIC's distances, so the shape's weight must too.
        shape, length_power = WEIGHTS.shape * squared * squared, WEIGHTS.length_power * 1.5 * ratio / (0.5 + ratio)
        weights = replace(WEIGHTS, shape=shape, length_power=length_power)
        return ops.merge_evenly(cues, leaves, weights).without_small(min_size)

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        counts = forest.leaves.counts, forest.merge_counts
        trees = Hierarchies(*counts, forest.altitudes, lambda: forest.region_areas(forest.merge_counts), min_size=0)
        return Cut(AUTOMATIC_COUNT).merges(trees)

    def bytes_needed(self, raster: Raster) -> int:
        pixels, dimensions, bands = pixel_count(raster), len(raster.shape) - 1, raster.shape[-1]
        from_pixels = pixels < 2 * CELL_SIDE**dimensions * _leaves_needed(self._cut, raster)
        return pixels * (40 * dimensions + 18 * bands + from_pixels * (110 * dimensions + 12 * bands + 80))


def _leaves_needed(cut: Cut, raster: Raster) -> int:
    pixels = pixel_count(raster)
    wanted = pixels / cut.region_size if isinstance(cut.region_size, float) else cut.n_segments or 0
    return _LEAVES_PER_REGION * max(int(min(wanted, pixels)), _LEAST_AIM)
