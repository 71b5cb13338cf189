"""The real `cuda` backend, with the GPU form of the kernels, on the emulator in tests/emulator."""

import dataclasses
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import gpuseg
from gpuseg import startup
from gpuseg.api import intake
from gpuseg.api.tasks import Segmentation
from gpuseg.backends import launching
from gpuseg.backends.compiled import hmnn
from gpuseg.backends.constants.pixels import srgb_to_linear
from gpuseg.backends.cuda import card, modules, runtime
from gpuseg.backends.cuda.backend import CudaBackend
from gpuseg.backends.cuda.runtime import CudaRuntime
from gpuseg.backends.runtime import launcher, source
from gpuseg.batching.execution import Task
from gpuseg.benchmark import measures
from gpuseg.image.arrays import Origin, to_numpy
from gpuseg.io import read_labels
from tests import cases, emulator
from tests.emulator import cupy, emulated

pytestmark = emulator.needs_gcc


@pytest.fixture
def machine(request):
    with emulated(seed=list(request.node.name.encode())) as made:
        yield made


def launch_with(monkeypatch, **settings):
    own = startup.resolve("cuda").card(None)
    monkeypatch.setattr(own, "launching", dataclasses.replace(own.launching, **settings))


def thumbnails(count):
    return np.stack([np.roll(cases.photo(12, 18), shift, axis=1) for shift in range(count)])


def assert_same_trees(images, reference, **options):
    found, expected = (gpuseg.hierarchy_batch(images, backend=name, **options) for name in ("cuda", reference))
    for tree, other in zip(found, expected, strict=True):
        for field in ("leaves", "merges", "altitudes"):
            np.testing.assert_array_equal(getattr(tree, field), getattr(other, field), err_msg=field)


