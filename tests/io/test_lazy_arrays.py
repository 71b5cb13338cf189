"""Dask, Zarr and xarray arrays follow NumPy's rules, and keep their missing data and coordinates."""

import numpy as np
import pytest

import gpuseg
from gpuseg.io import open_image, read
from tests import cases
from tests.io.test_geo import BANDS, HOLE, save

dask = pytest.importorskip("dask.array")
xarray = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")

PHOTO = cases.photo(20, 30)
STACK = np.stack([PHOTO, PHOTO[::-1], PHOTO[:, ::-1]])
KINDS = {
    "dask": lambda array: dask.from_array(array, chunks=(2, *array.shape[1:])),
    "xarray": xarray.DataArray,
    "both": lambda array: xarray.DataArray(dask.from_array(array)),
    "zarr": zarr.array,
}


@pytest.mark.parametrize("kind", KINDS)
def test_numpys_rules(kind):
    make, expected = KINDS[kind], gpuseg.segment_batch(STACK, n_segments=5)
    assert np.array_equal(gpuseg.segment(make(PHOTO), n_segments=5), expected[0])
    stack = gpuseg.segment_batch(make(STACK.transpose(0, 3, 1, 2)), channel_axis=1, n_segments=5)
    assert stack.shape == expected.shape and np.array_equal(stack, expected)
    masks = expected > 1
    assert np.array_equal(np.asarray(gpuseg.segment_batch(STACK, mask=make(masks))) > 0, masks)
    with pytest.raises(ValueError, match="one image and not a stack"):
        gpuseg.segment_batch(make(PHOTO))


def test_a_stream_computes_a_stack_as_it_goes():
    endless = dask.zeros((10**9, 8, 9), np.uint8, chunks=(10**5, 8, 9))
    assert next(gpuseg.segment_stream(endless)).shape == (8, 9)


MARKED = {
    "a masked Dask array": lambda values, gap: dask.from_array(np.ma.masked_array(values, gap), asarray=False),
    "NaN": lambda values, gap: xarray.DataArray(np.where(gap, np.nan, values)),
    "_FillValue": lambda values, gap: xarray.DataArray(np.where(gap, -1, values), attrs={"_FillValue": -1}),
    "nodata": lambda values, gap: xarray.DataArray(np.where(gap, 0, values), attrs={"nodata": 0}).chunk(),
}


@pytest.mark.parametrize("mark", MARKED)
def test_missing_data_is_masked(mark):
    values, gaps = BANDS[:2].astype(np.int16), np.stack([HOLE, HOLE[::-1]])
    stack, expected = MARKED[mark](values, gaps), gpuseg.segment_batch(values, mask=~gaps)
    assert np.array_equal(gpuseg.segment_batch(stack), expected)
    assert np.array_equal(gpuseg.segment(stack[1]), expected[1])
    assert np.array_equal(open_image(stack[0]).read().mask, ~HOLE)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_scene_from_rioxarray_gives_the_labels_of_its_file_in_its_place(tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    bands = np.where(HOLE, 0, BANDS.astype(np.uint16))
    bands[0, 30, 30] = 0  # dark in one band
    with rioxarray.open_rasterio(path := save(tmp_path / "a.tif", bands, nodata=0)) as scene:
        labels = gpuseg.segment(scene, channel_axis=0, colorspace="bands")
        assert np.array_equal(labels, gpuseg.segment(read(path))) and np.array_equal(labels == 0, HOLE)
        assert (labels.dims, labels.rio.crs, labels.rio.transform()) == (
            ("y", "x"),
            scene.rio.crs,
            scene.rio.transform(),
        )
        assert (
            open_image(scene, channel_axis=0, colorspace="bands").georeference.transform
            == read(path).georeference.transform
        )


def test_coordinates_follow_the_channel_axis_where_all_lengths_are_equal():
    names = ("time", "band", "y", "x")
    cube = xarray.DataArray(BANDS[:3, :9, :3].reshape(3, 3, 3, 3), {name: [5, 6, 7] for name in names}, names)
    assert gpuseg.segment_batch(cube, channel_axis=1).dims == ("time", "y", "x")
    assert gpuseg.segment_batch(cube).dims == ("time", "band", "y")
    assert [labels.time for labels in gpuseg.segment_stream(cube, channel_axis=1)] == [5, 6, 7]
    cut = gpuseg.hierarchy(gpuseg.Raster(cube[0], channel_axis=0)).cut(n_segments=2)
    assert (cut.dims, cut.x.values.tolist()) == (("y", "x"), [5, 6, 7])
    assert np.array_equal(cut, gpuseg.segment(cube.values[0], channel_axis=0, n_segments=2))
