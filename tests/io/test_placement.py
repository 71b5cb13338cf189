"""Georeferencing and pixel sizes as values."""

import json
import math
import pickle

import pytest
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from gpuseg.image.placement import Georeference, Spacing, metres, pixel_area

ONE, LONGITUDE, LATITUDE = ([float(term == place) for term in range(20)] for place in range(3))
MODEL = RPC(0, 100, 45, 0.1, ONE, [-term for term in LATITUDE], 50, 60, 9, 0.1, ONE, LONGITUDE, 40, 70, 1, 1)
RPCS = tuple(sorted(MODEL.to_gdal().items()))


def on_map(crs, size, x, y):
    return Georeference(CRS.from_user_input(crs).to_wkt(), (size, 0, x, 0, -size, y))


def test_they_survive_json_and_pickle():
    place = Georeference("wkt", (1, 0, 2, 0, -1, 3), ((0, 1, 2, 3, 4),), RPCS)
    for value in place, Georeference():
        assert Georeference.from_json(json.loads(json.dumps(value.to_json()))) == value
    assert place and not Georeference()
    spacing = pickle.loads(pickle.dumps(Spacing([2, 1], "Microns")))
    assert (spacing, spacing.unit) == ((2, 1), "µm")
    assert [metres(unit) for unit in ("um", "mm", "inches", "pixel", None)] == [1e-6, 1e-3, 0.0254, None, None]


def test_a_moved_image_shows_the_same_ground():
    corners = tuple((row, column, 7 + 2 * column + row, 9 - 3 * row, 0) for row, column in [(0, 0), (0, 9), (9, 0)])
    for place in Georeference(transform=(2, 1, 7, 0, -3, 9)), Georeference(gcps=corners):
        assert tuple(place.moved(4, 6, (2, 3)).affine())[:6] == pytest.approx((6, 2, 23, 0, -6, -3))
    before, after = (RPCTransformer(dict(rpcs)) for rpcs in (RPCS, Georeference(rpcs=RPCS).moved(4, 6, (2, 3)).rpcs))
    assert after.xy(5, 5, offset="ul") == pytest.approx(before.xy(14, 21, offset="ul"), abs=1e-6)


@pytest.mark.parametrize(
    ("place", "area", "tolerance"),
    [
        (on_map("EPSG:32633", 10, 5e5, 5e6), 100, 0),
        (on_map("EPSG:2263", 10, 1e6, 2e5), 3.048006096**2, 1e-9),  # US survey feet
        (on_map("EPSG:4326", 1e-4, 10, 60), 11.1412 * 5.5800, 1e-4),  # the lengths of a degree at 60° north
        (on_map("EPSG:3857", 10, 0, 8399738), 100 * math.cos(math.radians(60)) ** 2, 0.01),
        (on_map('LOCAL_CS["site",UNIT["metre",1]]', 2, 0, 0), 4, 0),
    ],
)
def test_a_pixels_area_on_the_ground(place, area, tolerance):
    assert pixel_area((4, 4), place, None) == pytest.approx(area, rel=tolerance, abs=0)


def test_a_pixels_area_under_the_microscope():
    assert pixel_area((3, 4, 4), (), Spacing((9, 0.5, 0.25), "um")) == pytest.approx(0.125e-12, abs=0)
    assert pixel_area((4, 4), Georeference(transform=(2, 0, 0, 0, -2, 0)), (1, 1)) is None
