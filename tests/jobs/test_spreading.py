"""Worker processes, parts of a job, signals and object storage."""

import os
import signal
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpuseg
from gpuseg import startup
from gpuseg.io import read_packed
from gpuseg.jobs import read_manifest, segment_files
from gpuseg.jobs.crew import Crew
from gpuseg.jobs.shares import Share
from gpuseg.system import memory
from gpuseg.system.budget import Budget
from tests.jobs.support import (
    ENVIRONMENT,
    contents,
    counts,
    encoded,
    make_photos,
    make_shards,
    manifest,
    results,
    shifted,
    start,
    wait_for_labels,
    write_tar,
)
from tests.jobs.support import in_scratch_folder as in_scratch_folder


def assert_all_there(place, count):
    found = list(read_packed(place))
    assert sorted(int(key) for key, _ in found) == list(range(count))
    for key, labels in found:
        np.testing.assert_array_equal(labels, gpuseg.segment(shifted(int(key))))


def test_workers_give_the_same_from_a_script_with_no_main_guard():
    segment_files([make_photos(Path("in"), 30), make_shards("in/shards", 3)], "here")
    Path("script.py").write_text(
        "import gpuseg, psutil\n"
        "seen = []\n"
        "watch = lambda *_: seen.append(len(psutil.Process().children()))\n"
        "print(gpuseg.segment_files(['in', 'in/shards'], 'there', workers=2, progress=watch).done, max(seen) >= 2)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], env=ENVIRONMENT, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["39", "True"], "")
    assert contents(Path("there")) == contents(Path("here"))


def test_a_small_job_starts_no_process():
    before, seen = len(psutil.Process().children()), []
    segment_files(make_photos(Path("in"), 30), "out", progress=lambda *_: seen.append(len(psutil.Process().children())))
    assert max(seen) == before


@pytest.fixture
def fatal_picture(monkeypatch):
    """Every new Python process dies on decoding a PNG of this size."""
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text(
        "import os, imagecodecs\n"
        "decode = imagecodecs.png_decode\n"
        "imagecodecs.png_decode = lambda data: os._exit(9) if len(pixels := decode(data)) == 13 else pixels\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.path.abspath("hook"), ENVIRONMENT["PYTHONPATH"]]))
    return encoded(shifted(0)[:13])


def test_a_file_that_kills_its_worker_fails_alone(fatal_picture):
    (make_photos(Path("in"), 20) / "1/0004.png").write_bytes(fatal_picture)
    assert counts(segment_files("in", "out", workers=2)) == (19, 0, 1)
    assert [row["path"][-8:] for row in manifest(Path("out")) if row["error"]] == ["0004.png"]


def test_a_member_that_kills_its_worker_is_a_row_with_an_error(fatal_picture):
    write_tar(
        make_shards("in", 2) / "2.tar",
        {"6.png": encoded(shifted(6)), "bad.png": fatal_picture, "7.png": encoded(shifted(7))},
    )
    assert counts(segment_files("in", "out", format="tar", workers=2)) == (8, 0, 1)
    assert "died" in str(dict(read_packed("out", errors="yield"))["bad"])
    assert_all_there("out", 8)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM that a process can take")
@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_leaves_a_true_manifest_and_no_process(workers):
    job = start("segment", make_photos(Path("in"), 3000), "-o", "out", "--workers", workers)
    wait_for_labels(Path("out"), 300)
    children = psutil.Process(job.pid).children()
    job.send_signal(signal.SIGTERM)
    assert ("the same command finishes" in job.communicate()[1], job.returncode) == (True, 143)
    done = [row["labels"] for row in manifest(Path("out")) if row["status"] == "done"]
    assert 0 < len(done) < 3000 and all(Path("out", name).exists() for name in done)
    assert not psutil.wait_procs(children, timeout=20)[1] or all(
        each.status() == psutil.STATUS_ZOMBIE for each in children if each.is_running()
    )


def test_workers_divide_the_gpus_and_their_memory(monkeypatch):
    cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=types.SimpleNamespace(getDeviceCount=lambda: 4)))
    card = Budget(free_bytes=lambda: 80 * 2**30)
    backend = types.SimpleNamespace(name="cuda", on_device=True, cupy=cupy, own_budget=lambda _: card)
    monkeypatch.setattr(startup, "resolve", lambda name: backend)
    monkeypatch.setattr(memory, "free_host_memory", lambda: 64 * 2**30)
    monkeypatch.setenv("GPUSEG_THREADS", "8")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")

    def cards(crew):
        return [seat.environment["CUDA_VISIBLE_DEVICES"] for seat in crew.seats(None, 100, 10**6)]

    assert cards(Crew()) == list("45674567")
    assert cards(Crew(3, [1, 3])) == list("575")
    assert cards(Crew(share=Share(5, 8, neighbours=4, seat=1))) == list("55")
    assert Crew().seats(None, 100, 10**6)[0].environment["CUPY_GPU_MEMORY_LIMIT"] == "35.0%"
    with pytest.raises(ValueError, match="no GPU 4"):
        cards(Crew(devices=4))


