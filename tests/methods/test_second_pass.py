"""The default method's second pass: the fitted cost of a photo's last merges, and `features`."""

import dataclasses
import functools
import tomllib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure
from skimage.data import chelsea

import gpuseg
from benchmarks import fit_network
from gpuseg.backends import cpu, reference
from gpuseg.backends.constants.network import TERM_NAMES
from gpuseg.backends.reference.partition import Edges
from gpuseg.backends.reference.regions import Regions, sums_of
from gpuseg.image import validation
from gpuseg.methods.perceptual import second_pass
from gpuseg.methods.perceptual.tuning import COLOUR_PHOTO, GREY_PHOTO
from tests import cases, literal

BLOCKS = 1 + np.arange(12).reshape(3, 4).repeat(30, axis=0).repeat(32, axis=1)  # too alike in size for any hub


def merges_of(tree):
    """Each merge's two regions, as masks."""
    nodes = [tree.leaves == leaf for leaf in range(1, tree.n_leaves + 1)]
    for a, b in tree.merges:
        nodes.append(nodes[a] | nodes[b])
        yield nodes[a], nodes[b]


def assert_heights_follow(tree, log_cost, tolerance):
    """Altitudes are the costs over one factor, raised to those of the merges below."""
    heights = [-np.inf] * tree.n_leaves
    for (a, b), regions in zip(tree.merges, merges_of(tree), strict=True):
        heights.append(max(log_cost(*regions), heights[a], heights[b]))
    gaps = np.log2(tree.altitudes) - heights[tree.n_leaves :]
    assert np.ptp(heights[tree.n_leaves :]) > 20 * tolerance > 10 * np.ptp(gaps)


