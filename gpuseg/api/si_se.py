"""The PSEG paper's goodness of a partition, F = Si·Se, for label images and for whole hierarchies."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from gpuseg.api import intake
from gpuseg.backends.operations import Batch, Forest, Operations
from gpuseg.batching.execution import Task
from gpuseg.image import validation
from gpuseg.image.options import positive_number, whole_number
from gpuseg.image.raster import ImageOptions, Raster
from gpuseg.methods import selection
from gpuseg.system.untraced import untraced
from gpuseg.tree.cuts import merges_for_count
from gpuseg.tree.hierarchy import Hierarchy
from gpuseg.tree.nodes import leaf_pairs


@dataclass(frozen=True, eq=False)
class GoodnessCurve:
    """Si, Se and F at each cut of a hierarchy, from the finest to the coarsest. `goodness_curve` makes it.

    Attributes
    ----------
    n_segments : int ndarray
        What `Hierarchy.cut` takes to give each cut.
    si, se, f : float ndarray
    merit : float ndarray
        F with the regions that have no neighbour scoring 0. Without a mask, that changes only the last cut.
    """

    n_segments: np.ndarray
    si: np.ndarray
    se: np.ndarray
    merit: np.ndarray | None = None

    @property
    def f(self) -> np.ndarray:
        return self.si * self.se

    @property
    def best(self) -> int:
        """The region count of highest merit, which is that of `select="goodness"`."""
        return int(self.local_maxima()[0])

    def local_maxima(self) -> np.ndarray:
        """The region counts at which the merit peaks, the highest peak first. As in the paper, never the last cut."""
        f = (self.f if self.merit is None else self.merit)[: max(len(self.si) - 1, 1)]
        firsts = np.flatnonzero(np.diff(f, prepend=-1))  # a run of equal values counts once
        slopes = np.diff(f[firsts], prepend=-1, append=-1)
        peaks = firsts[(slopes[:-1] > 0) & (slopes[1:] < 0)]
        return self.n_segments[peaks[np.argsort(-f[peaks], kind="stable")]]


@untraced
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

    References
    ----------
    .. [1] Martínez-Usó, Pla and García-Sevilla, "Unsupervised colour image segmentation by low-level perceptual
           grouping", Pattern Analysis and Applications, 2011, equations 4 to 6.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> si, se, f = gpuseg.goodness(np.array([[10, 10, 30, 30]], np.uint8), np.array([[1, 1, 2, 2]]))
    >>> round(si, 4), round(se, 4)
    (1.0, 0.3935)
    """
    sigma = positive_number("sigma", sigma)

    def run(ops: Operations, batch: Batch) -> list[np.ndarray]:
        return ops.trace_goodness(ops.forest_of(ops.labelled_regions(batch)), sigma)

    task = Task(run, _bytes_needed, validation.masked_where_unlabelled)
    si, se, _ = intake.run_one(task, image, **{**options, "leaves": labels})[0][0].tolist()
    return si, se, si * se


@untraced
def goodness_curve(
    image: Any, tree: Hierarchy, sigma: float = 20, max_regions: int | None = None, **options: Unpack[ImageOptions]
) -> GoodnessCurve:
    """`goodness` at every cut of the image's hierarchy, or at those of at most `max_regions`.

    Each merge recomputes only the terms that it changes. `tree.cut(curve.best)` is the cut of highest F.

    Parameters
    ----------
    image, sigma, **options
        As in `goodness`, which also cites the paper.
    tree : Hierarchy
    max_regions : int, optional

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> image = np.array([[0, 0, 90, 90, 99, 99]], np.uint8)
    >>> gpuseg.goodness_curve(image, gpuseg.hierarchy(image)).best
    2
    """
    return goodness_curve_batch([image], [tree], sigma, max_regions, **options)[0]


@untraced
def goodness_curve_batch(
    images: Any,
    trees: Iterable[Hierarchy],
    sigma: float = 20,
    max_regions: int | None = None,
    **options: Unpack[ImageOptions],
) -> list[GoodnessCurve]:
    """`goodness_curve` for many images at once.

    Parameters
    ----------
    images : stack or list of images
    trees : iterable of Hierarchy
    sigma, max_regions, **options
        As in `goodness_curve`.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> images = [np.array([[0, 0, 90, 90, 99, 99]], np.uint8)] * 2
    >>> [curve.best for curve in gpuseg.goodness_curve_batch(images, gpuseg.hierarchy_batch(images))]
    [2, 2]
    """
    sigma = positive_number("sigma", sigma)
    most = 2**31 if max_regions is None else whole_number("max_regions", max_regions, 1)

    def trace(ops: Operations, forest: Forest) -> list[GoodnessCurve]:
        forest = forest.above(merges_for_count(most, forest.leaves.counts, forest.merge_counts))
        curves = zip(forest.leaves.counts, ops.trace_goodness(forest, sigma), strict=True)
        return [GoodnessCurve(count - np.arange(len(curve)), *curve.T) for count, curve in curves]

    trees = list(trees)
    found = zip(_on_trees(trace, images, trees, options), trees, strict=True)
    return [dataclasses.replace(curve, n_segments=tree.n_segments_for(curve.n_segments)) for curve, tree in found]


def count_by_goodness(image: Any, tree: Hierarchy, **options: Unpack[ImageOptions]) -> int:
    """The `n_segments` that `select="goodness"` takes of a finished hierarchy."""

    def count(ops: Operations, forest: Forest) -> list[int]:
        return (forest.leaves.counts - selection.merges_by_goodness(ops, forest, selection.DEFAULT_SIGMA)).tolist()

    return int(tree.n_segments_for(_on_trees(count, [image], [tree], options)[0]))


def _on_trees(
    use: Callable[[Operations, Forest], list[Any]], images: Any, trees: list[Hierarchy], options: ImageOptions
) -> list[Any]:
    if not all(isinstance(tree, Hierarchy) for tree in trees):
        raise TypeError("this takes a Hierarchy; for a label image use gpuseg.goodness")
    if "mask" in options:
        raise TypeError("a hierarchy's leaves hold the mask that it was built with; leave out mask=")
    tree_of: dict[Raster, Hierarchy] = {}
    remaining = iter(trees)

    def prepare(raster: Raster) -> Raster:
        raster = validation.masked_where_unlabelled(dataclasses.replace(raster, mask=None))
        tree_of[raster] = next(remaining)
        return raster

    def run(ops: Operations, batch: Batch) -> list[Any]:
        leaves, own = ops.labelled_regions(batch), [tree_of[raster] for raster in batch.rasters]
        if leaves.counts.tolist() != [tree.n_leaves for tree in own]:
            raise ValueError("the hierarchy's leaves were changed after it was built; build it again, with a mask")
        return use(ops, ops.forest_of(leaves, [leaf_pairs(tree.merges, tree.n_leaves) for tree in own]))

    with_leaves: dict[str, Any] = {**options, "leaves": [tree.leaves for tree in trees]}
    return [
        result for result, _ in intake.raising(intake.run(Task(run, _bytes_needed, prepare), images, **with_leaves))
    ]


def _bytes_needed(raster: Raster) -> int:
    return validation.pixel_count(raster) * (50 + 4 * raster.shape[-1])
