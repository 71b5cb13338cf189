import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.metrics import variation_of_information

from gpuseg import metrics
from tests.trees import random_tree

images = arrays(np.int64, (3, 6), elements=st.integers(-1, 3), fill=st.integers(0, 1))
zeros = st.sampled_from(["background", "unlabelled"])


def slow_counts(labels, truth, zero):
    """Matches, objects plus regions that count, covered area, and the objects' area."""
    regions = [labels == value for value in np.unique(labels)]
    objects = [truth == value for value in np.unique(truth) if value]
    best = [max((a & b).sum() / (a | b).sum() for b in regions) for a in objects]
    on_zero = sum((truth[region] == 0).mean() > 0.5 for region in regions)
    counted = len(regions) - (min(on_zero, 1) if zero == "background" else on_zero)
    areas = [a.sum() for a in objects]
    return sum(iou > 0.5 for iou in best), len(objects) + counted, np.dot(areas, best), sum(areas)


@given(st.lists(images, min_size=1, max_size=3), st.lists(images, min_size=1, max_size=2), zeros)
def test_the_scores_are_as_defined(series, people, zero):
    found = metrics.compare_objects(series, people, zero)
    for index, labels in enumerate(series):
        matched, compared, covered, area = np.sum([slow_counts(labels, truth, zero) for truth in people], axis=0)
        assert found.n_matched[index] == matched
        assert found.f1[index] == pytest.approx(2 * matched / compared if compared else 1)
        assert found.covering[index] == pytest.approx(covered / max(area, 1))


@given(images, images.filter(np.any))
def test_vi_leaves_the_zeros_out(labels, truth):
    expected = variation_of_information(truth[truth != 0] + 1, labels[truth != 0] + 1).sum()
    assert metrics.compare_objects(labels, truth).vi == pytest.approx([expected], abs=1e-9)


def test_a_hierarchy_scores_as_its_cuts_do():
    tree, counts = random_tree(2, (9, 12)), [9, 4, 4, 1]
    truth = tree.cut(6) - 1
    whole = metrics.compare_objects(metrics.Partitions.from_hierarchy(tree, n_segments=counts), truth)
    for name, value in vars(metrics.compare_objects([tree.cut(n) for n in counts], truth)).items():
        assert getattr(whole, name) == pytest.approx(value)


def test_an_empty_image_counts_in_f1_alone():
    cell, empty = np.array([[0, 0, 1, 1]]), np.zeros((1, 4), int)
    scores = metrics.object_scores(metrics.compare_objects(cell, truth) for truth in (cell, empty))
    assert (scores.f1.ods, scores.covering.ods, scores.n_objects) == (0.5, 1, 1)
    with pytest.raises(ValueError, match="0 everywhere"):
        metrics.object_scores([metrics.compare_objects(cell, empty)])
    with pytest.raises(ValueError, match='"background" or "unlabelled"'):
        metrics.compare_objects(cell, cell, "void")
