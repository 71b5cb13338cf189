"""`shrink`: every promise holds at the full size, on every backend and in tiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, measure

import gpuseg
from gpuseg import startup
from gpuseg.image.validation import describe
from gpuseg.system.budget import Budget
from tests import cases
from tests.methods.test_objects import APART, discs, f1

PHOTO = data.coffee()[:201, :275]


@pytest.mark.parametrize("name", cases.batches())
def test_cpu_equals_numpy(name):
    cases.assert_shrinking_equals_reference(name, "cpu")


def assert_connected_and_in_raster_order(labels, method):
    np.testing.assert_array_equal(measure.label(labels, connectivity=None if method == "hmnn" else 1), labels)


@given(
    seed=st.integers(0, 999),
    shape=st.lists(st.integers(1, 30), min_size=2, max_size=3),
    shrink=st.integers(2, 9),
    method=st.sampled_from(cases.ALL_METHODS),
    is_masked=st.booleans(),
    min_size=st.sampled_from([None, 30]),
)
def test_labels_trees_and_tables_keep_their_promises(seed, shape, shrink, method, is_masked, min_size):
    rng = np.random.default_rng(seed)
    image, mask = rng.integers(0, 256, (*shape, 3), np.uint8), rng.random(shape) > 0.3 * is_masked
    options = {"method": method, "shrink": shrink, "mask": mask, "channel_axis": -1, "min_size": min_size}
    tree = gpuseg.hierarchy(image, **options)
    for cut in {}, {"n_segments": 4}, {"region_size": 50}:
        labels = gpuseg.segment(image, **options, **cut)
        np.testing.assert_array_equal(tree.cut(**cut), labels)
        np.testing.assert_array_equal(labels > 0, mask)
        assert_connected_and_in_raster_order(labels, method)
    assert_connected_and_in_raster_order(tree.leaves, method)
    if not is_masked:
        assert tree.cut(4).max() == min(4, tree.n_leaves)
        assert np.bincount(tree.leaves.ravel())[1:].min() >= min(min_size or 1, mask.size)


@pytest.mark.parametrize("shrink", [2, 3, 4, 8])
def test_boundaries_follow_the_full_size_edges(shrink):
    y, x = np.indices((160, 200))
    truth = 1 + (y > 100 + x / 7) + 2 * (np.hypot(y - 50, x - 90) < 37)
    image = (60 * truth + np.random.default_rng(0).normal(0, 3, truth.shape)).astype(np.uint8)
    labels = gpuseg.segment(image, shrink=shrink, n_segments=3)
    blocky = truth[shrink // 2 :: shrink, shrink // 2 :: shrink].repeat(shrink, 0).repeat(shrink, 1)[:159, :198]
    assert (np.array([0, 1, 3, 2])[labels] != truth).sum() < 0.4 * (blocky != truth[:159, :198]).sum()


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize(("step", "taps"), [(2, [1, 2, 1]), (3, [1, 1, 1]), (4, [1, 2, 2, 2, 1])])
def test_a_cell_is_the_weighted_mean_round_its_middle(backend, step, taps):
    image, chosen, kernel = PHOTO[:24, :36], startup.resolve(backend), np.outer(taps, taps)[..., None]
    with chosen.load([describe(image)], Budget()) as batch:
        (small,) = chosen.ops.shrunk(batch, "pixels", (1, step, step), False)
    sums, totals = (ndimage.correlate(each, kernel, mode="constant") for each in (image * 1.0, np.ones(image.shape)))
    np.testing.assert_array_equal(small, np.rint(sums / totals)[step // 2 :: step, step // 2 :: step])


def test_objects_and_their_sizes_stay_in_the_images_own_pixels():
    (large, truth), small = discs(APART, 20), discs([(110, 145)], 9, noise=0)[0]
    options = {"method": "objects", "shrink": 2}
    assert gpuseg.segment(large + small, **options).max() == 6
    for hint in {"min_size": 400}, {"diameter": 50}:
        labels = gpuseg.segment(large + small, **options, **hint)
        np.testing.assert_array_equal(gpuseg.hierarchy(large + small, **options, **hint).cut(), labels)
        assert f1(labels, truth) == 1 and (labels > 0).sum() == pytest.approx((truth > 0).sum(), rel=0.05)


def test_markers_and_a_batch_of_mixed_subjects():
    markers = np.zeros(PHOTO.shape[:2], int)
    markers[5, 5], markers[150, 200] = 3, 9
    labels = gpuseg.segment(PHOTO, markers=markers, shrink=4)
    assert np.unique(labels).tolist() == [3, 9] and labels[150, 200] == 9
    stack = np.stack([PHOTO, PHOTO[..., [0, 0, 0]], PHOTO[::-1]])
    np.testing.assert_array_equal(
        gpuseg.segment_batch(stack, shrink=2), [gpuseg.segment(each, shrink=2) for each in stack]
    )


@pytest.mark.parametrize(("method", "shrink"), [("perceptual", 2), ("perceptual", 5), ("objects", 2)])
def test_tiles_and_jobs_equal_the_whole(tmp_path, monkeypatch, method, shrink):
    monkeypatch.setattr("gpuseg.tiling.shrinking._SIDES", {2: 90})
    options = {"method": method, "shrink": shrink, "subject": "scene"}
    np.save(tmp_path / "a.npy", image := data.immunohistochemistry()[:301, :263])
    gpuseg.segment_tiled(image, tmp_path / "a.tif", tile_size=128, **options)
    gpuseg.segment_files(tmp_path / "a.npy", tmp_path / "out", table=True, **options)
    for path in tmp_path / "a.tif", tmp_path / "out/a.npy.labels.tif":
        np.testing.assert_array_equal(gpuseg.io.read_labels(path), gpuseg.segment(image, **options))
    with pytest.raises(FileExistsError):
        gpuseg.segment_files(tmp_path / "a.npy", tmp_path / "out", table=True, **options | {"shrink": 3})
