"""Runs docs/outputs.md, less napari's lines, and checks what it says."""

import numpy as np
import pytest

from tests.documentation.test_recipes import execute, page, scratch_folder  # noqa: F401

INTRODUCTION, *_, CLASSIFY, COUNT = page("outputs.md").split("\n## ")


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
    made = execute(COUNT)
    assert sorted(made.cells[made.seeds > 0]) == list(range(1, made.cells.max() + 1))
    assert np.mean((made.cells > 0) == (made.bright > 450)) > 0.97
