"""What a picture is taken for must not change with a border, a tint, a mirror or a little noise."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial
from skimage import data as samples

import gpuseg
from gpuseg.image.glimpse import glimpse_of, pixels_at
from gpuseg.image.validation import describe
from gpuseg.methods.perceptual.subjects import unevenness


def as_jpeg(image, quality=80):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


def tinted(grey, *colour):
    return (grey[..., None] * np.array(colour)).astype(np.uint8)


def walled_cells(seed, count=200, side=320):
    rng = np.random.default_rng(seed)
    distances, nearest = spatial.KDTree(rng.uniform(0, side, (count, 2))).query(np.dstack(np.indices((side, side))), 2)
    cells = rng.normal(150, 3 * seed, count)[nearest[..., 0]] * np.where(np.diff(distances)[..., 0] < 2.5, 0.4, 1)
    return (ndimage.gaussian_filter(cells, 1) + rng.normal(0, 4, cells.shape)).clip(0, 255).astype(np.uint8)


def nuclei():
    rng, (y, x) = np.random.default_rng(0), np.indices((240, 240))
    discs = ((y % 24 - 12) ** 2 + (x % 24 - 12) ** 2 < 70) * rng.uniform(50, 130, (10, 10))[y // 24, x // 24]
    return (ndimage.gaussian_filter(discs, 1.2) + rng.normal(25, 2, discs.shape)).astype(np.uint8)


CHANGES = {
    "black border": lambda grey: np.pad(grey, 4),
    "white page": lambda grey: np.pad(grey, ((150, 40), (9, 200)), constant_values=255),
    "turned": lambda grey: ndimage.rotate(grey, 10, order=1),
    "JPEG": as_jpeg,
    "tint": lambda grey: tinted(grey, 0.1, 0.4, 1),
    "tint on a grey mount": lambda grey: np.pad(
        tinted(grey, 1, 0.6, 0), ((30, 30), (30, 30), (0, 0)), constant_values=128
    ),
    "tinted JPEG": lambda grey: as_jpeg(tinted(grey, 0, 1, 0)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("grey", "subject"), [(nuclei(), "scene"), (samples.camera()[::2, ::2], "photo")], ids=range(2)
)
def test_a_change_that_a_viewer_would_ignore_keeps_the_subject(grey, subject, change):
    before, after = gpuseg.hierarchy(grey), gpuseg.hierarchy(CHANGES[change](grey))
    assert (before.subject, after.subject) == (subject, subject)
    assert before.n_auto / 3 <= after.n_auto <= 3 * before.n_auto


@given(corner=st.integers(0, 200), sides=st.tuples(st.integers(20, 300), st.integers(20, 300)), turn=st.integers(0, 20))
def test_mirroring_transposing_and_borders_leave_the_measure_exactly_as_it_is(corner, sides, turn):
    def measure(image):
        raster = describe(image)
        return unevenness(glimpse_of(lambda indices: pixels_at(raster, indices), *image.shape))

    grey = ndimage.rotate(samples.grass()[corner:, corner:][: sides[0], : sides[1]], turn, order=1)
    assert measure(grey) == measure(grey[::-1]) == measure(grey[:, ::-1]) == measure(grey.T)
    assert turn or measure(np.pad(grey, ((3, 0), (40, 7)))) == measure(grey)


@pytest.mark.parametrize(
    "frame",
    [
        np.random.default_rng(0).poisson(0.03, (300, 300)).astype(np.uint16),
        np.random.default_rng(0).poisson(0.03, (300, 300)).astype(np.float32),
        np.random.default_rng(0).normal(20, 0.2, (300, 300)).round().astype(np.uint8),
        as_jpeg(np.random.default_rng(0).normal(8, 0.8, (256, 256)).round().astype(np.uint8)),
    ],
    ids=["photons", "photons in floats", "read noise", "JPEG"],
)
def test_an_empty_frame_is_no_drawing(frame):
    assert gpuseg.segment(frame).max() <= 20


def test_a_mask_of_0_and_1_is_still_a_drawing():
    squares = (np.indices((400, 400)) % 100 > 80).all(axis=0)
    assert gpuseg.segment(squares.astype(np.uint8)).max() == 17


def test_a_screenshots_regions_grow_in_step_with_its_text():
    def regions(lines):
        pen = ImageDraw.Draw(page := Image.new("RGB", (500, 400), "white"))
        pen.rectangle((0, 0, 500, 30), fill=(30, 80, 200))
        for line in range(lines):
            pen.text(
                (20, 40 + 21 * line),
                "Pack my box with five dozen liquor jugs " * 2,
                "black",
                ImageFont.load_default(15),
            )
        return gpuseg.segment(np.array(page)).max() / lines

    counts = [regions(lines) for lines in (2, 5, 16)]
    assert max(counts) < 2 * min(counts)


@pytest.mark.parametrize("subject", ["auto", "photo"])
@pytest.mark.parametrize("seed", range(5))
def test_a_picture_full_of_like_things_is_never_a_handful_of_regions(seed, subject):
    assert gpuseg.segment(walled_cells(seed), subject=subject).max() >= 50


def test_noise_taken_for_a_photo_stays_a_few_regions():
    assert gpuseg.segment(np.random.default_rng(0).normal(120, 8, (200, 200, 3)).astype(np.uint8)).max() < 10


def test_a_scenes_labels_do_not_depend_on_its_unit():
    counts = samples.coffee()[::2, ::2].astype(np.uint16) * 7 + 100
    for factor in (1 / 8192, 4.0):
        np.testing.assert_array_equal(*(gpuseg.segment(each, subject="scene") for each in (counts, counts * factor)))


def share_of_scenes(paths, change=lambda image: image, mode="RGB"):
    images = [change(np.array(Image.open(path).convert(mode))) for path in sorted(paths)]
    return np.mean([tree.subject == "scene" for tree in gpuseg.hierarchy_stream(images)])


def test_stained_tissue_is_a_scene_and_colour_photos_are_not(data):
    assert share_of_scenes((data / "tissue" / "images").iterdir()) >= 0.8
    assert share_of_scenes((data / "nuclei" / "images").glob("he_*")) >= 0.8
    assert share_of_scenes((data / "bsds500" / "images" / "test").glob("*.jpg")) <= 0.01


@pytest.mark.parametrize("change", CHANGES)
def test_real_nuclei_stay_scenes(change, data):
    assert share_of_scenes((data / "nuclei" / "images").glob("fluo_*"), CHANGES[change], "L") >= 0.95
