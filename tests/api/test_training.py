"""Pooling, snapping, proposals, and features from a function."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import gpuseg
from tests import cases


def pooled_by_enlarging(features, labels):
    """On a grid on which every pixel and every cell is a whole number of places."""
    for axis, (pixels, cells) in enumerate(zip(labels.shape, features.shape, strict=False)):
        features, labels = features.repeat(pixels, axis), labels.repeat(cells, axis)
    means = [
        features[labels == label].mean(axis=0)
        if (labels == label).any()
        else 0 * features.mean(tuple(range(labels.ndim)))
        for label in range(1, labels.max() + 1)
    ]
    return np.reshape(means, (-1, features.shape[-1]))


@given(
    seed=st.integers(0, 999), sizes=st.lists(st.tuples(st.integers(1, 7), st.integers(1, 7)), min_size=2, max_size=3)
)
def test_pooling_equals_the_mean_of_the_enlarged_map(seed, sizes):
    rng, (pixels, cells) = np.random.default_rng(seed), zip(*sizes, strict=True)
    features, labels = rng.normal(size=(*cells, 3)), rng.integers(0, 6, pixels)
    np.testing.assert_allclose(gpuseg.pool(features, labels), pooled_by_enlarging(features, labels), atol=1e-12)
    first = gpuseg.pool_batch(np.moveaxis(features, -1, 0)[None], labels[None], channel_axis=1)
    np.testing.assert_allclose(first[0], gpuseg.pool(features, labels))


def test_pytorch_gets_its_dtype_and_gradients():
    torch = pytest.importorskip("torch")
    labels, features = torch.randint(0, 5, (2, 9, 11)), torch.randn(2, 4, 3, 2, dtype=torch.float64, requires_grad=True)
    found = gpuseg.pool_batch(features, labels, channel_axis=1)
    np.testing.assert_allclose(
        found[1].detach(), pooled_by_enlarging(features[1].detach().permute(1, 2, 0).numpy(), labels[1].numpy())
    )
    assert torch.autograd.gradcheck(lambda each: gpuseg.pool(each[0], labels[0], channel_axis=0), features)
    assert gpuseg.pool(features[0].bfloat16(), labels[0], channel_axis=0).dtype == torch.bfloat16
    classes = gpuseg.snap_batch(features, labels, channel_axis=1)
    assert classes.dtype == torch.int64 and torch.equal(classes[1][labels[1] == 2].unique(), found[1][1].argmax()[None])


def test_snapping_restores_sharp_classes_and_unlabelled_pixels_take_their_cells():
    image, truth = cases.drawing()
    classes = np.where(truth < 4, truth, 0)
    blurred = ndimage.gaussian_filter(np.eye(4)[classes], (2, 2, 0))[1::3, 1::3]
    np.testing.assert_array_equal(gpuseg.snap(blurred, gpuseg.segment(image)), classes)
    np.testing.assert_array_equal(gpuseg.snap(blurred, 0 * truth), blurred.argmax(axis=-1).repeat(3, 0).repeat(3, 1))


@pytest.mark.parametrize(
    ("features", "labels"), [(np.ones((4, 3)), np.ones((2, 2), int)), (np.ones((2, 2, 3)), -np.ones((2, 2), int))]
)
def test_bad_maps_and_labels_are_refused(features, labels):
    with pytest.raises(ValueError, match="labels"):
        gpuseg.pool(features, labels)


@pytest.mark.parametrize("name", ["photos", "masks", "volumes"])
@pytest.mark.parametrize("count", [0, 1, 30, 10**6])
def test_boxes_are_those_of_the_top_nodes_masks(name, count):
    for tree in gpuseg.hierarchy_batch(cases.batches()[name]):
        nodes, boxes = tree.top_nodes(count), tree.boxes(count)
        assert len(set(nodes)) == len(boxes) == min(count, tree.n_leaves + len(tree.merges))
        for node, box in zip(nodes, boxes, strict=True):
            places = np.argwhere(tree.mask(node))
            assert box.tolist() == [*places.min(axis=0), *places.max(axis=0) + 1]


def test_the_top_nodes_hold_every_region_of_the_coarse_cuts():
    tree = gpuseg.hierarchy(cases.photo())
    masks, labels = [tree.mask(node) for node in tree.top_nodes(19)], tree.cut(10)
    assert all(any(np.array_equal(mask, labels == label) for mask in masks) for label in range(1, 11))


def network(images):
    """2,100 channels, made from the pixels."""
    assert len(images) <= 16
    return [np.tile(np.asarray(image)[::8, ::8] - 99.0, 700) for image in images]


def test_features_from_a_function_equal_those_that_are_given(tmp_path):
    images = [np.roll(cases.photo(), shift, 1) for shift in range(20)]
    expected = [gpuseg.segment(image, features=network([image])[0]) for image in images]

    def refilled():
        frame = images[0].copy()
        for image in images:
            frame[:] = image
            yield frame

    np.testing.assert_array_equal(list(gpuseg.segment_stream(refilled(), features=network)), expected)
    np.testing.assert_array_equal(gpuseg.segment_batch(np.stack(images), features=network), expected)
    (tmp_path / "in").mkdir()
    for number, image in enumerate(images[:3]):
        Image.fromarray(image).save(tmp_path / f"in/{number}.png")
    assert gpuseg.segment_files(tmp_path / "in", tmp_path / "out", features=network).done == 3
    np.testing.assert_array_equal(gpuseg.io.read_labels(tmp_path / "out/2.png.labels.tif"), expected[2])
    with pytest.raises(FileExistsError):
        gpuseg.segment_files(tmp_path / "in", tmp_path / "out")
    with pytest.raises(ValueError, match="one for each"):
        gpuseg.segment_batch(images, features=lambda _: [])


def test_it_runs_inside_a_compiled_function():
    torch = pytest.importorskip("torch")

    def forward(x):
        labels = gpuseg.segment_batch(x, channel_axis=1, n_segments=10)
        boxes = gpuseg.hierarchy(x[0], channel_axis=0).boxes(5)
        return torch.stack(gpuseg.pool_batch(2 * x, labels, channel_axis=1)) + boxes.sum()

    x = torch.from_numpy(cases.photo()).permute(2, 0, 1)[None] / 255
    assert torch.equal(torch.compile(forward, backend="aot_eager")(x), forward(x))


def test_a_function_that_fails_on_one_image_spares_the_rest():
    found = list(gpuseg.segment_stream([cases.photo(), np.zeros(5), cases.photo()], features=network, errors="yield"))
    assert [isinstance(each, Exception) for each in found] == [False, True, False]
    with pytest.raises(ValueError, match="gave 0 maps"):
        gpuseg.segment(cases.photo(), features=lambda images: [None])
