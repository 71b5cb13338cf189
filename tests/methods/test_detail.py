"""The default method's automatic cut, its rounds on awkward images, and its quality."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data as samples

import gpuseg
from benchmarks import scaling
from gpuseg import metrics
from gpuseg.backends import reference
from gpuseg.image import validation
from gpuseg.methods.perceptual.tuning import COLOUR_PHOTO
from tests import cases, literal


@pytest.mark.parametrize("resampling", [Image.Resampling.BICUBIC, Image.Resampling.NEAREST])
@pytest.mark.parametrize("name", ["chelsea", "coffee", "coins"])
def test_a_photo_enlarged_four_times_has_about_as_many_regions(name, resampling):
    photo = Image.fromarray(getattr(samples, name)())
    enlarged = photo.resize((4 * photo.width, 4 * photo.height), resampling)
    assert (
        0.5
        <= gpuseg.segment(np.array(enlarged), subject="photo").max()
        / gpuseg.segment(np.array(photo), subject="photo").max()
        <= 2
    )


@pytest.mark.parametrize("method", cases.METHODS)
@pytest.mark.parametrize("flat", [np.full((50, 60, 3), 9, np.uint8), np.full((50, 60), -3.5)], ids=["rgb", "grey"])
def test_a_flat_image_is_one_region(flat, method):
    assert (gpuseg.segment(flat, method=method) == 1).all()


@pytest.mark.parametrize("zoom", [1, 7])
@pytest.mark.parametrize("channels", [slice(None), 0], ids=["rgb", "grey"])
def test_a_drawing_gives_exactly_its_shapes(zoom, channels):
    image, truth = (array.repeat(zoom, 0).repeat(zoom, 1) for array in cases.drawing())
    np.testing.assert_array_equal(gpuseg.segment(image[..., channels]), literal.in_raster_order(truth))


def test_thin_slanted_lines_leave_no_shreds():
    picture = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(picture).ellipse((150, 40, 300, 190), fill="blue", outline="black")
    ImageDraw.Draw(picture).rectangle((20, 200, 120, 280), fill=(245, 245, 245))
    ImageDraw.Draw(picture).line((140, 220, 380, 290), fill="red")
    labels = gpuseg.segment(np.array(picture))
    assert labels.max() == len({labels[0, 0], labels[100, 220], labels[240, 60]}) == 3


@pytest.mark.parametrize("resampling", [Image.Resampling.BOX, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_smoothed_shapes_are_one_region_each(resampling, mode):
    picture = Image.new("RGB", (1600, 1200), "white")
    ImageDraw.Draw(picture).ellipse((100, 100, 700, 700), "red")
    ImageDraw.Draw(picture).polygon([(900, 150), (1500, 400), (1000, 1000)], "navy")
    labels = gpuseg.segment(np.array(picture.convert(mode).resize((800, 600), resampling)))
    assert labels.max() == len({labels[0, 0], labels[200, 200], labels[250, 560]}) == 3


@pytest.mark.parametrize("place", [(0, 0), (0, 7), (8, 5), (15, 15)])
@pytest.mark.parametrize("dot", [255, (255, 0, 0)])
def test_a_dot_is_a_shape(place, dot):
    image = np.zeros((16, 16, *np.shape(dot)), np.uint8)
    image[place] = dot
    for labels in gpuseg.segment(image), gpuseg.segment(image, n_segments=2):
        assert labels.max() == 2 and np.count_nonzero(labels == labels[place]) == 1


@pytest.mark.parametrize("turns", range(4))
def test_a_logo_does_not_leak_into_its_background(turns):
    labels = np.rot90(gpuseg.segment(np.rot90(samples.logo()[..., :3], turns)), -turns)
    assert labels[5, 5] != labels[100, 150]


def test_specks_that_stand_alone_are_not_shreds():
    assert gpuseg.segment(cases.stars(40)).max() == 101


def test_a_faint_shape_and_a_stray_pixel_leave_a_drawing_whole():
    image, truth = (array.repeat(4, 0).repeat(4, 1) for array in cases.drawing())
    image[0, 0] -= 1
    np.testing.assert_array_equal(gpuseg.segment(image), literal.in_raster_order(truth))
    image[150:200, 5:55] -= 2
    assert gpuseg.segment(image)[175, 30] != gpuseg.segment(image)[120, 5]


def test_many_like_objects_are_all_kept():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:320, :320]
    discs = ((y % 40 - 20) ** 2 + (x % 40 - 20) ** 2 < 100) * rng.uniform(0.5, 1, (8, 8))[y // 40, x // 40]
    assert gpuseg.segment(ndimage.gaussian_filter(discs, 1) + rng.normal(0, 0.03, discs.shape)).max() == 65


@pytest.mark.parametrize("bands", [1, 3, 20])
@pytest.mark.parametrize("side", [24, 64, 200])
@pytest.mark.parametrize("step", [15, 200])
def test_two_noisy_areas_are_two_regions(bands, side, step):
    image = np.random.default_rng(0).normal(size=(side, side, bands))
    image[:, side // 2 :, 0] += step
    labels = gpuseg.segment(image / 300 + 0.2, channel_axis=-1)
    np.testing.assert_array_equal(labels, np.broadcast_to(1 + (np.arange(side) >= side // 2), labels.shape))


def test_the_coins_are_found_and_noise_is_not_taken_for_detail():
    assert gpuseg.segment(samples.coins()).max() == 25
    assert gpuseg.segment(np.random.default_rng(0).normal(size=(300, 300))).max() < 10


@pytest.mark.parametrize("name", scaling.awkward_images(8))
def test_the_rounds_together_visit_each_edge_a_bounded_number_of_times(name):
    """Mutual pairs alone take thousands of rounds on most of these."""
    batch = reference.Batch(validation.describe(scaling.awkward_images(256)[name][:256, :256]))
    cues = reference.pixel_cues(batch, COLOUR_PHOTO.cues)
    graph, edges = reference.perceptual_graph(cues, reference.basins(cues), COLOUR_PHOTO.cost), []
    while graph.is_large():
        edges.append(len(graph.edges))
        graph.merge_round()
    assert len(edges) < 200 and sum(edges) <= 30 * max(edges, default=0) + 10_000


def test_a_hubs_sample_chooses_the_level_that_the_exact_sums_do():
    image = scaling.awkward_images(200)["stars on noise"]
    tree = gpuseg.hierarchy(image, method="hmnn")
    levels = [tree.cut(threshold=level) for level in range(int(tree.altitudes[-1]))]
    assert max(np.bincount(gpuseg.region_table(image, cut).edge_index[0]).max() for cut in levels) > 512
    best = max(gpuseg.goodness(image, cut)[2] for cut in levels)
    assert gpuseg.goodness(image, tree.cut())[2] == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize(("method", "ods", "automatic"), [("perceptual", 0.64, 0.62), ("pseg", 0.57, 0.5)])
def test_covering_on_training_photos(data, method, ods, automatic):
    report = metrics.evaluate(metrics.find_samples(data / "bsds500", "train")[::4], method, n_thresholds=30)
    assert report.regions.covering.ods > ods
    assert report.automatic.regions.covering.ods > automatic
