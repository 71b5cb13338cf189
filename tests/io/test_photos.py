"""JPEG, PNG, WebP, BMP, PNM and .npy files."""

import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import psutil
import pytest
from PIL import Image, ImageCms, ImageOps

from gpuseg.image.validation import describe
from gpuseg.io import read

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (12, 17, 3), np.uint8)
DEEP = RNG.integers(0, 65536, (12, 17, 4), np.uint16)


def saved(path, image, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_header(width, height):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(100))) + chunk(b"IEND", b"")


def linear_profile():
    """sRGB's primaries with no gamma, so the true colours follow from the sRGB formula alone."""
    primaries = [0.64, 0.33, 1.0, 0.30, 0.60, 1.0, 0.15, 0.06, 1.0]
    return imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.3290, 1.0], primaries=primaries, gamma=1.0)


def srgb_encoded(linear):
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("format", ["PNG", "BMP", "WEBP", "PPM", "TIFF"])
def test_the_contents_decide_the_format(tmp_path, format):
    raster = read(saved(tmp_path / "misnamed.JPG", RGB, format=format, lossless=True))
    assert np.array_equal(raster, RGB)
    assert (raster.colorspace, raster.mask) == ("rgb", None)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path / f"turned.{suffix}", RGB, exif=exif)
    stored = Image.open(saved(tmp_path / f"plain.{suffix}", RGB)).convert("RGB")
    stored.getexif()[0x0112] = orientation
    assert np.array_equal(read(path), ImageOps.exif_transpose(stored))


def test_orientation_after_a_pngs_pixels_turns_the_mask_too(tmp_path):
    alpha = np.arange(12 * 17).reshape(12, 17) % 5
    data = imagecodecs.png_encode(np.dstack([RGB, alpha.astype(np.uint8)]))
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "a.png").write_bytes(data[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + data[-12:])
    raster = read(tmp_path / "a.png")
    assert np.array_equal(raster, np.rot90(RGB, -1))
    assert np.array_equal(raster.mask, np.rot90(alpha > 0, -1))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_unreadable_exif_leaves_the_picture_as_stored(tmp_path, suffix):
    raster = read(saved(tmp_path / f"a.{suffix}", RGB, exif=b"Exif\0\0not a TIFF header"))
    assert np.array_equal(raster, read(saved(tmp_path / f"b.{suffix}", RGB)))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_its_bits(tmp_path, channels):
    samples = DEEP[..., :channels].copy()
    samples[3, 4] = 0
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(samples.squeeze()))
    raster = read(tmp_path / "a.png")
    assert raster.dtype == np.uint16
    assert np.array_equal(raster, samples[..., :3] if channels > 2 else samples[..., 0])
    assert raster.mask is None if channels % 2 else np.array_equal(raster.mask, samples[..., -1] > 0)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
@pytest.mark.parametrize("mode", ["P", "1"])
def test_palettes_and_bitmaps_give_their_colours(tmp_path, suffix, mode):
    image = Image.fromarray(RGB).convert(mode)
    expected = image.convert("RGB" if mode == "P" else "L")
    assert np.array_equal(read(saved(tmp_path / f"a.{suffix}", image)), expected)


def test_a_transparent_palette_entry_is_masked(tmp_path):
    image = Image.fromarray(RGB).quantize(4)
    assert np.array_equal(read(saved(tmp_path / "a.png", image, transparency=2)).mask, np.asarray(image) != 2)


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_without_a_profile(tmp_path, suffix):
    raster = read(saved(tmp_path / f"a.{suffix}", Image.new("CMYK", (8, 8), (255, 0, 51, 103))))
    assert raster.pixels[0, 0].tolist() == pytest.approx([0, 152, 122], abs=1)
    assert raster.mask is None


@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "avif"])
def test_a_profile_is_applied(tmp_path, suffix):
    raster = read(saved(tmp_path / f"a.{suffix}", RGB, icc_profile=linear_profile(), lossless=True))
    stored = np.asarray(Image.open(tmp_path / f"a.{suffix}"))
    assert np.abs(raster.pixels - 255 * srgb_encoded(stored / 255)).max() < 1.5


