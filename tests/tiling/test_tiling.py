"""Tiles give the whole image's labels. `gpuseg.segment`, which knows nothing of tiles, is the reference."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data as samples
from skimage import draw, measure

import gpuseg
from benchmarks import tiled as benchmark
from gpuseg import startup, tiling
from gpuseg.api.tasks import Segmentation
from gpuseg.backends.constants.regions import PIXEL_SHARE
from gpuseg.backends.constants.seams import NEVER, WIDE_AREA
from gpuseg.backends.seams import NO_CHOICE, Stopped
from gpuseg.image import limits, validation
from gpuseg.methods.perceptual.tuning import COLOUR_SCENE
from gpuseg.system.budget import Budget
from gpuseg.tiling import building, crowding, hierarchy, merging
from gpuseg.tree.cuts import Cut
from tests import cases, emulator


@pytest.fixture
def tiled(tmp_path):
    def run(image, tile_size, **options):
        result = gpuseg.segment_tiled(image, tmp_path / "labels.npy", tile_size=tile_size, **options)
        labels = np.load(result.path)
        assert (result.n_regions, result.shape) == (labels.max(), labels.shape)
        return labels

    return run


def assert_same_cuts(image, tile_size, folder, backend=None, min_size=None, subject="scene", **options):
    """At the leaves, the top, the automatic cut, and levels between, of which many split a tie."""
    whole = gpuseg.hierarchy(image, min_size=min_size, subject=subject, **options)
    source, work = gpuseg.io.open_image(image, subject=subject, **options), tiling.Workers()
    tree = tiling.segmented(
        source, Segmentation.taken_from({"min_size": min_size}), folder, work, tile_size, backend
    ).tree
    for count in [None, *np.geomspace(1, max(whole.n_leaves, 1), 4).astype(int).tolist()]:
        np.testing.assert_array_equal(tree.cut(Cut(count), work)[:], whole.cut(count), f"n_segments={count}")


def spiral():
    """Two flat regions, one a pixel wide, that each cross every tile many times."""
    image, corners = np.full((61, 61), 30, np.uint8), [(0, 0)]
    for turn, length in enumerate(range(60, 0, -2)):
        down, across = [(0, 1), (1, 0), (0, -1), (-1, 0)][turn % 4]
        corners.append((corners[-1][0] + down * length, corners[-1][1] + across * length))
        image[draw.line(*corners[-2], *corners[-1])] = 200
    return image


def awkward():
    rng, photo = np.random.default_rng(3), cases.photo(90, 110)
    holes = np.ones(photo.shape[:2], bool)
    holes[20:70, 25:75] = holes[:, 90] = holes[78:80] = False
    holes[40:44, 40:46] = True
    bands = np.dstack([photo, photo[::-1, :, :2]]).astype(np.uint16) * 9 + 1000
    bands[:30, :30] = 60000
    heights = np.cumsum(rng.normal(size=(60, 70)), axis=1)
    heights[10:45, :40] = np.nan
    volume = rng.integers(0, 200, (26, 30, 34)) + 600 * (np.indices((26, 30, 34)).sum(axis=0) // 14 % 2)
    sparse = np.zeros(photo.shape[:2], np.uint8)
    sparse[:, 50], sparse[80:, :20] = 255, 1  # in one tile these look like a map of 0 and 1
    streaked = photo[..., [1, 1, 1]].repeat(2, axis=0)
    streaked[:96, :12] += np.uint8([40, 0, 0])
    return {
        "photo": (photo, 48, {}),
        "nodata": (photo, 32, {"mask": holes, "min_size": 30}),
        "specks of mask": (photo[:50, :60], 24, {"mask": rng.random((50, 60)) < 0.6, "min_size": 4}),
        "all masked": (photo[:20, :30], 16, {"mask": np.zeros((20, 30), bool)}),
        "flat": (np.zeros((40, 50, 3), np.uint8), 16, {}),
        "spiral": (spiral(), 16, {}),
        "hub": (cases.stars(64), 24, {}),
        "pattern": (np.tile(photo[:6, :6], (12, 12, 1)), 32, {}),
        "ramp": (np.add.outer(np.arange(60.0), np.arange(80.0)), 32, {}),
        "bands": (bands, 64, {"colorspace": "bands", "bands": [0, 1, 4], "band_weights": [1, 2, 1]}),
        "stated range": (bands, 64, {"colorspace": "bands", "value_range": (0, 4000)}),
        "floats": (heights, 24, {"mask": np.isfinite(heights)}),
        "grey as RGB": (photo[..., [1, 1, 1]], 64, {}),
        "grey but for a corner": (np.vstack([photo[:70, :, [1, 1, 1]], photo[70:]]), 48, {}),
        "colour in one tile": (streaked, 96, {}),
        "pairs across seams": (rng.integers(0, 255, (24, 41, 3), np.uint8).repeat(2, 1)[:, 1:-1], 8, {}),
        "pure stain": (photo * np.uint8([0, 0, 1]), 48, {}),
        "volume": (volume.astype(np.uint16), 16, {"channel_axis": None, "spacing": (2, 1, 1)}),
        "edges": (photo, 40, {"edges": sparse}),
        "edges alone": (photo[..., 0] / np.float32(255), 48, {"colorspace": "edges"}),
        "one row": (photo[:1], 16, {}),
        "one column": (photo[:, :1], 16, {}),
        "one tile": (photo, None, {}),
    }


AWKWARD = awkward()


@pytest.mark.parametrize("subject", ["scene", "photo"])
@pytest.mark.parametrize("name", AWKWARD)
def test_cuts_equal_the_whole_images(name, subject, tmp_path):
    image, tile_size, options = AWKWARD[name]
    assert_same_cuts(image, tile_size, tmp_path, subject=subject, **options)


@pytest.mark.parametrize("name", ["specks of mask", "pattern", "hub"])
def test_the_reference_backend_gives_the_same(name, tmp_path):
    image, tile_size, options = AWKWARD[name]
    assert_same_cuts(image, tile_size, tmp_path, "numpy", subject="photo" if "mask" in options else "scene", **options)


@emulator.needs_gcc
@pytest.mark.parametrize("name", ["photo", "hub"])
def test_the_gpu_kernels_give_the_same(name, tiled, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    image, options = AWKWARD[name][0][:40, :50], {"subject": "photo" if name == "photo" else "scene", "n_segments": 30}
    expected = gpuseg.segment(image, backend="cpu", **options)
    with emulator.emulated():
        np.testing.assert_array_equal(tiled(image, 24, backend="cuda", **options), expected)


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), is_volume=st.booleans(), min_size=st.sampled_from([0, 3, 20]))
def test_random_images_of_few_values(seed, is_volume, min_size, tmp_path_factory):
    """They are full of plateaus and of exact ties."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 18, 3) if is_volume else rng.integers(1, 45, 2)
    image, mask = (
        (rng.random(shape) < rng.random()) * rng.integers(1, 4, shape),
        rng.random(shape) < rng.uniform(0.6, 2),
    )
    folder, tile_size = tmp_path_factory.mktemp("scratch"), int(rng.integers(8, 24))
    subject = str(rng.choice(["scene", "photo"]))
    assert_same_cuts(image, tile_size, folder, min_size=min_size, subject=subject, mask=mask, channel_axis=None)


