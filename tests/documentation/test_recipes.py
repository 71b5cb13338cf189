"""Runs the Python in the README and the docs, and checks what they say of it."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gpuseg
from tests.trees import same_partition

skimage = pytest.importorskip("skimage")


def page(name):
    return (Path(__file__).parents[2] / "docs" / name).read_text("utf-8")


RECIPES = dict(section.split("\n", 1) for section in page("recipes.md").split("\n## ")[1:])


def execute(text):
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names := {})
    return SimpleNamespace(**names)


def is_nested(fine, coarse):
    return same_partition(fine, fine.astype(np.int64) * (coarse.max() + 1) + coarse)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_recipe_is_run():
    assert set(re.findall(r'RECIPES\["(.+?)"\]', Path(__file__).read_text("utf-8"))) == {
        name for name, text in RECIPES.items() if "```python" in text
    }


def test_slic():
    pytest.importorskip("lime")
    made = execute(RECIPES["Replace `slic`"])
    assert np.unique(made.explanation.segments).tolist() == list(range(100))
    assert skimage.measure.label(made.explanation.segments + 1, connectivity=1).max() == 100
    assert made.chosen[:20, :20].mean() > 0.3 and not made.chosen[80:].any()


def test_felzenszwalb():
    made = execute(RECIPES["Replace `felzenszwalb`"])
    assert made.labels.max() > 1
    assert np.bincount(made.labels.ravel())[1:].min() >= 500
    assert [labels.max() for labels in made.levels] == [40, 15, 5]
    assert is_nested(*made.levels[:2])


def test_merge_hierarchical():
    made = execute(RECIPES["Replace `merge_hierarchical`"])
    assert made.labels.max() == 12
    assert is_nested(made.superpixels, made.labels)


def test_satellite_scene():
    made = execute(RECIPES["A satellite scene"])
    assert made.labels.max() == 200
    assert np.array_equal(made.labels == 0, made.bands[..., 0] == -9999)
    with pytest.importorskip("rasterio").open("parcels.tif") as parcels:
        assert (parcels.crs.to_epsg(), parcels.res, parcels.bounds.left) == (32633, (30, 30), 500_000)
        assert np.array_equal(parcels.read(1), made.labels)


def test_volume():
    made = execute(RECIPES["A volume"])
    for ball in skimage.measure.regionprops(truth := skimage.measure.label(made.balls)):
        found, real = made.labels == made.labels[tuple(map(round, ball.centroid))], truth == ball.label
        assert (found & real).sum() / (found | real).sum() > 0.9
    assert truth.max() == 3


def test_video():
    made = execute(RECIPES["A video"])
    alone = gpuseg.segment_batch(made.clip, n_segments=100)
    kept, kept_alone = (np.mean(labels[1:] == labels[:-1]) for labels in (made.labels, alone))
    assert kept > 0.9 > 0.5 > kept_alone and len(np.unique(made.labels[5])) > 30


def test_the_page_on_hierarchies():
    pytest.importorskip("higra")
    pytest.importorskip("matplotlib").use("agg")
    made = execute(page("hierarchies.md"))
    cut = made.tree.cut(threshold=made.tree.altitudes[-10])
    assert same_partition(made.labels, cut)
    assert same_partition(made.clusters[made.tree.leaves - 1], cut)


def test_the_page_on_pictures():
    pytest.importorskip("matplotlib")
    made = execute(page("pictures.md"))
    cut = made.tree.cut(threshold=made.tree.altitudes[-20])
    assert np.array_equal(made.edges[-1, :-1], np.diff(cut[-1]) != 0)
    assert {path.name for path in Path().iterdir()} == {
        "boundaries.png",
        "levels.png",
        "goodness.svg",
        "coffee.html",
    }


def test_the_readmes_example():
    made = execute(page("../README.md"))
    assert (made.coarse.max(), made.fine.max()) == (8, 500) and is_nested(made.fine, made.coarse)
    assert made.coins.max() == 24


def test_the_arrays_page():
    made = execute(page("arrays.md"))
    assert made.stack.shape == (2, 300, 451)


def test_the_methods_page():
    made = execute(page("methods.md"))
    assert made.best.max() == made.curve.best != made.runner_up.max()
