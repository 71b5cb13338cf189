"""Region tables against scikit-image and brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from skimage import measure

import gpuseg
from gpuseg.api import tables
from gpuseg.api.columns import Scale
from gpuseg.backends.measures import combined
from gpuseg.image.placement import Georeference
from tests import cases, literal

PROPERTIES = ["label", "area", "bbox", "centroid", "intensity_mean", "intensity_std", "intensity_min", "intensity_max"]
AXES = ["axis_major_length", "axis_minor_length"]


def labelled_images():
    rng, photo = np.random.default_rng(0), cases.photo()
    return {
        "photo": (photo, gpuseg.segment(photo, n_segments=3), -1),
        "large offset": (1e9 + rng.normal(size=(30, 40)), rng.integers(0, 5, (30, 40)) * 11, None),
        "ragged": (rng.normal(size=(50, 60)), 1 + (rng.random((50, 60)) < np.linspace(0, 1, 60)), None),
        "sparse labels": (photo[:6, :6, 0], rng.integers(0, 4, (6, 6)) * 5000, None),
        "volume": (
            rng.integers(-900, 900, (4, 9, 8, 5), np.int16),
            rng.integers(0, 9, (4, 9, 8), np.uint8),
            -1,
        ),
    }


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("name", labelled_images())
def test_tables_agree_with_regionprops_and_brute_force(name, backend):
    image, labels, channel_axis = labelled_images()[name]
    table = gpuseg.region_table(image, labels, channel_axis=channel_axis, backend=backend)
    properties = PROPERTIES + ["perimeter"] * (labels.ndim == 2) + AXES + ["solidity"] * (labels.ndim == 2)
    properties += ["equivalent_diameter_area"]
    expected = pd.DataFrame(measure.regionprops_table(labels, image.astype(float), properties))
    found = pd.DataFrame(table.regions)[expected.columns]
    bands = image.reshape(*labels.shape, -1).astype(float)
    sums = pd.DataFrame(table.regions).filter(like="intensity_sum")
    np.testing.assert_allclose(sums, [bands[labels == label].sum(axis=0) for label in found.label])
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-9)
    edges = sorted([a, b, len(pairs)] for (a, b), pairs in literal.touching_pixels(labels).items() if a < b)
    assert pd.DataFrame(table.edges).to_numpy().tolist() == edges
    both_ways = {tuple(pair) for pair in table.regions["label"][table.edge_index.T]}
    assert both_ways == set(literal.touching_pixels(labels))


def test_a_batch_gives_each_images_table():
    images = np.stack([cases.photo(), cases.photo()[::-1], cases.photo()])
    labels = gpuseg.segment_batch(images, n_segments=12) * np.array([1, 1, 0])[:, None, None]
    found = gpuseg.region_table_batch(images, labels)
    assert [len(table.regions["label"]) for table in found] == [12, 12, 0]
    for table, image, own in zip(found, images, labels, strict=True):
        alone = gpuseg.region_table(image, own)
        np.testing.assert_equal((table.regions, table.edges), (alone.regions, alone.edges))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_extremes_of_values_that_are_not_finite(backend):
    image = np.array([[1, np.nan], [-np.nan, 2], [-np.inf, np.inf], [-3, -0.5]])
    regions = gpuseg.region_table(image, np.indices(image.shape)[0] + 1, backend=backend).regions
    np.testing.assert_equal((regions["intensity_min"], regions["intensity_max"]), (image.min(1), image.max(1)))


@pytest.mark.parametrize(
    ("shape", "spacing", "expected"),
    [((1, 1), None, 1), ((1, 9), None, 9), ((12, 3), None, 4), ((2, 8), (4, 1), 1), ((2, 3, 10), (5, 1, 1), 10 / 3)],
)
def test_a_boxs_elongation_is_the_ratio_of_its_sides(shape, spacing, expected):
    table = gpuseg.region_table(np.zeros(shape), np.ones(shape, int), channel_axis=None, spacing=spacing)
    assert table.regions["elongation"] == pytest.approx([expected])


def test_a_line_too_long_for_64_bit_moments():
    line = np.broadcast_to(np.uint8(1), (1, 3_100_000))
    assert gpuseg.region_table(line, line).regions["elongation"] == pytest.approx([line.size])


@pytest.mark.parametrize(
    ("shape", "unit", "area", "centroid"),
    [
        ((9, 8), "micron", "area_um2", "centroid_um"),
        ((3, 9, 8), "nm", "area_nm3", "centroid_nm"),
        ((9, 8), None, "area_scaled", "centroid_scaled"),
        ((9, 8), "=cmd()", "area_scaled", "centroid_scaled"),
    ],
)
def test_microscope_units_agree_with_regionprops(shape, unit, area, centroid):
    labels, spacing = np.random.default_rng(0).integers(0, 4, shape), (3, 0.5, 0.25)[-len(shape) :]
    regions = gpuseg.region_table(gpuseg.Raster(labels, channel_axis=None, spacing=spacing, unit=unit), labels).regions
    for name, expected in measure.regionprops_table(labels, None, ["area", "centroid"], spacing=spacing).items():
        assert regions[name.replace("area", area).replace("centroid", centroid)] == pytest.approx(expected)
    assert regions["area"].sum() == np.count_nonzero(labels)


def on_the_map(labels, epsg, transform):
    georeference = Georeference(epsg and CRS.from_epsg(epsg).to_wkt(), transform)
    return gpuseg.region_table(gpuseg.Raster(labels, georeference=georeference), labels).regions


@pytest.mark.parametrize(("epsg", "area"), [(32633, "area_m2"), (None, "area_scaled")])
def test_map_units(epsg, area):
    regions = on_the_map(np.array([[1, 1, 2], [1, 1, 0]]), epsg, (10, 0, 500_000, 0, -20, 4_000_000))
    assert regions[area].tolist() == [800, 200]
    assert (regions["map_x"].tolist(), regions["map_y"].tolist()) == ([500_010, 500_025], [3_999_980, 3_999_990])


def test_areas_in_degrees_shrink_towards_the_poles():
    regions = on_the_map(np.indices((180, 360))[0] + 1, 4326, (1, 0, -180, 0, -1, 90))
    on_a_sphere = 2 * np.pi * 6_371_007.0**2 * np.diff(np.sin(np.radians(np.arange(-90, 91))))
    assert regions["area_m2"] == pytest.approx(on_a_sphere, rel=0.01)


def test_named_bands_get_columns_that_are_distinct_and_stay_text():
    names = ("red", "RED", "", "1", "=1+1;=2\n@3")
    image = np.arange(30.0).reshape(2, 3, 5)
    regions = gpuseg.region_table(gpuseg.Raster(image, colorspace="bands", band_names=names), np.eye(2, 3) > 0).regions
    means = {name: values[0] for name, values in regions.items() if name.startswith("mean")}
    assert means == {"mean_red": 10, "mean_RED-1": 11, "mean_1": 13, "mean_=1+1 =2 @3": 14}
    assert (regions["intensity_mean-1"], regions["max_red"], regions["min_red"], regions["std_red"]) == (11, 20, 0, 10)


@given(st.integers(0, 999), st.sampled_from([(9, 11), (1, 7), (4, 5, 4)]), st.integers(2, 7), st.integers(1, 4))
def test_the_windows_measures_add_up_to_the_whole(seed, shape, side, count):
    rng = np.random.default_rng(seed)
    labels = rng.choice([0, 10**12, 7, 8][:count], shape) * (seed % 5 > 0) + 5 * (seed % 2)
    image = gpuseg.Raster(1e6 + rng.normal(size=(*shape, 2)), channel_axis=-1)
    parts = []
    for corner in itertools.product(*(range(0, length, side) for length in shape)):
        window = tuple(slice(at, min(at + side, length)) for at, length in zip(corner, shape, strict=True))
        parts.append(tables.measure_window(gpuseg.Raster(image.pixels[window], channel_axis=-1), labels, window))
    found = tables.tabulate(combined([combined(parts[:2]), *parts[2:]]), Scale(shape))
    whole, shapes = gpuseg.region_table(image, labels), tables.shape_table(labels)
    pd.testing.assert_frame_equal(pd.DataFrame(found.regions), pd.DataFrame(whole.regions), rtol=1e-7)
    np.testing.assert_equal((found.edges, shapes.edges), (whole.edges, whole.edges))
    np.testing.assert_equal(shapes.regions, {name: each for name, each in whole.regions.items() if "inte" not in name})


@given(seed=st.integers(0, 10**6), height=st.integers(1, 14), width=st.integers(1, 14), count=st.integers(2, 30))
def test_solidity_and_the_frame_agree_with_scikit_image_on_any_shapes(seed, height, width, count):
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, count, (height, width)) * (rng.random((height, 1)) < 0.8)
    labels[rng.random(height) < 0.3] = 1
    regions, expected = gpuseg.region_table(labels, labels).regions, measure.regionprops(labels)
    np.testing.assert_allclose(regions["solidity"], [each.solidity for each in expected])
    on_frame = {*labels[[0, -1]].ravel(), *labels[:, [0, -1]].ravel()}
    assert regions["touches_frame"].tolist() == [each.label in on_frame for each in expected]


@pytest.mark.parametrize("spacing", ["0.5um", "2,0.5 µm", "3,0.5,0.25um"])
def test_lengths_in_units_agree_with_scikit_image(spacing):
    steps = {"0.5um": (0.5, 0.5), "2,0.5 µm": (2, 0.5)}.get(spacing, (3, 0.5, 0.25))
    labels = np.random.default_rng(0).integers(0, 4, (7, 8, 9)[-len(steps) :])
    regions = gpuseg.region_table(labels, labels, spacing=spacing, channel_axis=None).regions
    names = {"equivalent_diameter_area": "equivalent_diameter_um", **{name: f"{name}_um" for name in AXES}}
    names |= {"area": f"area_um{len(steps)}"} | ({"perimeter": "perimeter_um"} if spacing == "0.5um" else {})
    for name, values in measure.regionprops_table(labels, properties=names, spacing=steps).items():
        np.testing.assert_allclose(regions[names[name]], values, err_msg=name)
