"""Jobs on a real scheduler and worker processes, on loopback."""

import os
import signal
import time

import numpy as np
import pytest

from gpuseg.jobs import segment_files, spreading
from gpuseg.jobs.cutting import Cutting
from gpuseg.jobs.products import Extras
from gpuseg.jobs.receipts import Store
from gpuseg.jobs.records import Destination, Input, Order
from gpuseg.system.budget import Budget
from gpuseg.system.executors import Cluster
from gpuseg.tree.cuts import Cut
from tests.jobs.support import contents, counts, make_photos, manifest, picture, start, write_scene

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs={"allowed_failures": 1}) as local,
        local.get_client() as client,
    ):
        yield client


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collection")
    (make_photos(folder / "photos", 90) / "empty.png").touch()
    segment_files(folder / "photos", folder / "out", save_hierarchy=True)
    return folder / "photos", contents(folder / "out")


def test_the_command_equals_a_local_run(client, collection, tmp_path):
    photos, expected = collection
    job = start("segment", photos, "-o", tmp_path, "--save-hierarchy", "--scheduler", client.scheduler.address)
    _, errors = job.communicate()
    assert (job.returncode, "empty.png: the file is empty" in errors) == (1, True)
    assert contents(tmp_path) == expected


def test_one_images_tiles_spread_over_the_workers(client, tmp_path):
    scene = write_scene(tmp_path / "scene.tif", np.tile(picture(0), (5, 5, 1)))
    segment_files(scene, tmp_path / "here", tile_size=64, table=True)
    before = client.cluster.scheduler.n_tasks
    assert segment_files(scene, tmp_path / "there", tile_size=64, table=True, client=client).tiled == 1
    assert client.cluster.scheduler.n_tasks - before > 6
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_a_worker_killed_midway(client, collection, tmp_path, monkeypatch):
    photos, expected = collection
    monkeypatch.setattr(spreading, "CHUNK_FILES", dict.fromkeys(spreading.CHUNK_FILES, 4))
    victim, submit = min(client.run(os.getpid).values()), Cluster.submit
    sent, in_flight = [], []
    monkeypatch.setattr(Cluster, "submit", lambda *call: sent.extend(call[2]) or submit(*call))

    def progress(summary, outcome):
        in_flight.append(len(sent) - summary.done - summary.failed)
        if outcome and summary.done == 20:
            os.kill(victim, signal.SIGKILL)

    summary = segment_files(photos, tmp_path, save_hierarchy=True, client=client, progress=progress)
    assert counts(summary) == (90, 0, 1)
    assert contents(tmp_path) == expected
    assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert 4 < max(in_flight) <= 2 * 2 * 4


def test_a_file_that_kills_workers_fails_alone(client, tmp_path, monkeypatch):
    real = spreading._run_chunk

    def crashing(recipe, destination, tasks):
        if any(task.name == "1/0004.png" for task in tasks):
            os._exit(1)
        return real(recipe, destination, tasks)

    monkeypatch.setattr(spreading, "_run_chunk", crashing)
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    summary = segment_files(make_photos(tmp_path / "photos", 16), tmp_path / "out", client=client)
    assert counts(summary) == (15, 0, 1)
    assert [row["path"][-8:] for row in manifest(tmp_path / "out") if row["error"]] == ["0004.png"]


def test_a_worker_of_a_job_that_has_ended_writes_nothing(collection, tmp_path):
    task = Order(Input(str(collection[0].parent / "out/0/0000.png.gpuseg")), "a", "", (".labels.tif",))
    with pytest.raises(RuntimeError, match="taken it over"):
        list(
            spreading.process_here(
                [task],
                Cutting(Cut(), Extras()),
                Store(str(tmp_path), Destination(tmp_path, tmp_path / "removed")),
                Budget(),
            )
        )
    assert not contents(tmp_path)


def test_losing_the_scheduler_ends_the_command_with_one_line(collection, tmp_path):
    options = {"n_workers": 0, "host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as local:
        address, timeout = local.scheduler_address, {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
        job = start("segment", collection[0], "-o", tmp_path, "--scheduler", address, environment=timeout)
        while not local.scheduler.tasks and job.poll() is None:
            time.sleep(0.02)
    *progress, last = job.communicate(timeout=120)[1].splitlines()
    assert progress == ["waiting for the scheduler's first worker", "0/91 images"]
    assert (job.returncode, "scheduler was lost" in last) == (1, True)
