"""Polygons, judged by GEOS and by burning them back."""

import doctest
import json
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize

import gpuseg
from gpuseg import vectors
from gpuseg.api import tables
from gpuseg.image.placement import Georeference
from tests import cases

geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

TURNED = rasterio.Affine(9.7, 1.3, 500_000.1, 1.1, -9.9, 4_000_000.3)
CRSES = ["EPSG:32633", "+proj=laea +lat_0=12.3 +lon_0=45.6 +ellps=GRS80"]


def burnt(frame, shape, transform=None):
    features = list(zip(frame.geometry, frame["label"], strict=True))
    return rasterize(features, shape, transform=transform or rasterio.Affine.identity(), dtype="int32")


@st.composite
def label_images(draw):
    """Noise, which is full of holes, pieces and corners that touch, at several scales."""
    rng, scale = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.integers(1, 3))
    shares = rng.dirichlet(np.ones(4))
    labels = rng.choice([0, 3, 4, 900], (draw(st.integers(1, 12)), draw(st.integers(1, 12))), p=shares)
    labels[0, 0] = 3
    return labels.repeat(scale, 0).repeat(scale, 1)


def by_windows(side, labels, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tables._WINDOW_SIDES, 2, side)
        return vectors.region_polygons(labels, labels, **options)


@given(label_images(), st.sampled_from([4, 7, 99]))
def test_polygons_are_valid_and_burn_back(labels, side):
    frame = by_windows(side, labels)
    assert frame["label"].tolist() == sorted(set(labels.flat) - {0})
    assert frame.is_valid.all()
    assert shapely.coverage_is_valid(frame.geometry.array)
    assert np.array_equal(frame.area, frame["area"])
    assert np.array_equal(burnt(frame, labels.shape), labels)


@given(label_images(), st.sampled_from([4, 7, 99]), st.sampled_from([0.8, 2, 50]), st.integers(0, 1))
def test_simplifying_leaves_no_gap_and_no_overlap(labels, side, simplify, fills_the_frame):
    frame = by_windows(side, labels + fills_the_frame, simplify=simplify)
    assert (frame.is_valid & (frame.area > 0)).all()
    assert shapely.coverage_is_valid(frame.geometry.array)
    assert frame.area.sum() == pytest.approx(frame.union_all().area)
    assert not fills_the_frame or frame.union_all().equals(shapely.box(0, 0, *labels.shape[::-1]))


@pytest.mark.parametrize("method", ["perceptual", "hmnn"])
def test_a_photos_polygons_hold_its_table_and_simplify_well(method):
    photo = cases.photo(90, 100)
    labels = gpuseg.segment(photo, method=method, n_segments=20)
    exact, simple = (vectors.region_polygons(photo, labels, simplify=each) for each in (None, 1.5))
    pd.testing.assert_frame_equal(
        exact.drop(columns="geometry"), pd.DataFrame(gpuseg.region_table(photo, labels).regions)
    )
    assert (exact.is_valid & simple.is_valid).all()
    assert np.array_equal(burnt(exact, labels.shape), labels)
    assert simple.count_coordinates().sum() < exact.count_coordinates().sum() / 2
    assert (burnt(simple, labels.shape) == labels).mean() > 0.95


def test_chosen_bands_keep_their_names():
    image = gpuseg.Raster(np.arange(5.0) * np.ones((2, 3, 5)), colorspace="bands", band_names=tuple("abcde"))
    frame = vectors.region_polygons(image, np.ones((2, 3), int), bands=["e", 1])
    assert frame.filter(like="mean").iloc[0].to_dict() == {
        "intensity_mean-0": 4,
        "intensity_mean-1": 1,
        "mean_e": 4,
        "mean_b": 1,
    }


def test_the_images_mask_is_left_out():
    frame = vectors.region_polygons(np.ones((3, 3)), np.ones((3, 3), int), mask=np.arange(9).reshape(3, 3) != 4)
    assert frame.geometry[0].equals(shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2))
    assert doctest.testmod(vectors.polygons).failed == 0


