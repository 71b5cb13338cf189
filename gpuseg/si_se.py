"""The PSEG paper's goodness of a partition, F = Si·Se, for label images and for whole hierarchies."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from gpuseg import inputs, intake
from gpuseg.backends.operations import Batch, Operations
from gpuseg.cuts import merges_for_count
from gpuseg.execution import Task
from gpuseg.intake import ImageOptions
from gpuseg.methods import selection
from gpuseg.raster import Raster
from gpuseg.tree import Hierarchy, chain_ends, check_merges


@dataclass(frozen=True, eq=False)
class GoodnessCurve:
    """Si, Se and F at each cut of a hierarchy, from the finest to the coarsest."""

    n_segments: np.ndarray
    si: np.ndarray
    se: np.ndarray

    @property
    def f(self) -> np.ndarray:
        return self.si * self.se

    @property
    def best(self) -> int:
        """The region count of highest F. As in the paper, the last cut, where Se is always 1, is no candidate."""
        return int(self.n_segments[selection.best_partition(self.f)])

    def local_maxima(self) -> np.ndarray:
        """The region counts at which F peaks, the highest peak first."""
        f = self.f[: max(len(self.f) - 1, 1)]
        firsts = np.flatnonzero(np.diff(f, prepend=-1))  # a run of equal values counts once
        slopes = np.diff(f[firsts], prepend=-1, append=-1)
        peaks = firsts[(slopes[:-1] > 0) & (slopes[1:] < 0)]
        return self.n_segments[peaks[np.argsort(-f[peaks], kind="stable")]]


def goodness(image: Any, labels: Any, sigma: float = 20, **options: Unpack[ImageOptions]) -> tuple[float, float, float]:
    """Si, Se and their product F for any label image.

    With S(x, R) = exp(-|f(x) - mean of R|² / 2σ²), Si is the mean over the pixels of S to their own region, and
    Se is the mean of the product of 1 - S over the regions that neighbour theirs.

    Parameters
    ----------
    image : ([D,] H, W[, C]) array or Raster
        Read as `gpuseg.segment` reads it, with the same options.
    labels : ([D,] H, W) int array
        Each value is one region. Pixels of label 0 are masked, so add 1 to labels that count from 0.
    sigma : float
        In grey levels of 255.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> si, se, f = gpuseg.goodness(np.array([[10, 10, 30, 30]], np.uint8), np.array([[1, 1, 2, 2]]))
    >>> round(si, 4), round(se, 4)
    (1.0, 0.3935)
    """
    sigma = inputs.positive_number("sigma", sigma)

    def run(ops: Operations, batch: Batch) -> list[np.ndarray]:
        return ops.trace_goodness(ops.forest_of(ops.labelled_regions(batch)), sigma)

    task = Task(run, _bytes_needed)
    si, se = intake.run_one(task, image, labels, prepare=inputs.masked_where_unlabelled, **options)[0][0].tolist()
    return si, se, si * se


def goodness_curve(
    image: Any, tree: Hierarchy, sigma: float = 20, max_regions: int | None = None, **options: Unpack[ImageOptions]
) -> GoodnessCurve:
    """`goodness` at every cut of the image's hierarchy, or at those of at most `max_regions`.

    Each merge recomputes only the terms that it changes. `tree.cut(curve.best)` is the cut of highest F.
    """
    return goodness_curve_batch([image], [tree], sigma, max_regions, **options)[0]


def goodness_curve_batch(
    images: Any,
    trees: Iterable[Hierarchy],
    sigma: float = 20,
    max_regions: int | None = None,
    **options: Unpack[ImageOptions],
) -> list[GoodnessCurve]:
    """`goodness_curve` for each image of a stack or a list."""
    sigma = inputs.positive_number("sigma", sigma)
    most = 2**31 if max_regions is None else inputs.whole_number("max_regions", max_regions, 1)
    trees = list(trees)
    if not all(isinstance(tree, Hierarchy) for tree in trees):
        raise TypeError("this takes a Hierarchy; for a label image use gpuseg.goodness")
    if "mask" in options:
        raise TypeError("a hierarchy's leaves hold the mask that it was built with; leave out mask=")
    tree_of: dict[Raster, Hierarchy] = {}
    remaining = iter(trees)

    def prepare(raster: Raster) -> Raster:
        raster = inputs.masked_where_unlabelled(dataclasses.replace(raster, mask=None))
        tree_of[raster] = next(remaining)
        return raster

    def run(ops: Operations, batch: Batch) -> list[GoodnessCurve]:
        leaves, own = ops.labelled_regions(batch), [tree_of[raster] for raster in batch.rasters]
        if leaves.counts.tolist() != [tree.n_leaves for tree in own]:
            raise ValueError("the hierarchy's leaves were changed after it was built; build it again, with a mask")
        forest = ops.forest_of(leaves, [_leaf_pairs(tree) for tree in own])
        forest = forest.above(merges_for_count(most, leaves.counts, forest.merge_counts))
        curves = zip(forest.leaves.counts, ops.trace_goodness(forest, sigma), strict=True)
        return [GoodnessCurve(count - np.arange(len(curve)), *curve.T) for count, curve in curves]

    results = intake.run(Task(run, _bytes_needed), images, [tree.leaves for tree in trees], prepare, **options)
    return [curve for curve, _ in intake.raising(results)]


def _bytes_needed(raster: Raster) -> int:
    return inputs.pixel_count(raster) * (50 + 4 * raster.shape[-1])


def _leaf_pairs(tree: Hierarchy) -> np.ndarray:
    """For each merge, a leaf from either side."""
    check_merges(tree.merges, tree.n_leaves)
    return chain_ends(np.concatenate([np.arange(tree.n_leaves), tree.merges[:, 0]]))[tree.merges]
