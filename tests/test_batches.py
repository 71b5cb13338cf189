"""Batches and streams, and the choice of backend."""

import doctest
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import gpuseg
from gpuseg import backends
from tests import cases

STACK = np.stack([cases.photo(), cases.photo()[::-1], 255 - cases.photo()])


def assert_all_equal(found, expected):
    for labels, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(labels, other)


def test_a_stack_gives_a_stack_whichever_way_its_channel_axis_is_counted():
    expected = [gpuseg.segment(image, n_segments=9) for image in STACK]
    for stack, axes in ((STACK, ("auto", -1, 3)), (STACK.transpose(0, 3, 1, 2), (0, 1, np.int64(1), -3))):
        for axis in axes:
            labels = gpuseg.segment_batch(stack, n_segments=9, channel_axis=axis)
            assert isinstance(labels, np.ndarray)
            np.testing.assert_array_equal(labels, expected)
    assert gpuseg.segment_batch(STACK[:0]).shape == (0, 40, 70)
    assert gpuseg.segment_batch([]) == []


@pytest.mark.parametrize("method", cases.METHODS)
def test_a_list_of_any_sizes_and_kinds_gives_each_image_its_own_labels(method):
    images = [data.chelsea()[:200], *(rasters[0] for rasters in cases.batches().values()), data.coins()]
    assert_all_equal(
        gpuseg.segment_batch(images, method=method, n_segments=7),
        [gpuseg.segment(image, method=method, n_segments=7) for image in images],
    )


def test_each_image_has_its_own_mask():
    masks = STACK[..., 0] > 90
    expected = [gpuseg.segment(image, mask=mask) for image, mask in zip(STACK, masks, strict=True)]
    assert_all_equal(gpuseg.segment_batch(STACK, mask=masks), expected)
    assert_all_equal(gpuseg.segment_stream(iter(STACK), mask=iter(masks)), expected)
    for wrong in (masks[:2], [*masks, masks[0]]):
        with pytest.raises(ValueError, match="one for each"):
            gpuseg.segment_batch(STACK, mask=wrong)


def test_a_stream_reads_only_a_little_ahead_and_may_reuse_its_buffer(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    read, frame = [], np.empty((300, 400, 3), np.uint8)

    def frames():
        for shift in itertools.count():
            read.append(shift)
            frame[:] = data.coffee()[:300, shift : shift + 400]
            yield frame

    found = list(itertools.islice(gpuseg.segment_stream(frames(), backend="cpu"), 3))
    assert len(read) <= 9
    assert_all_equal(found, [gpuseg.segment(data.coffee()[:300, shift : shift + 400]) for shift in range(3)])


def test_a_bad_image_is_named_or_yielded_and_harms_no_other():
    images = [STACK[0] / 255, STACK[1] * np.nan, STACK[2] / 255, np.zeros(3)]
    with pytest.raises(ValueError, match=r"image 1: .*NaN"):
        gpuseg.segment_batch(images)
    results = list(gpuseg.segment_stream(images, errors="yield"))
    assert [type(result) for result in results] == [np.ndarray, ValueError] * 2
    assert_all_equal(results[::2], gpuseg.segment_batch(STACK[::2]))


@pytest.mark.parametrize(
    ("images", "options", "fix"),
    [
        (STACK[0], {}, "put it in a list"),
        (STACK, {"channel_axis": 2}, "count from the end"),
        (STACK, {"masks": None}, "no argument 'masks'"),
    ],
)
def test_a_doubtful_batch_is_refused(images, options, fix):
    with pytest.raises((ValueError, TypeError), match=fix):
        gpuseg.segment_batch(images, **options)


def run_python(code, **environment):
    root = Path(gpuseg.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=root,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.stdout + done.stderr


def test_importing_touches_no_gpu_and_compiles_nothing(tmp_path):
    code = "import sys, gpuseg; print({'cupy', 'scipy', 'gpuseg.backends.cpu'} & set(sys.modules))"
    assert run_python(code, GPUSEG_CACHE_DIR=str(tmp_path)) == "set()\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_run_batches_too():
    code = """
import os, numpy, gpuseg
images = [numpy.eye(400)] * 3
gpuseg.segment_batch(images, backend="cpu")
if os.fork() == 0:
    print(len(gpuseg.segment_batch(images, backend="cpu")), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(code, GPUSEG_THREADS="2", PYTHONWARNINGS="ignore") == "3\n"


@pytest.fixture
def no_compiler_or_cupy(monkeypatch):
    from gpuseg.backends import cpu

    monkeypatch.setattr(backends, "_opened", {})
    monkeypatch.setattr(cpu, "_library", cpu._library.__wrapped__)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.delenv("GPUSEG_BACKEND", raising=False)


def test_auto_warns_once_with_each_cause_and_a_named_backend_never_falls_back(no_compiler_or_cupy, monkeypatch):
    monkeypatch.setattr(backends, "_has_nvidia_driver", lambda: True)
    with pytest.warns(RuntimeWarning, match="numpy backend.*cuda13 extra.*no C.. compiler") as caught:
        assert [backends.resolve().name for _ in range(2)] == ["numpy"] * 2
    assert len(caught) == 1
    for name, cause in (("cuda", "CuPy"), ("cpu", "install g")):
        with pytest.raises(RuntimeError, match=cause):
            gpuseg.segment(STACK[0], backend=name)
    assert [works for works, _ in backends.report().values()] == [False, False, True]


def test_the_environment_sets_the_default_backend(monkeypatch):
    monkeypatch.setenv("GPUSEG_BACKEND", "numpy")
    assert (backends.resolve().name, backends.resolve("cpu").name) == ("numpy", "cpu")
    monkeypatch.setenv("GPUSEG_BACKEND", "gpu")
    with pytest.raises(ValueError, match='GPUSEG_BACKEND must be "auto", "cuda"'):
        backends.resolve()


@pytest.mark.parametrize("module", ["api", "si_se", "tables", "tree", "methods.hmnn"])
def test_the_docstrings_examples_run(module):
    result = doctest.testmod(sys.modules[f"gpuseg.{module}"])
    assert result.attempted and not result.failed


def test_masks_and_rasters_may_be_refilled_too():
    def refilled(stack):
        buffer = stack[0].copy()
        for each in stack:
            buffer[...] = each
            yield buffer

    masks = STACK[..., 0] > 90
    expected = gpuseg.segment_batch(STACK, mask=masks)
    assert_all_equal(gpuseg.segment_stream(STACK, mask=refilled(masks)), expected)
    assert_all_equal(gpuseg.segment_stream(map(gpuseg.Raster, refilled(STACK), refilled(masks))), expected)


def test_a_source_that_fails_loses_none_of_its_earlier_images():
    def source():
        yield from STACK[:2]
        raise OSError("the camera is gone")

    stream = gpuseg.segment_stream(source())
    assert_all_equal(itertools.islice(stream, 2), gpuseg.segment_batch(STACK[:2]))
    with pytest.raises(OSError, match="camera"):
        next(stream)
