"""What is written to a label file comes back from it, in gpuseg and in the format's usual reader."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

import gpuseg
from gpuseg.image.placement import Georeference, Spacing
from gpuseg.io import label_blocks, label_tiffs
from gpuseg.io.labels import read_placement

MAP = Georeference(rasterio.CRS.from_epsg(32633).to_wkt(version="WKT2_2019"), (10, 0, 500_000, 0, -10, 5_000_000))


class OnDisk:
    """Labels that give only windows, as a tiled image's do."""

    def __init__(self, labels, scratch):
        self.shape, self.reader, self.scratch = labels.shape, labels, scratch

    def spread(self, stage, run, windows, nbytes):
        return map(run, windows)


USUAL_READERS = {
    "tif": tifffile.imread,
    "npy": np.load,
    "png": lambda path: np.array(Image.open(path)),
    "zarr": lambda path: zarr.open(path, mode="r")["0"][...],
}


@pytest.mark.parametrize("format", USUAL_READERS)
@settings(max_examples=40)
@given(
    sides=st.tuples(st.integers(2, 90), st.integers(2, 90)),
    axes=st.sampled_from(["", "", "Z", "T", "TZ"]),
    is_tiled=st.booleans(),
    calibration=st.sampled_from([None, "map", "µm", "nm", "m", "no unit"]),
)
def test_labels_axes_place_and_pixel_size_come_back(format, sides, axes, is_tiled, calibration):
    time = "T" in axes
    assume(not (is_tiled and time) and not (format == "png" and axes))
    labels = np.random.default_rng(0).integers(0, 60_000, (3, 5)[: len(axes)] + sides, np.int32)
    place = MAP if calibration == "map" else ()
    unit = None if calibration == "no unit" else calibration
    spacing = None if calibration in (None, "map") else Spacing((2, 0.25, 0.5)[-2 - ("Z" in axes) :], unit)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(label_tiffs, "TILE", 16),
        mock.patch.object(label_blocks, "SMALLEST_OVERVIEW", 16),
        mock.patch.dict(label_blocks.BLOCK, {2: 64, 3: 32}),
    ):
        path = Path(folder, f"labels.{format}")
        gpuseg.io.write_labels(path, OnDisk(labels, Path(folder)) if is_tiled else labels, place, spacing, time=time)
        np.testing.assert_array_equal(gpuseg.io.read_labels(path), labels)
        np.testing.assert_array_equal(USUAL_READERS[format](path), labels)
        if format in ("tif", "zarr"):
            assert gpuseg.io.open_image(path).frames == (3 if time else 1)
            found_place, found_spacing = read_placement(path)
            assert (found_place.transform, bool(found_place.crs)) == (place.transform if place else None, bool(place))
            assert not spacing or (found_spacing, found_spacing.unit) == (spacing, unit)
        if format == "tif" and place:
            with rasterio.open(path) as file:
                assert (tuple(file.transform)[:6], file.crs.to_epsg(), file.nodata) == (MAP.transform, 32633, 0)


def test_a_slides_tiled_labels_of_release_0_2_open():
    """Users have files like this one: never write it anew."""
    path = Path(__file__).parents[1] / "fixtures" / "tiled_with_pixel_size.tif"
    assert gpuseg.io.read_labels(path).tolist() == [[1] * 100 + [2] * 200] * 270
    assert (read_placement(path)[1], read_placement(path)[1].unit) == ((0.5, 0.5), "µm")
