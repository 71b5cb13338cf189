"""Runs the Python in docs/guidance.md, and checks what it says of it."""

import re
from pathlib import Path

import numpy as np
import pytest
from skimage.segmentation import find_boundaries

import gpuseg
from tests.documentation.test_recipes import execute, page

SECTIONS = dict(section.split("\n", 1) for section in page("guidance.md").split("\n## ")[1:])


def test_every_section_is_run():
    assert set(re.findall(r'SECTIONS\["(.+?)"\]', Path(__file__).read_text("utf-8"))) == set(SECTIONS)


def test_markers():
    made = execute(SECTIONS["Markers"])
    assert np.unique(made.labels).tolist() == [1, 2]
    assert made.edited[[160, 10, 340], [290, 60, 250]].tolist() == [1, 2, 3]


def test_boundary_maps():
    made = execute(SECTIONS["Boundary maps"])
    assert not np.array_equal(made.guided, gpuseg.segment(made.image))
    assert made.ridges[find_boundaries(made.alone)].mean() > 0.2 > made.ridges.mean()


def test_network_features():
    pytest.importorskip("torch"), pytest.importorskip("transformers")
    try:
        made = execute(SECTIONS["Network features"])
    except OSError:
        pytest.skip("the model cannot be downloaded")
    assert 2 < made.labels.max() < 40
    assert not np.array_equal(made.labels, gpuseg.segment(made.image))


def test_even_superpixels():
    made = execute(SECTIONS["Even superpixels"])
    assert (made.cells.max(), made.squarer.max()) == (400, 512 * 512 // 1024)
