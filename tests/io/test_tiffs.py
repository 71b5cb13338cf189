"""TIFF images, and label files of every format."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from gpuseg.io import read, read_labels, write_labels
from gpuseg.io.labels import read_placement

RNG = np.random.default_rng(1)
RGB = RNG.integers(0, 256, (12, 17, 3), np.uint8)
STACK = RNG.integers(0, 4096, (5, 12, 17), np.uint16)
GEO = [
    (33550, "d", 3, (30.0, 30.0, 0.0), True),
    (33922, "d", 6, (0.0, 0.0, 0.0, 500000.0, 4000000.0, 0.0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1026, 34737, 12, 0, 3072, 0, 1, 32618), True),
    (34737, "s", 0, " Réseau 18N|".encode(), True),
]


@pytest.fixture
def tiff(tmp_path):
    def write(array, nodata=None, **options):
        if nodata is not None:
            options["extratags"] = [(42113, "s", 0, nodata, True)]
        tifffile.imwrite(tmp_path / "a.tif", array, **options)
        return tmp_path / "a.tif"

    return write


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"tile": (16, 16)}])
@pytest.mark.parametrize("planar", [False, True])
def test_16_bit_rgb(tiff, options, planar):
    deep = RGB * np.uint16(255)
    stored, config = (np.moveaxis(deep, -1, 0), "separate") if planar else (deep, "contig")
    raster = read(tiff(stored, photometric="rgb", planarconfig=config, **options))
    assert np.array_equal(raster, deep)
    assert raster.colorspace == "rgb"


def test_white_is_zero(tiff):
    assert np.array_equal(read(tiff(STACK[0], photometric="miniswhite")), 65535 - STACK[0])
    ink = RGB[..., 0] > 128
    assert np.array_equal(read(tiff(ink, photometric="miniswhite")), np.where(ink, 0, 255))


@pytest.mark.parametrize("orientation", [1, 2, 3, 6, 7])
def test_ycbcr_becomes_rgb(tiff, orientation):
    turn = {"extratags": [(274, "H", 1, orientation, True)]}
    expected = read(tiff(RGB, **turn)).pixels
    ycbcr = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    raster = read(tiff(ycbcr, photometric="ycbcr", subsampling=(1, 1), **turn))
    assert np.abs(raster.pixels.astype(int) - expected).max() <= 3


def test_lab(tiff):
    raster = read(tiff(np.array([[[255, 0, 0], [51, 236, 30]]], np.uint8), photometric="cielab"))
    assert raster.colorspace == "lab"
    assert np.allclose(raster, [[[100, 0, 0], [20, -20, 30]]])


def test_premultiplied_alpha_is_undone(tiff):
    stored = np.array([[[0, 0, 0, 0], [40, 20, 10, 51], [9, 8, 7, 255]]], np.uint8)
    raster = read(tiff(stored, photometric="rgb", extrasamples=["assocalpha"]))
    assert raster.pixels[0, 1:].tolist() == [[200, 100, 50], [9, 8, 7]]
    assert raster.mask.tolist() == [[False, True, True]]


def test_a_fourth_band_is_not_lost(tiff):
    scene = np.dstack([RGB, RGB[::-1, :, 0]])
    raster = read(tiff(scene, photometric="rgb", extrasamples=["unspecified"]))
    assert (raster.colorspace, raster.shape) == ("bands", scene.shape)
    path = tiff(scene, photometric="rgb", extrasamples=["unassalpha"], extratags=GEO)
    with pytest.raises(ValueError, match='colorspace="bands" or colorspace="rgba"'):
        read(path)
    assert np.array_equal(read(path, colorspace="bands"), scene)
    assert np.array_equal(read(path, colorspace="rgba"), RGB)


def test_bands_and_stacks_are_told_apart(tiff):
    bands = read(tiff(STACK, photometric="minisblack", planarconfig="separate"))
    assert bands.colorspace == "bands"
    assert np.array_equal(bands, np.moveaxis(STACK, 0, -1))
    volume = read(path := tiff(STACK))
    assert (volume.colorspace, volume.channel_axis, volume.spacing) == ("gray", None, None)
    assert np.array_equal(volume, STACK)
    assert np.array_equal(read(path, channel_axis=0), bands)


@pytest.mark.parametrize("metadata", [{}, None])
def test_pages_appended_one_by_one_are_a_volume(tiff, metadata):
    for page in STACK:
        path = tiff(page, append=True, metadata=metadata)
    assert np.array_equal(read(path), STACK)
    with pytest.raises(ValueError, match="separate images"):
        read(tiff(RGB, append=True, metadata=metadata))


def test_overviews_are_passed_over(tiff):
    tiff(RGB, metadata=None)
    assert np.array_equal(read(tiff(RGB[::2, ::2], append=True, subfiletype=1, metadata=None)), RGB)


def test_imagej_hyperstack(tiff):
    stored = np.stack([STACK, STACK[::-1]], axis=1)
    metadata = {"axes": "ZCYX", "spacing": 2.5, "unit": "um"}
    raster = read(tiff(stored, imagej=True, resolution=(4, 2), metadata=metadata))
    assert np.array_equal(raster, np.moveaxis(stored, 1, -1))
    assert (raster.colorspace, raster.spacing) == ("bands", (2.5, 0.5, 0.25))


def test_ome_spacing_in_mixed_units(tiff):
    sizes = {"PhysicalSizeZ": 1.5, "PhysicalSizeY": 200, "PhysicalSizeX": 200}
    units = {"PhysicalSizeYUnit": "nm", "PhysicalSizeXUnit": "nm"}
    raster = read(tiff(STACK, ome=True, metadata={"axes": "ZYX"} | sizes | units))
    assert raster.spacing == pytest.approx((1500, 200, 200))


def test_a_description_copied_from_another_file_does_no_harm(tiff):
    assert np.array_equal(read(tiff(RGB, description='{"shape": [40, 50, 3]}', metadata=None)), RGB)


def test_nodata(tiff):
    scene = np.full((1, 3, 3), 7, np.uint8)
    scene[0, 0], scene[0, 1, 2] = 0, 0
    assert read(tiff(scene, "0", photometric="rgb")).mask.tolist() == [[False, True, True]]
    bands = {"photometric": "minisblack", "planarconfig": "contig"}
    cube = np.where(scene, 7, -9999).astype(np.int16)
    assert read(tiff(cube, "-9999", **bands)).mask.tolist() == [[False, False, True]]
    cube[..., 2] = -9999
    raster = read(tiff(cube, "-9999", **bands))
    assert raster.mask.tolist() == [[False, True, True]]
    assert raster.pixels[raster.mask].min() == 0


@pytest.mark.parametrize("text", ["-3.40282e+38", "-3.4028235e+38", "-3.4028234663852886e+38"])
def test_the_lowest_float_as_nodata_however_it_is_spelled(tiff, text):
    heights = np.array([[np.finfo(np.float32).min, np.nan, -1e30, 0]], np.float32)
    assert read(tiff(heights, text)).mask.tolist() == [[False, False, True, True]]


def test_absent_tiles_are_nodata(tiff):
    tiles = iter([np.ones((16, 16), np.float32), None])
    path = tiff(tiles, "-3.4e+38", shape=(16, 32), dtype="f4", tile=(16, 16))
    assert read(path).mask[0].tolist() == [True] * 16 + [False] * 16


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}},
        {"compression": "zlib", "metadata": None},
    ],
)
def test_a_stack_cut_anywhere_is_refused_or_whole(tiff, options):
    data = (path := tiff(STACK, **options)).read_bytes()
    for length in range(1, len(data), 29):
        path.write_bytes(data[:length])
        try:
            assert np.array_equal(read(path), STACK)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ")


def test_limits_are_read_from_the_header(tiff):
    with pytest.raises(ValueError, match="400,000,000 pixels"):
        read(tiff(None, shape=(4, 10_000, 10_000), dtype="u1", photometric="minisblack"))
    with pytest.raises(ValueError, match="2,000 bands"):
        read(tiff(None, shape=(8, 8, 2000), dtype="u1", photometric="minisblack", planarconfig="contig"))


def test_labels_keep_the_georeferencing(tiff, tmp_path):
    source, target = tiff(RGB, extratags=GEO, byteorder=">"), tmp_path / "labels.tif"
    write_labels(target, RGB[..., 0], read(source).georeference)
    with rasterio.open(source) as before, rasterio.open(target) as after:
        assert (after.crs, after.transform, after.nodata) == (before.crs, before.transform, 0)


@pytest.mark.parametrize("depth", [3, 5])
def test_labels_keep_the_spacing(tmp_path, depth):
    write_labels(tmp_path / "a.tif", STACK[:depth], spacing=(2, 0.25, 0.1))
    assert read_placement(tmp_path / "a.tif")[1] == pytest.approx((2, 0.25, 0.1))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=3, max_side=4), elements=st.integers(0, 2**31 - 1)))
def test_labels_come_back_as_written(tmp_path_factory, labels):
    for name in ("a.tif", "a.NPY"):
        write_labels(path := tmp_path_factory.getbasetemp() / name, labels)
        back = read_labels(path)
        assert back.dtype == np.int32
        one_page = name == "a.tif" and labels.shape[:-2] == (1,)
        assert np.array_equal(back, labels[0] if one_page else labels)


@pytest.mark.parametrize(("name", "top"), [("a.tif", 2**31 - 1), ("a.png", 65535)])
def test_pillow_reads_labels_and_their_version(tmp_path, name, top):
    labels = np.array([[0, 1], [256, top]])
    write_labels(tmp_path / name, labels)
    assert np.array_equal(Image.open(tmp_path / name), labels)
    assert np.array_equal(read_labels(tmp_path / name), labels)
    assert b"format version 1" in (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "labels"),
    [("a.png", [[65536]]), ("a.png", [[[1]]]), ("a.tif", [[2**31]]), ("a.tif", [[0.5]]), ("a.jpg", [[1]])],
)
def test_labels_are_never_cut_to_fit(tmp_path, name, labels):
    (tmp_path / name).write_bytes(b"earlier")
    with pytest.raises(ValueError):
        write_labels(tmp_path / name, np.array(labels))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_other_tools_labels(tmp_path, tiff):
    indexed = Image.fromarray(RGB).quantize(5)
    indexed.save(tmp_path / "a.png")
    assert np.array_equal(read_labels(tmp_path / "a.png"), indexed)
    assert np.array_equal(read_labels(tiff(STACK.astype(np.float32))), STACK)
    with pytest.raises(ValueError, match="whole numbers"):
        read_labels(tiff(STACK / 2))
    with pytest.raises(ValueError, match="one channel"):
        read_labels(tiff(RGB))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_labels_are_turned_as_images_are(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB[..., 0]).save(tmp_path / name, exif=exif)
    assert np.array_equal(read_labels(tmp_path / name), np.rot90(RGB[..., 0], {3: 2, 6: -1}[orientation]))


def test_grey_labels_saved_as_colour(tmp_path):
    grey = RGB[..., 0]
    for name, mode in ("a.png", "RGB"), ("b.png", "RGBA"), ("c.png", "LA"), ("d.tif", "RGBA"), ("e.bmp", "RGB"):
        Image.fromarray(grey).convert(mode).save(tmp_path / name)
        assert np.array_equal(read_labels(tmp_path / name), grey)
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([grey] * 3).astype(np.uint16)))
    assert np.array_equal(read_labels(path), grey)
    Image.fromarray(np.dstack([0 * grey, grey])).save(path)
    with pytest.raises(ValueError, match="one channel"):
        read_labels(path)


def test_labels_in_a_lossy_tiff_are_refused(tmp_path):
    Image.fromarray(RGB[..., 0]).save(tmp_path / "a.tif", compression="jpeg")
    with pytest.raises(ValueError, match="alter labels"):
        read_labels(tmp_path / "a.tif")
