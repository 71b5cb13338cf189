"""The default method's cost and rounds, against their definitions."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, data

import gpuseg
from gpuseg.backends import reference
from gpuseg.image.validation import describe
from gpuseg.methods.perceptual import tuning
from gpuseg.methods.perceptual.detail import PhotoRule, SceneRule, top_of
from tests import cases, literal


@pytest.mark.parametrize("tuned", [tuning.COLOUR_PHOTO, tuning.COLOUR_SCENE], ids=["photo", "scene"])
@given(corner=st.tuples(st.integers(0, 350), st.integers(0, 550)), radius=st.integers(6, 26))
def test_the_cost_is_the_formula(tuned, corner, radius):
    lab = color.rgb2lab(data.coffee()[corner[0] :, corner[1] :][:36, :44])
    inside = np.hypot(*np.ogrid[-3:33, -4:40]) < radius
    method = gpuseg.Perceptual(dataclasses.replace(tuned, cut=SceneRule(level=1)))
    (altitude,) = gpuseg.hierarchy(lab, colorspace="lab", leaves=inside, method=method, subject="scene").altitudes
    expected = literal.perceptual_cost(lab, inside, ~inside, tuned.cues, tuned.cost)
    assert float(altitude) ** 4 == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("image", [data.logo()[::2, ::2, :3], cases.stars(120), cases.photo(90, 90)], ids=range(3))
def test_regions_of_like_size_merge_only_as_each_others_cheapest(image):
    batch = reference.Batch(describe(image))
    cues = reference.pixel_cues(batch, tuning.COLOUR_PHOTO.cues)
    graph, joined_hubs = reference.perceptual_graph(cues, reference.basins(cues), tuning.COLOUR_PHOTO.cost), 0
    while graph.is_large():
        edges, costs, areas = graph.edges, graph.regions.costs(graph.edges), 1 / graph.regions.inverse_areas
        cheapest = np.full(len(areas), np.inf)
        np.minimum.at(cheapest, np.append(edges.a, edges.b), np.tile(costs, 2))
        chosen, gone, kept = graph._merges(graph._choices())
        assert (costs[chosen] <= 1.02 * cheapest[gone]).all()
        is_one_sided = costs[chosen] > 1.02 * cheapest[kept]
        assert (areas[kept] > 15.99 * areas[gone])[is_one_sided].all()
        assert (costs[chosen] <= 1.55 * cheapest[kept]).all()
        joined_hubs += is_one_sided.sum()
        graph.merge_round()
    assert joined_hubs


@given(st.lists(st.lists(st.floats(-10, 50), max_size=40), min_size=1, max_size=4))
def test_a_batchs_automatic_cuts_are_each_photos_own(octaves):
    rule, each = PhotoRule(0.8, 6.3, 10, 0.3), [2 ** np.sort(np.float32(np.round(row))) for row in octaves]
    limits = rule.limits(*map(np.concatenate, zip(*map(top_of, each), strict=True)))
    found = [np.count_nonzero(costs <= limit) for costs, limit in zip(each, limits, strict=True)]
    for merges, logs in zip(found, map(np.log2, each), strict=True):
        limit = max(0.8 * logs[-32:].mean() + 6.3, logs[-1] - 10) if len(logs) else 0
        assert np.count_nonzero(logs < limit - 1e-3) <= merges <= np.count_nonzero(logs < limit + 1e-3)


def test_an_unknown_weight_is_an_error():
    assert tuning.COLOUR_SCENE.changed(floor=1.5, level=2).cost.floor == 1.5
    with pytest.raises(TypeError, match="flor"):
        tuning.COLOUR_SCENE.changed(flor=1.5)
