"""What holds of every result: numbering, connectedness, nesting, counts, sizes and masks."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure, segmentation

import gpuseg
from tests import cases, literal

pytestmark = pytest.mark.parametrize("method", cases.METHODS)


def connectivity(method, labels):
    return labels.ndim if method == "hmnn" else 1


def assert_well_formed(labels, method, mask=None):
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(labels > 0, True if mask is None else mask)
    # Connected regions that are numbered in raster order are their own components.
    np.testing.assert_array_equal(labels, measure.label(labels, connectivity=connectivity(method, labels)))


@st.composite
def masked_images(draw):
    shape = draw(st.sampled_from([(1, 1), (1, 23), (23, 1), (2, 2), (17, 19), (40, 70), (4, 9, 8)]))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    pixels = rng.integers(0, draw(st.sampled_from([1, 3, 256])), (*shape, 3), np.uint8)
    return gpuseg.Raster(pixels, rng.random(shape) >= draw(st.sampled_from([0, 0.1, 0.5, 1])), channel_axis=-1)


@given(
    image=masked_images(),
    counts=st.lists(st.integers(1, 80), min_size=2, max_size=2),
    min_size=st.sampled_from([None, 2, 7, 10**12]),
)
def test_cuts_are_exact_nested_connected_and_large_enough(method, image, counts, min_size):
    tree = gpuseg.hierarchy(image, method=method, min_size=min_size)
    pieces, n_pieces = measure.label(image.mask, connectivity=connectivity(method, image.mask), return_num=True)
    assert len(tree.merges) == len(tree.altitudes) == tree.n_leaves - n_pieces
    assert (np.diff(tree.altitudes) >= 0).all()
    coarse, fine = (tree.cut(count) for count in sorted(counts))
    for labels, count in zip((coarse, fine), sorted(counts), strict=True):
        assert_well_formed(labels, method, image.mask)
        wanted = literal.count_with_specks(count, np.bincount(pieces.ravel())[1:], min_size or 0)
        assert labels.max() == np.clip(wanted, n_pieces, tree.n_leaves)
        np.testing.assert_array_equal(labels, gpuseg.segment(image, method=method, n_segments=count, min_size=min_size))
    assert len(set(zip(fine.flat, coarse.flat, strict=True))) == len(np.unique(fine))
    sizes, room = np.bincount(tree.leaves.ravel())[tree.leaves], np.bincount(pieces.ravel())[pieces]
    assert (sizes >= np.minimum(min_size or 1, room)).all()
    np.testing.assert_array_equal(tree.cut(), gpuseg.segment(image, method=method, min_size=min_size))


@pytest.mark.parametrize(("n_segments", "min_size"), [(12, None), (12, 2), (60, 2)])
def test_a_masks_specks_do_not_use_up_the_count(method, n_segments, min_size):
    mask = np.zeros((90, 70), bool)
    mask[:84], mask[86, ::2] = True, True
    labels = gpuseg.segment(cases.photo(90), method=method, mask=mask, n_segments=n_segments, min_size=min_size)
    assert (labels[:84].max(), labels.max()) == (n_segments, n_segments + 35)
    assert gpuseg.segment(cases.photo(90), method=method, mask=mask, region_size=mask.sum() / 37)[:84].max() == 37


@pytest.mark.parametrize("size", [90, 250.5, 1e9])
def test_region_size_is_the_mean_size_of_what_is_unmasked(method, size):
    image, mask = cases.photo(), np.arange(70) < np.full((40, 1), 50)
    labels = gpuseg.segment(image, method=method, mask=mask, region_size=size)
    assert labels.max() == max(round(2000 / size), 1)
    np.testing.assert_array_equal(labels, gpuseg.hierarchy(image, method=method, mask=mask).cut(region_size=size))


def test_a_threshold_applies_every_merge_up_to_it(method):
    image = cases.photo()
    tree = gpuseg.hierarchy(image, method=method)
    altitude = float(tree.altitudes[len(tree.altitudes) // 2])
    for threshold in (-1, np.nextafter(altitude, 0), altitude, np.inf):
        labels = gpuseg.segment(image, method=method, threshold=threshold)
        assert labels.max() == tree.n_leaves - np.count_nonzero(np.float64(tree.altitudes) <= threshold)
        np.testing.assert_array_equal(labels, tree.cut(threshold=threshold))


def test_merges_are_numbered_as_in_scipy(method):
    tree = gpuseg.hierarchy(cases.photo(20, 30), method=method)
    nodes = tree.leaves - 1
    for row, children in enumerate(tree.merges):
        nodes = np.where(np.isin(nodes, children), tree.n_leaves + row, nodes)
        np.testing.assert_array_equal(literal.in_raster_order(nodes), tree.cut(tree.n_leaves - row - 1))


def test_min_size_removes_specks_and_keeps_the_rest(method):
    image, truth = cases.drawing()
    labels = gpuseg.segment(image, method=method, min_size=100, n_segments=99)
    np.testing.assert_array_equal(labels, literal.in_raster_order(np.where(truth >= 4, 0, truth)))


def test_masked_values_change_nothing(method):
    mask = ndimage.binary_opening(np.random.default_rng(0).random((40, 70)) > 0.2)
    for image in (cases.photo() / 255, cases.photo()[..., 0] * 37.0):
        expected = gpuseg.hierarchy(image, method=method, mask=mask)
        for fill in (np.nan, np.inf, -1e30):
            spoilt = image.copy()
            spoilt[~mask] = fill
            tree = gpuseg.hierarchy(spoilt, method=method, mask=mask)
            np.testing.assert_array_equal(tree.leaves, expected.leaves)
            np.testing.assert_array_equal(tree.merges, expected.merges)


def test_a_rectangular_mask_gives_the_leaves_of_the_crop(method):
    mask = np.zeros((40, 70), bool)
    mask[5:30, 11:50] = True
    masked = gpuseg.hierarchy(cases.photo(), method=method, mask=mask).leaves
    np.testing.assert_array_equal(
        masked[5:30, 11:50], gpuseg.hierarchy(cases.photo()[5:30, 11:50], method=method).leaves
    )


def test_own_leaves_are_kept_and_split_into_their_pieces(method):
    image = cases.photo()
    superpixels = segmentation.slic(image, 40, start_label=0) % 9
    tree = gpuseg.hierarchy(image, method=method, leaves=superpixels)
    np.testing.assert_array_equal(tree.leaves, measure.label(superpixels + 1, connectivity=1))
    assert_well_formed(tree.cut(5), method)


def test_the_input_is_not_modified_and_may_be_read_only(method):
    image, mask = cases.photo() / 255, cases.photo()[..., 0] > 50
    kept = image.copy(), mask.copy()
    image.flags.writeable = mask.flags.writeable = False
    gpuseg.segment(image, method=method, mask=mask)
    np.testing.assert_array_equal(image, kept[0])
    np.testing.assert_array_equal(mask, kept[1])


def test_a_hierarchy_outlives_its_image_and_can_be_pickled(method):
    image = cases.photo()
    expected, tree = gpuseg.segment(image, method=method), gpuseg.hierarchy(image, method=method)
    image[:] = 0
    copy = pickle.loads(pickle.dumps(tree))
    np.testing.assert_array_equal(copy.cut(), expected)
    assert repr(copy).startswith(f"<Hierarchy by {method}: 40 × 70, {tree.n_leaves} leaves")
