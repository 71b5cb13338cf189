"""The methods of other people that benchmarks/ implements."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from skimage import data, measure

from benchmarks import jseg, observation_scales, scenes
from gpuseg import metrics
from tests import systems

WINDOW = [(v, u) for v in range(-4, 5) for u in range(-4, 5) if abs(u) <= [4, 4, 3, 3, 1][abs(v)]]


def scatter(values):
    return np.square(values - values.mean(axis=0)).sum()


@systems.compiling
def test_j_at_a_straight_boundary_is_that_of_the_authors_program():
    classes = np.tile(np.arange(9) > 4, (9, 1))
    assert (len(WINDOW), scatter(np.array(WINDOW))) == (61, 592)
    assert jseg.j_image(classes, 1)[4, 4] == pytest.approx(0.550613, abs=1e-6)


@systems.compiling
def test_j_counts_the_region_alone_and_repeats_the_frame():
    classes = np.random.default_rng(0).integers(-1, 3, (7, 10))
    found = jseg.j_image(classes, 1)
    for y, x in np.argwhere(classes >= 0):
        seen, places = (
            np.array([classes[np.clip(y + v, 0, 6), np.clip(x + u, 0, 9)] for v, u in WINDOW]),
            np.array(WINDOW),
        )
        within = sum(scatter(places[seen == value]) for value in set(seen) - {-1})
        assert found[y, x] == pytest.approx(min(scatter(places[seen >= 0]) / within - 1, 2), abs=1e-6)


@systems.compiling
def test_the_peer_group_filter_is_as_described():
    colours = np.random.default_rng(0).normal(0, 4, (6, 7, 3)) + 30 * (np.arange(7) > 3)[:, None]
    colours[2, 2] += 90
    filtered, spans = jseg.filter_by_peers(colours)
    for pixel, (y, x) in enumerate(np.ndindex(6, 7)):
        window = np.pad(colours, ((2, 2), (2, 2), (0, 0)), "edge")[y : y + 5, x : x + 5].reshape(25, 3)
        window = window[np.argsort(np.linalg.norm(window - colours[y, x], axis=1))]
        distances = np.linalg.norm(window - colours[y, x], axis=1)
        gaps = np.flatnonzero(np.diff(distances) > 12) + 1
        kept = slice(max(gaps[gaps <= 3], default=0), min(gaps[gaps >= 22], default=25))
        window, distances = window[kept], distances[kept]
        parts = [np.split(distances, [size]) for size in range(1, len(distances) - 1)]
        size = 1 + np.argmin([(scatter(a) + scatter(b)) / (b.mean() - a.mean()) ** 2 for a, b in parts])
        assert filtered[pixel] == pytest.approx(window[:size].mean(axis=0), abs=1e-3)
        assert spans[pixel] == pytest.approx(np.ptp(distances[:size]), abs=1e-3)


@systems.compiling
def test_jseg_parts_textures_of_one_mean_colour():
    truth = np.tile(np.arange(150) // 50, (130, 1))
    palette = np.array([[[200, 40, 40], [40, 200, 200]], [[120, 120, 120]] * 2, [[40, 200, 40], [200, 40, 200]]])
    image = palette[truth, np.random.default_rng(0).integers(0, 2, truth.shape)].astype(np.uint8)
    labels = jseg.merge_alike(*jseg.split_image(image), 0.4)
    assert labels.max() == 2 and metrics.covering(labels, truth) > 0.95


@systems.compiling
def test_jseg_leaves_connected_regions_and_a_flat_image_whole():
    labels, classes = jseg.split_image(data.astronaut()[::4, ::4])
    merged = jseg.merge_alike(labels, classes, 0.4)
    assert labels.max() > merged.max() > 3
    assert measure.label(merged + 1, connectivity=1).max() == merged.max() + 1
    assert not jseg.split_image(np.zeros((70, 70, 3), np.uint8))[0].any()


@systems.compiling
@given(st.integers(0, 10**6))
def test_each_edge_gets_the_least_scale_at_which_its_regions_would_merge(seed):
    rng, count = np.random.default_rng(seed), 10
    ends = rng.permutation([(rng.integers(node), node) for node in range(1, count)])
    weights, expected = np.sort(rng.integers(0, 12, count - 1)) / 2, np.full(count - 1, np.inf)

    def merges(edge, scale):
        inside = expected <= scale
        links = sparse.coo_array((np.ones(inside.sum()), tuple(ends[inside].T)), shape=(count, count))
        region = sparse.csgraph.connected_components(links, directed=False)[1]
        return all(
            (weights[edge] - weights[inside & (region[ends[:, 0]] == own)].max(initial=0)) * (region == own).sum()
            <= scale
            for own in region[ends[edge]]
        )

    for edge in range(count - 1):
        expected[edge] = next(scale for scale in range(99) if merges(edge, scale))
    np.testing.assert_array_equal(observation_scales.edge_scales(ends, weights), expected)


def test_the_hierarchy_of_scales_has_no_small_regions():
    pytest.importorskip("higra")
    areas = np.bincount(observation_scales.hierarchy(data.coffee()[::8, ::8], 0.01).cut(threshold=0).ravel())[1:]
    assert len(areas) > 3 and areas.min() >= 0.01 * areas.sum()


def test_otsu_with_watershed_parts_touching_discs():
    y, x = np.ogrid[:40, :60]
    left, right = np.hypot(y - 20, x - 20) < 11, np.hypot(y - 20, x - 39) < 11
    series = list(scenes.otsu_watershed((left | right)[..., None] * 1.0))
    assert metrics.compare_objects(series, np.maximum(left, 2 * right)).f1.max() == 1
