"""What `objects` finds, and its sums and choices against their literal definitions."""

import dataclasses
import io
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial

import gpuseg
from benchmarks.specimens import specimen
from gpuseg import metrics, startup
from gpuseg.backends.constants.objects import FIRST_NAMES, SHADE_STEPS, SHADE_ZERO
from gpuseg.backends.reference import choice
from gpuseg.image.validation import describe
from gpuseg.methods.objects import search
from gpuseg.methods.objects.model import built_in
from gpuseg.system.budget import Budget
from tests.cli.test_pictures import run


def discs(centres, radius=12, shape=(128, 160), noise=4, blur=1, seed=0):
    distances, nearest = spatial.KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1))
    truth = np.where(distances < radius, nearest + 1, 0)
    image = ndimage.gaussian_filter(30 + 120.0 * (truth > 0), blur)
    return image + np.random.default_rng(seed).normal(0, noise, shape), truth


APART = [(30, 30), (30, 80), (40, 130), (90, 40), (95, 100)]


def f1(labels, truth):
    return metrics.compare_objects(labels, truth).f1[0]


def objects(image, **options):
    return gpuseg.segment(image, method="objects", **options)


@pytest.mark.parametrize(
    "change", [lambda x: x, lambda x: 200 - x, lambda x: x * 1e-3, lambda x: (x * 40).astype("u2")]
)
def test_bright_and_dark_objects_are_numbered_in_raster_order_on_0(change):
    image, truth = discs(APART)
    labels = objects(change(image))
    assert (labels == truth).mean() > 0.99 and labels.dtype == np.int32


@pytest.mark.parametrize(("noise", "blur"), [(4, 1), (10, 1.5), (0, 1), (0, 0)])
def test_objects_that_touch_are_parted(noise, blur):
    image, truth = discs([(30, 30), (30, 52), (70, 110), (86, 125), (100, 30), (25, 120)], noise=noise, blur=blur)
    assert f1(objects(image.astype(np.uint8)), truth) == 1


@pytest.mark.parametrize("sign", [-1, 1])
def test_walled_cells_are_found(sign):
    rng = np.random.default_rng(1)
    centres = np.mgrid[10:200:22, 10:200:22].reshape(2, -1).T + rng.uniform(-5, 5, (81, 2))
    distances, nearest = spatial.KDTree(centres).query(np.dstack(np.indices((198, 198))), 2)
    image = 120 + sign * 60 * np.exp(-(np.diff(distances)[..., 0] ** 2) / 12) + rng.normal(0, 8, (198, 198))
    for hint in (None, "outlined"):
        assert f1(objects(image, appearance=hint), nearest[..., 0] + 1) > 0.97


@pytest.mark.parametrize("noise", [0, 0.3, 2, 15])
@pytest.mark.parametrize("light", ["flat", "ramp", "lamp", "waves"])
def test_an_empty_frame_has_no_objects_in_any_light(light, noise):
    y, x = np.mgrid[-1:1:240j, -1:1:300j]
    lit = {
        "flat": 0 * x,
        "ramp": x + y / 2,
        "lamp": 2 * np.exp(-1.5 * (x * x + y * y)),
        "waves": np.sin(3 * x) * np.cos(2 * y),
    }
    image = 100 + 40 * lit[light] + np.random.default_rng(0).normal(0, noise, x.shape)
    for each in (
        image,
        image.clip(0, 255).astype(np.uint8),
        np.dstack([image, 0.8 * image, image / 2 + 60]).astype(np.uint8),
    ):
        assert not objects(each).any()


def test_the_background_is_no_object_however_well_it_scores():
    network = np.zeros_like(built_in().first)
    *weights, biases, outputs = network[:-1].reshape(-1, 32)
    # This network likes the nodes that are over 400 pixels wide, and no others.
    weights[FIRST_NAMES.index("size")][0], biases[0], outputs[0], network[-1] = 1, -4.65, 400, -9
    second = np.insert(network, 32 * len(FIRST_NAMES), np.zeros(len(built_in().second) - len(network)))
    method = gpuseg.Objects(model=dataclasses.replace(built_in(), first=network, second=second, trees=("edges",)))
    assert not gpuseg.segment(discs([(200, 150), (120, 330)], 30, (450, 450))[0], method=method).any()
    image, truth = discs([(260, 260)], 240, (520, 520))
    assert f1(gpuseg.segment(image, method=method), truth) == 1


def test_the_guess_and_the_way_a_grey_picture_is_saved_change_nothing():
    grey = discs(APART)[0].astype(np.uint8)
    expected = objects(grey)
    for labels in (
        objects(grey, subject="photo"),
        objects(np.dstack([grey] * 3)),
        objects(np.dstack([0 * grey, grey, 0 * grey])),
    ):
        assert f1(labels, expected) == 1 and (labels == expected).mean() > 0.995


