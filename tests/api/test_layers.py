"""Masks, markers, edges and features mean the same however they are given."""

import numpy as np
import pytest
import rasterio
import xarray
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data, measure

import gpuseg
from tests import cases
from tests.jobs.support import write_scene

PHOTO = cases.photo(64, 64)


@pytest.mark.parametrize("top", [1, 255])
def test_a_file_of_edges_guides_as_its_array_does(top, tmp_path):
    edges = (np.indices((64, 64)) % 16 == 15).any(axis=0).astype(np.uint8) * top
    Image.fromarray(edges).save(tmp_path / "edges.png")
    expected = gpuseg.segment(PHOTO, edges=edges, n_segments=16)
    assert not np.array_equal(expected, gpuseg.segment(PHOTO, n_segments=16))
    from_file = gpuseg.io.open_image(PHOTO, edges=tmp_path / "edges.png").read()
    np.testing.assert_array_equal(gpuseg.segment(from_file, n_segments=16), expected)


@pytest.mark.parametrize("layer", ["mask", "markers", "edges", "leaves"])
def test_a_layers_nodata_is_no_value(layer, tmp_path):
    clean = np.zeros((64, 64), np.uint8)
    clean[:20], clean[40:, 10:] = 100, 200
    marked = np.where(clean == 0, 255, clean).astype(np.uint8)
    with rasterio.open(write_scene(tmp_path / "layer.tif", marked), "r+") as file:
        file.nodata = 255
    expected = gpuseg.segment(PHOTO, **{layer: clean})
    for given_as in np.ma.masked_equal(marked, 255), xarray.DataArray(marked, attrs={"_FillValue": 255}):
        np.testing.assert_array_equal(gpuseg.segment(PHOTO, **{layer: given_as}), expected)
    from_file = gpuseg.io.open_image(PHOTO, **{layer: tmp_path / "layer.tif"}).read()
    np.testing.assert_array_equal(gpuseg.segment(from_file), expected)


def test_features_with_channels_first_are_read_where_that_can_be_told_and_else_refused():
    features = np.random.default_rng(0).normal(size=(16, 16, 19))
    first = np.moveaxis(features, -1, 0)
    expected = gpuseg.segment(PHOTO, features=features)
    for layout in features, first:
        np.testing.assert_array_equal(
            gpuseg.segment(PHOTO.transpose(2, 0, 1), channel_axis=0, features=layout), expected
        )
    with pytest.raises(ValueError, match="channels first"):
        gpuseg.segment(PHOTO.transpose(2, 0, 1), channel_axis=0, features=first[:16])
    with pytest.raises(ValueError, match="channels first"):
        gpuseg.segment(PHOTO, features=first)


def test_features_that_cannot_fit_are_refused_without_a_look_at_their_values():
    with pytest.raises(MemoryError, match="features take"):
        gpuseg.segment(PHOTO, features=np.broadcast_to(np.float32(1), (40_000, 40_000, 1000)))


@given(limit=st.integers(60, 160), min_size=st.sampled_from([0, 3]))
def test_a_larger_count_or_a_smaller_size_is_never_coarser(limit, min_size):
    image = data.chelsea()[::4, ::4]
    tree = gpuseg.hierarchy(image, mask=image[..., 0] > limit, min_size=min_size)
    for counts in (
        [tree.cut(n).max() for n in range(1, 120)],
        [tree.cut(region_size=s).max() for s in range(300, 9, -5)],
    ):
        assert counts == sorted(counts)


def test_markers_give_connected_regions_under_hmnn():
    markers = np.zeros((200, 300), np.int32)
    markers[70:73, 125:165], markers[10:190, 10:13], markers[150:153, 75:100] = 1, 2, 3
    for image in data.coffee()[::2, ::2], data.astronaut()[:400:2, :300]:
        assert measure.label(gpuseg.segment(image, markers=markers, method="hmnn"), connectivity=2).max() == 3