@pytest.mark.parametrize("level", [{"threshold": 0.4}, {"threshold": 0}, {"region_size": 90}, {"n_segments": 10**9}])
def test_a_cut_is_found_among_ever_more_of_the_highest_merges(level, tiled, monkeypatch):
    monkeypatch.setattr(hierarchy, "FIRST_LOOK", 40)
    image, tile_size, options = AWKWARD["nodata"]
    options = {"mask": options["mask"], "subject": "scene", **level}
    np.testing.assert_array_equal(tiled(image, 2 * tile_size, **options), gpuseg.segment(image, **options))


@pytest.mark.parametrize("name", ["astronaut", "camera", "cell"])
def test_the_subject_is_that_of_the_whole_image(name, tmp_path):
    image = getattr(samples, name)()[::4, ::4]
    result = gpuseg.segment_tiled(image, tmp_path / "labels.npy", tile_size=64)
    assert result.subject == gpuseg.hierarchy(image).subject
    assert 1 < result.n_regions < 200


def test_a_photo_has_the_whole_images_merges_after_a_rerun_too(tmp_path):
    image, work, plan = samples.astronaut()[::4, ::4], tiling.Workers(), Segmentation.taken_from({"min_size": 12})
    whole = gpuseg.hierarchy(image, min_size=12)
    for counts in ([None], range(2, 110, 9)):
        tree = tiling.segmented(gpuseg.io.open_image(image), plan, tmp_path, work, 48).tree
        for count in counts:
            np.testing.assert_array_equal(tree.cut(Cut(count), work)[:], whole.cut(count))
    np.testing.assert_array_equal(tree.cut(Cut(threshold=1000), work)[:], whole.cut(threshold=1000))


@pytest.mark.parametrize("options", [{}, {"min_size": 9}, {"mask": np.tri(400, k=100) > 0}])
def test_a_drawing_keeps_its_faint_shapes_and_loses_its_shreds(options, tiled):
    image = samples.shepp_logan_phantom()
    image[draw.line(390, 5, 100, 380)] = 0.8
    np.testing.assert_array_equal(tiled(image, 140, **options), gpuseg.segment(image, **options))


def test_no_photo_is_too_large_to_be_segmented_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 80 * 80)
    assert gpuseg.segment_tiled(cases.photo(90, 90), tmp_path / "labels.npy", tile_size=30).subject == "scene"


