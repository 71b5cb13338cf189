"""Interruptions, reruns and rival jobs lose nothing."""

import errno
import functools
import itertools
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gpuseg
from gpuseg.io import read_labels
from gpuseg.jobs import segment_files
from tests import systems
from tests.jobs.support import contents, counts, make_photos, manifest, picture, start, wait_for_labels


@pytest.fixture
def photos(tmp_path):
    return make_photos(tmp_path / "photos", 6)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """A folder large enough to interrupt, and what an undisturbed job makes of it."""
    folder = tmp_path_factory.mktemp("collection")
    segment_files(make_photos(folder / "photos", 400), folder / "out")
    return folder / "photos", contents(folder / "out")


def stop_after(count):
    def progress(summary, outcome):
        if summary.done == count:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(("interruption", "status"), [(9, -9), (signal.SIGINT, 130)])
@systems.posix
def test_the_same_job_finishes_after_a_signal(collection, out, interruption, status):
    photos, expected = collection
    job = start("segment", photos, "-o", out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for_labels(out, 10)
    job.send_signal(interruption)
    _, errors = job.communicate()
    assert (job.returncode, "Traceback" in errors) == (status, False)
    written = contents(out)
    assert written.pop("manifest.csv") != expected["manifest.csv"]
    assert written.items() < expected.items()
    segment_files(photos, out)
    assert contents(out) == expected
    assert not list(out.glob(".gpuseg/run-*"))


def test_the_same_job_finishes_after_ctrl_c_or_a_kill_on_any_system(collection, out):
    photos, expected = collection
    job = start("segment", photos, "-o", out)
    wait_for_labels(out, 5)
    job.kill()
    job.communicate()
    with pytest.raises(KeyboardInterrupt):
        segment_files(photos, out, progress=lambda summary, _: summary.done == 3 and signal.raise_signal(signal.SIGINT))
    assert segment_files(photos, out).skipped >= 3
    assert contents(out) == expected


def test_a_full_disk_stops_the_job_and_loses_nothing(photos, out, tmp_path, monkeypatch):
    segment_files(photos, tmp_path / "whole")
    calls = itertools.count()

    def fsync(descriptor):
        if next(calls) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space left"):
            segment_files(photos, out)
    assert len(contents(out)) == 3
    segment_files(photos, out)
    assert contents(out) == contents(tmp_path / "whole")


def test_each_output_is_on_the_disk_before_it_takes_its_name(photos, out, monkeypatch):
    synced, were_synced, replace = set(), [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))

    def replacing(old, new):
        were_synced.append(os.stat(old).st_ino in synced)
        replace(old, new)

    monkeypatch.setattr(os, "replace", replacing)
    segment_files(photos, out, preview=True)
    assert were_synced == [True] * (2 * 6 + 2)  # the manifest is written twice


def test_finished_work_is_not_repeated_after_an_interruption(photos, out):
    with pytest.raises(KeyboardInterrupt):
        segment_files(photos, out, progress=stop_after(4))
    assert [row["status"] for row in manifest(out)] == ["done"] * 4 + ["pending"] * 2
    assert counts(segment_files(photos, out)) == (2, 4, 0)


