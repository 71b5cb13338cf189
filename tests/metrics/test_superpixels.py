import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpuseg import metrics

images = arrays(np.int64, (7, 8), elements=st.integers(0, 3))


def slow_boundary(labels):
    height, width = labels.shape
    return [
        (y, x)
        for y, x in np.ndindex(labels.shape)
        if labels[y, x] != labels[min(y + 1, height - 1), x] or labels[y, x] != labels[y, min(x + 1, width - 1)]
    ]


def slow_scores(labels, truth):
    regions, segments = ([image == value for value in np.unique(image)] for image in (labels, truth))
    asa = sum(max((r & s).sum() for s in segments) for r in regions)
    leaks = sum(min((r & s).sum(), (r & ~s).sum()) for s in segments for r in regions)
    ours = slow_boundary(labels)
    found = [any(max(abs(y - v), abs(x - u)) <= 2 for v, u in ours) for y, x in slow_boundary(truth)]
    perimeters = [sum(np.diff(np.pad(r, 1), axis=axis).sum() for axis in (0, 1)) for r in regions]
    areas = np.array([r.sum() for r in regions])
    compactness = areas @ (4 * np.pi * areas / np.square(perimeters))
    size = labels.size
    return asa / size, np.mean(found or 1), leaks / size, compactness / size, areas.std() / areas.mean(), len(areas)


@given(images, st.lists(images, min_size=1, max_size=2))
def test_the_scores_are_as_defined(labels, people):
    expected = np.mean([slow_scores(labels, truth) for truth in people], axis=0)
    assert metrics.superpixel_scores(labels, people) == pytest.approx(expected)


def test_cubes_have_the_compactness_of_a_cube():
    cubes = np.arange(8).reshape(2, 2, 2).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    assert metrics.superpixel_scores(cubes, cubes) == pytest.approx((1, 1, 0, np.pi / 6, 0, 8))
