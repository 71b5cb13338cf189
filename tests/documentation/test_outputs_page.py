"""Runs docs/outputs.md and docs/objects.md, and checks what they say."""

import numpy as np
import pytest

from tests.documentation.test_recipes import execute, page, scratch_folder  # noqa: F401

INTRODUCTION, *_, CLASSIFY = page("outputs.md").split("\n## ")


def test_the_first_example():
    geopandas = pytest.importorskip("geopandas")
    made = execute(INTRODUCTION)
    assert len(made.features) == len(made.annotations) == len(geopandas.read_file("cat.gpkg")) == 50


def test_classifying_finds_glands_and_stroma_far_from_the_marks():
    pytest.importorskip("sklearn")
    classes = execute(CLASSIFY).classes
    assert (classes[350:470, 285:365] == 1).mean() > 0.9
    assert (classes[220:, 470:] == 2).mean() > 0.9


def test_counting_cells():
    made = execute(page("objects.md").split("\n## ")[0])
    assert sorted(made.cells[made.seeds > 0]) == list(range(1, made.cells.max() + 1))
    assert np.mean((made.cells > 0) == (made.bright > 450)) > 0.97
    assert made.table["equivalent_diameter_um"].median() == pytest.approx(18 * 0.645, rel=0.1)