@pytest.mark.usefixtures("machine")
class TestAgreement:
    """tests/backends/test_gpu.py runs these on real hardware too."""

    @pytest.mark.parametrize("method", cases.ALL_METHODS)
    @pytest.mark.parametrize("name", cases.batches())
    def test_equals_numpy(self, name, method):
        cases.assert_equals_reference(name, method, "cuda")

    @pytest.mark.parametrize("name", ["photos", "flat", "masks", "bands", "subjects", "volumes"])
    def test_objects_equal_numpy(self, name):
        cases.assert_objects_equal_reference(name, "cuda")

    @pytest.mark.parametrize("name", ["photos", "masks", "colour dtypes", "volumes"])
    def test_shrinking_equals_numpy(self, name):
        cases.assert_shrinking_equals_reference(name, "cuda")

    def test_runs_equal_the_labels(self):
        rasters, task = cases.batches()["photos"], Segmentation.taken_from({}).task(labels=True, as_runs=True)
        for raster, (result, _) in zip(rasters, intake.run(task, rasters, backend="cuda"), strict=True):
            np.testing.assert_array_equal(result.labels.labels(), gpuseg.segment(raster, backend="numpy"))

    @pytest.mark.parametrize("name", cases.batches())
    def test_tables_equal_numpy(self, name):
        cases.assert_tables_equal_reference(name, "cuda")

    @pytest.mark.parametrize("name", cases.batches())
    def test_rounds_of_many_blocks_equal_numpy(self, name, monkeypatch):
        launch_with(monkeypatch, one_block_edges=8, most_one_block_edges=8)
        monkeypatch.setattr(CudaRuntime, "parts", lambda *_: 3)
        cases.assert_equals_reference(name, "perceptual", "cuda")

    @pytest.mark.parametrize("method", ["hmnn", "pseg"])  # pseg also runs all of perceptual's kernels
    @pytest.mark.parametrize("name", ["photos", "grey", "volumes", "leaves"])
    def test_a_grid_of_two_blocks_equals_numpy(self, name, method, monkeypatch):
        launch_with(monkeypatch, most_blocks=2)
        monkeypatch.setattr(CudaRuntime, "parts", lambda *_: 2)
        cases.assert_equals_reference(name, method, "cuda")
        cases.assert_tables_equal_reference(name, "cuda")

    @pytest.mark.parametrize("method", cases.METHODS)
    def test_a_photo_of_many_tiles_equals_numpy(self, method):
        assert_same_trees([cases.photo(130, 125)], "numpy", method=method)

    def test_boundary_maps_equal_numpy(self):
        cases.assert_edges_equal_reference("cuda")

    @pytest.mark.parametrize("edges_for_one_block", [2**15, 8])
    def test_features_equal_numpy(self, edges_for_one_block, monkeypatch):
        launch_with(monkeypatch, one_block_edges=edges_for_one_block, most_one_block_edges=edges_for_one_block)
        monkeypatch.setattr(CudaRuntime, "parts", lambda *_: 3)
        cases.assert_features_equal_reference("cuda")

    def test_more_leaves_than_a_block_can_tally_equal_numpy(self):
        assert_same_trees([cases.photo(9, 40)], "numpy", leaves=[np.arange(360).reshape(9, 40)])

    def test_serial_work_in_many_short_launches_equals_numpy(self, monkeypatch):
        launch_with(monkeypatch, items_per_launch=3000)
        for name in ("photos", "masks"):
            cases.assert_equals_reference(name, "pseg", "cuda")

    def test_a_tile_with_more_boundaries_than_its_table_holds_equals_numpy(self):
        assert_same_trees([cases.photo(32, 40)], "numpy", leaves=[np.arange(1280).reshape(32, 40)])

    def test_a_job_equals_cpu(self, tmp_path):
        folder = measures.jpeg_folder(tmp_path / "photos", [cases.photo(), cases.photo(33, 20)], 3)
        for name in ("cuda", "cpu"):
            summary = gpuseg.segment_files(folder, tmp_path / name, backend=name, table=True)
            assert (summary.done, summary.backend) == (3, name)
        for path in (tmp_path / "cpu").glob("*.tif"):
            np.testing.assert_array_equal(read_labels(tmp_path / "cuda" / path.name), read_labels(path))

    def test_the_largest_blocks_equal_numpy(self, monkeypatch):
        monkeypatch.setattr(hmnn, "HUGE", 100)
        assert_same_trees([cases.photo(30, 40)], "numpy", method="hmnn")

    @pytest.mark.parametrize("stride", [1, 7])
    def test_the_samples_of_a_hub_equal_numpy(self, stride):
        cases.assert_hub_equals_reference(stride, "cuda")

    def test_chunks_on_two_streams_keep_their_pinned_memory(self, monkeypatch):
        monkeypatch.setattr(runtime, "SMALL_COPY", 0)
        launch_with(monkeypatch, batch_images=2)
        assert_same_trees(thumbnails(7).transpose(0, 3, 1, 2).copy()[..., ::-1], "numpy", channel_axis=1)


@pytest.mark.parametrize("method", cases.METHODS)
def test_launches_and_syncs_do_not_grow_with_the_batch(machine, method):
    gpuseg.segment(cases.photo(4, 5), backend="cuda")  # which uploads the sRGB table, once

    def counts(copies):
        machine.counts.clear()
        gpuseg.segment_batch([cases.photo(4, 5)] * copies, method=method, backend="cuda")
        return [machine.counts[name] for name in ("launches", "syncs", "allocations", "uploads")]

    assert counts(2) == counts(12)


def test_the_default_method_keeps_to_its_launches_and_syncs(machine, monkeypatch):
    launch_with(monkeypatch, one_block_edges=256, most_one_block_edges=256)  # so that rounds of launches count too
    gpuseg.segment_batch([cases.photo(), cases.stars(56)], min_size=20, backend="cuda")
    assert 0 < machine.counts["launches"] <= 1000
    assert 0 < machine.counts["syncs"] <= 50


def test_running_out_of_memory_shrinks_the_batch(machine):
    images = thumbnails(8)
    gpuseg.segment_batch(images[:2], backend="cuda")
    assert machine.used == srgb_to_linear().nbytes + 2 * launcher.MARGIN
    machine.capacity = machine.peak
    labels = gpuseg.segment_batch(images, backend="cuda")
    assert machine.counts["refused allocations"] > 0
    np.testing.assert_array_equal(labels, gpuseg.segment_batch(images, backend="numpy"))


