"""A window of an opened image is that part of the whole."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio.shutil
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gpuseg import Raster
from gpuseg.io import grid, open_image, read, write_labels
from tests.io.test_geo import save
from tests.io.test_microscopy import MOVIE, ome_zarr

RNG = np.random.default_rng(5)
RGB = RNG.integers(0, 256, (37, 50, 3), np.uint8)
VOLUME = RNG.integers(0, 4096, (6, 37, 50), np.uint16)
LEFT = np.indices(RGB.shape[:2])[1] < 20
RGBA = np.dstack([RGB, 255 * ~LEFT]).astype(np.uint8)
# One band has no data on the left, and another none at all. Only the far corner is beyond white.
GAPS = np.stack([np.where(LEFT, np.nan, VOLUME[0]), VOLUME[1], np.full(LEFT.shape, np.nan)]).astype(np.float32)
GLARE = np.float32(RGB / 255)
GLARE[-1, -1] = 9


def written(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def appended(path):
    for page in VOLUME:
        tifffile.imwrite(path, page, append=True)


def npy(array):
    def write(path):
        with open(path, "wb") as file:
            np.save(file, array)

    return write


WRITERS = {
    "raw": written(RGB),
    "strips": written(RGB, compression="lzw", rowsperstrip=5, predictor=True),
    "tiles": written(RGBA, compression="zlib", tile=(16, 32), photometric="rgb"),
    "jpeg tiles": written(RGB, compression="jpeg", tile=(16, 16)),
    "planes": written(VOLUME, planarconfig="separate", photometric="minisblack", tile=(16, 16), byteorder=">"),
    "bits": written(RGB[..., 0] > 99, rowsperstrip=4),
    "stack": written(VOLUME, imagej=True, metadata={"axes": "ZYX"}),
    "appended": appended,
    "cubes": written(VOLUME, volumetric=True, tile=(4, 16, 16), compression="zlib", photometric="minisblack"),
    "channels": written(MOVIE[0], ome=True, compression="zlib", metadata={"axes": "ZCYX"}),
    "glare": written(GLARE, photometric="rgb"),
    **{f"turned {n}": written(RGBA, photometric="rgb", extratags=[(274, "H", 1, n, True)]) for n in range(2, 9)},
    "geotiff": lambda path: save(path, GAPS, tiled=True, blockxsize=16, blockysize=16),
    "geotiff with a mask": lambda path: save(path, VOLUME, ~LEFT),
    "jpeg 2000": lambda path: Image.fromarray(RGBA).save(path, "JPEG2000", tile_size=(32, 32)),
    "vrt": lambda path: rasterio.shutil.copy(save(f"{path}.tif", GAPS), path, "VRT"),
    "png": lambda path: Image.fromarray(RGBA).save(path, "PNG"),
    "npy": npy(np.moveaxis(GAPS, 0, -1)),
    "fortran": npy(np.asfortranarray(RGB)),
    "ome-zarr": lambda path: ome_zarr(path, [VOLUME], "zyx"),
}


def windows(shape):
    def along(length):
        ends = st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True)
        return ends.map(lambda pair: slice(*sorted(pair)))

    return st.tuples(*map(along, shape))


def mask_of(raster, shape):
    return np.ones(shape, bool) if raster.mask is None else raster.mask


@pytest.mark.parametrize("kind", WRITERS)
def test_a_window_is_that_part_of_the_whole(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(grid, "_PIECE_SAMPLES", 2000)
    WRITERS[kind](path := tmp_path / "image")
    whole, source = read(path), pickle.loads(pickle.dumps(open_image(path)))
    assert (source.nbytes, source.dtype, source.colorspace) == (whole.pixels.nbytes, whole.dtype, whole.colorspace)

    @settings(max_examples=8)
    @given(windows(source.shape))
    def check(window):
        part, expected = open_image(path).read(window), mask_of(whole, source.shape)[window]
        np.testing.assert_array_equal(part.pixels, whole.pixels[window], strict=True)
        assert np.array_equal(mask_of(part, expected.shape), expected) and part.colorspace == whole.colorspace
        if whole.georeference:
            corner = part.georeference.transform[2::3]
            assert corner == (5e5 + 10 * window[1].start, 5e6 - 10 * window[0].start)

    check()


@pytest.mark.parametrize("kind", ["strips", "jpeg tiles", "planes", "appended", "cubes"])
def test_tiffs_are_decoded_as_tifffile_does(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "a.tif")
    expected = VOLUME if kind == "appended" else tifffile.imread(path)
    assert np.array_equal(read(path), np.moveaxis(expected, 0, -1) if kind == "planes" else expected)


@pytest.mark.parametrize("kind", ["tiles", "geotiff", "jpeg 2000"])
def test_threads_share_a_source(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "image")
    source = open_image(path)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: source.read(np.s_[row : row + 1, :]).pixels, range(37)))
    np.testing.assert_array_equal(np.concatenate(rows), read(path).pixels)


def test_the_limit_on_pixels_applies_to_the_window(tmp_path):
    options = {"tiled": True, "sparse_ok": True, "nodata": 0, "transform": rasterio.Affine.scale(2)}
    with rasterio.open(path := tmp_path / "a.tif", "w", "GTiff", 100_000, 90_000, 2, dtype="uint16", **options) as out:
        out.write(VOLUME[:2] + 1, window=((80_000, 80_037), (0, 50)))
    source = open_image(path)
    assert (source.shape, source.bands, source.chunks) == ((90_000, 100_000), 2, (256, 256))
    assert source.read(np.s_[79_990:80_100, :60]).mask.sum() == 37 * 50
    with pytest.raises(ValueError, match="9,000,000,000 pixels"):
        source.read()
    for window in np.s_[::2, :5], np.s_[5:5, :5], np.s_[:5, :5, :1]:
        with pytest.raises(ValueError, match="window"):
            source.read(window)


def test_of_a_lazy_array_only_the_window_is_computed():
    dask = pytest.importorskip("dask.array")
    image = dask.ones((10**5, 10**5, 2), np.uint16, chunks=(5000, 500, 2))
    source = open_image(Raster(image, mask=image[..., 0] < 1, colorspace="bands", spacing=(2, 1), unit="nm"))
    part = pickle.loads(pickle.dumps(source)).read(np.s_[-4:, :6])
    assert (part.shape, part.mask.any(), part.spacing, part.unit) == ((4, 6, 2), False, (2, 1), "nm")


def test_layers_may_be_files(tmp_path):
    Image.fromarray(RGBA).save(image := tmp_path / "a.png")
    top = np.indices(LEFT.shape)[0] < 16
    for name, mode in ("a.bmp", "1"), ("b.png", "RGB"), ("c.jpg", "L"), ("d.gif", "P"):
        Image.fromarray(top).convert(mode).save(tmp_path / name)
        assert np.array_equal(read(image, mask=tmp_path / name).mask, top & ~LEFT)
    write_labels(tmp_path / "leaves.tif", VOLUME[0])
    assert np.array_equal(
        open_image(image, leaves=tmp_path / "leaves.tif").read(np.s_[3:, :9]).leaves, VOLUME[0, 3:, :9]
    )
    Image.fromarray(top[1:]).save(tmp_path / "short.png")
    with pytest.raises(ValueError, match=r"short\.png: the mask must have .*\(37, 50\), not \(36, 50\)"):
        read(image, mask=tmp_path / "short.png")


def test_a_boundary_map_from_a_file_is_the_array_that_was_saved(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    Image.fromarray(RGB[..., 0]).save(tmp_path / "edges.png")
    assert np.array_equal(read(tmp_path / "a.png", edges=tmp_path / "edges.png").edges, RGB[..., 0])


def test_a_mask_serves_every_time_point_or_has_one_for_each(tmp_path):
    tifffile.imwrite(movie := tmp_path / "a.tif", MOVIE[:, 0, 0], imagej=True, metadata={"axes": "TYX"})
    masks = MOVIE[:, 1, 0] > 99
    for stored, time, expected in (masks[0], False, masks[0]), (masks, True, masks[2]), (masks, False, masks[2]):
        write_labels(tmp_path / "mask.tif", stored, time=time)
        assert np.array_equal(read(movie, frame=2, mask=tmp_path / "mask.tif").mask, expected)
