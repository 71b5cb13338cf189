"""The arrays that users have, and the errors for those that cannot be read."""

import re

import numpy as np
import pytest
from PIL import Image
from skimage import color, data, metrics

import gpuseg
from gpuseg.api.segmenting import SegmentOptions
from gpuseg.image import raster
from gpuseg.system import memory
from gpuseg.tree import cuts
from tests import cases

each_method = pytest.mark.parametrize("method", cases.METHODS)


def likeness(labels, other):
    return 1 - metrics.adapted_rand_error(labels + 1, other + 1)[0]


@each_method
@pytest.mark.parametrize(
    "image", [cases.photo(), cases.photo()[..., 1], cases.photo() // 9], ids=["rgb", "grey", "dark"]
)
def test_one_picture_gives_the_same_labels_in_every_dtype_and_layout(image, method):
    expected = gpuseg.hierarchy(image, method=method)
    unaligned = np.frombuffer(b"x" + (image / 255).tobytes(), float, offset=1).reshape(image.shape)
    forms = [
        *((image * np.uint16(257)).astype(dtype) for dtype in ("<u2", ">u2")),
        *((image / 255).astype(dtype) for dtype in (np.float16, np.float32, ">f4", np.float64, np.longdouble)),
        (image / np.float32(255)).astype(np.float64),
        np.asfortranarray(image),
        image[::-1, ::-1].copy()[::-1, ::-1],
        image.repeat(2, axis=1)[:, ::2],
        unaligned,
    ]
    if image.ndim == 3:
        forms += [gpuseg.Raster(np.moveaxis(image, -1, axis).copy(), channel_axis=axis) for axis in (0, 1, -3)]
        forms += [image.astype(np.int64), image.astype(np.uint16), image.tolist()]
    for form in forms:
        tree = gpuseg.hierarchy(form, method=method)
        np.testing.assert_array_equal(tree.merges, expected.merges)
        np.testing.assert_array_equal(tree.cut(), expected.cut())


@each_method
def test_bool_is_black_and_white(method):
    image = cases.photo() > 128
    for form in (image, image[..., 0]):
        np.testing.assert_array_equal(
            gpuseg.segment(form, method=method), gpuseg.segment(form * np.uint8(255), method=method)
        )


def cells():
    """Bright discs on a noisy background, in about 0..1, and their labels."""
    y, x = np.mgrid[:96, :128]
    truth = sum(
        n * ((y - cy) ** 2 + (x - cx) ** 2 < 260) for n, (cy, cx) in enumerate([(25, 25), (30, 95), (70, 60)], 1)
    )
    return np.array([0.1, 0.5, 0.7, 0.9])[truth] + np.random.default_rng(0).normal(0, 0.01, truth.shape), truth


@each_method
@pytest.mark.parametrize(
    ("scale", "offset", "dtype", "hot"),
    [
        (4095, 0, np.uint16, 65535),
        (900, -600, np.int16, 32767),
        (300, 8000, np.float32, -3e38),
        (1e-6, 0, np.float64, 1),
        (9e4, 2e9, np.uint32, 0),
    ],
)
def test_scientific_values_need_no_scaling_even_with_hot_pixels(scale, offset, dtype, hot, method):
    values, truth = cells()
    image = (values * scale + offset).astype(dtype)
    image[[3, 50, 90, 60], [100, 5, 120, 20]] = hot
    assert likeness(gpuseg.segment(image, method=method, n_segments=4, min_size=30), truth) > 0.97


def test_the_automatic_cut_does_not_depend_on_the_range_used():
    image = data.coins()
    expected = gpuseg.segment(image)
    for form in (
        image * np.uint16(16),
        image * np.uint16(4) + 30_000,
        image * 1e-5,
        image.astype(np.int16) - 900,
    ):
        np.testing.assert_array_equal(gpuseg.segment(form), expected)


@each_method
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_cameras_bits_inside_uint16_are_not_taken_for_a_dark_photo(bits, method):
    raw = np.rint(cases.photo(60, 90) / 255 * (2**bits - 1))
    full = np.rint(raw * (65535 / (2**bits - 1)))
    raw[5, 5] = full[5, 5] = 65535
    np.testing.assert_array_equal(*(gpuseg.segment(form.astype(np.uint16), method=method) for form in (raw, full)))


@each_method
@pytest.mark.parametrize("noise", [0, 0.02])
def test_one_band_of_256_tells_two_areas_apart(noise, method):
    rng = np.random.default_rng(0)
    cube = rng.random(256) * 3 + rng.normal(0, noise, (24, 30, 256))
    cube[:, 17:, 200] += 1
    truth = np.tile(np.arange(30) >= 17, (24, 1)).astype(int)
    leaves = np.arange(24)[:, None] // 12 * 100 + np.searchsorted([8, 17, 23], np.arange(30), "right")
    labels = gpuseg.segment(
        cube, method=method, colorspace="bands", n_segments=2, leaves=leaves if method == "pseg" else None
    )
    assert likeness(labels, truth) > 0.99


def test_a_band_in_small_units_counts_beside_one_in_large_units():
    cube = np.random.default_rng(0).normal(size=(40, 40, 2)) * [5, 1e-4]
    cube[20:, :, 0] += 900
    cube[:, 20:, 1] += 0.02
    truth = np.add.outer(np.arange(40) // 20 * 2, np.arange(40) // 20)
    assert likeness(gpuseg.segment(cube, colorspace="bands"), truth) > 0.97


@each_method
def test_lab_and_rgba_are_read_as_their_colours(method):
    image, _ = cases.drawing()
    expected = gpuseg.segment(image, method=method, n_segments=6)
    np.testing.assert_array_equal(
        gpuseg.segment(color.rgb2lab(image), method=method, n_segments=6, colorspace="lab"), expected
    )
    alpha = np.where(np.arange(90) < 85, 200, 0).astype(np.uint8) * np.ones((60, 1), np.uint8)
    labels = gpuseg.segment(np.dstack([image, alpha]), method=method, n_segments=6, colorspace="rgba")
    np.testing.assert_array_equal(labels, expected * (alpha > 0))


def test_a_masked_array_brings_its_mask():
    image = np.ma.masked_less(cases.photo()[..., 0], 60)
    np.testing.assert_array_equal(gpuseg.segment(image), gpuseg.segment(image.data, mask=~image.mask))


@each_method
def test_a_volume_finds_a_ball_with_anisotropic_spacing(method):
    z, y, x = np.mgrid[:12, :30, :30]
    ball = (2 * z - 11) ** 2 + (y - 14) ** 2 + (x - 15) ** 2 < 80
    volume = ball * 800.0 + np.random.default_rng(0).normal(0, 20, ball.shape)
    labels = gpuseg.segment(volume, method=method, channel_axis=None, spacing=(2, 1, 1), n_segments=2, min_size=200)
    assert likeness(labels, ball.astype(int)) > 0.97


def test_only_the_ratios_of_the_spacing_count():
    volume = cases.photo(40, 24)[..., 0].reshape(4, 10, 24)
    trees = [gpuseg.hierarchy(volume, channel_axis=None, spacing=s) for s in ((4, 1, 1), (2, 0.5, 0.5), None)]
    np.testing.assert_array_equal(trees[0].altitudes, trees[1].altitudes)
    assert not np.array_equal(trees[0].leaves, trees[2].leaves)


GREY, RGB = np.zeros((5, 6)), np.zeros((5, 6, 3))


@pytest.mark.parametrize(
    ("image", "options", "error", "fix"),
    [
        (np.zeros(5), {}, ValueError, "reshape"),
        (np.zeros((0, 5)), {}, ValueError, "no pixels"),
        (np.zeros((5, 6, 4)), {}, ValueError, 'colorspace="rgba" or "bands"'),
        (np.zeros((5, 6, 7)), {}, ValueError, "channel_axis=None for a volume"),
        (np.zeros((3, 6, 7)), {}, ValueError, "channel_axis=0"),
        (np.zeros((2, 5, 6, 3)), {}, ValueError, "segment_batch"),
        (np.zeros((2, 5, 6, 3)), {"colorspace": "rgb"}, ValueError, "segment_batch"),
        (np.zeros((3, 6, 7)), {"channel_axis": 1}, ValueError, "channel_axis=0"),
        (RGB, {"colorspace": "gray"}, ValueError, "check channel_axis"),
        (Image.new("P", (5, 6)), {}, TypeError, "convert"),
        (np.broadcast_to(np.array(0, ">u2"), (200_000, 200_000)), {}, ValueError, "268,435,455"),
        (RGB, {"channel_axis": 3}, ValueError, "channel_axis must be"),
        (GREY, {"channel_axis": -1}, ValueError, "channel_axis=None"),
        (GREY, {"colorspace": "rgb"}, ValueError, "has 3 channels"),
        (RGB, {"colorspace": "hsv"}, ValueError, "must be one of"),
        (RGB.astype(np.uint8), {"colorspace": "lab"}, TypeError, "must be floats"),
        (GREY.astype(complex), {}, TypeError, "convert it"),
        ("cat.jpg", {}, TypeError, "gpuseg.io.read"),
        (RGB + 200, {}, ValueError, "divide by 255"),
        (RGB - 1, {}, ValueError, "0..1"),
        (RGB.astype(int) - 1, {}, ValueError, "negative"),
        (GREY + np.nan, {}, ValueError, "mask=numpy.isfinite"),
        (RGB - np.inf, {}, ValueError, "mask=numpy.isfinite"),
        (RGB, {"mask": np.ones((5, 6, 3), bool)}, ValueError, r"\(5, 6\)"),
        (RGB, {"leaves": GREY}, TypeError, "astype"),
        (RGB, {"spacing": (1, 1, 1)}, ValueError, "2 positive numbers"),
        (RGB, {"spacing": (1, 0)}, ValueError, "2 positive numbers"),
        (RGB, {"n_segments": 0}, ValueError, "at least 1"),
        (RGB, {"n_segments": 2.5}, TypeError, "whole number"),
        (RGB, {"n_segments": 2, "threshold": 1}, ValueError, "only one"),
        (RGB, {"threshold": np.nan}, ValueError, "a number"),
        (RGB, {"select": "best"}, ValueError, '"goodness"'),
        (RGB, {"min_size": -1}, ValueError, "at least 0"),
        (RGB, {"method": "slic"}, ValueError, '"perceptual", "hmnn", "pseg"'),
        (np.broadcast_to(np.uint8(0), (2**14, 2**14)), {}, ValueError, "268,435,455"),
        (np.zeros((2, 2, 1025)), {"colorspace": "bands"}, ValueError, "1,024"),
        (
            np.zeros((300, 300)),
            {"method": "pseg", "leaves": np.arange(90_000).reshape(300, 300)},
            ValueError,
            "coarser leaves",
        ),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_bad_input_gets_an_error_that_names_the_fix(image, options, error, fix, backend):
    with pytest.raises(error, match=fix):
        gpuseg.segment(image, backend=backend, **options)


@pytest.mark.parametrize(
    "make", [lambda: gpuseg.HMNN(k=0), lambda: gpuseg.HMNN(region_k=0), lambda: gpuseg.PSEG(sigma=0)]
)
def test_a_methods_settings_are_checked(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_an_image_that_cannot_fit_is_refused_before_allocating(monkeypatch):
    monkeypatch.setattr(memory, "free_host_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"needs about [\d.]+ GB of memory and 1.0 GB is free"):
        gpuseg.segment(np.broadcast_to(np.uint8(0), (16000, 16000, 3)), backend="cpu")


@pytest.mark.parametrize("hot", [1e6, -np.finfo(float).max])
def test_a_hot_pixel_does_not_hide_a_small_object_on_a_flat_background(hot):
    image = np.zeros((512, 512))
    image[20:52, 20:52], image[100, 100] = 10, hot
    labels = gpuseg.segment(image)
    np.testing.assert_array_equal(labels == labels[30, 30], image == 10)


@pytest.mark.parametrize("fill", [-9999, 65535, -3.4e38])
def test_an_unmasked_fill_value_is_one_more_region(fill):
    values, truth = cells()
    image = 1000 + 250 * values
    image[:, :6], truth[:, :6] = fill, 4
    assert likeness(gpuseg.segment(image, n_segments=5), truth) > 0.97


def test_saturated_rows_do_not_turn_a_cameras_bits_dark():
    raw = cases.photo(60, 90) * np.uint16(16)
    clipped = raw.copy()
    raw[:2], clipped[:2] = 65535, 4095
    np.testing.assert_array_equal(gpuseg.segment(raw), gpuseg.segment(clipped))


@each_method
def test_the_automatic_cut_is_coarse_with_many_noisy_bands(method):
    cube = np.random.default_rng(0).normal(500, 5, (64, 64, 32))
    cube[20:45, 10:40, 7] += 100
    truth = np.zeros((64, 64), int)
    truth[20:45, 10:40] = 1
    assert likeness(gpuseg.segment(cube, method=method, colorspace="bands"), truth) > 0.95


def test_the_typed_arguments_are_the_declared_ones():
    assert set(raster.ImageOptions.__annotations__) == {*raster.LAYERS, *raster.SETTINGS, "backend"}
    assert set(cuts.CutOptions.__annotations__) == set(vars(cuts.Cut()))
    documented = ", ".join(re.findall(r"^ *([\w, ]+) : ", gpuseg.segment.__doc__, re.MULTILINE)).split(", ")
    assert set(SegmentOptions.__annotations__) <= set(documented)
