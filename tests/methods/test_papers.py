"""What the papers' methods add to their definitions: numbering, masks, pseg's start, many bands and sampled levels."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, measure

import gpuseg
from gpuseg import startup
from gpuseg.backends import launching, reference
from gpuseg.backends.reference.sampling import sampled_pixels
from gpuseg.image import validation
from gpuseg.system.budget import Budget
from tests import cases, literal

BACKENDS = ["cpu", "numpy"]


def on_forests(name, rasters, joins, use):
    backend = startup.resolve(name)
    with backend.load(rasters, Budget()) as batch:
        return use(backend.ops, backend.ops.forest_of(backend.ops.given_leaves(batch), joins))


def row_of_leaves(count):
    return validation.describe(np.zeros((1, count), np.uint8), leaves=np.arange(count)[None])


def random_joins(rng, count, reach):
    """Each leaf joins one of the `reach` before it, so 1 gives a chain. A few stay apart."""
    later = np.arange(1, count)
    joins = np.stack([np.maximum(later - rng.integers(1, reach + 1, count - 1), 0), later], axis=1)
    return rng.permutation(joins[rng.random(count - 1) < 0.95])


@given(
    seed=st.integers(0, 10**6),
    counts=st.lists(st.integers(1, 90), min_size=1, max_size=3),
    reach=st.sampled_from([1, 5, 1000]),
    longest_chain=st.sampled_from([1, 3, 16, 2**30]),
)
def test_merges_are_numbered_alike_in_runs_of_any_length(seed, counts, reach, longest_chain):
    joins = [random_joins(np.random.default_rng(seed), count, reach) for count in counts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launching, "ONE_CORE", dataclasses.replace(launching.ONE_CORE, longest_chain=longest_chain))
        found = on_forests("cpu", list(map(row_of_leaves, counts)), joins, lambda _, forest: forest.merges())
    for merges, pairs, count in zip(found, joins, counts, strict=True):
        holders = np.arange(count)
        for node, (merge, pair) in enumerate(zip(merges, pairs, strict=True), count):
            assert merge.tolist() == sorted(holders[pair])
            holders[np.isin(holders, merge)] = node


@pytest.mark.parametrize("backend", BACKENDS)
def test_region_areas_count_the_pixels_of_each_label(backend):
    raster = validation.describe(cases.photo(9, 12), leaves=np.arange(108).reshape(9, 12) // 5)
    joins, applied = [random_joins(np.random.default_rng(0), 25, 4)], np.array([17])
    areas, labels = on_forests(backend, [raster], joins, lambda _, f: (f.region_areas(applied), f.paint(applied)))
    np.testing.assert_array_equal(areas[0], np.bincount(labels[0].ravel())[1:])


def literal_merit(values, labels, sigma=20):
    with_neighbours = np.isin(labels, [own for own, _ in literal.touching_pixels(labels)])
    if not with_neighbours.any():
        return 0
    share = with_neighbours.sum() / np.count_nonzero(labels)
    return share**2 * np.prod(literal.goodness(values, labels * with_neighbours, sigma))


@pytest.mark.parametrize("method", cases.METHODS)
def test_a_region_with_no_neighbour_has_no_merit(method):
    image, mask = cases.photo(18, 24), np.ones((18, 24), bool)
    mask[:, 16] = mask[12] = mask[14:, 18::2] = mask[15::2, 17:] = False
    tree = gpuseg.hierarchy(image, method=method, mask=mask)
    curve = gpuseg.goodness_curve(image, tree)
    expected = [literal_merit(image.astype(float), tree.cut(int(count))) for count in curve.n_segments]
    np.testing.assert_allclose(curve.merit, expected, atol=2e-6)
    assert curve.best == curve.n_segments[np.argmax(expected)]


@pytest.mark.parametrize("options", [{"method": "pseg"}, {"method": "hmnn"}, {"method": "hmnn", "select": "goodness"}])
def test_thousands_of_specks_in_the_mask_change_nothing_in_its_large_piece(options):
    image, mask = data.astronaut()[::2, ::2], np.zeros((256, 256), bool)
    mask[:160] = True
    alone = gpuseg.segment(image, mask=mask, **options)
    mask[200::2, ::2] = True
    np.testing.assert_array_equal(gpuseg.segment(image, mask=mask, **options)[:160], alone[:160])
    assert alone.max() > 5


@pytest.mark.parametrize("min_size", [None, 5, 10**6])
def test_the_curves_best_count_gives_the_chosen_cut_among_specks(min_size):
    image, mask = cases.photo(), np.zeros((40, 70), bool)
    mask[:30] = mask[32::2, ::2] = True
    tree = gpuseg.hierarchy(image, mask=mask, min_size=min_size)
    chosen = gpuseg.segment(image, mask=mask, min_size=min_size, select="goodness")
    np.testing.assert_array_equal(tree.cut(gpuseg.goodness_curve(image, tree).best), chosen)


def test_a_small_piece_of_the_mask_does_not_leave_the_large_one_whole():
    """The small piece's only merge comes last, so the cut before it has the large piece as one region."""
    image = np.tile(np.repeat(np.uint8([100, 120, 0, 0, 255]), [20, 20, 1, 1, 1]), (8, 1))
    labels = gpuseg.segment(image, method="pseg", mask=np.tile(np.arange(43) != 40, (8, 1)), leaves=image)
    assert labels[0, 0] != labels[0, 39]


