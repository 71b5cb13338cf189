"""Geospatial files, against what GDAL itself reads."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

import gpuseg
from gpuseg.io import open_image, read, read_labels, write_labels
from gpuseg.io.labels import read_placement
from tests import cases
from tests.io.test_placement import RPCS

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning:(tests|rasterio)")

TRANSFORM = rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)
BANDS = np.random.default_rng(3).integers(20, 200, (4, 40, 48), np.uint8)
HOLE = np.zeros((40, 48), bool)
HOLE[:16, :16] = True


def save(path, bands, mask=None, driver="GTiff", **options):
    options = {"crs": "EPSG:32633", "transform": TRANSFORM} | options
    with rasterio.open(path, "w", driver, *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **options) as out:
        out.write(bands)
        if mask is not None:
            out.write_mask(mask)
    return path


def assert_reads_as_gdal_does(path, bands=None):
    raster = read(path)
    with rasterio.open(path) as dataset:
        valid = dataset.dataset_mask() > 0
        np.testing.assert_array_equal(np.atleast_3d(raster.pixels), np.moveaxis(dataset.read()[:bands], 0, -1))
        assert np.array_equal(np.ones_like(valid) if raster.mask is None else raster.mask, valid)
        assert raster.georeference.affine() == dataset.transform
        assert raster.georeference.profile()["crs"] == (dataset.crs or CRS())
    return raster


CODECS = ["none", "lzw", "deflate", "zstd", "lzma", "packbits", "lerc", "lerc_zstd", "jpeg", "webp"]


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_interleaving_and_mark_of_missing_data(tmp_path, codec):
    marks = ["none", "nodata", "nan", "alpha", "internal", "sidecar"]
    for interleave, mark in itertools.product(["pixel", "band"], marks):
        if (codec == "webp" and interleave == "band") or (codec in ("jpeg", "webp") and mark == "nan"):
            continue
        bands, options = BANDS[:3], {"photometric": "minisblack", "tiled": interleave == "band"}
        if mark == "nodata":
            bands, options["nodata"] = np.where(HOLE, 0, bands), 0
        elif mark == "nan":
            bands, options["nodata"] = np.where(HOLE, np.nan, bands.astype(np.float32)), np.nan
        elif mark == "alpha":
            bands = np.concatenate([bands, [255 * ~HOLE]]).astype(np.uint8)
            options |= {"photometric": "rgb", "alpha": "yes"}
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=mark == "internal"):
            mask = ~HOLE if mark in ("internal", "sidecar") else None
            path = save(
                tmp_path / f"{interleave}-{mark}.tif", bands, mask, compress=codec, interleave=interleave, **options
            )
        raster = assert_reads_as_gdal_does(path, 3)
        if mark != "none" and codec not in ("jpeg", "webp"):
            assert np.array_equal(raster.mask, ~HOLE)


@pytest.mark.parametrize(
    ("name", "driver"),
    [
        ("a.jp2", "JP2OpenJPEG"),
        ("a.img", "HFA"),
        ("a.vrt", "VRT"),
        ("a#b!c.tif" if os.name == "nt" else "a#b?c!.tif", "COG"),
    ],
)
def test_gdals_other_formats(tmp_path, name, driver):
    source = save(tmp_path / "source.tif", np.where(HOLE, -9999, BANDS.astype(np.int16)), nodata=-9999)
    rasterio.shutil.copy(
        source, tmp_path / name, driver, **({"reversible": "yes", "quality": 100} if "JP2" in driver else {})
    )
    assert np.array_equal(assert_reads_as_gdal_does(tmp_path / name).mask, ~HOLE)


@pytest.mark.parametrize(
    ("name", "world"), [("a.tif", "a.tfw"), ("a.png", "a.pgw"), ("a.JPG", "a.JGW"), ("a.png", "a.wld")]
)
def test_a_world_file_places_a_picture(tmp_path, name, world):
    Image.fromarray(np.moveaxis(BANDS[:3], 0, -1)).save(tmp_path / name)
    (tmp_path / world).write_text("10\n0\n0\n-10\n500005\n4999995\n")
    raster = assert_reads_as_gdal_does(tmp_path / name)
    assert (raster.georeference.affine(), raster.colorspace) == (TRANSFORM, "rgb")
    assert list(map(Path, open_image(tmp_path / name).files)) == [tmp_path / name, tmp_path / world]
    write_labels(tmp_path / "labels.tif", BANDS[0], raster.georeference)
    assert read_placement(tmp_path / "labels.tif")[0] == raster.georeference


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_statistics_beside_a_photo_change_nothing(tmp_path, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(BANDS[0]).save(tmp_path / name, exif=exif)
    alone = read(tmp_path / name)
    (tmp_path / f"{name}.aux.xml").write_text('<PAMDataset><PAMRasterBand band="1"/></PAMDataset>')
    assert np.array_equal(read(tmp_path / name), alone)


PLACES = {
    "equal earth": {"crs": "+proj=eqearth +lon_0=11 +datum=WGS84"},
    "equal earth by its code": {"crs": "EPSG:8857"},
    "heights": {"crs": "EPSG:32633+5773"},
    "turned": {"transform": rasterio.Affine(9, 3, 5e5, 3, -9, 5e6)},
    "control points": {
        "transform": None,
        "gcps": [GroundControlPoint(row, column, 9 + column, 50 - row, 0) for row, column in [(0, 0), (0, 9), (9, 0)]],
    },
    "raw scene": {"crs": None, "transform": None, "rpcs": dict(RPCS)},
}


def place_of(path):
    with rasterio.open(path) as dataset:
        points, crs = dataset.gcps
        points = [(point.row, point.col, point.x, point.y) for point in points]
        return dataset.crs, dataset.transform, points, crs, dataset.rpcs and dataset.rpcs.to_dict()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("labels", [BANDS[0], BANDS])
def test_labels_lie_on_the_scene(tmp_path, place, labels):
    source, target = save(tmp_path / "a.tif", BANDS[:1], **PLACES[place]), tmp_path / "labels.tif"
    write_labels(target, labels, read(source).georeference)
    assert place_of(target) == place_of(source)
    assert np.array_equal(read_labels(target), labels)
    with tifffile.TiffFile(target) as tiff:
        assert tiff.pages.first.is_tiled == (labels.ndim == 2)
        assert (tiff.pages.first.software, tiff.pages.first.nodata) == ("gpuseg labels, format version 1", 0)


def test_a_crs_that_no_geotiff_holds_is_kept_with_a_warning(tmp_path):
    place = read(save(tmp_path / "a.tif", BANDS[:1], crs="+proj=healpix +datum=WGS84")).georeference
    with pytest.warns(UserWarning, match="GPUSEG_CRS"):
        write_labels(tmp_path / "labels.tif", BANDS[0], place)
    assert read_placement(tmp_path / "labels.tif")[0] == place


def test_band_names_palettes_and_overviews(tmp_path):
    path = save(tmp_path / "a.tif", BANDS.astype(np.uint16))
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = "blue", "green", "red", "nir"
        dataset.build_overviews([2])
    with rasterio.open(path, overview_level=0) as dataset:
        half = read(path, level=1)
        assert np.array_equal(half, np.moveaxis(dataset.read(), 0, -1))
        assert (half.georeference.affine(), half.band_names) == (dataset.transform, ("blue", "green", "red", "nir"))
    with pytest.raises(ValueError, match="no level=2; choose from 0 to 1"):
        read(path, level=2)
    with rasterio.open(save(path, HOLE[None].astype(np.uint8), nodata=0), "r+") as dataset:
        dataset.write_colormap(1, {0: (9, 9, 9), 1: (200, 30, 10)})
    classes = read(path)
    assert np.array_equal(classes.mask, HOLE) and classes.pixels[0, 0].tolist() == [200, 30, 10]
    assert np.array_equal(read_labels(path), HOLE)


@pytest.mark.parametrize("driver", ["GTiff", "COG", "JP2OpenJPEG"])
def test_a_scene_that_is_cut_short_is_refused_or_whole(tmp_path, driver):
    rasterio.shutil.copy(save(tmp_path / "source.tif", BANDS[:2]), path := tmp_path / "a", driver)
    data, whole = path.read_bytes(), read(path)
    for length in np.linspace(1, len(data) - 1, 12).astype(int):
        path.write_bytes(data[:length])
        try:
            assert np.array_equal(raster := read(path), whole) and raster.georeference == whole.georeference
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf_8(tmp_path):
    path = save(tmp_path / "a.tif", BANDS[:1]).rename(tmp_path / "caf\udce9.tif")
    assert read(path).georeference.affine() == TRANSFORM


@pytest.mark.parametrize("scale", [1 / 255, 1, 40, -3])
@pytest.mark.parametrize("placed", [False, True])
def test_floats_that_are_tagged_rgb_segment_at_any_scale(tmp_path, scale, placed):
    picture = np.where(HOLE[..., None], [250, 90, 40], 30).astype(np.float32) * np.float32(scale)
    tifffile.imwrite(path := tmp_path / "a.tif", picture, photometric="rgb")
    raster = read(save(path, np.moveaxis(picture, -1, 0), photometric="rgb") if placed else path)
    assert np.array_equal(raster, picture)
    assert np.array_equal(gpuseg.segment(raster, n_segments=2), 2 - HOLE)


def test_an_8_bit_photo_saved_as_floats_gives_the_same_labels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", (photo := cases.photo(40, 48)).astype(np.float32), photometric="rgb")
    assert np.array_equal(gpuseg.segment(read(tmp_path / "a.tif"), n_segments=20), gpuseg.segment(photo, n_segments=20))


def band_files(folder, sizes, **options):
    """A plane that slopes to the east and the south, in pixels of each size."""
    paths = []
    for number, size in enumerate(sizes):
        down, across = (np.indices((1, 360 // size, 480 // size))[1:] + 0.5) * size
        transform = rasterio.Affine(size, 0, 5e5, 0, -size, 5e6)
        path = folder / f"T33UUP_2024_B{number:02}.tif"
        paths.append(save(path, (100 + 2 * down + across).astype(np.uint16), transform=transform, **options))
    return paths


def test_band_files_are_enlarged_smoothly_onto_the_finest_grid(tmp_path):
    paths = band_files(tmp_path, [60, 10, 20])
    scene, fine = read(paths), read(paths[1])
    assert (scene.shape, scene.dtype, scene.colorspace) == ((36, 48, 3), np.uint16, "bands")
    assert (scene.georeference, scene.band_names) == (fine.georeference, ("B00", "B01", "B02"))
    assert np.array_equal(scene.pixels[3:-3, 3:-3], np.dstack([fine.pixels[3:-3, 3:-3]] * 3))
    assert np.array_equal(open_image(paths).read(np.s_[7:20, 31:]), scene.pixels[7:20, 31:])


def test_a_gap_in_a_coarse_band_is_masked_and_does_not_bleed(tmp_path):
    coarse = np.full((1, 18, 24), 500, np.int16)
    coarse[0, 4, 5] = -9999
    paths = band_files(tmp_path, [10, 20])
    save(paths[1], coarse, nodata=-9999, transform=rasterio.Affine(20, 0, 5e5, 0, -20, 5e6))
    scene = read(paths)
    assert np.array_equal(scene.mask, np.kron(coarse[0] > 0, np.ones((2, 2), bool)))
    assert np.all(scene.pixels[scene.mask, 1] == 500)


def test_landsats_panchromatic_grid_is_the_same_ground(tmp_path):
    coarse = save(tmp_path / "B4.tif", BANDS[:1, :20, :24], transform=rasterio.Affine(30, 0, -15, 0, -30, 15))
    fine = save(tmp_path / "B8.tif", BANDS[:1, :39, :47], transform=rasterio.Affine(15, 0, -7.5, 0, -15, 7.5))
    assert np.array_equal(read([coarse, fine]).pixels[::2, ::2, 0], BANDS[0, :20, :24])


@pytest.mark.parametrize(
    "other",
    [
        {"transform": rasterio.Affine(10, 0, 5e5 + 10, 0, -10, 5e6)},
        {"crs": "EPSG:32634"},
        {"crs": None, "transform": None},
    ],
)
def test_files_of_other_ground_are_refused(tmp_path, other):
    first, second = save(tmp_path / "a.tif", BANDS[:1]), save(tmp_path / "b.tif", BANDS[:1], **other)
    with pytest.raises(ValueError, match="same ground"):
        read([first, second])
    if other.get("transform"):
        with pytest.raises(ValueError, match=r"b\.tif: as the mask it lies elsewhere"):
            read(first, mask=second)


def test_a_photo_needs_none_of_the_other_libraries(tmp_path):
    Image.fromarray(BANDS[0]).save(tmp_path / "a.jpg")
    code = "import sys, gpuseg; gpuseg.io.read(sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "a.jpg"], capture_output=True, text=True, check=True)
    assert not {"rasterio", "tifffile", "zarr", "scipy", "dask", "xarray"} & set(done.stdout.split())
