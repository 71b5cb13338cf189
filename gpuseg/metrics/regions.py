"""Covering, the probabilistic Rand index and the variation of information (Arbeláez et al., TPAMI 2011)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpuseg.metrics.partitions import as_partitions, runs, stack_series


@dataclass(frozen=True)
class RegionComparison:
    """One image's partitions against its ground truth. Each array has one entry per partition."""

    covering: np.ndarray
    pri: np.ndarray
    vi: np.ndarray
    n_regions: np.ndarray
    #: The covering when each true region chooses its own partition.
    best_covering: float
    #: Pixels times true segmentations: the image's weight in a data set's covering.
    weight: int


@dataclass(frozen=True)
class Score:
    """One measure over a data set."""

    #: At the best single threshold for the data set.
    ods: float
    #: At the best threshold for each image.
    ois: float
    #: The place of the ODS threshold in `curve`.
    index: int
    #: At each threshold.
    curve: np.ndarray


@dataclass(frozen=True)
class RegionScores:
    """A data set's region scores."""

    covering: Score
    pri: Score
    vi: Score
    best_covering: float
    #: The median number of regions at each threshold.
    n_regions: np.ndarray


def compare_regions(segmentations: Any, truth: Any) -> RegionComparison:
    """Compare each partition of an image with its true segmentations, in one pass over the pixels.

    Parameters
    ----------
    segmentations, truth : Partitions, label image, or list of label images
        Of one shape, with any number of axes. Every value is a region, 0 included.

    Examples
    --------
    >>> labels, truth = np.array([[1, 1, 2, 2]]), np.array([[1, 1, 1, 2]])
    >>> compare_regions(labels, truth).covering
    array([0.625])
    """
    people = as_partitions(truth)
    machine = as_partitions(segmentations, like=people)
    theirs, ours, n_pixels = people.atoms.ravel(), machine.atoms.ravel(), people.atoms.size
    starts, lengths = runs(theirs, ours)
    atoms = sparse.csr_array(
        (lengths.astype(np.float64), (theirs[starts], ours[starts])),
        shape=(people.tables.shape[1], machine.tables.shape[1]),
    )
    true_area, area = atoms.sum(axis=1) @ people.membership, atoms.sum(axis=0) @ machine.membership
    # The contingency tables of all partitions against all people, as one sparse matrix.
    table = (people.membership.T.tocsr() @ atoms @ machine.membership).tocoo()
    (true_region, region), overlap = table.coords, table.data
    n_cuts, n_people, cut = len(machine.tables), len(people.tables), machine.owners[region]

    best_iou = np.zeros((len(true_area), n_cuts))
    iou = overlap / (true_area[true_region] + area[region] - overlap)
    np.maximum.at(best_iou.ravel(), true_region.astype(np.intp) * n_cuts + cut, iou)

    def distance(term: Any) -> np.ndarray:
        """Σ term(true areas) + Σ term(areas) - 2 Σ term(overlaps), as a mean over the people."""
        joint = np.bincount(cut, term(overlap), n_cuts)
        total = (term(true_area).sum() - 2 * joint) / n_people + np.bincount(machine.owners, term(area))
        return np.maximum(total, 0)[machine.order]

    weight = n_pixels * n_people
    return RegionComparison(
        covering=(true_area @ best_iou)[machine.order] / weight,
        pri=1 - distance(np.square) / max(n_pixels * (n_pixels - 1), 1),
        vi=distance(lambda n: n * np.log2(np.maximum(n, 1))) / n_pixels,
        n_regions=np.bincount(machine.owners[area > 0])[machine.order],
        best_covering=float(true_area @ best_iou.max(axis=1)) / weight,
        weight=weight,
    )


def region_scores(comparisons: Iterable[RegionComparison]) -> RegionScores:
    """Pool one `compare_regions` result per image. The i-th partitions of all images share a threshold."""
    images = list(comparisons)
    weights = [image.weight for image in images]

    def score(name: str, pick: Any, weights: list[int] | None = None) -> Score:
        values = stack_series([getattr(image, name) for image in images])
        curve = np.average(values, axis=0, weights=weights)
        ois = np.average(values[np.arange(len(values)), pick(values, axis=1)], weights=weights)
        return Score(float(curve[pick(curve)]), float(ois), int(pick(curve)), curve)

    return RegionScores(
        covering=score("covering", np.argmax, weights),
        pri=score("pri", np.argmax),
        vi=score("vi", np.argmin),
        best_covering=float(np.average([image.best_covering for image in images], weights=weights)),
        n_regions=np.median(stack_series([image.n_regions for image in images]), axis=0),
    )


def covering(labels: Any, truth: Any) -> float:
    """The mean, by area, of each true region's best intersection over union with a region of `labels`.

    `truth` is one label image or a list of them, here and in `pri` and `vi`. 1 is best.
    """
    return compare_regions([labels], truth).covering.item()


def pri(labels: Any, truth: Any) -> float:
    """The probabilistic Rand index: the share of pixel pairs on which `labels` and `truth` agree."""
    return compare_regions([labels], truth).pri.item()


def vi(labels: Any, truth: Any) -> float:
    """The variation of information between `labels` and `truth`, in bits. 0 is best."""
    return compare_regions([labels], truth).vi.item()
