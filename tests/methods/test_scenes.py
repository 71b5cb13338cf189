"""Which images are scenes, that their regions are local, and their scores."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage, spatial
from skimage import data as samples

import gpuseg
from benchmarks.phantoms import sparse_frame
from gpuseg import metrics
from gpuseg.image.placement import Georeference
from tests import cases
from tests.trees import same_partition

CELLS = sparse_frame(0, 200)[0]
GREY_CELLS = np.interp(CELLS, (CELLS.min(), CELLS.max()), (0, 255)).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "options", "subject"),
    [
        (cases.photo(), {}, "photo"),
        (cases.photo(), {"subject": "scene"}, "scene"),
        (cases.photo(), {"colorspace": "bands"}, "scene"),
        (cases.photo(), {"channel_axis": None}, "scene"),
        (gpuseg.Raster(cases.photo(), georeference=Georeference(None, (10, 0, 0, 0, -10, 0))), {}, "scene"),
        (samples.chelsea()[..., 1], {}, "photo"),
        (CELLS, {}, "scene"),
        (-CELLS, {}, "scene"),
        (CELLS, {"subject": "photo"}, "photo"),
        (CELLS, {"method": "pseg"}, "scene"),
        (CELLS, {"method": "hmnn"}, ""),
    ],
)
def test_the_hierarchy_says_which_subject_was_taken_also_once_saved(image, options, subject, tmp_path):
    tree = gpuseg.hierarchy(image, min_size=3, **options)
    tree.save(tmp_path / "tree")
    loaded = gpuseg.load(tmp_path / "tree")
    assert (tree.subject, loaded.subject, loaded.min_size) == (subject, subject, 3)


def test_grey_stored_as_rgb_is_grey_even_in_a_stack_of_photos():
    greys = [GREY_CELLS, samples.chelsea()[:200, 100:300, 1]]
    stack = np.stack([np.dstack([greys[0]] * 3), samples.coffee()[:200, :200], np.dstack([greys[1]] * 3)])
    expected = [gpuseg.segment(image) for image in (greys[0], stack[1], greys[1])]
    np.testing.assert_array_equal(gpuseg.segment_batch(stack), expected)


def test_a_coloured_scale_bar_leaves_a_micrograph_grey():
    marked = np.dstack([GREY_CELLS] * 3)
    marked[:3, :40] = 255, 255, 0
    assert abs(int(gpuseg.segment(marked).max()) - 1 - int(gpuseg.segment(GREY_CELLS).max())) <= 1


def test_a_dim_scene_in_one_colour_is_scaled_as_its_band_is():
    blue = np.dstack([0 * GREY_CELLS, 0 * GREY_CELLS, GREY_CELLS // 4])
    for subject in ("auto", "scene"):
        np.testing.assert_array_equal(gpuseg.segment(blue, subject=subject), gpuseg.segment(blue[..., 2]))


def test_a_photo_with_no_red_stays_a_colour_photo():
    under_water = samples.astronaut()[::2, ::2] * np.uint8([0, 1, 1])
    np.testing.assert_array_equal(gpuseg.segment(under_water), gpuseg.segment(under_water, subject="photo"))


def test_uneven_light_leaves_cells_a_scene():
    assert gpuseg.hierarchy(CELLS + np.linspace(0, 0.3, 200)).subject == "scene"


def crowded_cells():
    """They cover three quarters of the frame."""
    rng = np.random.default_rng(0)
    centres = 16 * (np.indices((12, 12)).reshape(2, -1).T + rng.uniform(0.3, 0.7, (144, 2)))
    distances, nearest = spatial.KDTree(centres).query(np.moveaxis(np.indices((192, 192)), 0, -1), 2)
    cells = np.where(np.diff(distances)[..., 0] > 2, nearest[..., 0] + 1, 0)
    brightness = np.append(0, rng.uniform(0.6, 1, 144))[cells]
    return ndimage.gaussian_filter(brightness, 0.7) + rng.normal(0, 0.02, cells.shape), cells


@pytest.mark.parametrize(("sign", "light"), [(1, 0), (-1, 0.4)])
def test_crowded_cells_are_found_with_no_arguments(sign, light):
    frame, cells = crowded_cells()
    assert metrics.compare_objects(gpuseg.segment(sign * frame + np.linspace(0, light, 192)), cells).f1 > 0.8


def test_a_grey_photo_is_no_scene_for_being_noisy():
    photo = samples.chelsea()[::2, ::2, 1]
    assert gpuseg.hierarchy(np.random.default_rng(0).normal(photo, 20)).subject == "photo"


def test_a_scenes_automatic_cut_is_at_altitude_1():
    tree = gpuseg.hierarchy(samples.immunohistochemistry(), subject="scene")
    assert 20 < tree.n_auto < 500
    np.testing.assert_array_equal(tree.cut(), tree.cut(threshold=1))


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_what_lies_far_away_changes_nothing(threshold):
    scene = samples.immunohistochemistry()
    wider = np.hstack([scene, samples.hubble_deep_field()[:512, :203], cases.stars(512)])
    alone, beside = (gpuseg.segment(image, subject="scene", threshold=threshold)[:, :200] for image in (scene, wider))
    assert len(np.unique(alone)) > 20
    assert same_partition(alone, beside)


def test_a_large_noisy_background_stays_one_region():
    frame, cells = sparse_frame(10, 1500)
    assert metrics.compare_objects(gpuseg.segment(frame), cells).f1 > 0.9


def test_an_area_is_taken_by_the_size_of_the_pixels():
    scene = gpuseg.Raster(cases.photo(), spacing=(0.5, 0.5), unit="µm")
    assert [gpuseg.segment(scene, region_size=size).max() for size in ("50um2", "35 µm²", "1e-14ha")] == [14, 20, 7]
    with pytest.raises(ValueError, match="in pixels"):
        gpuseg.segment(cases.photo(), region_size="2ha")


def examples(folder, prefix=""):
    found = [sample for sample in metrics.find_samples(folder) if sample.image.name.startswith(prefix)]
    return [(gpuseg.io.read(sample.image), gpuseg.io.read_labels(sample.truth)) for sample in found]


def scores(pairs, zero, **options):
    return metrics.object_scores(metrics.compare_objects(gpuseg.segment(i, **options), t, zero) for i, t in pairs)


def test_nuclei_and_fields_are_found_with_no_arguments(data):
    assert scores(examples(data / "nuclei", "fluo_"), "background").f1.ods >= 0.78
    assert scores(examples(data / "fields-sentinel2"), "unlabelled").covering.ods >= 0.62
    assert scores(examples(data / "fields-aerial"), "unlabelled", subject="scene").covering.ods >= 0.65
    volume = gpuseg.io.read(data / "volume" / "img3d.tif"), gpuseg.io.read_labels(data / "volume" / "mask3d.tif")
    assert scores([volume], "background").n_matched >= 32


def test_the_count_of_nuclei_holds_from_frame_to_frame(data):
    rng = np.random.default_rng(0)
    for image, truth in examples(data / "nuclei", "fluo_"):
        if len(np.unique(truth)) > 30:
            frames = [image.pixels[shift:, shift:] for shift in range(3)]
            noisy = [(frame + rng.normal(0, 1, frame.shape)).round().clip(0, 255).astype(np.uint8) for frame in frames]
            counts = [labels.max() for labels in gpuseg.segment_batch([image, *noisy])]
            assert max(counts) < 1.3 * min(counts), counts


def test_a_cloud_does_not_change_the_count_elsewhere(data):
    for scene, _ in examples(data / "fields-sentinel2"):
        side, cloudy = round(0.03**0.5 * len(scene.pixels)), scene.pixels.astype(float)
        cover = ndimage.gaussian_filter(np.pad(np.ones((side, side)), (0, len(cloudy) - side)), 2)[..., None]
        cloudy += cover * (np.random.default_rng(0).normal(9000, 200, cloudy.shape) - cloudy)
        pair = gpuseg.segment_batch([scene, dataclasses.replace(scene, pixels=cloudy.astype(np.int16))])
        clear, clouded = (len(np.unique(labels[2 * side :])) for labels in pair)
        assert clouded == pytest.approx(clear, rel=0.15)


def test_a_band_of_coarse_noise_costs_little(data):
    def with_blocks(scene):
        blocks = np.random.default_rng(0).normal(1000, 300, (99, 99)).repeat(6, 0).repeat(6, 1)
        blocks += np.random.default_rng(1).normal(0, 1, blocks.shape)  # as lossy compression leaves them
        return np.dstack([scene.pixels, blocks[: scene.shape[0], : scene.shape[1]]])

    pairs = examples(data / "fields-sentinel2")
    spoilt = scores([(with_blocks(scene), truth) for scene, truth in pairs], "unlabelled", colorspace="bands")
    assert spoilt.covering.ods > scores(pairs, "unlabelled").covering.ods - 0.03


def test_boundaries_do_not_follow_the_grid_of_coarser_bands(data):
    scene = gpuseg.io.read(data / "satellite" / "sentinel2-13-bands.tif")
    on_grid = (np.diff(scene.pixels[..., 0], axis=1) != 0).mean(axis=0) > 0.5
    crossings = (np.diff(gpuseg.segment(scene, n_segments=60), axis=1) != 0).mean(axis=0)
    assert crossings[on_grid].mean() < 1.6 * crossings[~on_grid].mean()