@pytest.mark.parametrize("min_size", [0, 12])
def test_a_crowded_block_is_thinned_and_keeps_the_promises(min_size, tiled, monkeypatch):
    """Discs on a flat ground with faint specks, which all touch the ground and so all stop at once."""
    rng, image = np.random.default_rng(0), np.zeros((128, 128), np.uint8)
    image[rng.random(image.shape) < 0.06] = 3
    for centre in np.mgrid[13:128:26, 13:128:26].reshape(2, -1).T:
        disc = draw.disk(centre, 7)
        image[disc] = rng.integers(180, 200, len(disc[0]))
    brought, joined = [], merging.joined
    monkeypatch.setattr(
        merging, "joined", lambda parts: (brought.append(sum(len(p.names) for p in parts)), joined(parts))[1]
    )
    options = {"subject": "scene", "n_segments": 26, "min_size": min_size}
    exact, unthinned = tiled(image, 32, **options), brought[-1]

    monkeypatch.setattr(merging, "JOINING_BYTES", 3e5)
    monkeypatch.setattr(merging, "USUAL_REGIONS", {2: 0})
    monkeypatch.setattr(crowding, "TRUSTED_AREA", 200)
    labels = tiled(image, 32, **options)
    assert brought[-1] < unthinned / 2
    np.testing.assert_array_equal(labels, measure.label(labels, connectivity=1))
    assert labels.max() == 26 and np.mean(labels == exact) > 0.99
    finest = tiled(image, 32, **options | {"n_segments": 10**6})
    np.testing.assert_array_equal(finest, measure.label(finest, connectivity=1))
    assert np.bincount(finest.ravel())[1:].min() >= min_size


def test_a_thinned_photo_gets_its_second_pass(tiled, monkeypatch):
    """Thinning names joins by the pieces of leaves that a seam splits."""
    monkeypatch.setattr(merging, "JOINING_BYTES", 1e4)
    monkeypatch.setattr(merging, "USUAL_REGIONS", {2: 0.05})
    is_patch = (np.indices((128, 128, 1))[:2] % 9 < 5).all(axis=0)
    labels = tiled(np.where(is_patch, samples.coffee()[:128, :128], np.uint8([200, 90, 30])), 32, n_segments=50)
    assert labels.max() == 50
    np.testing.assert_array_equal(labels, measure.label(labels, connectivity=1))


@pytest.mark.parametrize("bands", [None, [2, 1, 0], ["green", "red"]])
def test_the_table_equals_the_whole_images(bands, tmp_path):
    pixels, tile_size, options = AWKWARD["nodata"]
    image = gpuseg.Raster(pixels, band_names=("red", "green", "blue"), bands=bands, spacing=(2, 3), unit="µm")
    result = gpuseg.segment_tiled(image, tmp_path / "labels.npy", tile_size=2 * tile_size, table=True, **options)
    expected = gpuseg.region_table(image, np.load(result.path))
    for found, wanted in (result.table.regions, expected.regions), (result.table.edges, expected.edges):
        assert list(found) == list(wanted)
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], atol=1e-9, err_msg=name)


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_sums_hold_at_the_limit(backend):
    """Three regions in a row, scaled up until together they are the largest image. Their shares must not move."""
    kind, chosen = validation.describe(np.zeros((1, 1, 3), np.uint8)), startup.resolve(backend)
    sums = np.zeros((3, 72), np.int64)
    sums[:, :4], sums[:, WIDE_AREA], sums[:, [8, 16, 40, 56]] = 255, 1, PIXEL_SHARE
    sums[[0, 1, 2], [24, 24, 30]] = PIXEL_SHARE
    sums *= np.array([[1], [1], [2]]) * building.MAX_PIXELS // 4
    edges = np.array([[0, 1, 0, 2**20, 2**30], [1, 2, 1, 2**20, 2**30]])
    stopped = Stopped(np.zeros(3, np.int32), sums, np.zeros(3, np.float32), np.full(3, NO_CHOICE), edges)
    with chosen.load([kind], Budget()) as batch:
        advance = chosen.ops.resume_rounds(batch, stopped, COLOUR_SCENE.cost)
    assert advance.stopped.rounds.tolist() == [NEVER]
    assert advance.stopped.sums.tolist() == [sums.astype(object).sum(axis=0).tolist()]
    assert advance.witnesses[np.argsort(advance.stages)].tolist() == [0, 1]
    assert 0 < advance.heights.min() < advance.heights.max() < np.inf


def test_the_strongest_boundary_fits_the_limit():
    """Black beside the most saturated colours, and single pixels in flat ground, which nothing mutes."""
    from gpuseg.backends import reference

    image = np.zeros((60, 60, 3), np.uint8)
    image[10, 10], image[40:, :30], image[40:, 30:] = 255, (0, 0, 255), (0, 255, 0)
    cues = reference.pixel_cues(reference.Batch(validation.describe(image)), COLOUR_SCENE.cues)
    assert 3 * building.MAX_PIXELS * int(cues.strength.max()) < 2**63
    assert building.MAX_PIXELS > 100_000**2


@pytest.mark.parametrize("name", ["fields", "nuclei", "photos", "slide", "hubble_deep_field"])
def test_real_scenes_have_no_seams(name, data, tiled):
    image = benchmark.real_scene(name, data, 600)
    expected = gpuseg.segment(image, subject="scene")
    assert expected.max() > 10
    np.testing.assert_array_equal(tiled(image, 512, subject="scene"), expected)


def test_the_real_volume_has_no_seams(data, tmp_path):
    assert_same_cuts(tifffile.imread(data / "volume" / "img3d.tif"), 32, tmp_path, channel_axis=None)
