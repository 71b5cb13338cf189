from collections import Counter
from itertools import combinations
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.metrics import variation_of_information

from gpuseg import Hierarchy, metrics
from gpuseg.metrics import Partitions
from tests.trees import chain, random_tree, same_partition, trees

label_lists = st.lists(arrays(np.int64, (4, 5), elements=st.integers(-1, 3)), min_size=1, max_size=3)


def slow_overlaps(labels, truth):
    """Each true region's area times its best intersection over union."""
    ours = [labels == value for value in np.unique(labels)]
    theirs = [truth == value for value in np.unique(truth)]
    return [a.sum() * max((a & b).sum() / (a | b).sum() for b in ours) for a in theirs]


def slow_rand(labels, truth):
    pixels = list(zip(labels.flat, truth.flat, strict=True))
    return np.mean([(p[0] == q[0]) == (p[1] == q[1]) for p, q in combinations(pixels, 2)])


def slow_vi(labels, truth):
    def entropy(*images):
        counts = Counter(zip(*(image.flat for image in images), strict=True)).values()
        return sum(n / labels.size * log2(labels.size / n) for n in counts)

    return 2 * entropy(labels, truth) - entropy(labels) - entropy(truth)


@given(label_lists, label_lists)
def test_scores_equal_their_definitions(series, people):
    found = metrics.compare_regions(series, people)
    overlaps = np.array([np.concatenate([slow_overlaps(s, p) for p in people]) for s in series])
    assert found.covering == pytest.approx(overlaps.sum(1) / (20 * len(people)))
    assert found.best_covering == pytest.approx(overlaps.max(0).sum() / (20 * len(people)))
    assert found.pri == pytest.approx([np.mean([slow_rand(s, p) for p in people]) for s in series])
    assert found.vi == pytest.approx([np.mean([slow_vi(s, p) for p in people]) for s in series], abs=1e-9)
    assert found.n_regions.tolist() == [len(np.unique(s)) for s in series]


def test_vi_of_a_volume_equals_scikit_image():
    labels, truth = np.random.default_rng(0).integers(0, 9, (2, 6, 7, 8))
    assert metrics.vi(labels, truth) == pytest.approx(variation_of_information(labels, truth).sum())


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (5, 4)])
@pytest.mark.parametrize("rename", [lambda x: x, lambda x: -1.0 * x, lambda x: x * 2**58, lambda x: x + 7])
def test_a_renamed_copy_is_perfect(shape, rename):
    truth = np.random.default_rng(0).integers(0, 4, shape)
    scores = [score(rename(truth), truth) for score in (metrics.covering, metrics.pri, metrics.vi)]
    assert scores == pytest.approx([1, 1, 0], abs=1e-12)


def test_a_label_image_may_be_nested_lists():
    assert metrics.covering([[1, 1, 2, 2]], np.array([[1, 1, 1, 2]])) == pytest.approx((3 * 2 / 3 + 1 / 2) / 4)


@given(trees())
def test_a_hierarchy_scores_as_its_cuts_do(tree):
    truth = np.random.default_rng(0).integers(0, 3, tree.leaves.shape)
    thresholds, counts = [1e9, *tree.altitudes.tolist(), -1], [2, 1, 1000, 3, 2]
    for found, cuts in (
        (Partitions.from_hierarchy(tree, thresholds), [tree.cut(threshold=t) for t in thresholds]),
        (Partitions.from_hierarchy(tree, n_segments=counts), [tree.cut(n) for n in counts]),
    ):
        assert all(same_partition(found.labels(i), cut) for i, cut in enumerate(cuts))
        fast, slow = metrics.compare_regions(found, truth), metrics.compare_regions(cuts, truth)
        for name in vars(slow):
            assert getattr(fast, name) == pytest.approx(getattr(slow, name), abs=1e-9)