@pytest.mark.parametrize("crs", [None, *CRSES])
@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_files_hold_what_python_gives(tmp_path, monkeypatch, suffix, crs):
    monkeypatch.setitem(tables._WINDOW_SIDES, 2, 8)
    labels, name = np.random.default_rng(0).integers(0, 30, (12, 20)), "a\"b' ); DROP TABLE regions; -- 猫"
    georeference = crs and Georeference(rasterio.CRS.from_string(crs).to_wkt(), TURNED[:6])
    image = gpuseg.Raster(np.where(labels == 4, np.nan, labels), georeference=georeference, band_names=(name,))
    expected, path = vectors.region_polygons(image, labels), tmp_path / f"a!b#c.zip{suffix}"
    vectors.write_polygons(path, labels, gpuseg.region_table(image, labels), georeference=georeference)
    found = geopandas.read_file(path.rename(tmp_path / f"plain{suffix}"))
    found = found.sort_values("label", ignore_index=True)
    if crs and suffix == ".geojson":
        assert found.crs.to_epsg() == 4326
        found = found.to_crs(crs)
    columns = expected.columns.drop("geometry")
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_dtype=False)
    assert found.is_valid.all()
    assert np.array_equal(burnt(found, labels.shape, crs and TURNED), labels)
    if crs:
        assert found.crs.equals(crs) and expected.crs.equals(crs)
        assert found.centroid.x.to_numpy() == pytest.approx(found["map_x"].to_numpy(), abs=1e-3)
    elif suffix == ".gpkg":
        assert found.crs is expected.crs is None


def test_geojson_in_pixels_has_what_qupath_reads(tmp_path):
    vectors.write_polygons(tmp_path / "slide.geojson", np.array([[0, 0, 7]]))
    (feature,) = json.loads((tmp_path / "slide.geojson").read_text())["features"]
    assert shapely.geometry.shape(feature["geometry"]).equals(shapely.box(2, 0, 3, 1))
    assert feature["properties"]["objectType"] == "detection"
    assert feature["properties"]["measurements"]["label"] == 7


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_no_regions(tmp_path, suffix):
    nothing = np.zeros((3, 4), int)
    vectors.write_polygons(tmp_path / f"none{suffix}", nothing)
    assert len(geopandas.read_file(tmp_path / f"none{suffix}")) == len(vectors.region_polygons(nothing, nothing)) == 0


def test_a_tiled_file_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setitem(tables._WINDOW_SIDES, 2, 256)
    rows, columns = np.indices((1500, 1500), np.int32)
    labels = 1 + (rows + columns // 4) // 200 * 9 + columns // 200
    profile = {"crs": CRSES[0], "transform": TURNED, "tiled": True, "compress": "deflate"}
    with rasterio.open(tmp_path / "labels.tif", "w", "GTiff", 1500, 1500, 1, dtype="int32", **profile) as file:
        file.write(labels, 1)
    vectors.write_polygons(tmp_path / "regions.gpkg", labels[:9, :9])  # imports and builds all that it needs
    tracemalloc.start()
    vectors.write_polygons(tmp_path / "regions.gpkg", tmp_path / "labels.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes / 2
    found = geopandas.read_file(tmp_path / "regions.gpkg")
    assert found.crs.equals(CRSES[0])
    assert np.array_equal(burnt(found, labels.shape, TURNED), labels)


ONES = np.ones((2, 3), int)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("old.shp", {}, "ends in .gpkg or .geojson"),
        ("old.gpkg", {"simplify": -1}, "positive"),
        ("old.gpkg", {"table": (ONES, ONES + 1)}, "not that of these labels"),
        ("old.geojson", {"table": (ONES[:1], ONES[:1])}, "not that of these labels"),
        ("old.gpkg", {"table": (gpuseg.Raster(np.ones((2, 3, 500)), colorspace="bands"), ONES)}, "fewer bands"),
    ],
)
def test_a_mistake_leaves_the_old_file(tmp_path, name, options, cause):
    (tmp_path / name).write_text("old")
    options = {key: gpuseg.region_table(*value) if key == "table" else value for key, value in options.items()}
    with pytest.raises(ValueError, match=cause):
        vectors.write_polygons(tmp_path / name, ONES, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(ImportError, match=r"gpuseg\[geo\]"):
        vectors.region_polygons(None, ONES)