@pytest.mark.parametrize("format", ["tif", "parquet"])
def test_parts_share_a_folder_at_once_and_can_be_split_anew(format):
    segment_files(photos := make_photos(Path("in"), 20), "whole")
    jobs = [start("segment", photos, "-o", "out", "--format", format, "--part", f"{number}/3") for number in range(3)]
    assert [job.communicate() and job.returncode for job in jobs] == [0] * 3
    rows = list(read_manifest("out"))
    assert (sum(int(row["images"]) for row in rows), {row["status"] for row in rows}) == (20, {"done"})
    if format == "tif":
        assert {name: data for name, data in results("out").items() if "manifest" not in name} == results("whole")
    else:
        assert len(dict(read_packed("out"))) == 20
    assert sum(segment_files(photos, "out", format=format, part=(number, 2)).skipped for number in range(2)) == 20
    with pytest.raises(FileExistsError, match="not with"):
        segment_files(photos, "out", format=format, part="1/5", n_segments=2)
    assert counts(segment_files(photos, "out", format=format)) == (0, 20, 0)
    assert list(read_manifest("out")) == manifest(Path("out"))


def test_parts_take_shards_in_turn():
    make_shards("in", 5)
    assert [segment_files("in", "out", format="tar", part=f"{number}/2").done for number in range(2)] == [9, 6]
    assert_all_there("out", 15)
    assert len(list(read_manifest("out"))) == 5


@pytest.mark.parametrize("other", [None, "0/2", "1/3"])
def test_only_the_other_parts_of_one_split_may_run_beside_a_part(other):
    def meanwhile(summary, outcome):
        if outcome is None:
            assert segment_files("in", "out", part="1/2").done == 2
            with pytest.raises(RuntimeError, match="another job"):
                segment_files("in", "out", part=other)

    assert segment_files(make_photos(Path("in"), 4), "out", part="0/2", progress=meanwhile).done == 2


@pytest.mark.parametrize(
    ("environment", "share"),
    [
        (
            {"RANK": "11", "WORLD_SIZE": "16", "LOCAL_RANK": "3", "LOCAL_WORLD_SIZE": "8", "SLURM_PROCID": "1"},
            (11, 16, 8, 3),
        ),
        ({"SLURM_PROCID": "2", "SLURM_NTASKS": "4"}, (2, 4, 1, 0)),
        (
            {
                "SLURM_PROCID": "0",
                "SLURM_ARRAY_TASK_ID": "8",
                "SLURM_ARRAY_TASK_MIN": "1",
                "SLURM_ARRAY_TASK_COUNT": "8",
            },
            (7, 8, 1, 0),
        ),
    ],
)
def test_a_launcher_says_which_part_this_is(environment, share):
    assert Share.of("auto", environment) == share


@pytest.mark.parametrize("part", ["8/8", "3", "-1/4", "auto"])
def test_a_part_that_cannot_be_is_refused(part):
    with pytest.raises(ValueError, match="part"):
        Share.of(part, {})


def test_a_root_keeps_the_names_of_two_lists_apart():
    make_photos(Path("train"), ["cat/0.png", "dog/0.png"])
    segment_files("train/cat/0.png", "clash")
    with pytest.raises(FileExistsError, match="root=FOLDER"):
        segment_files("train/dog/0.png", "clash")
    for animal in ("cat", "dog"):
        segment_files(f"train/{animal}/0.png", "out", root="train")
    assert sorted(results("out")) == ["cat/0.png.labels.tif", "dog/0.png.labels.tif"]
    with pytest.raises(ValueError, match="root must hold"):
        segment_files("train/dog", "out", root="train/cat")


@pytest.mark.parametrize("output", ["memory://bucket/out", Path("memory://bucket/out"), "nonsense://bucket/out"])
def test_a_url_never_becomes_a_local_folder(output):
    with pytest.raises(ValueError, match="URL"):
        segment_files(make_photos(Path("in"), 1), output)
    assert os.listdir() == ["in"]


@pytest.fixture
def s3(monkeypatch):
    """A real S3 server on loopback. It refuses each request for which a function in `refusals` is true."""
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    from werkzeug.serving import make_server

    application, refusals = moto.DomainDispatcherApplication(moto.create_backend_app), []

    def serve(request, respond):
        if status := next(
            filter(None, (refuse(request["REQUEST_METHOD"], request["PATH_INFO"]) for refuse in refusals)), None
        ):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond(status, [("Content-Length", "0")])
            return []
        return application(request, respond)

    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
    }
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    s3fs.S3FileSystem.clear_instance_cache()
    store, bucket = s3fs.S3FileSystem(), f"bucket{server.port}"
    store.mkdir(bucket)
    store.put(str(make_shards("local", 3)), f"{bucket}/in", recursive=True)
    yield f"s3://{bucket}", refusals
    server.shutdown()
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.mark.parametrize(("method", "path"), [("GET", "in/1.tar"), ("PUT", "1.tar.labels.parquet")])
def test_object_storage_resumes_after_a_failed_request(s3, method, path):
    url, refusals = s3
    refusals.append(lambda *request: request[0] == method and request[1].endswith(path) and "403 Forbidden")
    assert counts(segment_files(f"{url}/in", f"{url}/out", format="parquet")) == (6, 0, 1)
    assert [row["status"] for row in read_manifest(f"{url}/out")] == ["done", "failed", "done"]
    assert len(list(read_packed(f"{url}/out"))) == 6
    once = iter(["503 Slow Down"])
    refusals[:] = [lambda *request: request[0] == method and request[1].endswith(path) and next(once, None)]
    assert counts(segment_files(f"{url}/in/", f"{url}/out/", format="parquet")) == (3, 6, 0)
    assert_all_there(f"{url}/out", 9)
    assert os.listdir() == ["local"]


def test_workers_reach_object_storage_too(s3):
    assert counts(segment_files(f"{s3[0]}/in/*.tar", f"{s3[0]}/out", format="tar", workers=2)) == (9, 0, 0)
    assert_all_there(f"{s3[0]}/out", 9)
