import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from skimage import data as photos

import gpuseg
from gpuseg import metrics, pictures
from gpuseg.cli import main
from gpuseg.io import write_labels
from tests import systems
from tests.documentation.test_recipes import execute, page
from tests.trees import random_tree

HALVES = np.tile(np.arange(40) // 20, (30, 1))
QUARTERS = HALVES + 2 * (np.arange(30) // 15)[:, None]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run `gpuseg evaluate` in `tmp_path`, and return what it printed; or its one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["gpuseg", "evaluate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert bool(ending.value.code) == fails, err
        if fails:
            assert not out and err.count("\n") == 1
            err = err.replace(os.sep, "/")
            return err
        return json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def put(tmp_path):
    def put(name, array):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".mat"):
            savemat(tmp_path / name, array)
        elif array.dtype == np.uint8:
            Image.fromarray(array).save(tmp_path / name)
        else:
            write_labels(tmp_path / name, array)

    return put


@pytest.fixture
def drawings(put):
    """Two flat drawings in `photos/`, and their true regions in `masks/`."""
    colours = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200], [240, 240, 240]], np.uint8)
    for name, labels in ("cat", HALVES), ("a/dog.v2", QUARTERS):
        put(f"photos/{name}.PNG", colours[labels])
        put(f"masks/{name}.png", labels)
    return "photos", "--truth", "masks"


def cells(*items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def test_the_official_scores_are_reproduced(run, data):
    root = data / "bsds500"
    found = run(root, "--ucm2", root / "reference/ucm2", "--subset", "--n-thresholds", 5, "--boundaries", "--json")
    official = {path.stem[5:]: np.loadtxt(path) for path in (root / "reference/expected").iterdir()}
    covering, pri, vi = (found["regions"][name] for name in ("covering", "pri", "vi"))
    boundaries, thresholds = found["boundaries"], found["thresholds"]

    def summary(score):
        return [thresholds[score["index"]], score["ods"], score["ois"]]

    assert found["n_images"] == 5
    assert [*summary(covering), found["regions"]["best_covering"]] == pytest.approx(official["cover"], abs=1e-5)
    assert summary(pri) + summary(vi) == pytest.approx(official["RI_VOI"], abs=1e-5)
    assert np.c_[thresholds, covering["curve"]] == pytest.approx(official["cover_th"], abs=1e-5)
    assert np.c_[thresholds, pri["curve"], vi["curve"]] == pytest.approx(official["RI_VOI_thr"], abs=1e-5)
    scores = [*summary(boundaries["f"]), boundaries["average_precision"]]
    assert scores == pytest.approx(official["bdry"][[0, 3, 6, 7]], abs=5e-4)
    curves = np.c_[thresholds, boundaries["recall"], boundaries["precision"], boundaries["f"]["curve"]]
    assert curves == pytest.approx(official["bdry_thr"], abs=1e-3)


@pytest.mark.parametrize(("method", "scale"), [("perceptual", "altitude"), ("hmnn", "level"), ("pseg", "altitude")])
def test_our_methods_score_as_their_cuts_do(run, put, method, scale):
    images = [photos.astronaut()[:300:10, :400:10], photos.coffee()[:300:10, :400:10]]
    for name, image in zip("ab", images, strict=True):
        put(f"set/images/test/{name}.png", image)
        put(f"set/groundTruth/test/{name}.png", QUARTERS)
    put("set/images/train/unlabelled.png", images[0])
    found = run("set", "--method", method, "--n-thresholds", 12, "--json")
    trees = [gpuseg.hierarchy(image, method=method) for image in images]

    def covering(threshold):
        return np.mean([metrics.covering(tree.cut(threshold=threshold), QUARTERS) for tree in trees])

    assert found["scale"] == scale
    assert found["regions"]["covering"]["curve"] == pytest.approx([covering(t) for t in found["thresholds"]])
    assert len(found["thresholds"]) == (max(t.altitudes[-1] for t in trees) + 1 if method == "hmnn" else 12)
    automatic = [gpuseg.segment(image, method=method) for image in images]
    scores = found["automatic"]["regions"]
    assert scores["vi"]["ods"] == pytest.approx(np.mean([metrics.vi(labels, QUARTERS) for labels in automatic]))
    assert scores["n_regions"] == [np.median([labels.max() for labels in automatic])]


def test_the_table_and_the_plot(run, drawings, tmp_path):
    lines = run(*drawings, "--plot", "out/pr.png").splitlines()
    assert lines[0] == "perceptual on 2 images"
    assert lines[2].split()[:3] == ["ODS", "OIS", "automatic"]
    assert lines[3].split()[:4] == ["covering", "1.0000", "1.0000", "1.0000"]
    assert lines[6].split()[:5] == ["boundary", "F", "1.0000", "1.0000", "1.0000"]
    assert Image.open(tmp_path / "out/pr.png").format == "PNG"


@pytest.mark.parametrize(("zero", "f1"), [("background", "0.8000"), ("unlabelled", "1.0000")])
def test_objects_are_scored_in_a_folder_of_images_and_truth(run, put, zero, f1):
    put("set/images/a.png", np.uint8(QUARTERS * 80))
    put("set/truth/a.png", np.where(QUARTERS < 2, 0, QUARTERS))
    put("out/a.png", QUARTERS)
    assert run("set", "--zero", zero, "--labels", "out").splitlines()[2].split() == ["object", "F1", f1]
    assert "Objects matched by the automatic cut: 2 of 2" in run("set", "--zero", zero)
    assert run("set", "--zero", zero, "--json")["objects"]["covering"]["ods"] == 1


def test_each_image_finds_its_leaves_in_a_folder(run, put, drawings):
    put("start/cat.png", HALVES)
    assert "dog.v2.PNG: it has no leaves" in run(*drawings, "--leaves", "start", fails=True)
    put("start/a/dog.v2.png", HALVES)
    assert run(*drawings, "--leaves", "start", "--json")["regions"]["best_covering"] == (1 + 1 / 2) / 2


def test_json_stays_json_beside_a_plot(run, drawings):
    assert run(*drawings, "--labels", "masks", "--plot", "pr.svg", "--json")["boundaries"]["f"]["ods"] == 1


def test_label_files_are_found_under_each_of_their_names(run, put, drawings, tmp_path):
    put("out/cat.PNG.labels.tif", QUARTERS)
    put("out/a/dog.v2.npy", QUARTERS)
    for stray in "photos/Thumbs.db", "photos/._cat.png", "out/manifest.csv":
        (tmp_path / stray).write_text("no image")
    lines = run(*drawings, "--labels", "out").splitlines()
    assert lines[2].split() == ["covering", "0.7500"]


def test_a_folder_or_a_cell_array_holds_a_series_in_order(run, put, drawings):
    put("out/cat/level2.png", QUARTERS)
    put("out/cat/level10.png", HALVES)
    put("out/a/dog.v2.mat", {"segs": cells(QUARTERS, 0 * HALVES)})
    found = run(*drawings, "--labels", "out", "--json")["regions"]["covering"]
    assert (found["curve"], found["ois"]) == ([(1 / 2 + 1) / 2, (1 + 1 / 4) / 2], 1)


def test_ground_truth_may_lie_inside_the_images_folder(run, drawings):
    shutil.move("masks", "photos/masks")
    assert run("photos", "--truth", "photos/masks", "--labels", "photos/masks", "--json")["n_images"] == 2


def test_our_own_ucm2_scores_as_the_hierarchy_does(run, put):
    tree = random_tree(1, HALVES.shape)
    put("photos/cat.png", np.uint8(HALVES))
    put("masks/cat.png", HALVES)
    top = float(tree.altitudes[-1])
    put("maps/cat.mat", {"ucm2": pictures.ucm2(tree).astype(float) / top})
    found = run("photos", "--truth", "masks", "--ucm2", "maps", "--n-thresholds", 10, "--json")
    expected = [metrics.pri(tree.cut(threshold=t * top), HALVES) for t in found["thresholds"]]
    assert found["regions"]["pri"]["curve"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"photos/new.png": np.uint8(HALVES)}, [], "no label file for new.png"),
        ({"masks/cat.tif": HALVES}, [], "keep one"),
        ({"photos/cat.bmp": np.uint8(HALVES)}, [], "whole image name"),
        ({"masks/cat.png": HALVES.T}, [], "masks/cat.png: the segmentation has shape (30, 40)"),
        ({}, ["--split", "val"], "val is not a folder"),
        ({}, ["--labels", "photos"], "separate folders"),
        ({}, ["--labels", "masks", "--method", "hmnn"], "one thing at a time"),
        ({}, ["--plot", "masks/cat.png"], "also an input"),
        ({}, ["--plot", "pr.txt"], ".png"),
        ({}, ["--ucm2", "masks"], "--labels"),
        ({"out/other.png": HALVES}, ["--labels", "out", "--subset"], "no images with label files"),
        ({"out/cat.mat": {"ucm2": np.zeros((61, 81))}}, ["--labels", "out", "--subset"], "--ucm2"),
        ({"out/cat.mat": {"ucm2": np.full((61, 81), 255)}}, ["--ucm2", "out", "--subset"], "0..1"),
        ({"out/cat.mat": {"ucm2": np.zeros((30, 40))}}, ["--ucm2", "out", "--subset"], "cat.mat: a ucm2 has"),
    ],
)
def test_mistakes_get_one_line(run, put, drawings, files, arguments, message):
    for name, array in files.items():
        put(name, array)
    assert message in run(*drawings, *arguments, fails=True)


