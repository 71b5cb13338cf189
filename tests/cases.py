"""Small inputs that reach every kernel's branches, and the check that a backend gives the reference's results."""

import functools

import numpy as np
from skimage import data, draw

import gpuseg
from gpuseg import Raster, startup
from gpuseg.backends.objects import OBJECT
from gpuseg.image import validation
from gpuseg.methods.objects import search
from gpuseg.methods.objects.model import Model, built_in, rounded
from gpuseg.system.budget import Budget

METHODS = ["perceptual", "hmnn", "pseg"]
ALL_METHODS = [*METHODS, "superpixels"]


def photo(height=40, width=70):
    return data.astronaut()[60::3, 130::3][:height, :width].copy()


def drawing():
    """Flat shapes with corners, and the true regions."""
    y, x = np.mgrid[:60, :90]
    truth = np.zeros(y.shape, int)
    truth[5:25, 6:30] = 1
    truth[(y - 38) ** 2 + (x - 30) ** 2 <= 144] = 2
    truth[(x >= 55) & (y <= 40) & (x - 55 <= y - 8)] = 3
    truth[50:54, 70:74] = 4
    truth[57, 10:80] = 5
    palette = np.array([[240, 240, 235], [200, 30, 30], [30, 60, 200], [215, 225, 215], [0, 0, 0], [90, 160, 90]])
    return palette.astype(np.uint8)[truth], truth


def outlined():
    """A disc whose outline of one pixel falls into many pieces."""
    image = np.full((60, 66, 3), 255, np.uint8)
    image[draw.disk((30, 30), 16)], image[draw.circle_perimeter(30, 30, 16)] = (0, 0, 200), 0
    return image


