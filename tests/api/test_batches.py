"""Batches and streams, and the choice of backend."""

import ctypes
import doctest
import importlib
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import gpuseg
from gpuseg import startup
from gpuseg.backends import cpu, extras
from gpuseg.batching import execution
from tests import cases, systems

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


@pytest.mark.parametrize("method", cases.ALL_METHODS)
def test_what_reused_memory_held_changes_nothing(method, monkeypatch):
    def results(byte):
        def dirty(runtime, nbytes):
            address, owner = allocate(runtime, nbytes)
            ctypes.memset(address, byte, nbytes)
            return address, owner

        monkeypatch.setattr(cpu.CpuRuntime, "_allocate", dirty)
        return [each for name in ("photos", "masks", "volumes") for each in cases.results(name, method, "cpu")]

    allocate = cpu.CpuRuntime._allocate
    assert_all_equal(results(0xFF), results(0))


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


def test_a_stream_reads_no_more_bytes_ahead_than_its_limit(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    frame, read = np.zeros((4, 4, 500)), []
    monkeypatch.setattr(execution, "BATCH_INPUT", frame.nbytes)
    monkeypatch.setattr(execution, "READ_AHEAD", frame.nbytes - 1)
    frames = (read.append(number) or frame for number in range(100))
    next(gpuseg.segment_stream(frames, colorspace="bands", backend="cpu"))
    assert len(read) <= 4  # one for each worker, the next chunk, and the one that ended it


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize(
    ("stack", "options"),
    [
        (STACK[::-1, ::2, ::-1], {}),
        (np.broadcast_to(STACK[0], STACK.shape), {}),
        (np.asfortranarray(STACK[..., 0]), {"channel_axis": None}),
        (STACK, {"channel_axis": None}),
        (STACK.astype(">u2"), {}),
        (np.concatenate([STACK, STACK[..., :1] // 128], axis=-1), {"colorspace": "rgba"}),
        (np.ma.masked_greater(STACK, [[[[255]]], [[[150]]], [[[255]]]]), {}),
    ],
)
def test_a_stack_of_any_layout_gives_each_image_its_own_labels(stack, options, backend):
    expected = [gpuseg.segment(image, n_segments=6, **options) for image in stack]
    assert_all_equal(gpuseg.segment_batch(stack, n_segments=6, backend=backend, **options), expected)


def test_a_bad_image_is_named_or_yielded_and_harms_no_other():
    images = [STACK[0] / 255, STACK[1] * np.nan, STACK[2] / 255, np.zeros(3)]
    with pytest.raises(ValueError, match=r"image 1: .*NaN"):
        gpuseg.segment_batch(images)
    with pytest.raises(ValueError, match=r"image 1: .*NaN"):
        gpuseg.segment_batch(np.stack(images[:3]))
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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_leaves_the_gpu_alone_and_waits_for_no_thread_of_its_parent():
    code = """
import os, signal, threading, types, numpy, gpuseg
from gpuseg import startup
from gpuseg.batching.turns import turn

startup.choice._has_nvidia_driver = lambda: True
startup.choice._opened["cuda"] = startup.choice._opened["auto"] = types.SimpleNamespace(name="cuda")
held = threading.Event()
def hold():
    with startup.choice._lock, turn(alone=True):
        held.set()
        threading.Event().wait()
threading.Thread(target=hold, daemon=True).start()
held.wait()
if os.fork() == 0:
    signal.alarm(100)
    print(startup.resolve("auto").name, gpuseg.segment(numpy.eye(3), backend="auto").shape, flush=True)
    try:
        startup.resolve("cuda")
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    printed = run_python(code)
    assert "cpu (3, 3)" in printed
    assert printed.count('start processes with "spawn"') == 2  # the warning, and the error


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize(
    ("version", "cards", "extra", "advice"),
    [
        ("13.0", "9.0 12.0", "cuda13", "gpuseg's cuda13"),
        ("13.0", "7.5", "cuda13", "gpuseg's cuda13"),
        ("13.0", "8.6 7.0", "cuda12", "gpuseg's cuda12"),
        ("12.4", "9.0", "cuda12", "gpuseg's cuda12"),
        ("11.8", "8.0", "", "stops at CUDA 11"),
    ],
)
def test_the_extra_suits_both_the_driver_and_the_oldest_card(tmp_path, monkeypatch, version, cards, extra, advice):
    program = tmp_path / "nvidia-smi"
    program.write_text(f'#!/bin/sh\n[ $# = 0 ] && echo "| CUDA Version: {version} |" || printf "%s\\n" {cards}\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(startup.choice, "_opened", {})
    assert subprocess.check_output([sys.executable, "-I", extras.__file__], text=True).strip() == extra
    with pytest.raises(RuntimeError, match=advice):
        startup.resolve("cuda")


@pytest.fixture
def no_compiler_or_cupy(monkeypatch):
    monkeypatch.setattr(startup.choice, "_opened", {})
    monkeypatch.setattr(cpu, "_loaded", cpu._loaded.__wrapped__)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.delenv("GPUSEG_BACKEND", raising=False)


@systems.compiling
def test_auto_warns_once_with_each_cause_and_a_named_backend_never_falls_back(no_compiler_or_cupy, monkeypatch):
    monkeypatch.setattr(startup.choice, "_has_nvidia_driver", lambda: True)
    with pytest.warns(RuntimeWarning, match="numpy backend.*cuda13 extra.*no C.. compiler") as caught:
        assert [startup.resolve().name for _ in range(2)] == ["numpy"] * 2
    assert len(caught) == 1
    for name, cause in (("cuda", "CuPy"), ("cpu", "install g")):
        with pytest.raises(RuntimeError, match=cause):
            gpuseg.segment(STACK[0], backend=name)
    assert [works for works, _ in startup.report().values()] == [False, False, True]


def test_the_environment_sets_the_default_backend(monkeypatch):
    monkeypatch.setenv("GPUSEG_BACKEND", "numpy")
    assert (startup.resolve().name, startup.resolve("cpu").name) == ("numpy", "cpu")
    monkeypatch.setenv("GPUSEG_BACKEND", "gpu")
    with pytest.raises(ValueError, match='GPUSEG_BACKEND must be "auto", "cuda"'):
        startup.resolve()


def modules_with_examples():
    root = Path(gpuseg.__file__).parent
    paths = [path for path in sorted(root.rglob("*.py")) if ">>> " in path.read_text(encoding="utf-8")]
    return [".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__") for path in paths]


@pytest.mark.parametrize("module", modules_with_examples())
def test_the_docstrings_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not doctest.testmod(importlib.import_module(module)).failed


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