@pytest.mark.parametrize(("method", "count"), [("pseg", 256), (gpuseg.PSEG(start_regions=40), 40)])
def test_pseg_starts_from_that_many_regions_and_none_is_a_speck(method, count):
    image = data.chelsea()
    start = gpuseg.hierarchy(image, method=method).leaves
    automatic, sizes = gpuseg.segment(image), np.bincount(start.ravel())
    kept_apart = np.bincount(automatic.ravel())[automatic] == sizes[start]
    assert start.max() == count
    assert (sizes[start][~kept_apart] >= gpuseg.methods.pseg.SPECK * start.size / count).all()
    assert (
        len(np.unique(gpuseg.hierarchy(image).leaves * np.int64(count + 1) + start)) == gpuseg.hierarchy(image).n_leaves
    )


def test_pseg_keeps_the_small_shapes_of_a_large_drawing():
    image, truth = (np.pad(each, [(0, 400), (0, 400), (0, 0)][: each.ndim], "edge") for each in cases.drawing())
    np.testing.assert_array_equal(gpuseg.hierarchy(image, method="pseg").leaves, literal.in_raster_order(truth))


@pytest.mark.parametrize("start_regions", [0, 2.5, 10**6])
def test_the_size_of_the_start_is_checked(start_regions):
    with pytest.raises((TypeError, ValueError), match="start_regions must be"):
        gpuseg.PSEG(start_regions=start_regions)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("bands", "groups"), [(16, 1), (17, 2), (35, 3)])
def test_many_bands_have_a_covariance_only_within_their_groups(bands, groups, backend):
    rng = np.random.default_rng(bands)
    cube = (rng.integers(0, 99, (12, 12, 1)) + rng.integers(0, 40, (12, 12, bands))).astype(np.uint8)
    labels = np.arange(1, 10).reshape(3, 3).repeat(4, 0).repeat(4, 1)
    tree = gpuseg.hierarchy(cube, method="pseg", leaves=labels, channel_axis=-1, backend=backend)

    batch = reference.Batch(validation.describe(cube, channel_axis=-1))
    values = np.moveaxis(batch.grey_levels[:, 0], 0, -1) * batch.unit
    gradient = sum(np.gradient(values, axis=axis) ** 2 for axis in (0, 1)).max(axis=-1)
    same_group = np.subtract.outer(np.arange(bands), np.arange(bands)) % groups == 0

    def dissimilarity(a, b, pairs):
        samples = values[labels == a], values[labels == b]
        gap = samples[0].mean(axis=0) - samples[1].mean(axis=0)
        precision = sum(np.linalg.inv(np.cov(s.T, bias=True) * same_group + np.eye(bands)) for s in samples)
        return gap @ precision @ gap * (1 + np.mean([gradient[pixel] for pair in pairs for pixel in pair]))

    highest = 0
    for altitude in tree.altitudes:
        cost, pair = min((dissimilarity(*key, pairs), key) for key, pairs in literal.touching_pixels(labels).items())
        labels, highest = literal.joined(labels, [pair]), max(highest, cost)
        np.testing.assert_array_equal(tree.cut(int(labels.max())), labels)
        assert altitude == pytest.approx(highest, rel=1e-4)


@given(size=st.integers(1, 5000), stride=st.integers(1, 300))
def test_a_sample_has_one_pixel_of_each_run(size, stride):
    runs = sampled_pixels(size, stride) // stride
    assert runs.tolist() == list(range(len(runs))) and size // stride <= len(runs) <= -(-size // stride)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stride", [1, 5])
def test_sampled_merits_follow_the_equations(stride, backend):
    image, mask = cases.photo(20, 24), ndimage.binary_opening(np.random.default_rng(3).random((20, 24)) > 0.2)
    leaves = measure.label((np.arange(480).reshape(20, 24) // 3 + 1) * mask, connectivity=1)
    pairs = sorted({(a - 1, b - 1) for a, b in literal.touching_pixels(leaves) if a < b})
    joins = [np.array(list({later: (first, later) for first, later in pairs}.values()))]
    applied = np.array([[0], [30], [30], [len(joins[0]) - 2], [len(joins[0])]])

    def measured(ops, forest):
        sampler = ops.cut_sampler(forest, 20)
        return sampler.merits(applied, np.array([stride])), sampler.areas[0], [forest.paint(n)[0] for n in applied]

    merits, area, cuts = on_forests(backend, [validation.describe(image, mask=mask, leaves=leaves)], joins, measured)
    for merit, labels in zip(merits[:, 0], cuts, strict=True):
        touching, si, se = literal.touching_pixels(labels), 0, 0
        for pixel in sampled_pixels(labels.size, stride):
            own = labels.flat[pixel]
            regions = [own, *(other for region, other in touching if region == own)]
            gaps = image.reshape(-1, 3)[pixel] - [image[labels == region].mean(axis=0) for region in regions]
            similarity = np.exp(-(gaps**2).sum(axis=1) / 800) * (len(regions) > 1)
            si, se = si + similarity[0], se + np.prod(1 - similarity[1:]) * (len(regions) > 1)
        assert merit == pytest.approx(si * se * (stride / area) ** 2, abs=3e-6)


def test_the_samples_find_the_best_level_of_whole_photos():
    photos = [data.chelsea(), data.coffee()[:200, :300], data.camera()[::2, ::2, None].repeat(3, 2), cases.photo()]
    for photo, tree in zip(photos, gpuseg.hierarchy_batch(photos, method="hmnn"), strict=True):
        levels = [tree.cut(threshold=level) for level in range(int(tree.altitudes[-1]))]
        best = max(levels, key=lambda labels: gpuseg.goodness(photo, labels)[2])
        np.testing.assert_array_equal(tree.cut(), best)
