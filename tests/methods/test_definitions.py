"""The methods against literal implementations of their definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, segmentation

import gpuseg
from gpuseg.backends import reference
from gpuseg.backends.reference import maths
from gpuseg.image import validation
from tests import cases, literal


def random_image(seed, shape, palette_size):
    """Few colours give ties and flat areas."""
    rng = np.random.default_rng(seed)
    return rng.integers(0, 256, (palette_size, 3), np.uint8)[rng.integers(0, palette_size, shape)]


def assert_hmnn_is_literal(image, colours, distance, k, region_k):
    tree = gpuseg.hierarchy(image, method=gpuseg.HMNN(k, region_k), channel_axis=-1)
    labels = literal.natural_segments(colours, distance, k)
    np.testing.assert_array_equal(tree.leaves, labels)
    level = 0
    while labels.max() > 1:
        level, before = level + 1, labels
        labels, links = literal.next_level(before, colours, distance, region_k)
        np.testing.assert_array_equal(tree.cut(threshold=level), labels)
        for limit in {gap for gap, _, _ in links}:  # within a level, the nearest merge first
            partway = literal.joined(before, [link[1:] for link in links if link[0] <= limit])
            np.testing.assert_array_equal(tree.cut(int(partway.max())), partway)
    assert tree.altitudes.max(initial=0) == level


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(7, 9), (1, 12), (10, 2), (3, 3, 4)]),
    palette_size=st.sampled_from([2, 4, 8, 200]),
    k=st.integers(1, 4),
    region_k=st.integers(1, 3),
)
def test_hmnn_equals_its_definition_ties_included(seed, shape, palette_size, k, region_k):
    """With the product's float32 colours and differences, which decide what counts as a tie."""
    image = random_image(seed, shape, palette_size)
    colours = reference.colours(reference.Batch(validation.describe(image, channel_axis=-1)))
    known = {}

    def distance(p, q):
        key = frozenset([p.tobytes(), q.tobytes()])
        if key not in known:
            known[key] = maths.ciede2000(p[:, None], q[:, None])[0]
        return known[key]

    assert_hmnn_is_literal(image, np.moveaxis(colours, 0, -1).reshape(image.shape), distance, k, region_k)


@pytest.mark.parametrize("image", [random_image(1, (9, 11), 500), cases.photo(14, 16)], ids=["noise", "photo"])
def test_hmnn_equals_its_definition_in_scikit_images_float64(image):
    assert_hmnn_is_literal(
        image,
        color.rgb2lab(image),
        lambda p, q: float(color.deltaE_ciede2000(*sorted([p, q], key=tuple))),
        3,
        1,
    )


def test_hmnn_cuts_at_the_level_of_highest_goodness():
    image = cases.photo(60, 90)
    tree = gpuseg.hierarchy(image, method="hmnn")
    levels = [tree.cut(threshold=level) for level in range(int(tree.altitudes[-1]))]
    best = max(levels, key=lambda labels: np.prod(literal.goodness(image.astype(float), labels, 20)))
    np.testing.assert_array_equal(gpuseg.segment(image, method="hmnn"), best)
    np.testing.assert_array_equal(tree.cut(), best)


def pseg_inputs():
    rng = np.random.default_rng(2)
    photo, blocks = cases.photo(30, 36), np.indices((4, 9, 9)) // np.reshape([2, 3, 3], (3, 1, 1, 1))
    return {
        "photo": (photo, segmentation.slic(photo, 30, compactness=20)),
        "grey": (photo[..., :1], segmentation.slic(photo, 16, compactness=20)),
        "bands": (
            rng.integers(0, 99, (12, 12, 6), np.uint8),
            np.arange(1, 17).reshape(4, 4).repeat(3, 0).repeat(3, 1),
        ),
        "volume": (rng.integers(0, 60, (4, 9, 9, 2), np.uint8), 1 + np.tensordot([9, 3, 1], blocks, 1)),
    }


