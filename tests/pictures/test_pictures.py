import doctest
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage
from scipy.io import loadmat

import gpuseg
from gpuseg import Hierarchy, Raster, explorer, pictures
from tests.trees import chain, random_tree, same_partition, trees

skimage = pytest.importorskip("skimage")
YELLOW = [255, 230, 0]


@pytest.fixture(scope="module")
def photo():
    return skimage.data.astronaut()[::8, ::6]


def shown(image, shape):
    """The image as pictures show it: with one region, there is no boundary to draw."""
    return pictures.boundaries(image, np.ones(shape, np.int32))


def is_chequered(picture):
    return np.isin(picture, [180, 204]).all()


def test_docstring_example():
    assert doctest.testmod(pictures.regions) == (0, 2)


def test_boundaries_mark_scikit_images_boundary_pixels_and_no_others():
    labels = random_tree(3, (20, 30)).cut(6)
    image = np.full((20, 30, 3), 100, np.uint8)
    picture = pictures.boundaries(image, labels)
    assert np.array_equal((picture != 100).any(2), skimage.segmentation.find_boundaries(labels))
    assert (image == 100).all()


@pytest.mark.parametrize(("side", "options", "width"), [(1000, {}, 1), (4000, {}, 4), (100, {"width": 3}, 3)])
def test_lines_widen_with_the_image(side, options, width):
    labels = np.repeat([[1, 2]] * 4, side // 2, axis=1)
    picture = pictures.boundaries(np.zeros(labels.shape, np.uint8), labels, **options)
    assert (picture[0] == YELLOW).all(1).sum() == width


def test_wide_lines_do_not_bury_small_regions():
    labels = np.repeat([np.arange(1, 801)] * 4, 5, axis=1)
    assert (pictures.boundaries(np.zeros(labels.shape, np.uint8), labels) == YELLOW).all(2).mean() < 0.21


@pytest.mark.parametrize("scale", [1, 10**12])
def test_mean_colors(photo, scale):
    labels = np.kron(random_tree(1, (8, 43)).cut(9), np.ones((8, 2), np.int64))
    picture = pictures.mean_colors(photo, labels * scale)
    for label in range(1, 10):
        assert np.abs(picture[labels == label] - photo[labels == label].mean(0)).max() <= 0.5


def test_random_colors_tell_regions_apart():
    colors = pictures.random_colors(np.arange(1, 5001)[None])[0].astype(int)
    assert len(np.unique(colors, axis=0)) == 5000
    assert np.abs(np.diff(colors, axis=0)).max(1).min() > 60


@pytest.mark.parametrize(
    "form",
    [
        lambda photo: photo.astype(">u2") * np.array(257, ">u2"),
        lambda photo: photo / 255,
        lambda photo: (photo / 255).astype(np.float16),
        lambda photo: np.asfortranarray(photo),
        lambda photo: np.moveaxis(photo, -1, 0),
        lambda photo: Raster(np.moveaxis(photo, -1, 1), channel_axis=1),
        lambda photo: Raster(np.dstack([photo, photo[..., 0] | 1]), colorspace="rgba"),
        lambda photo: Raster(skimage.color.rgb2lab(photo), colorspace="lab"),
    ],
)
def test_one_photo_looks_the_same_in_every_form(photo, form):
    assert np.array_equal(shown(form(photo), photo.shape[:2]), photo)


def test_tensors(photo):
    torch = pytest.importorskip("torch")
    image = (torch.from_numpy(photo.copy()).permute(2, 0, 1) / 255).requires_grad_()
    assert np.array_equal(pictures.boundaries(image, torch.ones(photo.shape[:2], dtype=torch.int32)), photo)


def test_twelve_bit_colour_is_not_black(photo):
    assert np.abs(shown(photo.astype(np.uint16) * 16, photo.shape[:2]) - photo.astype(int)).max() <= 2


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("u2", 0, 4095),
        ("u2", 30000, 30400),
        ("i2", -1000, 400),
        ("f4", 1e-9, 2e-9),
        ("f8", -5e8, 5e8),
        ("u1", 0, 60),
    ],
)
def test_scientific_grey_fills_the_display_range_despite_hot_pixels(dtype, low, high):
    ramp = np.tile(np.linspace(0, 1, 256), (40, 1))
    image = (low + (high - low) * ramp).astype(dtype)
    image[0, :3] = 1e30 if image.dtype.kind == "f" else np.iinfo(dtype).max
    assert np.abs(shown(image, image.shape)[1:] - 255 * ramp[1:, :, None]).max() < 5


@pytest.mark.parametrize(
    ("value", "grey"), [(np.uint8(90), 90), (0.2, 51), (0.0, 0), (True, 255), (-7.0, 128), (3e4, 128)]
)
def test_flat_images(value, grey):
    assert (shown(np.full((3, 4), value), (3, 4)) == grey).all()