def test_a_wholly_masked_image_is_one_region():
    tree = Hierarchy(np.zeros((2, 3), np.int32), np.zeros((0, 2), np.int32), np.zeros(0, np.float32))
    found = metrics.compare_regions(Partitions.from_hierarchy(tree, [1, 2]), np.ones((2, 3), int))
    assert found.covering.tolist() == found.n_regions.tolist() == [1, 1]


@given(arrays(np.float64, (9, 11), elements=st.sampled_from([0, 0.25, 0.5, 0.75, 1, 1, 1]), fill=st.nothing()))
def test_ucm2_cuts_are_the_components_below_each_threshold(grid):
    grid[1::2, 1::2] = 0
    thresholds = [0.5, 0.1, 0.25, 0.8, 0.75, 1]
    found = Partitions.from_ucm2(grid, thresholds)
    for i, t in enumerate(thresholds):
        assert same_partition(found.labels(i), ndimage.label(grid <= t, np.ones((3, 3)))[0][1::2, 1::2])
        assert np.array_equal(found.boundaries(i), grid[2::2, 2::2] >= t)


def test_pooling_weighs_covering_by_area_and_repeats_the_last_level():
    halves, whole = np.array([[1, 1, 2, 2]]), np.ones((1, 4), int)
    small = metrics.compare_regions([halves, whole], whole)  # covering 1/2, then 1
    large = metrics.compare_regions([halves.repeat(3, 0)], halves.repeat(3, 0))  # 1, and again 1
    scores = metrics.region_scores([small, large])
    assert scores.covering.curve == pytest.approx([(0.5 + 3) / 4, 1])
    assert scores.vi.curve == pytest.approx([(1 + 0) / 2, 0])
    assert scores.covering.index == scores.pri.index == scores.vi.index == 1


def test_common_thresholds_follow_the_altitudes_scale():
    base, rng = chain(50, 60), np.random.default_rng(0)
    heights = [np.sort(rng.lognormal(10, 3, len(base.merges))).astype(np.float32) for _ in range(8)]
    forest = [Hierarchy(base.leaves, base.merges, altitudes) for altitudes in heights]
    thresholds = metrics.common_thresholds(iter(forest))
    counts = np.mean([base.n_leaves - np.searchsorted(h, thresholds, "right") for h in heights], axis=0)
    assert (len(counts), counts[0], counts[-1]) == (99, 1001, 1.25)
    assert np.all(counts[:-1] / counts[1:] < 1.12)
    scaled = [Hierarchy(base.leaves, base.merges, altitudes * 2**-20) for altitudes in heights]
    assert np.array_equal(metrics.common_thresholds(scaled), thresholds * 2**-20)


def test_no_threshold_is_spent_below_the_leaves():
    thresholds = metrics.common_thresholds([chain(10, 20)] * 3, 20)
    assert thresholds[0] < 1 < thresholds[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.covering(np.ones((2, 3), int), np.ones((3, 2), int)), "must be the same"),
        (lambda: metrics.covering(np.full((2, 2), 0.5), np.ones((2, 2), int)), "whole numbers"),
        (lambda: metrics.covering(np.full((2, 2), np.nan), np.ones((2, 2), int)), "whole numbers"),
        (lambda: metrics.covering(np.ones((0, 2), int), np.ones((0, 2), int)), "empty"),
        (lambda: metrics.covering(np.ones((2, 2), int), []), "list of label images"),
        (lambda: metrics.compare_regions(random_tree(0), np.ones((7, 9), int)), "from_hierarchy"),
        (lambda: metrics.region_scores([]), "no images"),
        (lambda: Partitions.from_hierarchy(random_tree(0)), "either"),
        (lambda: Partitions.from_hierarchy(random_tree(0), []), "one or more"),
        (lambda: Partitions.from_hierarchy(random_tree(0), [np.nan]), "one or more"),
        (lambda: Partitions.from_ucm2(np.zeros((4, 5)), [0.5]), "2H"),
        (lambda: Partitions.from_ucm2(np.ones((5, 5)), [0.5]), "0 at its pixels"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
