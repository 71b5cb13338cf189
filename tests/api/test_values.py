"""Scaling values, and choosing and weighing bands."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import data

import gpuseg
from gpuseg.image.levels import Levels
from gpuseg.image.validation import describe
from tests import cases


@pytest.mark.parametrize("side", [400, 1200])
@pytest.mark.parametrize(
    ("ground", "left", "right", "dtype"),
    [
        ((100,) * 3, (30000, 2000, 2000), (2000, 30000, 2000), np.uint16),
        ((100,) * 3, (3000, 200, 200), (200, 3000, 200), np.int32),
        ((20,), (120,), (250,), np.uint8),
        ((100,), (9000,), (30000,), np.float32),
    ],
)
def test_rare_bright_objects_keep_their_difference(side, ground, left, right, dtype):
    image = np.random.default_rng(0).normal(ground, ground[0] / 20, (side, side, len(ground)))
    image[50:70, 50:65], image[50:70, 65:80] = left, right
    labels = gpuseg.segment(image.astype(dtype), n_segments=3)
    assert len({labels[60, 57], labels[60, 72], labels[200, 200]}) == 3


def test_a_few_bright_cells_do_not_flatten_the_dim_ones():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:320, :320]
    brightness = rng.uniform(200, 300, (8, 8))
    brightness[::3, ::3] = 30_000
    image = ((y % 40 - 20) ** 2 + (x % 40 - 20) ** 2 < 100) * brightness[y // 40, x // 40]
    assert gpuseg.segment(rng.normal(100 + image, 5 + image / 100)).max() == 65


@pytest.mark.filterwarnings("error")
@given(arrays(np.float64, (6, 7), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_levels_keep_the_order_of_any_values(values):
    levels = Levels(describe(values)).levels.ravel().astype(int)
    assert (np.diff(levels[np.argsort(values.ravel())]) >= 0).all()
    assert gpuseg.segment(values).min() == 1


def test_a_stated_range_is_mapped_alike_whatever_the_image_holds():
    values = np.array([[0, 750, 1500, 3000]], np.uint16)
    for image in (values, np.hstack([values, values * 20]), values.astype(np.float32)):
        levels = Levels(describe(image, value_range=(0, 3000))).levels.ravel()
        assert levels[:4].tolist() == [24576, 28672, 32768, 40960]


def test_a_stated_range_is_black_and_white_for_colours():
    photo = cases.photo()
    np.testing.assert_array_equal(gpuseg.segment(photo * 10.0 - 50, value_range=(-50, 2500)), gpuseg.segment(photo))


CUBE = np.random.default_rng(0).normal(size=(40, 40, 5))
CUBE[20:, :, 1] += 40
CUBE[:, 20:, 3] += 40


@pytest.mark.parametrize("method", cases.METHODS)
@pytest.mark.parametrize(
    ("options", "axis"),
    [
        ({"bands": [0, 1]}, 0),
        ({"bands": [-2]}, 1),
        ({"bands": ["nir", "blue"]}, 1),
        ({"band_weights": [1, 1, 1, 0.02, 1]}, 0),
        ({"bands": [1, 3], "band_weights": [0, 7]}, 1),
    ],
)
def test_bands_are_chosen_and_weighed(method, options, axis):
    scene = gpuseg.Raster(CUBE, band_names=("blue", "green", "red", "nir", "swir"))
    labels = gpuseg.segment(scene, method=method, n_segments=2, min_size=100, **options)
    assert np.mean(labels == 1 + (np.indices((40, 40))[axis] >= 20)) > 0.98


def test_three_chosen_bands_can_be_colours():
    photo = cases.photo()
    cube = np.dstack([photo[..., ::-1], photo])[..., :5]
    np.testing.assert_array_equal(gpuseg.segment(cube, bands=[2, 1, 0], colorspace="rgb"), gpuseg.segment(photo))


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"bands": [5]}, "from 0 to 4"),
        ({"bands": [0], "colorspace": "hsv"}, "must be one of"),
        ({"bands": [0, 1, 2], "colorspace": "rgba"}, "takes 4 bands"),
        ({"bands": []}, "a list of band"),
        ({"bands": "red"}, "a list of band"),
        ({"bands": [0, 1], "band_weights": [1] * 5}, "2 numbers"),
        ({"band_weights": [1, 1, -1, 1, 1]}, "none negative"),
        ({"bands": [0], "value_range": (5, 5)}, "a low and a higher"),
        ({"bands": [0], "subject": "cells"}, '"photo" or "scene"'),
        ({"bands": [0], "region_size": "2 acres"}, "2ha"),
        ({"bands": [0], "region_size": 0}, "positive"),
    ],
)
def test_a_bad_choice_names_the_fix(options, fix):
    with pytest.raises(ValueError, match=fix):
        gpuseg.segment(CUBE, **options)


def test_bands_that_may_come_first_need_their_axis_named():
    with pytest.raises(ValueError, match="channel_axis=0"):
        gpuseg.segment(CUBE.T, bands=[1, 2])


def test_a_cloud_does_not_flatten_a_faint_8_bit_landscape():
    land = (data.immunohistochemistry()[..., 2] // 7).astype(np.uint8)
    cloudy = land.copy()
    cloudy[:88, :88] = np.random.default_rng(0).normal(230, 8, (88, 88))
    clear, clouded = (len(np.unique(gpuseg.segment(each, subject="scene")[176:])) for each in (land, cloudy))
    assert clear > 15 and clouded == pytest.approx(clear, rel=0.15)


@pytest.mark.parametrize("name", ["chelsea", "coffee", "rocket"])
def test_a_mean_subtracted_tensor_is_refused_and_a_noisy_one_is_not(name):
    photo = getattr(data, name)()[::3, ::3] / 255
    with pytest.raises(ValueError, match="undo the normalisation"):
        gpuseg.segment(photo - photo.mean(axis=(0, 1)).clip(max=0.45))
    assert gpuseg.segment(photo + np.random.default_rng(0).normal(0, 0.08, photo.shape)).max() > 1


def test_sigma_is_shared_among_many_bands_in_8_bits_too():
    grey, labels = cases.photo()[..., 0], gpuseg.segment(cases.photo(), n_segments=9)
    three, many = (gpuseg.goodness(np.dstack([grey] * count), labels, colorspace="bands") for count in (3, 48))
    assert many == pytest.approx(three, abs=1e-5)


def test_a_gap_in_a_band_that_is_not_used_masks_nothing(tmp_path):
    cube = CUBE.copy()
    cube[:9, :, 4], cube[0, 0, 1] = np.nan, np.nan
    np.save(tmp_path / "cube.npy", cube)
    labels = gpuseg.segment(gpuseg.io.read(tmp_path / "cube.npy", colorspace="bands", bands=[1, 3]))
    assert np.argwhere(labels == 0).tolist() == [[0, 0]]