def test_three_bands_of_negative_values_are_not_taken_for_a_photo():
    ramp = np.linspace(0, 1, 256)[None, :, None]
    assert np.abs(shown(ramp * [5, 10, 20] - 30, (1, 256)) - 255 * ramp).max() < 3


def test_a_lone_speck_shows():
    image = np.zeros((700, 700), np.uint16)
    image[301, 302] = 900
    assert np.array_equal(shown(image, image.shape)[..., 0], (image > 0) * 255)


@pytest.mark.parametrize("bands", [2, 5, 256])
def test_a_difference_in_any_one_band_shows(bands):
    for band in 0, bands // 2, bands - 1:
        image = np.full((4, 6, bands), 1000, np.int16)
        image[:, 3:, band] += 50
        picture = shown(image, (4, 6)).astype(int)
        assert np.abs(picture[0, 0] - picture[0, 5]).max() > 100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [pictures.boundaries, pictures.mean_colors])
@pytest.mark.parametrize("bands", [1, 3, 7])
def test_values_under_the_mask_change_nothing(draw, bands):
    image = np.random.default_rng(0).normal(500, 20, (12, 12, bands))
    labels = np.repeat([[0, 1, 2]] * 12, 4, axis=1)
    expected = draw(image, labels)
    assert is_chequered(expected[:, :3])
    for hidden in np.nan, np.inf, -9999, 1e308:
        image[:, :4] = hidden
        assert np.array_equal(draw(image, labels), expected)
    assert is_chequered(draw(image, 0 * labels))