def test_a_profile_is_applied_in_16_bits(tmp_path):
    data = imagecodecs.png_encode(DEEP[..., :3].copy())
    profile = chunk(b"iCCP", b"linear\0\0" + zlib.compress(linear_profile()))
    (tmp_path / "a.png").write_bytes(data[:33] + profile + data[33:])
    raster = read(tmp_path / "a.png")
    assert np.abs(raster.pixels / 65535 - srgb_encoded(DEEP[..., :3] / 65535)).max() < 0.002
    assert (raster.pixels % 257).any()


def test_a_grey_profile_is_applied(tmp_path):
    profile = imagecodecs.cms_profile("gray", gamma=1.0)
    raster = read(saved(tmp_path / "a.png", RGB[..., 0], icc_profile=profile))
    assert np.abs(raster.pixels - 255 * srgb_encoded(RGB[..., 0] / 255)).max() < 1.5


def test_profiles_that_change_nothing(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(read(saved(tmp_path / "a.png", RGB, icc_profile=srgb)), RGB)
    grey = RGB[..., 0]
    assert np.array_equal(read(saved(tmp_path / "b.png", grey, icc_profile=linear_profile())), grey)


def test_a_damaged_profile_is_named(tmp_path):
    with pytest.raises(ValueError, match="ICC profile"):
        read(saved(tmp_path / "a.png", RGB, icc_profile=linear_profile()[:150]))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}, {"subsampling": 0}])
def test_a_jpeg_is_read_as_pillow_does_whatever_follows_it(tmp_path, options):
    expected = np.asarray(Image.open(path := saved(tmp_path / "a.jpg", RGB, **options)))
    path.write_bytes(path.read_bytes() + b"a phone's video clip \xff\xda")
    assert np.array_equal(read(path), expected)


def test_12_bit_jpeg(tmp_path):
    ramp = np.linspace(0, 4095, 32 * 32).astype(np.uint16).reshape(32, 32)
    data = imagecodecs.jpeg8_encode(ramp, level=100, bitspersample=12)
    (tmp_path / "a.jpg").write_bytes(data)
    assert np.abs(read(tmp_path / "a.jpg").pixels / 65535 - ramp / 4095).max() < 0.001
    (tmp_path / "a.jpg").write_bytes(data[:-50])
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path / "a.jpg")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "WEBP", "PPM", "GIF", "NPY"])
def test_a_file_cut_anywhere_is_refused_or_whole(tmp_path, format):
    buffer, path = io.BytesIO(), tmp_path / "cut"
    np.save(buffer, RGB) if format == "NPY" else saved(buffer, RGB, format=format)
    path.write_bytes(data := buffer.getvalue())
    whole = read(path).pixels
    for length in range(0, len(data), 7):
        path.write_bytes(data[:length])
        try:
            assert np.array_equal(read(path), whole)
            assert length > len(data) - 20
        except ValueError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)


@pytest.mark.parametrize(("contents", "cause"), [(b"", "is empty"), (b"<html>404</html>", "is not a JPEG")])
def test_what_is_no_image_is_named(tmp_path, contents, cause):
    (tmp_path / "a.jpg").write_bytes(contents)
    with pytest.raises(ValueError, match=rf"a\.jpg: .*{cause}"):
        read(tmp_path / "a.jpg")


