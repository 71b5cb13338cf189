from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from skimage import data, measure

import gpuseg
from benchmarks import markers as benchmark
from gpuseg.api import intake
from gpuseg.api.tasks import Segmentation
from tests import emulator

PHOTO = data.astronaut()[::8, ::10]
METHODS = ["perceptual", "hmnn", "pseg", "superpixels"]


def scattered(shape, count, seed=0):
    markers = np.zeros(shape, np.int32)
    markers.flat[np.random.default_rng(seed).choice(markers.size, count, replace=False)] = np.arange(count) * 7 + 3
    return markers


def replayed(tree, markers):
    """The definition, merge by merge, for markers that share no leaf."""
    nodes = [tree.leaves == leaf + 1 for leaf in range(tree.n_leaves)]
    labels = sum(node * markers[node].max() for node in nodes)
    for a, b in tree.merges:
        nodes.append(nodes[a] | nodes[b])
        for empty, full in (nodes[a], nodes[b]), (nodes[b], nodes[a]):
            if labels[full].any() and not labels[empty].any():
                inside = np.argwhere(empty)
                votes = Counter()
                for pixel in np.argwhere(full):
                    votes[labels[*pixel]] += np.count_nonzero(abs(inside - pixel).sum(axis=1) == 1)
                labels[empty] = max(sorted(votes), key=votes.get)
    return labels


@given(st.sampled_from([(7, 9), (3, 4, 5), (1, 12)]), st.integers(0, 999), st.sampled_from([0, 0.3]))
def test_regions_grow_as_defined(shape, seed, masked):
    rng = np.random.default_rng(seed)
    mask, own_leaves = rng.random(shape) >= masked, rng.integers(0, 4, shape)
    tree = gpuseg.hierarchy(rng.random(shape), channel_axis=None, mask=mask, leaves=own_leaves)
    markers = (rng.integers(1, 4, 99) * (rng.random(99) < 0.2))[tree.leaves] * (rng.random(shape) < 0.8)
    np.testing.assert_array_equal(tree.cut(markers=markers), replayed(tree, markers))


@given(arrays(np.uint8, (6, 8), elements=st.sampled_from([0, 200])), arrays(bool, (6, 8)), st.integers(1, 12))
def test_marked_pixels_keep_their_markers_and_regions_are_connected(image, holes, count):
    markers, mask = scattered(image.shape, count), ~holes
    labels = gpuseg.segment(image, markers=markers, mask=mask)
    used, pieces = (markers > 0) & mask, measure.label(mask, connectivity=1)
    np.testing.assert_array_equal(labels[used], markers[used])
    np.testing.assert_array_equal(labels > 0, np.isin(pieces, pieces[used]))
    assert measure.label(labels, connectivity=1).max() == used.sum()


def test_a_shared_leaf_is_divided_by_distance_within_it():
    image, markers = np.zeros((9, 21), np.uint8), np.zeros((9, 21), int)
    image[3:6, :18] = 255  # a wall, which leaves a U
    markers[1, 0], markers[7, 12], markers[4, 5] = 1, 2, 3
    labels = gpuseg.segment(image, markers=markers)
    assert (labels[:3, :12] == 1).all() and (labels[6:] == 2).all() and (labels[3:6, :18] == 3).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_segment_agrees_with_the_cut_of_a_saved_tree(method, backend, tmp_path):
    image, markers = PHOTO[:24, :30], scattered((24, 30), 9)
    gpuseg.hierarchy(image, method=method, min_size=3).save(tmp_path / "tree")
    labels = gpuseg.segment(image, method=method, min_size=3, markers=markers, backend=backend)
    assert labels.dtype == np.int32 and set(labels.flat) == set(markers.flat) - {0}
    np.testing.assert_array_equal(labels, gpuseg.load(tmp_path / "tree").cut(markers=markers))


def test_a_boundary_map_stops_a_marker():
    edges, markers = np.zeros((20, 40)), np.zeros((20, 40), int)
    edges[:, 30:32], markers[10, 2], markers[10, 36] = 1, 5, 8
    labels = gpuseg.segment(np.zeros((20, 40)), edges=edges, markers=markers)
    assert (labels[:, :30] == 5).all() and (labels[:, 32:] == 8).all()


def test_features_decide_where_an_unmarked_stripe_goes():
    stripes, markers = np.tile(np.uint8([60, 130, 200]).repeat(30), (40, 1)), np.zeros((40, 90), int)
    markers[20, 5], markers[20, 85] = 1, 2
    for owner in 1, 2:
        features = np.eye(2)[[[0, owner - 1, 1]]]
        assert gpuseg.segment(stripes, markers=markers, features=features)[20, 45] == owner


