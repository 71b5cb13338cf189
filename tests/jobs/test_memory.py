"""A job's one budget of memory, and its threads."""

import threading
from pathlib import Path

import numpy as np
import pytest

from gpuseg.jobs import pipeline, segment_files
from gpuseg.jobs.file_work import FileWork
from gpuseg.jobs.segmenting import Segmenting
from gpuseg.jobs.work import Engine
from gpuseg.system import memory
from tests.jobs.support import counts, make_photos, manifest, picture, results
from tests.jobs.support import in_scratch_folder as in_scratch_folder

CUBE = (200, 400, 8)  # too many pixels to share a batch


@pytest.fixture
def cubes(monkeypatch):
    """Makes 10 cubes, and gives a list of how many were in memory as each was read."""
    monkeypatch.setenv("GPUSEG_THREADS", "8")
    Path("cubes").mkdir()
    for number in range(10):
        np.save(f"cubes/{number}.npy", np.full(CUBE, number, np.float32))
    held, history, load, store = set(), [], Segmenting.load, FileWork.store

    def loading(recipe, image, *rest):
        held.add(image.source)
        history.append(len(held))
        return load(recipe, image, *rest)

    monkeypatch.setattr(Segmenting, "load", loading)
    monkeypatch.setattr(
        FileWork, "store", lambda work, *rest: held.discard(work.order.input.source) or store(work, *rest)
    )
    return history


def test_large_images_are_held_two_at_a_time_whatever_the_threads(cubes, monkeypatch):
    monkeypatch.setattr(pipeline, "HELD_BYTES", 0)
    monkeypatch.setattr(pipeline, "HELD_BYTES_PER_THREAD", 4 * np.prod(CUBE) // 8)
    assert counts(segment_files("cubes", "out", colorspace="bands")) == (10, 0, 0)
    assert max(cubes) <= 2


def test_an_image_that_fits_alone_waits_its_turn(cubes, monkeypatch):
    needs, open_image = [], Segmenting.open
    monkeypatch.setattr(Segmenting, "open", lambda *call: needs.append(open_image(*call)) or needs[-1])
    segment_files("cubes/0.npy", "first", colorspace="bands")
    monkeypatch.setattr(memory, "free_host_memory", lambda: needs[0].needed)
    assert counts(segment_files("cubes", "out", colorspace="bands")) == (10, 0, 0)
    assert max(cubes) == 1


def test_an_image_that_runs_out_of_memory_in_company_is_tried_alone(monkeypatch):
    tried, load = set(), Segmenting.load

    def failing_once(recipe, image, *rest):
        if image.source not in tried:
            tried.add(image.source)
            raise MemoryError
        return load(recipe, image, *rest)

    monkeypatch.setattr(Segmenting, "load", failing_once)
    summary = segment_files(make_photos(Path("photos"), 4), "out")
    assert (counts(summary), summary.tiled) == ((4, 0, 0), 0)


def test_an_image_that_cannot_fit_or_be_tiled_is_not_read(cubes, monkeypatch):
    monkeypatch.setattr(memory, "free_host_memory", lambda: 10**6)
    assert counts(segment_files("cubes/0.npy", "out", colorspace="bands", method="hmnn")) == (0, 0, 1)
    assert ("needs about" in manifest(Path("out"))[0]["error"], cubes) == (True, [])


def test_a_job_makes_the_batches_that_its_backend_wants(monkeypatch):
    segment_files(photos := make_photos(Path("photos"), 20), "host")
    sizes, compute = [], Segmenting.compute
    monkeypatch.setattr(Segmenting, "engine", lambda *_: Engine("cpu", 2, 8 * 24 * 32, 100, is_gpu=True))
    monkeypatch.setattr(Segmenting, "compute", lambda *call: sizes.append(len(call[1])) or compute(*call))
    segment_files(photos, "device")
    assert (results("device"), sorted(sizes)) == (results("host"), [4, 8, 8])


@pytest.mark.parametrize("is_gpu", [False, True])
def test_a_bad_file_costs_its_group_nothing(is_gpu, monkeypatch):
    segment_files(photos := make_photos(Path("photos"), 100), "whole")
    for path in (bad := sorted(photos.glob("*/*.png"))[::9]):  # some lack a header, and some only their pixels
        path.write_bytes(path.read_bytes()[: 80 * (int(path.stem) % 2)])
    monkeypatch.setenv("GPUSEG_THREADS", "3")
    monkeypatch.setattr(Segmenting, "engine", lambda *_: Engine("cpu", 2, 2**20, 40, is_gpu))
    assert counts(segment_files(photos, "out")) == (100 - len(bad), 0, len(bad))
    lost = {f"{path.relative_to(photos).as_posix()}.labels.tif" for path in bad}
    assert results("out") == {name: data for name, data in results("whole").items() if name not in lost}


def test_batches_shrink_until_each_thread_has_room_for_two(monkeypatch):
    sizes, compute = [], Segmenting.compute
    monkeypatch.setenv("GPUSEG_THREADS", "8")
    monkeypatch.setattr(pipeline, "HELD_BYTES", 32 * picture(0).size * 7 // 3)  # with their labels
    monkeypatch.setattr(pipeline, "HELD_BYTES_PER_THREAD", 0)
    monkeypatch.setattr(Segmenting, "engine", lambda *_: Engine("cpu", 8, 2**22, 256))
    monkeypatch.setattr(Segmenting, "compute", lambda *call: sizes.append(len(call[1])) or compute(*call))
    segment_files(make_photos(Path("photos"), 20), "out")
    assert sizes == [2] * 10


def test_a_job_that_stops_does_not_open_the_rest_of_a_group(monkeypatch):
    opened, is_open, pipelines, open_image = [], threading.Event(), [], Segmenting.open

    def opening(*call):
        opened.append(call)
        if len(opened) == 3:
            is_open.set()
            pipelines[0].files.abandoned.wait()
        return open_image(*call)

    def in_groups(own, works):
        pipelines.append(own)
        yield list(works)
        is_open.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(Segmenting, "open", opening)
    monkeypatch.setattr(pipeline._Pipeline, "in_groups", in_groups)
    with pytest.raises(KeyboardInterrupt):
        segment_files(make_photos(Path("photos"), 20), "out")
    assert len(opened) == 3


def test_one_thread_computes_if_that_is_the_setting(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    threads, compute = set(), Segmenting.compute
    monkeypatch.setattr(Segmenting, "engine", lambda *_: Engine("cpu", 8))
    monkeypatch.setattr(Segmenting, "compute", lambda *call: threads.add(threading.get_ident()) or compute(*call))
    segment_files(make_photos(Path("photos"), 20), "out")
    assert threads == {threading.get_ident()}
