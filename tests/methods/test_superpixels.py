import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage import data, measure, segmentation

import gpuseg
from benchmarks.superpixels import at_count
from gpuseg import metrics
from gpuseg.methods.superpixels import WEIGHTS

PHOTO = data.astronaut()[::2, ::2]
NOISE = np.random.default_rng(0).random((12, 40, 45, 5))


def superpixels(image, count=None, compactness=10, **options):
    return gpuseg.segment(image, method=gpuseg.Superpixels(compactness), n_segments=count, **options)


def shapes_of(labels):
    return metrics.superpixel_scores(labels, labels)


def assert_exactly(labels, count):
    assert labels.max() == len(np.unique(labels[labels > 0])) == measure.label(labels, connectivity=1).max() == count


@given(arrays(np.uint8, st.tuples(st.integers(1, 32), st.integers(1, 32), st.just(3))), st.floats(0, 1))
def test_any_count_up_to_the_pixels_is_met(image, share):
    count = max(round(share * image[..., 0].size), 1)
    assert_exactly(superpixels(image, count), count)


@pytest.mark.parametrize("count", [None, 1, 200, 1000, 3000, 256 * 256])
@pytest.mark.parametrize("image", [PHOTO, 0 * PHOTO, np.indices((256, 256)).sum(axis=0)], ids=["photo", "flat", "ramp"])
def test_sizes_are_even(image, count):
    labels = superpixels(image, count)
    assert_exactly(labels, count or 100)
    assert shapes_of(labels).size_deviation < (0.6 if image is PHOTO else 0.45)


def test_compactness_trades_colour_for_shape():
    cuts = [superpixels(PHOTO, 150, compactness) for compactness in (1, 10, 30, 100)]
    errors = [
        sum((ndimage.mean(b, cut, np.arange(1, 151))[cut - 1] - b).var() for b in PHOTO.transpose(2, 0, 1))
        for cut in cuts
    ]
    assert errors[0] < errors[2] < errors[3]
    assert (np.diff([shapes_of(cut).compactness for cut in cuts]) > 0).all()
    assert shapes_of(cuts[-1]).compactness > 0.55


def test_a_drawing_is_followed_through_noise():
    truth = segmentation.expand_labels(
        np.pad(measure.label(NOISE[0, ..., 0] > 0.995), 2).repeat(4, 0).repeat(4, 1), 999
    )
    image = NOISE[1, 0, :, :3][truth] * 0.5 + np.random.default_rng(1).random((*truth.shape, 3)) * 0.1
    assert metrics.superpixel_scores(superpixels(image, 100), truth).asa > 0.99


def test_regions_are_round_in_space_whatever_the_spacing():
    labels = superpixels(np.zeros((20, 80, 80)), 60, channel_axis=None, spacing=(4, 1, 1))
    depth, height, width = np.mean(
        [[part.stop - part.start for part in box] for box in ndimage.find_objects(labels)], 0
    )
    assert 0.6 < 4 * depth / height < 1.6 and 0.6 < width / height < 1.6


def test_the_first_altitude_is_the_stated_cost():
    """Two flat halves of 40 pixels, with centres 5 apart, along a boundary of 8."""
    halves = np.tile(np.arange(10) // 5, (8, 1))
    tree = gpuseg.hierarchy(np.zeros((8, 10)), method=gpuseg.Superpixels(20), leaves=halves)
    size = (40 * 40 / 80) ** WEIGHTS.smaller_power * 80**WEIGHTS.joint_power
    cost = (WEIGHTS.floor + WEIGHTS.shape * 2**4 * 5**2 / 80) * size / 8 ** (1.2 * WEIGHTS.length_power)
    assert tree.altitudes == pytest.approx([np.log2(cost)], abs=0.13)


@pytest.mark.parametrize(("image", "counts"), [(PHOTO[:32, :32], [3, 75, 1024]), (PHOTO, [3, 75, 600])])
def test_cuts_equal_segment(image, counts):
    tree = gpuseg.hierarchy(image, method="superpixels")
    for count in counts:
        np.testing.assert_array_equal(tree.cut(count), superpixels(image, count))


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (PHOTO[:150, :163], {}),
        (PHOTO[:40, :33], {"compactness": 1e30, "min_size": 9}),
        (PHOTO[:170, :160, 0], {"mask": PHOTO[:170, :160, 1] > 20, "compactness": 1e-30, "spacing": (1, 3)}),
        (np.zeros((150, 151)), {}),
        (NOISE, {"channel_axis": -1, "spacing": (2.5, 1, 1)}),
        (NOISE[0, ..., :3], {"leaves": (NOISE[1, ..., 0] * 3).astype(int)}),
        (NOISE[0, :1, :1, :3], {}),
        (NOISE[0, ..., 0], {"mask": np.zeros((40, 45), bool)}),
    ],
)
def test_the_backends_agree(image, options):
    options = dict(options)
    method = gpuseg.Superpixels(options.pop("compactness", 10))
    ours, reference = (gpuseg.hierarchy(image, method=method, backend=name, **options) for name in ("cpu", "numpy"))
    for part in "leaves", "merges", "altitudes":
        np.testing.assert_array_equal(getattr(ours, part), getattr(reference, part))


def test_each_image_of_a_batch_is_as_alone():
    images = [PHOTO[:32, :32], PHOTO[:200, :190], PHOTO[100:120, 100:160]]
    for image, labels in zip(images, gpuseg.segment_batch(images, method="superpixels", n_segments=75), strict=True):
        np.testing.assert_array_equal(labels, superpixels(image, 75))


def test_specks_of_a_mask_do_not_use_up_the_automatic_count():
    mask = np.zeros((60, 100), bool)
    mask[:, :50] = mask[::3, 52::3] = True
    assert len(np.unique(superpixels(PHOTO[:60, :100], mask=mask)[:, :50])) == 100


def test_a_region_size_may_be_finer_than_the_leaves():
    assert_exactly(superpixels(PHOTO[:150, :160], region_size=6), 4000)


def test_a_boundary_map_is_followed():
    inside = np.hypot(*np.ogrid[-61:70, -77:80]) < 45
    edges = segmentation.find_boundaries(inside).astype(float)
    with_map, without = (superpixels(np.zeros(inside.shape), 30, edges=each) for each in (edges, None))
    assert metrics.superpixel_scores(with_map, inside).asa > 0.98 > metrics.superpixel_scores(without, inside).asa


def test_a_mask_is_filled_evenly():
    mask = np.hypot(*np.ogrid[-128:128, -128:128]) < 60
    labels = superpixels(PHOTO, 400, mask=mask)
    assert_exactly(labels, 400)
    np.testing.assert_array_equal(labels > 0, mask)


@pytest.mark.parametrize("compactness", [0, -1, np.nan, "10"])
def test_compactness_is_a_positive_number(compactness):
    with pytest.raises(ValueError, match="compactness must be a positive number"):
        gpuseg.Superpixels(compactness)


def test_the_benchmark_interpolates_a_peer_to_the_wanted_count():
    assert at_count(lambda asked: np.array([3 * asked, asked / 2]), 100) == pytest.approx([600, 100])
