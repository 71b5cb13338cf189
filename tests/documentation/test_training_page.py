"""Runs docs/training.md with the real libraries, and checks what it says."""

import numpy as np
import pytest
from skimage import graph

import gpuseg
from tests.documentation.test_recipes import execute, page, scratch_folder  # noqa: F401

torch = pytest.importorskip("torch")
SECTIONS = dict(section.split("\n", 1) for section in page("training.md").split("\n## ")[1:])


def test_pooling_and_snapping():
    made = execute(SECTIONS["Pool and snap"])
    enlarged = made.features[2].repeat_interleave(8, 1).repeat_interleave(8, 2)
    assert made.tokens.shape == (3, 100, 16) and made.tokens.requires_grad
    assert torch.allclose(made.tokens[2, 56], enlarged[:, made.labels[2] == 57].mean(1), atol=1e-4)
    assert made.classes[2][made.labels[2] == 57].unique().tolist() == [made.tokens[2, 56].argmax()]


def test_a_graph_network_takes_small_digits():
    pytest.importorskip("torch_geometric")
    made = execute(SECTIONS["A graph network"])
    assert made.out.shape == (8 * 75, 16) and made.out.isfinite().all()
    expected = graph.RAG(made.labels[0], connectivity=1).to_directed()
    assert sorted(map(tuple, made.graphs[0].edge_index.numpy().T + 1)) == sorted(expected.edges)


def test_proposals():
    made = execute(SECTIONS["Proposals"])
    rows, columns = np.nonzero(made.mask)
    assert made.xyxy.shape == (2000, 4)
    assert made.xyxy[7].tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_features_from_a_function():
    made = execute(SECTIONS["Features from a function"])
    expected = gpuseg.segment(made.photos[1], features=made.features_of(made.photos[1:])[0])
    assert np.array_equal(made.labels[1], expected) and not np.array_equal(expected, gpuseg.segment(made.photos[1]))
