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
from gpuseg.methods.perceptual import second_pass, tuning
from gpuseg.methods.perceptual.detail import SceneRule, top_of
from tests import cases, literal


@pytest.mark.parametrize("tuned", [tuning.COLOUR_PHOTO, tuning.COLOUR_SCENE], ids=["photo", "scene"])
@given(corner=st.tuples(st.integers(0, 350), st.integers(0, 550)), radius=st.integers(6, 26))
def test_the_cost_is_the_formula(tuned, corner, radius):
    lab = color.rgb2lab(data.coffee()[corner[0] :, corner[1] :][:36, :44])
    inside = np.hypot(*np.ogrid[-3:33, -4:40]) < radius
    method = gpuseg.Perceptual(dataclasses.replace(tuned, cut=SceneRule(cut_cost=1)))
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


def formula_of_the_cut(rule, costs):
    """docs/methods.md, in octaves of the rising `costs`, which are powers of two."""
    falling = np.log2(costs)[::-1].tolist()
    typical, crowd = np.mean(falling[:32]), falling[99] if len(falling) > 99 else 0
    usual = rule.slope * typical + rule.offset
    limit = max(falling[0] - rule.clearance, min(typical, crowd + 1.8))
    limit = min(max(limit, usual - rule.leeway), usual)
    limit = min(max(limit, typical - rule.leeway), typical + rule.leeway)
    if len(falling) > 99 and limit > max(crowd - 2, 25.5):
        limit -= np.interp(falling[3] - crowd, [1.9, 2.2], [1, 0]) * (limit - max(crowd - 2, 25.5))
    return max(limit, min(falling[0] - rule.depth, rule.ceiling))


CUTS = [*(second_pass.fitted_for(each).cut for each in ("rgb", "gray")), second_pass.FEATURE_CUT]


@pytest.mark.parametrize("rule", CUTS, ids=["colour", "grey", "features"])
def test_a_photos_cut_is_the_formula_in_which_every_parameter_counts(rule):
    rng = np.random.default_rng(0)
    spreads = [(rng.uniform(5, 40), rng.uniform(0.2, 7), rng.integers(1, 300)) for _ in range(400)]
    each = [2 ** np.sort(np.float32(np.round(rng.normal(*spread)))) for spread in spreads]
    limits = rule.limits(*map(np.concatenate, zip(*map(top_of, each), strict=True)))
    expected = np.array([formula_of_the_cut(rule, costs) for costs in each])
    # Between the powers of two, an octave is read off a float's bits as a straight line.
    np.testing.assert_allclose(limits, 2 ** np.floor(expected) * (1 + expected % 1), rtol=1e-5)
    for name, value in vars(rule).items():
        if name != "adaptation" and 0 < value < np.inf:
            other = dataclasses.replace(rule, **{name: 1.2 * value})
            assert [formula_of_the_cut(other, costs) for costs in each] != expected.tolist(), name


def test_an_unknown_weight_is_an_error():
    assert tuning.COLOUR_SCENE.changed(floor=1.5, cut_cost=2).cost.floor == 1.5
    with pytest.raises(TypeError, match="flor"):
        tuning.COLOUR_SCENE.changed(flor=1.5)
