"""The output folders of each format version still open, and are taken over."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gpuseg.io import read, read_labels
from gpuseg.jobs import cut_files, segment_files
from tests.jobs.support import contents, counts, manifest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_output_of_version_2_opens_whole(tmp_path):
    out = shutil.copytree(FIXTURES / "job2" / "out", tmp_path / "out")
    assert [row["status"] for row in manifest(out)] == ["done", "failed", "failed", "done"]
    cut = tmp_path / "cut"
    assert counts(cut_files(out, cut, n_segments=5)) == (4, 0, 0)
    for name in ("photo.png", "scene.tif"):
        assert np.array_equal(read_labels(cut / f"{name}.labels.tif"), read_labels(out / f"{name}.labels.tif"))
        assert len(json.loads((out / f"{name}.coco.json").read_text())["annotations"]) == 5
    assert read(cut / "scene.tif.labels.tif").georeference == read(FIXTURES / "job2/in/scene.tif").georeference
    frame = read(cut / "cells.tif.t0001.labels.tif")
    assert (np.array_equal(frame.pixels, read_labels(out / "cells.tif.labels.tif")[1]), frame.unit) == (True, "µm")


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_is_taken_over_and_left_as_it_was_until_then(tmp_path, version):
    job = shutil.copytree(FIXTURES / f"job{version}", tmp_path / "job")
    ledger = job / "out/.gpuseg/ledger.sqlite"
    before = contents(job / "out"), ledger.read_bytes()
    with pytest.raises(FileExistsError, match="was made with"):
        segment_files(job / "in", job / "out", n_segments=3)
    assert (contents(job / "out"), ledger.read_bytes()) == before
    segment_files(job / "in", job / "out", n_segments=3, overwrite=True)
    segment_files(job / "in", job / "fresh", n_segments=3)
    assert contents(job / "out") == contents(job / "fresh")


def test_a_hierarchy_of_version_1_takes_its_place_from_its_image_if_its_labels_have_none(tmp_path):
    for folder, name in [("in", "scene.tif"), ("out", "scene.tif.gpuseg")]:
        shutil.copy(FIXTURES / "job1" / folder / name, tmp_path)
    cut_files(tmp_path / "scene.tif.gpuseg", tmp_path / "cut", table=True)
    place = read(tmp_path / "cut/scene.tif.labels.tif").georeference
    assert place and place == read(tmp_path / "scene.tif").georeference
