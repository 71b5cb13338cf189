"""The same input gives the same result, bit for bit: on each backend, alone or in a batch, on any threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy
from skimage import data

import gpuseg
from gpuseg.backends import cpu
from tests import cases


@pytest.mark.parametrize("method", cases.ALL_METHODS)
@pytest.mark.parametrize("name", cases.batches())
def test_cpu_equals_numpy(name, method):
    cases.assert_equals_reference(name, method, "cpu")


@pytest.mark.parametrize("name", cases.batches())
def test_cpu_tables_equal_numpy(name):
    cases.assert_tables_equal_reference(name, "cpu")


@pytest.mark.parametrize("name", cases.batches())
def test_cpu_objects_equal_numpy(name):
    cases.assert_objects_equal_reference(name, "cpu")


def test_cpu_equals_numpy_with_edges():
    cases.assert_edges_equal_reference("cpu")


def assert_same_tree(tree, other):
    for field in ("leaves", "merges", "altitudes"):
        np.testing.assert_array_equal(getattr(tree, field), getattr(other, field), err_msg=field)


@pytest.mark.parametrize("method", cases.METHODS)
def test_a_whole_photo_is_the_same_on_both_host_backends(method):
    image = data.coffee()[:300, :400]
    assert_same_tree(*(gpuseg.hierarchy(image, method=method, backend=backend) for backend in ("cpu", "numpy")))


@pytest.mark.parametrize("method", cases.METHODS)
def test_sharing_one_image_among_threads_changes_nothing(method, monkeypatch):
    image, mask = data.immunohistochemistry(), data.camera() > 10
    alone = gpuseg.hierarchy(image, method=method, mask=mask, backend="cpu")
    monkeypatch.setenv("GPUSEG_THREADS", "3")
    monkeypatch.setattr(cpu, "SHARED_PIXELS", 1)
    monkeypatch.setattr(cpu, "SHARED_BLOCKS", 2)
    assert_same_tree(gpuseg.hierarchy(image, method=method, mask=mask, backend="cpu"), alone)


@st.composite
def rasters(draw):
    shape = draw(st_numpy.array_shapes(min_dims=2, max_dims=3, max_side=9))
    dtype = draw(st.sampled_from([np.uint8, np.int16, np.float32]))
    bands = draw(st.sampled_from([1, 2, 3]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    pixels = rng.integers(0, draw(st.sampled_from([2, 5, 256])), (*shape, bands))
    pixels = (pixels / 256 if dtype == np.float32 else pixels).astype(dtype)
    return gpuseg.Raster(pixels, rng.random(shape) > draw(st.sampled_from([0, 0.2, 0.6])), channel_axis=-1)


@pytest.mark.parametrize("method", [*cases.METHODS, gpuseg.HMNN(k=2, region_k=3)], ids=str)
@given(batch=st.lists(rasters(), min_size=1, max_size=4), min_size=st.sampled_from([None, 4]))
def test_any_batch_on_cpu_equals_its_images_alone_on_numpy(method, batch, min_size):
    trees = gpuseg.hierarchy_batch(batch, method=method, min_size=min_size, backend="cpu")
    for raster, tree in zip(batch, trees, strict=True):
        reference = gpuseg.hierarchy(raster, method=method, min_size=min_size, backend="numpy")
        assert_same_tree(tree, reference)
        assert tree.n_auto == reference.n_auto


@pytest.mark.parametrize("stride", [1, 7])
def test_the_samples_of_a_hub_agree(stride):
    cases.assert_hub_equals_reference(stride, "cpu")