def test_a_changed_input_is_redone_even_with_its_size_and_date(tmp_path, out):
    photos = make_photos(tmp_path / "photos", ["a.bmp", "b.bmp"])
    segment_files(photos, out, n_segments=4, preview=True)
    before = (photos / "a.bmp").stat()
    Image.fromarray(picture(99)).save(photos / "a.bmp")
    os.utime(photos / "a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(segment_files(photos, out, n_segments=4)) == (1, 1, 0)
    assert np.array_equal(read_labels(out / "a.bmp.labels.tif"), gpuseg.segment(picture(99), n_segments=4))
    assert [path.name for path in out.glob("*.png")] == ["b.bmp.preview.png"]


def test_touched_moved_or_copied_inputs_are_not_redone(photos, out, tmp_path):
    segment_files(photos, out)
    (photos / "0/0000.png").touch()
    assert counts(segment_files(photos, out)) == (0, 6, 0)
    assert counts(segment_files(moved := photos.rename(tmp_path / "moved"), out)) == (0, 6, 0)
    assert counts(segment_files(shutil.copytree(moved, tmp_path / "copy"), out)) == (0, 6, 0)


def test_a_deleted_output_is_made_again(photos, out):
    segment_files(photos, out)
    before = contents(out)
    (out / "1/0001.png.labels.tif").unlink()
    assert counts(segment_files(photos, out)) == (1, 5, 0)
    assert contents(out) == before


@pytest.mark.parametrize(
    "other",
    [{"n_segments": 3}, {"method": "hmnn"}, {"min_size": 9}, {"colorspace": "bands"}, {"select": "goodness"}],
)
def test_other_settings_are_refused(photos, out, other):
    segment_files(photos, out)
    before = contents(out)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        segment_files(photos, out, **other)
    assert contents(out) == before


def test_the_same_settings_spelled_otherwise_are_not(photos, out):
    segment_files(photos, out, method="hmnn", n_segments=3)
    assert counts(segment_files(photos, out, method=gpuseg.HMNN(), n_segments=3, backend="numpy")) == (
        0,
        6,
        0,
    )
    with pytest.raises(FileExistsError):
        segment_files(photos, out, method=gpuseg.HMNN(k=gpuseg.HMNN().k + 1), n_segments=3)


def test_an_interrupted_overwrite_marks_the_old_results_and_resumes(photos, out, tmp_path):
    segment_files(photos, out, n_segments=9, table=True)
    with pytest.raises(KeyboardInterrupt):
        segment_files(photos, out, n_segments=3, overwrite=True, progress=stop_after(2))
    assert [row["status"] for row in manifest(out)] == ["done"] * 2 + ["outdated"] * 4
    assert len(list(out.glob("*/*.labels.tif"))) == 6
    assert counts(segment_files(photos, out, n_segments=3)) == (4, 2, 0)
    segment_files(photos, tmp_path / "fresh", n_segments=3)
    assert contents(out) == contents(tmp_path / "fresh")


def test_an_overwrite_that_cannot_work_loses_nothing(photos, out):
    segment_files(photos, out, preview=True)
    before = contents(out)
    assert counts(segment_files(photos, out, spacing=(2, 1, 1), overwrite=True)) == (0, 0, 6)
    assert contents(out) | {"manifest.csv": b""} == before | {"manifest.csv": b""}
    assert all("results are kept" in row["error"] and "spacing" not in row["settings"] for row in manifest(out))
    assert counts(segment_files(photos, out, preview=True)) == (0, 6, 0)
    assert contents(out) == before


def test_an_input_that_has_gone_bad_keeps_its_results_marked(photos, out):
    segment_files(photos, out)
    before, good = contents(out), (photos / "0/0000.png").read_bytes()
    (photos / "0/0000.png").write_bytes(good[:80])
    assert counts(segment_files(photos, out)) == (0, 5, 1)
    assert (manifest(out)[0]["status"], contents(out).keys()) == ("failed", before.keys())
    (photos / "0/0000.png").write_bytes(good)
    assert counts(segment_files(photos, out)) == (0, 6, 0)
    assert contents(out) == before


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")])
def test_columns_added_to_the_manifest_are_kept_in_a_copy(photos, out, separator, encoding):
    segment_files(photos, out)
    before, saved = (out / "manifest.csv").read_bytes(), []
    for note in ("café", "thé"):
        pd.read_csv(out / "manifest.csv").assign(note=note).to_csv(
            out / "manifest.csv", sep=separator, encoding=encoding, index=False
        )
        saved.append((out / "manifest.csv").read_bytes())
        with pytest.warns(UserWarning, match=f"manifest.edited-{len(saved)}.csv"):
            segment_files(photos, out)
    segment_files(photos, out)
    assert [path.read_bytes() for path in sorted(out.glob("manifest.*"))] == [before, *saved]


def test_another_folders_results_are_not_replaced(tmp_path, out):
    make_photos(tmp_path, ["a/cat.bmp", "b/cat.bmp"])
    segment_files(tmp_path / "a", out)
    before = contents(out)
    with pytest.raises(FileExistsError, match="was made from"):
        segment_files(tmp_path / "b", out)
    assert contents(out) == before


def test_the_users_own_files_are_not_replaced(photos, out):
    (out / "0").mkdir(parents=True)
    (out / "0/0000.png.labels.tif").write_text("drawn by hand")
    with pytest.raises(FileExistsError, match="no job in this folder made it"):
        segment_files(photos, out)
    (out / "manifest.csv").write_bytes(b"path,class\n")
    with pytest.raises(FileExistsError, match="not gpuseg's manifest"):
        segment_files(photos, out, overwrite=True)
    assert contents(out) == {"0/0000.png.labels.tif": b"drawn by hand", "manifest.csv": b"path,class\n"}
    (out / "manifest.csv").unlink()
    segment_files(photos, out, overwrite=True)
    assert read_labels(out / "0/0000.png.labels.tif").shape == (24, 32)


def test_a_second_job_on_the_folder_is_turned_away(photos, out):
    rivals = []

    def progress(summary, outcome):
        if summary.done == 1:
            job = start("segment", photos, "-o", out, "-n", 2, "--overwrite")
            rivals.append((job.communicate()[1].splitlines()[-1], job.returncode))

    assert counts(segment_files(photos, out, n_segments=5, progress=progress)) == (6, 0, 0)
    assert rivals == [(f"gpuseg: another job is writing to {out}; wait for it or choose another folder", 1)]
    assert {read_labels(path).max() for path in out.glob("*/*.tif")} == {5}


def test_a_newer_or_damaged_ledger_is_named(photos, out):
    segment_files(photos, out)
    with closing(sqlite3.connect(out / ".gpuseg/ledger.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="newer release"):
        segment_files(photos, out)
    (out / ".gpuseg/ledger.sqlite").write_bytes(b"garbage" * 100)
    with pytest.raises(ValueError, match="is damaged"):
        segment_files(photos, out)


def test_a_ledger_that_is_held_is_no_full_disk(photos, out, monkeypatch):
    segment_files(photos / "0", out)
    monkeypatch.setattr(sqlite3, "connect", functools.partial(sqlite3.connect, timeout=0))
    with closing(sqlite3.connect(out / ".gpuseg/ledger.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM images").fetchall()
        with pytest.raises(OSError, match="close the program that has it open"):
            segment_files(photos, out)
    assert len(manifest(out)) == 2