@pytest.mark.parametrize("suffix", ["png", "webp", "gif", "avif"])
def test_an_animation_is_refused(tmp_path, suffix):
    path = saved(tmp_path / f"a.{suffix}", RGB, save_all=True, append_images=[Image.fromarray(255 - RGB)])
    with pytest.raises(ValueError, match="animation"):
        read(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif"])
def test_pillows_own_pixel_limit_does_not_apply(tmp_path, monkeypatch, suffix):
    path = saved(tmp_path / f"a.{suffix}", RGB)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read(path).shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 10


def test_limits_are_read_from_the_header(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(png_header(100_000, 100_000))
    with pytest.raises(ValueError, match=r"a\.png: the image has 10,000,000,000 pixels"):
        read(tmp_path / "a.png")
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (20_000, 20_000))
    with pytest.raises(ValueError, match="400,000,000 pixels"):
        read(tmp_path / "a.npy")
    (tmp_path / "a.png").write_bytes(png_header(15_000, 15_000))
    scarce = psutil.virtual_memory()._replace(available=10**8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: scarce)
    with pytest.raises(MemoryError, match=r"a\.png: .*0\.1 GB is free"):
        read(tmp_path / "a.png")


def test_an_ambiguous_npy_is_settled_by_options(tmp_path):
    cube = RNG.random((5, 6, 7)).astype(">f4")
    np.save(path := tmp_path / "a.npy", cube)
    with pytest.raises(ValueError, match=r"ambiguous.*channel_axis=None"):
        read(path)
    volume = read(path, channel_axis=None, spacing=[2, 1, 1])
    assert (volume.shape, volume.channel_axis, volume.spacing) == ((5, 6, 7), None, (2, 1, 1))
    assert np.array_equal(read(path, colorspace="bands", channel_axis=0), np.moveaxis(cube, 0, -1))
    with pytest.raises(ValueError, match="no axis"):
        read(path, channel_axis=3)


def test_a_colorspace_does_not_make_a_volume_of_an_npy(tmp_path):
    np.save(path := tmp_path / "a.npy", RGB)
    with pytest.raises(ValueError, match="has 1 channels"):
        describe(read(path, colorspace="gray"))
    np.save(path, np.stack([RGB, RGB]))
    with pytest.raises(ValueError, match="stack of images or a volume"):
        read(path, colorspace="rgb")
    assert read(path, channel_axis=-1).shape == (2, *RGB.shape)


def test_nan_in_an_npy_is_masked(tmp_path):
    heights = np.where(RGB[..., 0] > 50, RGB[..., 1], np.nan)
    np.save(tmp_path / "a.npy", heights)
    assert np.array_equal(read(tmp_path / "a.npy").mask, RGB[..., 0] > 50)


@pytest.mark.parametrize("array", [np.array([[None]]), np.zeros(5), np.zeros((3, 3), complex)])
def test_an_npy_that_is_no_image_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=r"a\.npy: "):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(("format", "error"), [("AVIF", 3), ("HEIF", 3), ("JPEG2000", 0), ("GIF", 0)])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_newer_and_older_formats(tmp_path, format, error, mode):
    picture = np.kron([[[200, 40, 40, 255], [30, 90, 200, 0]]], np.ones((32, 32, 1))).astype(np.uint8)
    image, path = Image.fromarray(picture).convert(mode), tmp_path / "a"
    if format == "HEIF":
        pytest.importorskip("pillow_heif").from_pillow(image).save(path, quality=-1)
    else:
        image.save(path, format, **({"quality": 100} if format == "AVIF" else {}))
    raster = read(path)
    assert np.abs(np.atleast_3d(raster)[:, :28] - np.asarray(image.convert("RGB"), int)[:, :28]).max() <= error
    assert np.array_equal(raster.mask, picture[..., 3] > 0) if mode == "RGBA" else raster.mask is None


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_a_phones_picture_is_turned_once(tmp_path, format):
    image, exif = Image.fromarray(np.kron(np.uint8([[0, 90, 180]]), np.ones((32, 32), np.uint8))), Image.Exif()
    exif[0x0112] = 6
    if format == "HEIF":
        pytest.importorskip("pillow_heif").from_pillow(image).save(tmp_path / "a", exif=exif.tobytes())
    else:
        image.save(tmp_path / "a", format, exif=exif)
    assert np.abs(np.atleast_3d(read(tmp_path / "a"))[16::32, 16, 0] - np.array([0, 90, 180])).max() < 4


@pytest.mark.parametrize(("module", "extra"), [("pillow_heif", "heic"), ("zarr", "zarr")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, extra):
    (tmp_path / "heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (tmp_path / "zarr").mkdir()
    (tmp_path / "zarr/.zgroup").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"gpuseg\[{extra}\]"):
        read(tmp_path / extra)