class Literal:
    """Terms from masks of pixels, in float64. The cues and the plain cost have their own tests."""

    def __init__(self, image):
        self.image, self.tuning = image, COLOUR_PHOTO if image.ndim == 3 else GREY_PHOTO
        self.batch = reference.Batch(validation.describe(image, subject="photo"))
        self.cues = reference.pixel_cues(self.batch, self.tuning.cues)
        self.pairs = [pair for (a, b), pairs in literal.touching_pixels(BLOCKS).items() if a < b for pair in pairs]

    def plain(self, a, b):
        two = reference.Partition(self.batch, (a + 2 * b - 1)[None])
        regions = Regions(sums_of(self.cues, two), self.batch.is_colour, self.tuning.cost)
        return np.log2(regions.costs(Edges.between(two, cues=[self.cues.strength])).item())

    def between(self, a, b):
        return [(p, q) for p, q in self.pairs if (a[p] and b[q]) or (a[q] and b[p])]

    def strengths(self, a, b):
        return [max(self.cues.strength[0][p], self.cues.strength[0][q]) / 256 for p, q in self.between(a, b)]

    def frame(self, region):
        return region.sum() - region[1:-1, 1:-1].sum()

    def perimeter(self, region):
        return len(self.between(region, ~region)) + self.frame(region)

    def energies(self, region):
        return self.cues.energies[:, 0, region].mean(axis=1) * np.log(2) / 32

    def histograms(self, region):
        """By name: the weight, and the share in each bin."""
        cost = self.tuning.cost
        of_bands = (
            (cost.lightness, cost.chroma, cost.chroma) if self.batch.is_colour else [cost.lightness + cost.chroma]
        )
        names = "lightness_texture", "chroma_texture", "lightness", "red_green", "yellow_blue"
        weights = cost.lightness_texture, cost.chroma_texture, *of_bands
        return {
            name: (weight, (1 - abs(plane[0, region, None] // 2 / 8 - np.arange(16))).clip(0).mean(axis=0))
            for name, weight, plane in zip(names, weights, self.cues.places, strict=False)
        }

    def region_terms(self, region, other):
        histograms, perimeter = self.histograms(region), self.perimeter(region)
        spreads = {name: np.sqrt(weight * shares).sum() for name, (weight, shares) in histograms.items()}
        elsewhere = self.strengths(region, ~region & ~other) + [20] * 5
        return {name: shares @ np.arange(16) for name, (_, shares) in histograms.items()} | {
            "area": np.log2(region.mean()),
            "perimeter": np.log2(perimeter / region.size**0.5),
            "shared": len(self.between(region, other)) / perimeter,
            "frame": self.frame(region) / perimeter,
            "other_strength": np.log2(1 + np.mean(elsewhere)),
            "energy": self.energies(region).mean() * self.tuning.cost.energy**0.5,
            "lightness_spread": spreads["lightness"],
            "chroma_spread": spreads.get("red_green", 0) + spreads.get("yellow_blue", 0),
        }

    @functools.cached_property
    def hindsight(self):
        """For each pair of pixels, the logs of the first pass's merge that brought them together."""
        tree = gpuseg.hierarchy(self.image, leaves=BLOCKS, subject="photo", method=gpuseg.Perceptual(self.tuning))
        heights, found = [-np.inf] * tree.n_leaves, {}
        for children, (a, b) in zip(tree.merges, merges_of(tree), strict=True):
            heights.append(max(self.plain(a, b), *(heights[child] for child in children)))
            strengths = self.strengths(a, b)
            logs = heights[-1], np.log2(len(strengths) / a.size**0.5), np.log2(1 + np.mean(strengths))
            found |= dict.fromkeys(self.between(a, b), logs)
        return found, np.mean(heights[tree.n_leaves :])

    def terms(self, a, b):
        (of_pairs, level), strengths, cost = self.hindsight, self.strengths(a, b), self.tuning.cost
        height, length, strength = np.mean([of_pairs[pair] for pair in self.between(a, b)], axis=0)
        energies, of_b = self.energies(a) - self.energies(b), self.histograms(b)
        gaps = {"direction": cost.orientation * 4 * energies.var(), "energy": cost.energy * energies.mean() ** 2}
        for name, (weight, shares) in self.histograms(a).items():
            gaps[name] = weight * np.sum((shares**0.5 - of_b[name][1] ** 0.5) ** 2)
        terms = {f"{name}_gap": np.log2(0.03 + gap) for name, gap in gaps.items()} | {
            "constant": 1,
            "pixels": np.log2(a.size),
            "level": level,
            "cost": self.plain(a, b) - level,
            "strength": np.log2(1 + np.mean(strengths)),
            "length": np.log2(len(strengths) / a.size**0.5),
            "raggedness": np.log2(1 + self.perimeter(a | b) ** 2 / (a | b).sum()),
            "earlier_height": height - level,
            "earlier_length": length,
            "earlier_strength": strength,
        }
        small, large = sorted((a, b), key=lambda region: (region.sum(), region.argmax()))
        for side, pair in (("smaller", (small, large)), ("larger", (large, small))):
            terms |= {f"{side}_{name}": value for name, value in self.region_terms(*pair).items()}
        return np.array([terms.get(name, 0) for name in TERM_NAMES])


@pytest.mark.parametrize("channels", [np.s_[:], 1], ids=["colour", "grey"])
def test_a_photos_last_merges_cost_what_the_network_says(channels):
    image = cases.photo(90, 128)[..., channels]
    slow = Literal(image)
    *rows, output = second_pass.fitted_for(slow.batch.raster.colorspace).network.astype(float)

    def log_cost(a, b):
        sums = sum(np.clip(term, *row[:2]) * row[2:] for term, row in zip(slow.terms(a, b), rows, strict=True))
        return slow.plain(a, b) + sums[0] + np.maximum(sums[1:], 0) @ output[3:]

    assert_heights_follow(gpuseg.hierarchy(image, leaves=BLOCKS, subject="photo"), log_cost, 0.04)


@pytest.mark.parametrize("cells", [(7, 9), (2, 3), (200, 150)], ids=str)
def test_features_scale_a_cost_by_the_cosine_of_the_regions_unit_vectors(cells, monkeypatch):
    weights = dataclasses.replace(second_pass.FEATURE_WEIGHTS, trusted_cells=16, trusted_share=0.5)  # more than a block
    monkeypatch.setattr(second_pass, "FEATURE_WEIGHTS", weights)
    image, rng = cases.photo(90, 128), np.random.default_rng(0)
    features = rng.normal(size=(*cells, 5)).cumsum(axis=1) * rng.uniform(0.1, 50, (*cells, 1)) + 1
    slow, units = Literal(image), np.zeros((90, 128, 5))
    for y, x in np.ndindex(90, 128):
        cell = features[int((y + 0.5) * cells[0] / 90), int((x + 0.5) * cells[1] / 128)]
        units[y, x] = cell / np.linalg.norm(cell)

    def log_cost(a, b):
        u, v = units[a].sum(axis=0), units[b].sum(axis=0)
        cosine = max(u @ v / np.linalg.norm(u) / np.linalg.norm(v), 0)
        share = min(a.mean(), b.mean())
        trust = min(max(share * np.prod(cells) / weights.trusted_cells, share / weights.trusted_share), 1) ** 0.5
        odds = weights.odds * (1 + weights.alike - cosine) / (weights.unlike + cosine)
        return slow.plain(a, b) + weights.power * trust * np.log2(odds)

    assert_heights_follow(gpuseg.hierarchy(image, leaves=BLOCKS, features=features), log_cost, 0.04)


def test_the_second_pass_changes_only_a_photos_last_merges():
    image = chelsea()
    fitted, plain = (gpuseg.hierarchy(image, method=gpuseg.Perceptual(tuning)) for tuning in (None, COLOUR_PHOTO))
    np.testing.assert_array_equal(fitted.merges[: -second_pass.TOP_MERGES], plain.merges[: -second_pass.TOP_MERGES])
    assert not np.array_equal(fitted.cut(20), plain.cut(20))


@pytest.mark.parametrize("zoom", [2, 6])
def test_a_noisy_drawing_keeps_its_faint_shape_beside_bold_ones(zoom):
    image, truth = (each.repeat(zoom, axis=0).repeat(zoom, axis=1) for each in cases.drawing())
    noisy = np.random.default_rng(0).normal(image, 1.25).clip(0, 255).astype(np.uint8)
    assert gpuseg.metrics.covering(gpuseg.segment(noisy), truth) > 0.95  # 0.81 without it


def stripes(shape):
    """Four noisy stripes. The middle two are the most alike."""
    truth = np.broadcast_to(np.arange(shape[-1]) * 4 // shape[-1], shape)
    noise = np.random.default_rng(0).normal(0, 4, shape)
    return (np.array([60, 110, 130, 180])[truth] + noise).astype(np.uint8), truth


@pytest.mark.parametrize("subject", ["photo", "scene"])
@pytest.mark.parametrize("shape", [(64, 96), (6, 32, 48)], ids=["picture", "volume"])
def test_features_say_what_belongs_together_and_the_image_says_where(shape, subject):
    (image, truth), options = stripes(shape), {"channel_axis": None, "subject": subject, "n_segments": 2}
    halves = np.eye(2)[(np.arange(7) > 3).astype(int)].reshape(*[1] * (len(shape) - 1), 7, 2)  # they part at 57%
    assert gpuseg.metrics.covering(gpuseg.segment(image, **options), truth // 2) < 0.7
    assert gpuseg.metrics.covering(gpuseg.segment(image, features=halves, **options), truth // 2) > 0.98


def test_features_guide_fine_cuts_and_every_piece_of_a_mask():
    """Only the features tell these 576 squares apart."""
    rng, squares = np.random.default_rng(0), np.arange(576).reshape(24, 24)
    image, truth = rng.integers(100, 140, (480, 480, 3), np.uint8), squares.repeat(20, axis=0).repeat(20, axis=1)
    mask = (np.indices(truth.shape) % 40).min(axis=0) > 0
    features = np.eye(4)[squares // 24 % 2 * 2 + squares % 2]
    labels = gpuseg.segment(image, features=features, mask=mask, subject="scene", n_segments=576)
    assert gpuseg.metrics.covering(labels, (truth + 1) * mask) > 0.7


def test_only_the_directions_of_features_matter():
    image, rng = cases.photo(), np.random.default_rng(0)
    features = rng.integers(-99, 99, (5, 8, 19))
    expected = gpuseg.hierarchy(image, features=features.astype(np.int8))
    for same in (features * 2.0 ** rng.integers(-900, 900, (5, 8, 1)), features.astype(np.float16)[..., ::-1]):
        np.testing.assert_array_equal(gpuseg.hierarchy(image, features=same).altitudes, expected.altitudes)


def test_features_of_zero_say_nothing():
    image, plain = cases.photo(90, 128), gpuseg.Perceptual(COLOUR_PHOTO)
    trees = (
        gpuseg.hierarchy(image, leaves=BLOCKS, method=plain, features=each) for each in (None, np.zeros((2, 2, 3)))
    )
    np.testing.assert_array_equal(*(tree.altitudes for tree in trees))


def test_memory_does_not_grow_as_leaves_times_channels():
    image = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)
    features = np.random.default_rng(1).normal(size=(16, 16, 1024)).astype(np.float32)
    leaves = gpuseg.hierarchy(image, backend="cpu").n_leaves
    tracemalloc.start()
    gpuseg.segment(image, features=features, backend="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * leaves * 1024


@pytest.mark.parametrize(
    ("features", "advice"),
    [
        (np.ones((257, 8)), "reshape the tokens"),
        (np.ones((1, 257, 8)), "reshape the tokens"),
        (np.ones((1, 4, 7, 8)), "batch axis"),
        (np.ones((384, 16, 16)), "channels to the last axis"),
        (np.ones((3, 40, 70)), "channels to the last axis"),
        (np.ones((4, 7, 4097)), "PCA"),
        (np.ones((4, 7, 1)), "one-hot"),
        (np.full((4, 7, 2), [1, np.nan]), "set those cells to 0"),
        (np.full((4, 7, 2), [1, -np.inf]), "set those cells to 0"),
        (np.ones((4, 7, 2), complex), "real numbers"),
    ],
)
def test_a_bad_map_is_refused_with_the_fix(features, advice):
    with pytest.raises((ValueError, TypeError), match=advice):
        gpuseg.segment(cases.photo(), features=features)


def test_features_need_an_image_and_a_method_that_use_them():
    with pytest.raises(ValueError, match="edges="):
        gpuseg.segment(np.eye(9), colorspace="edges", features=np.ones((2, 2, 2)))
    with pytest.raises(ValueError, match="features"):
        gpuseg.segment(np.eye(9), method="hmnn", features=np.ones((2, 2, 2)))


@pytest.mark.parametrize("threads", [1, 3])
def test_features_on_cpu_equal_numpy(threads, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", str(threads))
    monkeypatch.setattr(cpu, "SHARED_PIXELS", 1)
    monkeypatch.setattr(cpu, "SHARED_BLOCKS", 2)
    cases.assert_features_equal_reference("cpu")


@st.composite
def guided(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    shape = rng.integers(1, 40, 2) if draw(st.booleans()) else rng.integers(1, 13, 3)
    features = rng.normal(
        size=(*rng.integers(1, 4, len(shape)) * rng.integers(1, 9), draw(st.sampled_from([2, 3, 40])))
    )
    features[rng.random(features.shape[:-1]) < 0.2] = 0
    pixels, mask = rng.integers(0, 256, (*shape, 3), np.uint8), rng.random(shape) >= draw(st.sampled_from([0, 0.3]))
    return gpuseg.Raster(pixels, mask, channel_axis=-1, features=draw(st.sampled_from([features, None])))


@given(batch=st.lists(guided(), min_size=1, max_size=3), min_size=st.sampled_from([None, 6]))
def test_any_batch_gives_connected_regions_and_rising_altitudes_as_on_numpy(batch, min_size):
    with pytest.MonkeyPatch.context() as patch:  # so that small images have merges below the second pass
        patch.setattr(second_pass, "TOP_MERGES", 9), patch.setattr(second_pass, "FEWEST_FEATURE_MERGES", 9)
        trees = gpuseg.hierarchy_batch(batch, min_size=min_size, backend="cpu")
        others = [gpuseg.hierarchy(raster, min_size=min_size, backend="numpy") for raster in batch]
    for tree, other in zip(trees, others, strict=True):
        np.testing.assert_array_equal(tree.merges, other.merges)
        np.testing.assert_array_equal(tree.altitudes, other.altitudes)
        assert (np.diff(tree.altitudes) >= 0).all()
        for labels in map(tree.cut, (2, 5, 12)):
            assert measure.label(labels, connectivity=1).max() == labels.max()


def test_the_fitting_script_writes_the_data_files_rows(data, tmp_path, monkeypatch):
    monkeypatch.setattr(fit_network, "STEPS", 20)
    monkeypatch.setattr(fit_network, "VIEWS", [(0.2, False, np.s_[:]), (0.3, True, np.s_[:])])
    fit_network.main([str(data / "bsds500"), "--limit", "2", "--output", str(tmp_path / "network.toml")])
    made, shipped = (
        tomllib.loads(path.read_text("utf-8")) for path in (tmp_path / "network.toml", second_pass.FITTED_FILE)
    )
    for kind, tables in shipped.items():
        assert [list(table) for table in made[kind].values()] == [list(table) for table in tables.values()]
        assert np.isfinite(list(made[kind]["network"].values())).all()
