"""PyTorch, JAX and CuPy arrays come back as the same kind, on the same device, with NumPy's labels."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.image.arrays import to_numpy
from tests import cases
from tests.backends.test_gpu import on_gpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would take most of the GPU

PHOTO = cases.photo(21, 31)  # an odd size, so that a batch's second labels are barely aligned
STACK = np.stack([PHOTO, PHOTO[::-1]])
MASK = np.indices(PHOTO.shape[:2]).sum(axis=0) > 9


def converter(library, place):
    module = pytest.importorskip(library)
    if library == "cupy":
        return module.asarray
    if library == "torch":
        if place == "gpu" and not module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        return lambda array: module.tensor(array, device="cuda" if place == "gpu" else "cpu")
    if place == "gpu" and module.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return lambda array: module.device_put(array, module.devices(place)[0])


PLACES = ["cpu", pytest.param("gpu", marks=on_gpu)]


@pytest.fixture(
    params=[
        *((library, "cpu") for library in ("torch", "jax")),
        *(pytest.param((library, "gpu"), marks=on_gpu) for library in ("torch", "jax", "cupy")),
    ],
    ids="-".join,
)
def convert(request):
    return converter(*request.param)


def assert_like(labels, image, expected):
    assert type(labels) is type(image)
    assert labels.device == image.device
    np.testing.assert_array_equal(to_numpy(labels), expected, strict=True)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_segment(convert, backend):
    image = convert(PHOTO)
    labels = gpuseg.segment(image, n_segments=5, backend=backend)
    assert_like(labels, image, gpuseg.segment(PHOTO, n_segments=5))
    np.testing.assert_array_equal(to_numpy(image), PHOTO)


def test_masks_and_leaves_may_be_of_either_kind(convert):
    image, leaves = convert(PHOTO), np.indices(MASK.shape, np.int32)[1] // 3
    expected = gpuseg.segment(PHOTO, mask=MASK, leaves=leaves, n_segments=5)
    for mask, own in (
        (convert(MASK), leaves),
        (MASK, convert(leaves)),
        (convert(MASK * np.uint8(9)), leaves),
    ):
        assert_like(gpuseg.segment(image, mask=mask, leaves=own, n_segments=5), image, expected)
    assert_like(gpuseg.segment(PHOTO, mask=convert(MASK), leaves=leaves, n_segments=5), PHOTO, expected)


def test_stacks_lists_and_streams(convert):
    stack, expected = convert(STACK.transpose(0, 3, 1, 2).copy()), gpuseg.segment_batch(STACK, n_segments=5)
    assert_like(gpuseg.segment_batch(stack, channel_axis=1, n_segments=5), stack, expected)
    assert_like(gpuseg.segment_batch(stack[:0], channel_axis=1), stack, expected[:0])
    mixed = [*map(convert, STACK), PHOTO]
    for results in (
        gpuseg.segment_batch(mixed, n_segments=5),
        gpuseg.segment_stream(iter(mixed), n_segments=5),
    ):
        for labels, image, reference in zip(results, mixed, expected[[0, 1, 0]], strict=True):
            assert_like(labels, image, reference)


@pytest.mark.parametrize("method", cases.METHODS)
def test_hierarchies_and_their_cuts(convert, method):
    stack = convert(STACK)
    trees = [gpuseg.hierarchy(stack[0], method=method), gpuseg.hierarchy_batch(stack, method=method)[1]]
    for tree, reference in zip(trees, gpuseg.hierarchy_batch(STACK, method=method), strict=True):
        assert_like(tree.leaves, stack, reference.leaves)
        assert_like(tree.cut(4), stack, reference.cut(4))
        assert_like(tree.cut(), stack, reference.cut())


def test_measures_take_tensors(convert):
    labels = gpuseg.segment(PHOTO, n_segments=5)
    assert gpuseg.goodness(convert(PHOTO), convert(labels)) == gpuseg.goodness(PHOTO, labels)
    areas = gpuseg.region_table(convert(PHOTO), convert(labels)).regions["area"]
    np.testing.assert_array_equal(areas, np.bincount(labels.ravel())[1:])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_pytorch_floats_that_are_permuted_and_require_grad(place, dtype):
    first = converter("torch", place)(PHOTO.transpose(2, 0, 1) / 255).contiguous()
    first = first.to(getattr(sys.modules["torch"], dtype)).requires_grad_()
    # bfloat16 has too few bits to hold the same picture.
    same = first.detach().float().cpu().numpy().transpose(1, 2, 0) if dtype == "bfloat16" else PHOTO
    expected = gpuseg.segment(same, n_segments=9)
    assert_like(gpuseg.segment(first, channel_axis=0, n_segments=9), first, expected)
    assert_like(gpuseg.segment(first.permute(1, 2, 0), n_segments=9), first, expected)


@pytest.mark.parametrize("place", PLACES)
def test_jax_bfloat16(place):
    image = converter("jax", place)(PHOTO / np.float32(255)).astype("bfloat16")
    expected = gpuseg.segment(np.asarray(image).astype(np.float32), n_segments=9)
    assert_like(gpuseg.segment(image, n_segments=9), image, expected)


def test_a_jax_stack_that_is_sharded_over_devices():
    pytest.importorskip("jax")
    statements = (
        "import jax, gpuseg\n"
        "from tests.api.test_tensors import STACK\n"
        "mesh = jax.sharding.Mesh(jax.devices(), ['images'])\n"
        "split = jax.NamedSharding(mesh, jax.sharding.PartitionSpec('images', None, None, None))\n"
        "labels = gpuseg.segment_batch(jax.device_put(STACK, split), n_segments=5)\n"
        "assert isinstance(labels, jax.Array) and (labels == gpuseg.segment_batch(STACK, n_segments=5)).all()"
    )
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", statements], cwd=root, env=os.environ | settings, check=True)