def test_hints_choose_among_kinds_of_object():
    (large, of_large), (small, of_small) = (
        discs([(40, 40), (85, 115)], 26),
        discs([(100, 25), (20, 100), (25, 140)], 7, noise=0),
    )
    image = large - small + 150
    assert f1(objects(image, appearance="bright"), of_large) == f1(objects(image, appearance="dark"), of_small) == 1
    assert (
        f1(objects(image, diameter=50), of_large) == f1(objects(image, diameter="7um", spacing="0.5um"), of_small) == 1
    )
    assert f1(objects(large + small, min_size="100um2", spacing="0.5um"), of_large) == 1


def test_masks_bands_and_volumes():
    image, truth = discs(APART)
    mask = np.indices(image.shape)[1] < 115
    labels = objects(np.where(mask, image, np.nan), mask=mask)
    assert f1(labels, truth * mask) == 1 and not labels[~mask].any()
    assert f1(objects(np.dstack([discs(APART, 0, seed=1)[0], image * 9]), colorspace="bands"), truth) == 1
    volume, truth = discs([(15, 15, 15), (16, 44, 20), (15, 30, 47)], 9, (32, 60, 64), 8)
    assert f1(objects(volume[::2], channel_axis=None, spacing=(2, 1, 1)), truth[::2]) == 1


def test_a_batch_whose_images_take_different_trees_equals_each_alone():
    images = [specimen(kind, 3)[0][:90, :100] for kind in ("walled", "glowing", "empty", "sectioned")]
    for labels, image in zip(gpuseg.segment_batch(np.stack(images), method="objects"), images, strict=True):
        np.testing.assert_array_equal(labels, objects(image))


def test_a_hierarchy_keeps_its_objects_through_its_file():
    image = discs(APART)[0]
    gpuseg.hierarchy(image, method="objects").save(file := io.BytesIO())
    tree = gpuseg.load(file.getvalue())
    np.testing.assert_array_equal(tree.cut(), objects(image))
    np.testing.assert_array_equal(tree.paint(tree.objects[[2]]), objects(image) == 3)
    assert tree.cut(7).max() == 7 and tree.cut(7).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "objects", "n_segments": 5}, "n_segments does not apply"),
        ({"method": "hmnn", "diameter": 5}, "goes with method"),
        ({"diameter": "12um"}, "size of the pixels is not known"),
        ({"diameter": "12um2"}, "a length such as"),
        ({"diameter": -1}, "positive"),
        ({"appearance": "pale"}, "appearance must be"),
        ({"min_size": "5um3", "spacing": "1um"}, "an area such as"),
        ({"spacing": "1um,2mm"}, "one unit"),
        ({"method": "objects", "markers": np.eye(8, dtype=int)}, "no markers"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        gpuseg.segment(np.eye(8), **options)


@pytest.mark.parametrize(("name", "least"), [("tissue", 0.55), ("neurites", 0.58)])
def test_scores_on_sets_that_the_weights_never_saw(data, name, least):
    zero = "unlabelled" if name == "neurites" else "background"
    pairs = (
        (gpuseg.io.read(each.image), gpuseg.io.read_labels(each.truth)) for each in metrics.find_samples(data / name)
    )
    assert (
        metrics.object_scores(metrics.compare_objects(objects(image), truth, zero) for image, truth in pairs).f1.ods
        > least
    )


def measured(image, tree="edges"):
    backend = startup.resolve("numpy")
    with backend.load([describe(image, subject="scene")], Budget()) as batch:
        nodes = search.grown(backend.ops, batch, [tree])[tree]
        values = backend.ops.colours(batch)[0, 0].astype(float)
    forest = nodes.forest
    return nodes, gpuseg.Hierarchy(forest.leaves.paint()[0], forest.merges()[0], forest.altitudes()[0]), values


def test_sums_and_traits_equal_their_definitions():
    nodes, tree, values = measured(discs([(14, 15), (20, 36)], 9, (36, 48), 12)[0])
    kernel = np.outer(*[np.array([1, 4, 6, 4, 1]) / 16] * 2)
    light, sums = ndimage.correlate(values, kernel), nodes._tree
    for node, row in zip(*nodes.inputs(), strict=True):
        mask, traits = tree.paint([node]) > 0, dict(zip(FIRST_NAMES, row, strict=False))
        places = np.argwhere(mask)
        pairs = [(mask[::2, 1:], mask[::2, :-1]), (mask[1:, ::2], mask[:-1, ::2])]
        assert sums.border.length[node] == sum((one != other).sum() for one, other in pairs)
        assert sums.inside.frame[node] == mask[[0, -1]].sum() + mask[:, [0, -1]].sum()
        spreads = np.linalg.eigvalsh(np.cov(places.T, bias=True) + np.eye(2) / 12)
        fill = len(places) / (4 * np.pi * np.sqrt(spreads.prod()))
        assert traits["misfit"] == pytest.approx(0.8 * np.log2(max(16 - 16 * fill, 0) + 0.1), abs=0.01)
        assert traits["size"] == pytest.approx(np.log2(len(places)) / 2 - 4, abs=0.01)
        if not mask[[0, 1, -2, -1]].any() and not mask[:, [0, 1, -2, -1]].any():
            assert 32 * traits["brightness"] + 50 == pytest.approx(light[mask].mean(), abs=0.02)
            assert traits["deviation"] == pytest.approx(0.4 * np.log2(light[mask].std() + 0.1), abs=0.01)
        if not mask[:4].any() and not mask[-4:].any() and not mask[:, :4].any() and not mask[:, -4:].any():
            outside = [
                light[y + dy, x + dx]
                for (y, x), (dy, dx) in itertools.product(places, [(0, 1), (0, -1), (1, 0), (-1, 0)])
                if not mask[y + dy, x + dx] and (x if dy else y) % 2 == 0
            ]
            found = (sums.border.outer[node] / len(outside) - SHADE_ZERO) / SHADE_STEPS
            assert found == pytest.approx(np.mean(outside), abs=0.02)


@given(seed=st.integers(0, 10**6))
def test_the_choice_is_the_best_of_all_sets_of_disjoint_nodes(seed):
    rng = np.random.default_rng(seed)
    nodes, tree, _ = measured(rng.normal(size=(13, 14)))
    judged, scores = nodes.inputs()[0][-9:], np.zeros(len(nodes.inputs()[0]), np.float32)
    scores[-9:] = rng.random(len(judged))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choice, "_scores", lambda *_: scores)
        (chosen,) = nodes.choose(None, gpuseg.Objects().hints([None], 0), 0.3)
    masks = {node: tree.paint([node]) for node in judged}
    worths = {node: (score - 0.3) * masks[node].sum() ** 0.75 for node, score in zip(judged, scores[-9:], strict=True)}
    sets = (each for size in range(len(judged) + 1) for each in itertools.combinations(judged, size))
    best = max(
        (each for each in sets if np.max(sum(map(masks.get, each))) <= 1), key=lambda each: sum(map(worths.get, each))
    )
    assert set(chosen["node"]) == set(best)