@pytest.mark.parametrize("name", pseg_inputs())
def test_pseg_follows_algorithm_1_and_returns_the_maximum(name):
    image, leaves = pseg_inputs()[name]
    options = {"method": gpuseg.PSEG(sigma=15), "leaves": leaves, "channel_axis": -1}
    tree, values = gpuseg.hierarchy(image, **options), image * min(3 / image.shape[-1], 1.0) ** 0.5
    partitions, costs = zip(*literal.pseg_partitions(values, tree.leaves), strict=True)
    for labels in partitions:
        np.testing.assert_array_equal(tree.cut(int(labels.max())), labels)
    np.testing.assert_allclose(tree.altitudes, np.maximum.accumulate(costs), rtol=1e-5)

    partitions = [tree.leaves, *partitions]
    expected = np.array([literal.goodness(values, labels, 15) for labels in partitions])
    curve = gpuseg.goodness_curve(image, tree, sigma=15, channel_axis=-1)
    np.testing.assert_allclose(np.stack([curve.si, curve.se], axis=1), expected, atol=2e-6)
    np.testing.assert_array_equal(gpuseg.segment(image, **options), partitions[expected[:-1].prod(axis=1).argmax()])


@pytest.mark.parametrize("method", ["perceptual", "hmnn"])
def test_the_curve_of_any_hierarchy_is_the_goodness_of_its_cuts(method):
    image, mask = cases.photo(24, 30), np.ones((24, 30), bool)
    mask[:, 20] = mask[5:9, 5:9] = False
    tree = gpuseg.hierarchy(image, method=method, mask=mask)
    curve = gpuseg.goodness_curve(image, tree)
    np.testing.assert_array_equal(curve.n_segments, np.arange(tree.n_leaves, 1, -1))
    expected = [literal.goodness(image.astype(float), tree.cut(int(count)), 20) for count in curve.n_segments]
    np.testing.assert_allclose(np.stack([curve.si, curve.se], axis=1), expected, atol=2e-6)
    np.testing.assert_allclose(gpuseg.goodness_curve(image, tree, max_regions=9).f, curve.f[-8:], atol=2e-6)
    np.testing.assert_array_equal(
        gpuseg.segment(image, method=method, mask=mask, select="goodness"), tree.cut(curve.best)
    )


@given(
    seed=st.integers(0, 10**6),
    sigma=st.sampled_from([1.65, 20, 300]),
    step=st.sampled_from([1, 7, -3, 10**12]),
)
def test_goodness_of_any_labels_follows_the_equations(seed, sigma, step):
    image = random_image(seed, (8, 9), 5) // 4
    labels = np.random.default_rng(seed).integers(0, 6, (8, 9)) * step
    si, se = literal.goodness(image.astype(float), labels, sigma)
    np.testing.assert_allclose(gpuseg.goodness(image, labels, sigma), (si, se, si * se), atol=3e-6)


def test_a_product_of_hundreds_of_tiny_factors_comes_back():
    """While specks of its own colour surround it the background's Se underflows any float; then they merge."""
    image, leaves = np.full((60, 60), 100, np.uint8), np.ones((60, 60), int)
    leaves[1::3, 1::3], image[:, 45:] = 2, 140
    leaves[:, 45:] = 3
    curve = gpuseg.goodness_curve(image, gpuseg.hierarchy(image, leaves=leaves))
    assert curve.n_segments[0] == 302 and curve.best == 2
    assert curve.se[-2] == pytest.approx(1 - np.exp(-2), abs=1e-5)


def test_local_maxima_come_highest_first():
    f = np.array([0.3, 0.1, 0.2, 0.2, 0.1, 0.5, 0.4, 0.45, 0.9])
    curve = gpuseg.GoodnessCurve(np.arange(9, 0, -1), f, np.ones(9))
    assert (curve.best, curve.local_maxima().tolist()) == (4, [4, 2, 9, 7])


@pytest.mark.parametrize("image", [cases.photo(60, 80), cases.stars(96)], ids=["photo", "stars"])
def test_every_merge_of_the_default_method_joins_neighbours(image):
    tree = gpuseg.hierarchy(image)
    touching = {(a - 1, b - 1) for a, b in literal.touching_pixels(tree.leaves)}
    members = [[leaf] for leaf in range(tree.n_leaves)]
    for a, b in tree.merges:
        assert not touching.isdisjoint(itertools.product(members[a], members[b]))
        members.append(members[a] + members[b])
    assert sorted(members[-1]) == list(range(tree.n_leaves))


def test_the_curve_refuses_a_hierarchy_that_is_not_sound():
    image, tree = cases.photo(), gpuseg.hierarchy(cases.photo())
    tree.cut()
    tree.leaves[20:] = 0
    with pytest.raises(ValueError, match="changed after"):
        gpuseg.goodness_curve(image, tree)
    looped = gpuseg.Hierarchy(np.array([[1, 2, 3, 4]]), [[4, 1], [5, 3], [6, 2]], [1, 2, 3])
    with pytest.raises(ValueError, match="do not form a tree"):
        gpuseg.goodness_curve(image[:1, :4], looped)