def stars(side, seed=0):
    """Specks of many colours on black: a hub, on which mutual pairs alone merge one speck a round."""
    image = np.zeros((side, side, 3), np.uint8)
    colours = np.random.default_rng(seed).integers(20, 256, (side // 4, side // 4, 3))
    image[1::4, 1::4] = image[1::4, 2::4] = colours
    return image


@functools.cache
def batches():
    """Lists of rasters, by name. The rasters of a list can share their launches."""
    rng = np.random.default_rng(5)
    holes = np.ones((40, 70), bool)
    holes[10:20, 30:45] = holes[:, 60] = holes[33:] = holes[2, 3] = False
    heights = np.cumsum(rng.normal(size=(24, 31)), axis=1) * 40 - 900
    heights[3, 4], heights[:2] = 1e9, np.nan
    blob = np.indices((5, 12, 14)).sum(axis=0) > 13
    volume = (blob * 900 + rng.integers(0, 300, blob.shape)).astype(np.uint16)
    cube = rng.normal(size=(14, 15, 5)).astype(np.float32)
    cube[:, 8:, 3] += 9
    return {
        "photos": [
            Raster(photo()),
            Raster(photo(35, 9)[::-1]),
            Raster(photo(1, 1)),
            Raster(photo(1, 30)),
            Raster(photo(20, 1)),
        ],
        "flat": [
            Raster(drawing()[0][20:, 20:]),
            Raster(np.full((34, 20, 3), 77, np.uint8)),
            Raster(stars(56)),
        ],
        "shreds": [
            Raster(outlined()),
            Raster(photo(9, 9)),
            Raster(outlined() - np.eye(60, 66, 64, np.uint8)[..., None]),
        ],
        "ties": [Raster((rng.integers(0, 3, (17, 19, 3)) * 100).astype(np.uint8))],
        "masks": [Raster(photo(), holes), Raster(photo(9, 9), np.zeros((9, 9), bool)), Raster(photo(8, 8))],
        "colour dtypes": [
            Raster((photo(12, 15) / 255).astype(np.float16)),
            Raster(photo(12, 15).astype(np.uint16) * 16 + 3),
            Raster(np.asfortranarray(photo(12, 15) / 300 + 0.01)),
            Raster(photo(12, 15) > 120),
            Raster(photo(12, 15) * np.where(np.arange(12) == 3, 40, 1)[:, None, None]),  # far beyond white
        ],
        "lab": [Raster(photo(12, 15) / np.float32(3) - np.float32([0, 40, 40]), colorspace="lab")],
        "grey": [
            Raster(heights, np.isfinite(heights)),
            Raster(photo(20, 20)[..., 1]),
            Raster(np.where(np.arange(20) < 2, -1e308, photo(20, 20)[..., 1])),  # a fill value
            Raster(np.pad([[5.0, 5, 0, 9e9]], 20)),  # nearly flat, with a hot pixel
            Raster(photo(9, 9)[..., 1] * np.float32(1e-42)),  # denormals
            *(
                Raster(rng.integers(0, 100, (6, 7)).astype(dtype) - dtype(40))
                for dtype in (np.int8, np.int16, np.int32, np.int64)
            ),
            *(Raster(rng.integers(0, 2**30, (6, 7)).astype(dtype)) for dtype in (np.uint32, np.uint64)),
        ],
        "bands": [Raster(cube, colorspace="bands"), Raster(cube, band_weights=(1, 0, 2, 1, 1), value_range=(-1, 2))],
        "subjects": [
            Raster(photo(20, 20)),
            *(Raster(np.dstack([each[..., 1]] * 3)) for each in (photo(20, 9), stars(20))),
        ],
        "volumes": [
            Raster(volume, channel_axis=None, spacing=(2, 1, 1.5)),
            Raster(volume[:3], ~blob[:3], None, None, (2, 1, 1.5)),
        ],
        "colour volume": [Raster(photo(24, 10).reshape(3, 8, 10, 3), channel_axis=-1)],
        "leaves": [
            Raster(photo(20, 30), leaves=np.indices((20, 30)).sum(axis=0) // 4 % 3 - 1),
            Raster(photo(9, 9), leaves=np.arange(81).reshape(9, 9)),
        ],
    }


def assert_features_equal_reference(backend):
    """Maps coarser and finer than their images, of several types and layouts, with a mask and for a volume."""
    rng = np.random.default_rng(3)
    rasters = [
        Raster(photo(60, 90), features=rng.normal(size=(43, 4, 6)).astype(np.float32).transpose(1, 2, 0)),
        Raster(photo(40, 70), rng.random((40, 70)) > 0.2, features=rng.integers(0, 2, (2, 2, 43), np.uint8)),
        Raster(photo(9, 9), features=rng.normal(size=(20, 13, 43)).astype(np.float16)),
        Raster(photo(24, 10).reshape(3, 8, 10, 3), channel_axis=-1, features=rng.normal(size=(2, 3, 3, 2))),
    ]
    found, expected = (gpuseg.hierarchy_batch(rasters, backend=name) for name in (backend, "numpy"))
    for tree, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(tree.merges, other.merges)
        np.testing.assert_array_equal(tree.altitudes, other.altitudes)


def assert_edges_equal_reference(backend):
    ridges = (photo()[..., 0] / 255) ** 4
    rasters = [Raster(photo(), ridges < 0.7, edges=ridges), Raster(drawing()[0][:40, :70], edges=ridges > 0.5)]
    rasters += [Raster(ridges, colorspace="edges"), Raster(photo(12, 10).T, colorspace="edges", channel_axis=None)]
    for tree, expected in zip(
        *(gpuseg.hierarchy_batch(rasters, backend=name) for name in (backend, "numpy")), strict=True
    ):
        for field in ("leaves", "merges", "altitudes", "n_auto"):
            np.testing.assert_array_equal(getattr(tree, field), getattr(expected, field), err_msg=field)


def results(name, method, backend):
    """Everything that a backend computes from a batch, as a flat list of arrays."""
    rasters, options = batches()[name], {"method": method, "backend": backend}
    trees = gpuseg.hierarchy_batch(rasters, **options)
    found = [table for tree in trees for table in (tree.leaves, tree.merges, tree.altitudes)]
    found += gpuseg.segment_batch(rasters, **options)
    found += gpuseg.segment_batch(rasters, n_segments=4, min_size=9, **options)
    for curve in gpuseg.goodness_curve_batch(rasters, trees, max_regions=40, backend=backend):
        found += [curve.n_segments, curve.si, curve.se]
    return found


reference_results = functools.cache(functools.partial(results, backend="numpy"))


def assert_equals_reference(name, method, backend):
    for index, (found, expected) in enumerate(
        zip(results(name, method, backend), reference_results(name, method), strict=True)
    ):
        np.testing.assert_array_equal(found, expected, err_msg=f"result {index}")


def assert_tables_equal_reference(name, backend):
    rasters = batches()[name]
    labels = [tree.cut(7) * 3 for tree in gpuseg.hierarchy_batch(rasters, backend="numpy")]
    found, expected = (gpuseg.region_table_batch(rasters, labels, backend=each) for each in (backend, "numpy"))
    for table, reference in zip(found, expected, strict=True):
        columns, reference_columns = table.regions | table.edges, reference.regions | reference.edges
        assert list(columns) == list(reference_columns)
        for column, values in columns.items():
            np.testing.assert_allclose(values, reference_columns[column], rtol=1e-9, atol=1e-9, err_msg=column)


def assert_hub_equals_reference(stride, backend):
    """The sampled merit where a background has 576 neighbours."""
    image = stars(96) // 4 + np.random.default_rng(1).integers(0, 9, (96, 96, 3), np.uint8)
    raster = validation.describe(image, leaves=stars(96).any(axis=-1))
    joins = [np.array([[0, leaf] for leaf in range(1, 577)])]

    def merits(name):
        chosen = startup.resolve(name)
        with chosen.load([raster], Budget()) as batch:
            forest = chosen.ops.forest_of(chosen.ops.given_leaves(batch), joins)
            return chosen.ops.cut_sampler(forest, 4).merits(np.array([[0], [3], [570], [576]]), np.array([stride]))

    found = merits(backend)
    np.testing.assert_array_equal(found, merits("numpy"))
    assert (found[:3] > 0).all() and found[3] == 0


def assert_objects_equal_reference(name, backend):
    """The inputs of both looks at every node of every tree, and the choices under a network that chooses many."""
    rng = np.random.default_rng(0)
    first, second = (rounded(rng.normal(0, 0.2, each.shape)) for each in (built_in().first, built_in().second))
    method = gpuseg.Objects(7, model=Model(first, second, 0.2))
    rasters = [method.prepared(validation.describe(raster)) for raster in batches()[name]]

    def tables(backend):
        chosen = startup.resolve(backend)
        for raster in rasters:
            with chosen.load([raster], Budget()) as batch:
                for nodes in search.grown(chosen.ops, batch, method.trees).values():
                    (finding,) = search.find({"": nodes}, method.weights, method.hints([raster], 0))
                    yield from (*nodes.inputs(), *(finding.objects[field] for field in OBJECT.names))
        for own in (method, "objects"):
            yield from gpuseg.segment_batch(batches()[name], method=own, backend=backend)

    for index, (found, expected) in enumerate(zip(tables(backend), list(tables("numpy")), strict=True)):
        np.testing.assert_array_equal(found, expected, err_msg=f"result {index}")


def assert_shrinking_equals_reference(name, backend):
    def found(backend):
        for shrink, method in (2, "perceptual"), (5, "hmnn"), (2, "objects"):
            options = {"shrink": shrink, "method": method, "backend": backend}
            for tree in gpuseg.hierarchy_batch(batches()[name], min_size=9, **options):
                yield from (tree.leaves, tree.merges, tree.altitudes, tree.cut())
            yield from gpuseg.segment_batch(batches()[name], **options)

    for index, (own, expected) in enumerate(zip(found(backend), list(found("numpy")), strict=True)):
        np.testing.assert_array_equal(own, expected, err_msg=f"result {index}")