def test_an_image_that_does_not_fit_is_reported_and_the_rest_go_on(machine):
    small, large = cases.photo(5, 5), cases.photo(100, 100)
    expected = gpuseg.segment(small, backend="cuda")
    machine.capacity = machine.peak
    first, error, last = gpuseg.segment_stream([small, large, small], backend="cuda", errors="yield")
    assert isinstance(error, MemoryError) and "GPU memory" in str(error)
    np.testing.assert_array_equal([first, last], [expected, expected])


def test_an_image_that_fits_alone_never_fails_for_the_other_workers_memory(machine, monkeypatch):
    launch_with(monkeypatch, batch_images=1)
    machine.pool_limit, refused = 1_200_000, threading.Event()

    def run(ops, batch):
        try:
            held = cupy.empty(1_000_000, np.uint8)
        except MemoryError:
            refused.set()
            raise
        assert refused.wait(30)
        time.sleep(0.05)  # a second try that did not wait its turn would fail too
        return [held.size]

    results = intake.run(Task(run, lambda raster: 0), list(thumbnails(4)), backend="cuda")
    assert [result for result, _ in results] == [1_000_000] * 4


def test_free_memory_is_within_the_pools_limit_and_less_the_callers_arrays(machine):
    backend, callers = gpuseg.startup.resolve("cuda"), cupy.empty(300, np.uint8)
    machine.capacity = 5000
    assert backend.free_bytes(0) == 5000 - callers.size
    machine.pool_limit = 1000
    assert backend.free_bytes(0) == 1000 - callers.size


def test_a_generator_may_refill_its_frame_on_another_stream(machine):
    images, side = thumbnails(3), cupy.cuda.Stream(non_blocking=True)

    def frames():
        frame = cupy.empty(images[0].shape, np.uint8)
        for image in images:
            with side:
                frame.set(image)
            side.synchronize()
            yield frame

    found = [labels.get() for labels in gpuseg.segment_stream(frames(), n_segments=5, backend="cuda")]
    np.testing.assert_array_equal(found, gpuseg.segment_batch(images, n_segments=5, backend="numpy"))


@pytest.mark.parametrize("move", [cupy.asarray, np.asarray], ids=["device", "host"])
def test_a_large_stack_goes_to_both_workers_and_straight_into_one_array(machine, monkeypatch, move):
    launch_with(monkeypatch, device_batch_pixels=10**6, host_batch_pixels=500)
    monkeypatch.setattr(cupy, "concatenate", None)
    load, batches = CudaBackend.load, []
    monkeypatch.setattr(CudaBackend, "load", lambda *given: batches.append(len(given[1])) or load(*given))
    images = thumbnails(4)
    masks = images[..., 0] > np.median(images[..., 0])
    with cupy.cuda.Stream(non_blocking=True):  # which has not yet written the images
        labels = gpuseg.segment_batch(move(images), mask=move(masks), n_segments=9, backend="cuda")
    expected = [gpuseg.segment(a, mask=b, n_segments=9, backend="numpy") for a, b in zip(images, masks, strict=True)]
    np.testing.assert_array_equal(to_numpy(labels), expected)
    assert batches == [2, 2]


def test_a_lone_image_takes_more_of_its_rounds_with_many_blocks_than_a_full_batch():
    lone, full = (launching.GPU.edges_for_one_block(images) for images in (1, 256))
    assert 8 * lone <= full


@pytest.mark.parametrize("method", cases.METHODS)
def test_device_arrays_make_no_trip_through_the_host(machine, method):
    images = np.random.default_rng(0).integers(0, 9, (2, 3, 64, 128), np.uint8)  # a drawing would be glimpsed at
    images[:, 1, 20:] += 200
    images[:, 0, :, 50:] += 90
    options = {"method": method, "channel_axis": 1, "n_segments": 2}
    with cupy.cuda.Stream(non_blocking=True):  # which has not yet written the images
        gpuseg.segment(cases.photo(4, 5), backend="cuda")  # which uploads the sRGB table, once
        on_device = cupy.asarray(images)
        machine.counts.clear()
        labels = gpuseg.segment_batch(on_device, backend="cuda", **options)
        assert machine.counts["bytes downloaded"] < images[0, 0].size / 4
        assert machine.counts["bytes uploaded"] < 4096
        np.testing.assert_array_equal(labels.get(), gpuseg.segment_batch(images, backend="numpy", **options))