@pytest.mark.parametrize(
    "draw",
    [
        lambda image, tree: pictures.boundaries(image, tree.cut()),
        lambda image, tree: pictures.mean_colors(image, tree.cut()),
        lambda image, tree: pictures.contact_sheet(image, tree, size=7),
        explorer.page,
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("marked_by", ["labels", "mask", "alpha", "masked array"])
def test_nothing_of_a_masked_pixel_is_shown(draw, dtype, marked_by):
    rng, masked_tree = np.random.default_rng(0), random_tree(0, (12, 14), 0.3)
    used = masked_tree.leaves > 0
    tree = masked_tree if marked_by == "labels" else random_tree(0, used.shape)
    mark = {
        "labels": lambda image: image,
        "mask": lambda image: Raster(image, mask=used),
        "alpha": lambda image: Raster(np.dstack([image, used]), colorspace="rgba"),
        "masked array": lambda image: np.ma.array(image, mask=np.dstack([~used] * 3)),
    }[marked_by]
    image, other = rng.integers(0, 250, (2, *used.shape, 3), dtype)
    expected = draw(mark(image), tree)
    assert np.array_equal(draw(mark(np.where(used[..., None], image, other)), tree), expected)
    assert not np.array_equal(draw(mark(other), tree), expected)


def test_a_volume_is_shown_by_one_plane_with_the_whole_regions_colours():
    volume = np.repeat(np.uint8([0, 100, 200, 40, 240]), 6).reshape(5, 2, 3)
    labels = np.repeat([1, 1, 1, 2, 2], 6).reshape(5, 2, 3)
    assert pictures.boundaries(volume, labels).tolist() == [[[200] * 3] * 3] * 2
    assert (pictures.mean_colors(volume, labels) == 100).all()
    assert (pictures.mean_colors(np.stack([volume] * 3), labels, plane=4) == 140).all()


@pytest.mark.parametrize(
    ("labels", "options", "error", "message"),
    [
        (np.ones((4, 4), int), {}, ValueError, "do not fit an image"),
        (np.ones((4, 5)), {}, TypeError, "must be integers"),
        (np.ones(4, int), {}, ValueError, "must have shape"),
        (-np.ones((4, 5), int), {}, ValueError, "must not be negative"),
        (np.ones((4, 5), int), {"plane": 0}, ValueError, "only in a volume"),
        (np.ones((4, 5), int), {"width": 0}, ValueError, "at least 1"),
        (np.ones((4, 5, 3), int), {"plane": 4}, ValueError, "from 0 to 3"),
    ],
)
def test_bad_arguments(labels, options, error, message):
    with pytest.raises(error, match=message):
        pictures.boundaries(np.zeros((4, 5, 3), np.uint8), labels, **options)


def marks(labels):
    padded = np.pad(labels, ((0, 1), (0, 1)), mode="edge")
    return (labels != padded[1:, :-1]) | (labels != padded[:-1, 1:])


@given(trees() | trees(ndim=3))
def test_thresholding_the_ucm_gives_the_boundaries_of_each_cut(tree):
    plane = {"plane": 0} if tree.leaves.ndim == 3 else {}
    altitudes, normalized = pictures.ucm(tree, **plane), pictures.ucm(tree, normalize=True, **plane)
    assert 0 <= normalized.min() <= normalized.max() <= 1
    for threshold in {0.0, *tree.altitudes.tolist()}:
        labels = tree.cut(threshold=threshold)
        expected = marks(labels[0] if plane else labels)
        assert np.array_equal(altitudes > threshold, expected)
        assert np.array_equal(normalized > (labels.max() + 0.5) ** -0.25, expected) or labels.max() == 0


@given(trees())
def test_the_components_of_ucm2_are_the_cuts(tree):
    ucm2, valid = pictures.ucm2(tree), tree.leaves > 0
    assert ucm2.shape == tuple(2 * length + 1 for length in tree.leaves.shape)
    for threshold in {0.0, *tree.altitudes.tolist()}:
        components = ndimage.label(ucm2 <= threshold, np.ones((3, 3)))[0][1::2, 1::2]
        assert same_partition(components[valid], tree.cut(threshold=threshold)[valid])


def test_ucm2_rebuilds_an_official_file(data):
    official = loadmat(min((data / "bsds500/reference/ucm2").glob("*.mat")))["ucm2"].astype(np.float32)
    leaves = ndimage.label(official == 0, np.ones((3, 3)))[0][1::2, 1::2].astype(np.int32)
    edges = {
        *zip(official[1::2, 2:-1:2].flat, leaves[:, :-1].flat, leaves[:, 1:].flat, strict=True),
        *zip(official[2:-1:2, 1::2].flat, leaves[:-1].flat, leaves[1:].flat, strict=True),
    }
    node, merges, altitudes = np.arange(-1, leaves.max()), [], []
    for altitude, a, b in sorted(edges):
        if node[a] != node[b]:
            merges.append((node[a], node[b]))
            altitudes.append(altitude)
            node[np.isin(node, merges[-1])] = leaves.max() + len(merges) - 1
    tree = Hierarchy(leaves, np.int32(merges), np.float32(altitudes))
    assert np.array_equal(pictures.ucm2(tree), official)


def test_the_ucm_of_a_very_deep_chain():
    tree = chain(300, 400)
    assert np.array_equal(pictures.ucm(tree)[:-1], tree.leaves[1:] - 1)


def test_contours_do_not_depend_on_the_scale_of_the_altitudes():
    tree = random_tree(2, (20, 20))
    rescaled = Hierarchy(tree.leaves, tree.merges, np.log1p(tree.altitudes))
    picture = pictures.contours(tree)
    assert np.array_equal(picture, pictures.contours(rescaled))
    assert (picture[~marks(tree.leaves)] == 255).all()
    darkness = 255 - picture[..., 0].ravel()[np.argsort(pictures.ucm(tree), axis=None)].astype(int)
    assert (np.diff(darkness) >= 0).all()
    assert len(set(darkness)) > 10


@pytest.mark.parametrize("style", ["mean", "random", "boundaries"])
def test_contact_sheet_tiles_are_the_single_pictures(photo, style):
    tree, image = random_tree(4, (20, 20)), photo[:20, :20]
    sheet = pictures.contact_sheet(image, tree, [30, 4], style=style, size=20)
    for count in 30, 4:
        tile = {
            "mean": pictures.mean_colors(image, tree.cut(count)),
            "random": pictures.random_colors(tree.cut(count)),
            "boundaries": pictures.boundaries(image, tree.cut(count)),
        }[style]
        windows = np.lib.stride_tricks.sliding_window_view(sheet, tile.shape)
        assert (windows == tile).all((2, 3, 4, 5)).sum() == 1


@given(trees() | trees(ndim=3))
def test_contact_sheet_of_any_tree(tree):
    sheet = pictures.contact_sheet(tree.leaves, tree, size=30)
    assert sheet.dtype == np.uint8
    assert sheet.shape[1] > 2 * 30


def test_contact_sheet_of_hmnn_shows_its_levels(photo):
    tree = gpuseg.hierarchy(photo, method=gpuseg.HMNN(region_k=3))
    levels = [tree.cut(threshold=level).max() for level in range(int(tree.altitudes[-1]))]
    assert 3 <= len(levels) <= 10
    assert np.array_equal(pictures.contact_sheet(photo, tree), pictures.contact_sheet(photo, tree, levels))


def test_goodness_plot(monkeypatch):
    pytest.importorskip("matplotlib")
    si, se = np.array([0.9, 0.8, 0.4]), np.array([0.2, 0.5, 0.7])
    curve = SimpleNamespace(n_segments=np.array([4, 3, 2]), si=si, se=se, f=si * se, best=3)
    lines = pictures.goodness_plot(curve).axes[0].lines
    assert [line.get_ydata().tolist() for line in lines] == [[*si], [*se], [*si * se], [0.4]]
    assert lines[-1].get_xdata().tolist() == [3]

    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        pictures.goodness_plot(curve)
