"""The `cuda` backend on real hardware: the emulator's cases, and the sizes that only a GPU has time for."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from skimage import data

import gpuseg
from gpuseg import startup
from tests import cases
from tests.backends.test_emulator import TestAgreement, assert_same_trees  # noqa: F401

# A GPU on which the backend does not start is a failure, and no reason to skip.
on_gpu = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        not (startup.choice._has_nvidia_driver() and importlib.util.find_spec("cupy")),
        reason="needs a GPU and CuPy",
    ),
]
pytestmark = on_gpu


@pytest.fixture
def machine():
    """Takes the place of the emulated one."""


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


def crops(count):
    """Different photos of BSDS's size."""
    photo = data.coffee()
    return np.stack([photo[i % 79 :, i % 119 :][:321, :481] for i in range(count)])


@pytest.mark.parametrize("method", cases.METHODS)
def test_whole_photos_equal_cpu(method):
    photos = [data.astronaut(), data.coffee(), data.rocket(), data.camera(), data.hubble_deep_field()]
    assert_same_trees(photos, "cpu", method=method)
    for options in ({}, {"n_segments": 50, "min_size": 20}, {"select": "goodness"}):
        found, expected = (gpuseg.segment_batch(photos, method=method, backend=b, **options) for b in ("cuda", "cpu"))
        for labels, reference in zip(found, expected, strict=True):
            np.testing.assert_array_equal(labels, reference)


@pytest.mark.parametrize("method", cases.METHODS)
def test_a_large_masked_image_equals_cpu(method):
    image = np.tile(data.coffee(), (6, 6, 1))
    image[:900] = 128  # one region of millions of pixels
    assert_same_trees([image], "cpu", method=method, mask=[image[..., 0] > 20])


@pytest.mark.parametrize("method", cases.METHODS)
def test_a_full_batch_on_the_device_equals_cpu_every_time(cupy, method):
    images, options = crops(256), {"method": method, "n_segments": 200}
    expected = gpuseg.segment_batch(images, backend="cpu", **options)
    with cupy.cuda.Stream(non_blocking=True):
        on_device = cupy.asarray(images)
        for _ in range(5):
            labels = gpuseg.segment_batch(on_device, backend="cuda", **options)
            assert isinstance(labels, cupy.ndarray)
            assert np.array_equal(labels.get(), expected)
    assert np.array_equal(gpuseg.segment_batch(images, backend="cuda", **options), expected)


def test_running_out_of_memory_shrinks_the_batch(cupy):
    images, pool = crops(64), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    limit = pool.get_limit()
    pool.set_limit(pool.total_bytes() + 2**27)
    try:
        labels = gpuseg.segment_batch(images, backend="cuda")
    finally:
        pool.set_limit(limit)
    assert np.array_equal(labels, gpuseg.segment_batch(images, backend="cpu"))


def test_threads_may_share_the_gpu():
    images = crops(16)
    with ThreadPoolExecutor(4) as threads:
        labels = list(threads.map(lambda image: gpuseg.segment(image, backend="cuda"), images))
    assert np.array_equal(labels, gpuseg.segment_batch(images, backend="cpu"))


def test_a_pytorch_side_stream_is_waited_for():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    images = crops(4)
    source, late = (
        torch.from_numpy(images).cuda(),
        torch.zeros(images.shape, dtype=torch.uint8, device="cuda"),
    )
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        labels = gpuseg.segment_batch(late.copy_(source), backend="cuda").cpu().numpy()
    assert np.array_equal(labels, gpuseg.segment_batch(images, backend="cpu"))


@pytest.mark.parametrize("labels_on_device", [False, True])
def test_pooling_and_snapping_equal_the_hosts(cupy, labels_on_device):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(4, 5, 6)).astype(np.float32), rng.integers(0, 5, (12, 14), np.int32)
    on_device = cupy.asarray(features), cupy.asarray(labels) if labels_on_device else labels
    np.testing.assert_allclose(gpuseg.pool(*on_device).get(), gpuseg.pool(features, labels), atol=1e-5)
    np.testing.assert_array_equal(gpuseg.snap(*on_device).get(), gpuseg.snap(features, labels))