@pytest.mark.parametrize("backend", ["cuda", "numpy"])
def test_results_come_back_on_the_images_device(machine, backend):
    images, mask = thumbnails(2), np.indices((12, 18)).sum(axis=0) > 4
    rgba = np.dstack([images[0], mask[::-1] * np.uint8(255)])
    mask_elsewhere = cupy.asarray(mask)
    with cupy.cuda.Device(1):
        stack, rgba_on_device = cupy.asarray(images), cupy.asarray(rgba)

    def results(stack, rgba, mask):
        return [
            gpuseg.segment_batch(stack, backend=backend),
            gpuseg.segment(stack[1], mask=mask, backend=backend),
            gpuseg.segment(rgba, mask=mask, colorspace="rgba", backend=backend),
            next(gpuseg.segment_stream(iter(stack), backend=backend)),
            gpuseg.hierarchy(stack[0], backend=backend).cut(3),
        ]

    pairs = zip(results(stack, rgba_on_device, mask_elsewhere), results(images, rgba, mask), strict=True)
    for found, expected in pairs:
        assert found.device.id == 1
        np.testing.assert_array_equal(to_numpy(found), expected)


def test_a_broken_cupy_is_named_and_never_fallen_back_from(machine, monkeypatch):
    def fail(_):
        raise OSError("the driver is too old")

    monkeypatch.setattr(gpuseg.startup.choice, "_opened", {})
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", fail)
    with pytest.raises(RuntimeError, match="the driver is too old"):
        gpuseg.segment(cases.photo(4, 4), backend="cuda")


def test_threads_in_turn_share_one_stream_and_so_one_pool(machine):
    machine.pooling_streams.clear()
    threads = [
        threading.Thread(target=gpuseg.segment, args=[cases.photo(4, 5)], kwargs={"backend": "cuda"}) for _ in range(10)
    ]
    for thread in threads[:4]:
        thread.start()
        thread.join()
    assert len(machine.pooling_streams) == 1
    for thread in threads[4:]:
        thread.start()
    for thread in threads[4:]:
        thread.join()
    assert len(machine.pooling_streams) <= card.STREAMS


def test_a_photo_needs_only_the_files_that_are_compiled_first_and_few_waits(machine, monkeypatch):
    launched, run = set(), CudaRuntime._run
    monkeypatch.setattr(CudaRuntime, "_run", lambda *given: launched.add(given[1].name) or run(*given))
    photos = cupy.asarray(np.stack([cases.photo(60, 90)] * 2))
    gpuseg.segment(cases.photo(4, 5), backend="cuda")
    cupy.get_current_stream().synchronize()
    machine.counts.clear()
    gpuseg.segment_batch(photos, backend="cuda")
    assert set(map(source.file_of, launched)) == set(modules.DEFAULT_FILES)
    assert machine.counts["syncs"] <= 7
    assert machine.counts["bytes downloaded"] < 2000  # the altitudes alone would be more


def test_a_tensors_labels_outlast_cupys_reuse_of_their_memory(machine, monkeypatch):
    """PyTorch is on its default stream and CuPy on another, so neither waits for the other."""

    class Tensor(SimpleNamespace):
        is_cuda, device = True, 0

        def to(self, _):
            return self

        def clone(self):
            with default:
                return Tensor(array=self.array.copy())

    default, side = cupy.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    streams = SimpleNamespace(current_stream=lambda _: default, default_stream=lambda _: default)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(from_dlpack=lambda a: Tensor(array=a), cuda=streams))
    with side:
        labels = cupy.asarray(np.arange(5))
        side.synchronize()
        tensor = Origin("torch", 0).restore(labels)
    queued_read = tensor.array.copy()
    del labels, tensor
    side.synchronize()  # the stand-in now spoils whatever was freed on that stream
    np.testing.assert_array_equal(queued_read.get(), np.arange(5))
