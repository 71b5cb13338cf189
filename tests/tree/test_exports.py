import numpy as np
import pytest
from hypothesis import assume, given
from scipy.cluster import hierarchy as scipy_hierarchy

from gpuseg.tree import exports
from tests.trees import chain, random_tree, same_partition, trees


@given(trees())
def test_scipy_accepts_the_linkage_and_makes_the_same_cuts(tree):
    assume(tree.n_leaves >= 2)
    linkage = exports.linkage(tree)
    assert scipy_hierarchy.is_valid_linkage(linkage, throw=True)
    assert scipy_hierarchy.is_monotonic(linkage)
    for threshold in {0.0, *tree.altitudes.tolist()}:
        clusters = scipy_hierarchy.fcluster(linkage, threshold, "distance")
        assert same_partition(clusters, tree.leaf_regions(threshold=threshold)[1:])
    sizes = [1] * tree.n_leaves
    for left, right in linkage[:, :2].astype(int):
        sizes.append(sizes[left] + sizes[right])
    assert linkage[:, 3].tolist() == sizes[tree.n_leaves :]


def test_scipy_draws_the_dendrogram_of_a_forest():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    tree = random_tree(1, masked=0.5)
    assert len(tree.merges) < tree.n_leaves - 2
    drawn = scipy_hierarchy.dendrogram(exports.linkage(tree), ax=figure.subplots())
    assert sorted(drawn["leaves"]) == list(range(tree.n_leaves))


@given(trees() | trees(ndim=3))
def test_higra_makes_the_same_cuts(tree):
    higra = pytest.importorskip("higra")
    assume(tree.n_leaves >= 1)
    parents, altitudes = exports.parents(tree)
    theirs = higra.Tree(parents)
    assert theirs.num_leaves() == tree.n_leaves
    for threshold in set(tree.altitudes.tolist()):
        clusters = higra.labelisation_horizontal_cut_from_threshold(theirs, altitudes, threshold)
        assert same_partition(clusters, tree.leaf_regions(threshold=threshold)[1:])


def test_a_very_deep_chain():
    tree = chain(300, 400)
    assert np.array_equal(exports.linkage(tree)[:, 3], np.arange(2, 120_001))


def test_trees_too_small_to_export():
    one_leaf, empty = random_tree(0, (1, 1)), random_tree(0, masked=1)
    assert [array.tolist() for array in exports.parents(one_leaf)] == [[0], [0.0]]
    for tree in one_leaf, empty:
        with pytest.raises(ValueError, match="two leaves or more"):
            exports.linkage(tree)
    with pytest.raises(ValueError, match="every pixel is masked"):
        exports.parents(empty)
