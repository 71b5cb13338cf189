"""Public suites of image files, against a second decoder."""

import io
import re

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from gpuseg.io import IMAGE_SUFFIXES, read


def test_pngsuite_matches_pillow(data):
    paths = sorted((data / "formats/pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        raster, image = read(path), Image.open(path)
        high_bytes = np.atleast_3d(raster.pixels >> 8 * (raster.dtype.itemsize - 1))
        expected = np.atleast_3d(np.asarray(image) >> 8 if image.mode == "I;16" else image.convert("RGBA"))
        assert (high_bytes == expected[..., :3]).all(), path
        if image.mode in ("RGBA", "LA", "P") and raster.dtype == np.uint8:
            assert np.all((expected[..., 3] > 0) == (True if raster.mask is None else raster.mask)), path


def test_every_coding_of_a_jpeg_gives_one_picture(data):
    paths = sorted((data / "formats/jpegsuite").glob("*/32x32x*.jpg"))
    assert len(paths) > 70
    for path in paths:
        if "dnl" in path.name:
            with pytest.raises(ValueError, match="DNL"):
                read(path)
        elif (baseline := path.parents[1] / "baseline" / path.name.replace("x12_", "x8_")).exists():
            pixels = read(path).pixels
            expected = np.asarray(Image.open(baseline).convert("RGB")) / 255
            assert np.abs(np.atleast_3d(pixels) / np.iinfo(pixels.dtype).max - expected).max() < 0.02, path


def test_exif_orientations_match_pillow(data):
    for orientation in (0, 5, 6):
        path = data / f"formats/exif-orientation/Landscape_{orientation}.jpg"
        assert np.array_equal(read(path), ImageOps.exif_transpose(Image.open(path)))


def test_libtiffs_images_match_pillow(data):
    compared = 0
    for path in sorted((data / "formats/libtiff").iterdir()):
        if "logluv" in path.name:
            with pytest.raises(ValueError, match="LOGLUV"):
                read(path)
        elif path.suffix in IMAGE_SUFFIXES:
            raster = read(path)
            if raster.dtype == np.uint8 and not re.search("2c|ifd|webp", path.name):  # Pillow's reach
                expected = np.asarray(Image.open(path).convert("L" if raster.colorspace == "gray" else "RGB"))
                differing = np.abs(raster.pixels.astype(np.int16) - expected) > 1
                assert not differing[... if raster.mask is None else raster.mask].any(), path
                compared += 1
    assert compared >= 18


@pytest.mark.parametrize("name", ["minisblack-1c-16b.tiff", "rgb-3c-16b.tiff", "rgb-3c-16b.ppm"])
def test_16_bit_files_match_their_8_bit_twins(data, name):
    deep = read(data / "formats/libtiff" / name).pixels
    twin = np.asarray(Image.open(data / "formats/libtiff" / name.replace("16b", "8b")))
    assert deep.dtype == np.uint16
    assert np.abs(deep / 257 - twin).max() <= 1


@pytest.mark.parametrize("name", ["AdobeCompat-v2", "DisplayP3-v4", "ProPhoto-v4", "CGATS001Compat-v2-micro"])
def test_profiles_match_pillows_conversion(data, tmp_path, name):
    profile = (data / f"formats/icc/{name}.icc").read_bytes()
    mode = "CMYK" if "CGATS" in name else "RGB"
    image = Image.frombytes(mode, (16, 16), np.random.default_rng(2).bytes(256 * len(mode)))
    image.save(tmp_path / "a.jpg", icc_profile=profile)
    stored, srgb = Image.open(tmp_path / "a.jpg"), ImageCms.createProfile("sRGB")
    expected = np.asarray(ImageCms.profileToProfile(stored, io.BytesIO(profile), srgb, outputMode="RGB"))
    assert np.abs(expected.astype(int) - stored.convert("RGB")).max() > 10
    assert np.abs(expected.astype(int) - read(tmp_path / "a.jpg").pixels).max() <= 2


# The counts of valid pixels are those of GDAL's dataset mask.
@pytest.mark.parametrize(
    ("name", "shape", "colorspace", "valid"),
    [
        ("RGBA.uint16.tif", (411, 634, 3), "bands", 127316),
        ("all-nodata.tif", (2475, 71, 4), "bands", 0),
        ("float_nan.tif", (2, 3), "gray", 5),
        ("float_raster_with_nodata.tif", (12, 13), "gray", 98),
        ("goes.tif", (542, 542, 3), "rgb", 230052),
        ("rgb1.tif", (400, 400, 3), "rgb", 109296),
        ("rgb1_fake_nir_epsg3857.tif", (681, 676), "gray", 299434),
    ],
)
def test_satellite_scenes(data, name, shape, colorspace, valid):
    raster = read(data / "satellite" / name)
    assert (raster.shape, raster.colorspace, raster.mask.sum()) == (shape, colorspace, valid)
    assert raster.georeference