def test_a_network_equals_its_formula():
    network, inputs = built_in().first, np.random.default_rng(0).normal(size=(len(FIRST_NAMES), 50)).astype(np.float32)
    *weights, biases, outputs = network[:-1].reshape(len(FIRST_NAMES) + 2, -1).astype(float)
    expected = 1 / (1 + 2 ** -(np.maximum(inputs.T @ weights + biases, 0) @ outputs + network[-1]))
    np.testing.assert_allclose(choice._scores(network, inputs), expected, atol=1e-5)


def test_the_built_in_weights_see_nothing_absolute():
    for network in built_in().first, built_in().second:
        rows = dict(zip(FIRST_NAMES, network[:-1].reshape(-1, 32), strict=False))
        assert [name for name, row in rows.items() if not row.any()] == ["size", "brightness", "tint_a", "tint_b"]


@pytest.mark.parametrize("kind", ["glowing", "walled"])
def test_tiles_find_the_objects_of_the_whole_image(tmp_path, kind):
    image = np.block([[specimen(kind, 2)[0][:150, :150] for _ in range(5)]] * 3)
    image += np.random.default_rng(0).normal(0, 0.02, image.shape)
    mask = np.indices(image.shape).sum(axis=0) > 100
    result = gpuseg.segment_tiled(
        image, tmp_path / "a.tif", method="objects", mask=mask, tile_size=201, table=True, preview=True
    )
    labels, expected = gpuseg.io.read_labels(result.path), objects(image, mask=mask)
    assert expected.max() > 100 and f1(labels, expected) >= 0.99
    assert result.n_regions == labels.max() == len(result.table.regions["label"])
    np.testing.assert_allclose(result.table.regions["solidity"], gpuseg.region_table(image, labels).regions["solidity"])
    with pytest.raises(ValueError, match="no hierarchy"):
        gpuseg.segment_tiled(image, tmp_path / "a.tif", method="objects", hierarchy=tmp_path / "a.gpuseg")


def test_the_model_is_part_of_a_methods_identity():
    other = dataclasses.replace(built_in(), threshold=0.5)
    assert repr(gpuseg.Objects(model=other)) != repr(gpuseg.Objects(model=built_in()))


@pytest.mark.parametrize(
    "options", ["segment -o . --preview", "segment -o . --preview --tile-size 128", "draw -o a.npy.preview.png"]
)
def test_pictures_of_objects_show_the_background(tmp_path, monkeypatch, options):
    """It is there that a missed object would be seen."""
    monkeypatch.chdir(tmp_path)
    image, truth = discs(APART, 20)
    np.save("a.npy", image := image.clip(0, 255).astype(np.uint8))
    assert not run(f"gpuseg {options} a.npy --method objects")
    far = ~ndimage.binary_dilation(truth > 0, iterations=6)
    np.testing.assert_array_equal(gpuseg.io.read("a.npy.preview.png").pixels[..., 0][far], image[far])