@pytest.mark.parametrize("name", ["photos/cat.PNG", "masks/cat.png", "masks/cat.mat"])
def test_a_damaged_file_is_named(run, drawings, tmp_path, name):
    (tmp_path / name).with_suffix(".png").unlink(missing_ok=True)
    (tmp_path / name).write_text("cut short")
    assert name in run(*drawings, fails=True)


def test_a_plain_folder_needs_its_truth(run, drawings):
    assert "--truth" in run("photos", fails=True)


def test_the_manuals_example_runs():
    example = execute(page("evaluation.md").replace("data.astronaut()", "data.astronaut()[::4, ::4]"))
    assert example.regions.covering.ods >= metrics.covering(gpuseg.segment(example.image, n_segments=5), example.truth)


@systems.posix
def test_folders_are_searched_as_a_job_searches_them(put, tmp_path):
    for name in "photos/cat.png", "masks/cat.png", "elsewhere/photos/dog.png", "elsewhere/masks/dog.png":
        put(name, HALVES.astype(np.uint8))
    for folder in "photos", "masks":
        (tmp_path / folder / "linked").symlink_to(tmp_path / "elsewhere" / folder)
    gpuseg.segment_files(tmp_path / "photos", tmp_path / "photos/out", preview=True)
    for results in None, tmp_path / "photos/out":
        samples = metrics.find_samples(tmp_path / "photos", truth=tmp_path / "masks", results=results)
        assert [sample.image.name for sample in samples] == ["cat.png", "dog.png"]
