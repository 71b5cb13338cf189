"""The caller's own boundary probabilities, with an image or alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import gpuseg
from gpuseg import metrics
from tests import cases, literal

LINES = np.zeros((40, 70))
LINES[:, 20], LINES[:, 45] = 0.9, 0.6


@given(seed=st.integers(0, 10**6))
def test_alone_the_altitudes_are_mean_probabilities(seed):
    rng = np.random.default_rng(seed)
    probabilities, leaves = rng.random((8, 9)) ** 3, np.arange(8)[:, None] // 3 * 3 + np.arange(9) // 3 + 1
    tree = gpuseg.hierarchy(probabilities, colorspace="edges", leaves=leaves)
    expected = list(literal.mean_boundary_merges(leaves, probabilities))
    assert tree.altitudes[0] == pytest.approx(expected[0], rel=0.02)
    # Merges that are within 2% of a tie may change places, and the later means with them.
    assert np.median(abs(tree.altitudes - expected)) < 0.01


@pytest.mark.parametrize(
    "stored", [LINES, LINES.astype(np.float16), (LINES * 255).astype("u1"), (LINES * 65535).astype("u2")]
)
def test_a_threshold_keeps_the_boundaries_above_it(stored):
    counts = [gpuseg.segment(stored, colorspace="edges", threshold=t).max() for t in (0.59, 0.61, 0.89, 0.91)]
    assert counts == [3, 2, 2, 1]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_zeros_and_ones_are_a_map_of_certain_boundaries(dtype):
    assert gpuseg.hierarchy((LINES > 0).astype(dtype), colorspace="edges").altitudes[-2:].tolist() == [1, 1]


@pytest.mark.parametrize("noise", [0, 4])
def test_edges_divide_what_the_image_does_not(noise):
    image = np.random.default_rng(0).normal((90, 140, 60), noise, (40, 70, 3)).astype(np.uint8)
    image[25:] //= 3
    labels = gpuseg.segment(image, edges=ndimage.gaussian_filter(LINES, 0.5), n_segments=6)
    assert labels[[10, 35]][:, [10, 30, 60]].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_a_batch_takes_a_map_for_each_image_and_masked_values_change_nothing():
    mask, maps = np.ones((2, 40, 70), bool), np.stack([LINES, LINES[:, ::-1]])
    mask[:, :5] = False
    found = gpuseg.segment_batch(np.stack([cases.photo()] * 2), edges=np.where(mask, maps, np.nan), mask=mask)
    np.testing.assert_array_equal(found, [gpuseg.segment(cases.photo(), edges=each, mask=mask[0]) for each in maps])


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"edges": LINES * 255}, "divide by their top"),
        ({"edges": LINES - 1}, "sigmoid"),
        ({"edges": LINES + np.nan}, "NaN"),
        ({"edges": LINES.T}, r"\(40, 70\)"),
        ({"edges": LINES, "method": "hmnn"}, "perceptual"),
        ({"colorspace": "edges"}, "1 channel"),
    ],
)
def test_a_bad_map_names_the_fix(options, fix):
    with pytest.raises(ValueError, match=fix):
        gpuseg.segment(cases.photo(), **options)


def test_membranes_give_their_neurons(data):
    (sample,) = metrics.find_samples(data / "membranes")
    tree = gpuseg.hierarchy(gpuseg.io.read(sample.image), colorspace="edges")
    assert metrics.compare_objects(tree.cut(), gpuseg.io.read_labels(sample.truth), "unlabelled").vi < 0.3