def test_a_job_takes_a_folder_of_markers(tmp_path):
    markers = scattered(PHOTO.shape[:2], 4)
    for folder in "photos", "scribbles":
        (tmp_path / folder).mkdir()
    Image.fromarray(PHOTO).save(tmp_path / "photos/a.png")
    gpuseg.io.write_labels(tmp_path / "scribbles/a.png", markers)
    gpuseg.segment_files(tmp_path / "photos", tmp_path / "out", markers=tmp_path / "scribbles", method="superpixels")
    labels = gpuseg.io.read_labels(next((tmp_path / "out").glob("a.png.labels.*")))
    np.testing.assert_array_equal(labels, gpuseg.segment(PHOTO, markers=markers, method="superpixels"))


def test_each_image_of_a_batch_has_its_own():
    images = np.stack([PHOTO, PHOTO[::-1], PHOTO])
    markers = np.stack([scattered(PHOTO.shape[:2], count, count) for count in (5, 2, 0)])
    alone = [gpuseg.segment(image, markers=own.astype(float)) for image, own in zip(images, markers, strict=True)]
    np.testing.assert_array_equal(gpuseg.segment_batch(images, markers=markers), alone)
    assert not alone[2].any()
    mixed = gpuseg.segment_batch([gpuseg.Raster(PHOTO, markers=markers[0]), PHOTO])
    np.testing.assert_array_equal(mixed, [alone[0], gpuseg.segment(PHOTO)])


def test_tensors_give_tensors():
    torch, markers = pytest.importorskip("torch"), scattered(PHOTO.shape[:2], 4)
    image, expected = torch.tensor(PHOTO), torch.tensor(gpuseg.segment(PHOTO, markers=markers))
    assert torch.equal(gpuseg.segment(image, markers=torch.tensor(markers)), expected)
    assert torch.equal(gpuseg.hierarchy(image).cut(markers=markers), expected)


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_a_table_is_of_the_grown_regions(backend):
    markers, mask = np.zeros(PHOTO.shape[:2], int), np.ones(PHOTO.shape[:2], bool)
    markers[5, 5], markers[50, 20], markers[30, 30], mask[:, 40] = 9, 9, 2**31 - 1, False
    task = Segmentation.taken_from({}).task(labels=True, table=True)
    result = intake.run_one(task, PHOTO, markers=markers, mask=mask, backend=backend)[0]
    assert result.table.regions["label"].tolist() == [9, 2**31 - 1]
    assert result.table.regions["area"].tolist() == [(result.labels == label).sum() for label in (9, 2**31 - 1)]


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        (np.ones((4, 5, 3), int), {}, r"shape without its channels, \(4, 5\)"),
        (np.ones((4, 5), bool), {}, "ndimage.label"),
        (np.full((4, 5), 0.5), {}, "whole numbers"),
        (np.full((4, 5), np.nan), {}, "whole numbers"),
        (np.full((4, 5), -1), {}, "hold -1; number them from 1"),
        (np.full((4, 5), 2**31), {}, "hold 2147483648"),
        (np.ones((4, 5), int), {"n_segments": 2}, "markers and n_segments"),
    ],
)
def test_mistakes_name_their_fix(markers, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gpuseg.segment(PHOTO[:4, :5], markers=markers, **options)
    with pytest.raises((TypeError, ValueError), match=message):
        gpuseg.hierarchy(PHOTO[:4, :5]).cut(markers=markers, **options)


def test_a_hierarchy_takes_markers_only_in_its_cut():
    with pytest.raises(TypeError, match="its cut method"):
        gpuseg.hierarchy(PHOTO, markers=scattered(PHOTO.shape[:2], 2))


def test_the_benchmark_draws_one_short_stroke_inside_each_segment():
    truth = np.ones((80, 120), int)
    truth[:, 100:], truth[3, 3] = 2, 3
    strokes = benchmark.strokes(truth)
    assert (strokes == truth)[strokes > 0].all()
    assert np.bincount(strokes.ravel())[3] == 1 and 60 < np.bincount(strokes.ravel())[1:3].min() <= 3 * 41
    assert benchmark.mean_ious(np.where(truth == 3, 1, truth), truth) == pytest.approx((2 / 3, 1, 1), abs=1e-3)


@emulator.needs_gcc
@pytest.mark.parametrize("method", ["perceptual", "superpixels"])
def test_arrays_on_a_gpu_give_labels_there(method):
    images, markers = np.stack([PHOTO[:9, :11], PHOTO[9:18, :11]]), np.stack([scattered((9, 11), 3)] * 2)
    with emulator.emulated(seed=[0]):
        on_device = map(emulator.cupy.asarray, (images, markers))
        labels = gpuseg.segment_batch(next(on_device), markers=next(on_device), method=method, backend="cuda").get()
    np.testing.assert_array_equal(labels, gpuseg.segment_batch(images, markers=markers, method=method, backend="numpy"))
