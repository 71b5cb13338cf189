"""Channels, time, slides and pixel sizes in the files of microscopes."""

import uuid

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg.image.placement import Spacing
from gpuseg.io import open_image, read, read_labels, write_labels
from gpuseg.io.labels import read_placement

RNG = np.random.default_rng(4)
MOVIE = RNG.integers(1, 250, (3, 5, 2, 18, 20), np.uint8)  # T, Z, C, Y, X
SLIDE = RNG.integers(0, 256, (96, 128, 3), np.uint8)
GREEN = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)


@pytest.fixture
def tiff(tmp_path):
    def write(array, **options):
        tifffile.imwrite(tmp_path / "a.tif", array, **options)
        return tmp_path / "a.tif"

    return write


def ome_zarr(path, levels, axes, version="0.4", scale=None, **more):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    pyramid = {
        "axes": [{"name": a} | kinds.get(a, {"type": "space", "unit": "micrometer"}) for a in axes],
        "datasets": [],
    }
    for number, array in enumerate(levels):
        group.create_array(
            str(number), shape=array.shape, dtype=array.dtype, chunks=(2,) * (array.ndim - 2) + (16, 16)
        )[:] = array
        steps = np.multiply(scale or 1.0, [2**number if axis in "yx" else 1 for axis in axes]).tolist()
        pyramid["datasets"].append(
            {"path": str(number), "coordinateTransformations": [{"type": "scale", "scale": steps}]}
        )
    metadata = {"multiscales": [pyramid], **more}
    group.attrs.update(metadata if version == "0.4" else {"ome": metadata})
    return path


def test_a_lookup_table_only_tints(tiff):
    channels = read(tiff(MOVIE[0, 0], imagej=True, colormap=GREEN, metadata={"axes": "CYX"}))
    assert channels.colorspace == "bands" and np.array_equal(channels, np.moveaxis(MOVIE[0, 0], 0, -1))
    assert np.array_equal(
        read(tiff(MOVIE[0, :, 0], imagej=True, colormap=GREEN, metadata={"axes": "ZYX"})), MOVIE[0, :, 0]
    )
    palette = RNG.integers(0, 256, (3, 256), np.uint16)
    assert np.array_equal(read(tiff(MOVIE[0, 0, 0], imagej=True, colormap=palette * 257)), palette.T[MOVIE[0, 0, 0]])


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {"ome": True, "compression": "zlib"}, {}])
@pytest.mark.parametrize("axes", ["TYX", "TCYX", "TZYX", "TZCYX"])
def test_time_is_never_depth(tiff, kind, axes):
    movie = MOVIE[:, slice(None) if "Z" in axes else 0, ..., slice(None) if "C" in axes else 0, :, :]
    path = tiff(movie, photometric="minisblack", metadata={"axes": axes}, **kind)
    assert open_image(path).frames == 3
    assert np.array_equal(read(path, frame=2), np.moveaxis(movie[2], -3, -1) if "C" in axes else movie[2])
    with pytest.raises(ValueError, match="3 time points; choose one with frame="):
        read(path)
    with pytest.raises(ValueError, match="no frame=3; choose from 0 to 2"):
        read(path, frame=3)


def test_the_caller_can_overrule_a_time_axis(tiff):
    path = tiff(MOVIE[:, 0, 0], imagej=True, metadata={"axes": "TYX"})
    assert np.array_equal(read(path, channel_axis=None), MOVIE[:, 0, 0])
    assert np.array_equal(read(path, channel_axis=None, frame=1), MOVIE[1, 0, 0])
    assert read(path, channel_axis=0).shape == (18, 20, 3)


def test_time_may_lie_between_other_axes(tiff):
    path = tiff(MOVIE.transpose(2, 0, 1, 3, 4), ome=True, compression="lzw", metadata={"axes": "CTZYX"})
    assert np.array_equal(read(path, frame=1), np.moveaxis(MOVIE[1], 1, -1))


@pytest.mark.parametrize("metadata", [{}, None])
def test_bands_are_not_taken_for_depth(tiff, metadata):
    cube = RNG.integers(0, 4000, (24, 32, 7), np.uint16)
    with pytest.raises(ValueError, match=r'channel_axis=None.*colorspace="bands"'):
        read(path := tiff(cube, metadata=metadata))
    assert read(path, channel_axis=None).channel_axis is None and np.array_equal(read_labels(path), cube)
    for stored in cube, np.moveaxis(cube, -1, 0):
        raster = read(tiff(stored, metadata=metadata), colorspace="bands")
        assert raster.channel_axis == -1 and np.array_equal(raster, cube)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [((20, 20, 50), {}, (20, 20, 50)), ((50, 20, 20), {}, (20, 20, 50)), ((24, 32, 7), {"ome": True}, (24, 32, 7))],
)
def test_the_axis_of_the_bands_is_found_or_asked_for(tiff, shape, options, expected):
    assert read(tiff(np.ones(shape, np.uint16), **options), colorspace="bands").shape == expected
    with pytest.raises(ValueError, match="which axis holds bands"):
        read(tiff(np.ones((50, 24, 32), np.uint16)), colorspace="bands")


def test_time_points_that_are_stored_as_colours(tiff):
    frames = MOVIE[0, :4, 0]
    path = tiff(frames, photometric="rgb", planarconfig="separate", metadata={"axes": "TYX"})
    assert np.array_equal(read(path, frame=3), frames[3])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("stain", [SLIDE[..., 0] // 2 * (SLIDE[..., 1] > 99), 200 * (SLIDE[..., 1] > 99)])
def test_a_fourth_channel_is_not_taken_for_alpha(tiff, dtype, stain):
    channels = np.dstack([SLIDE, stain]).astype(dtype)
    path = tiff(np.moveaxis(channels, -1, 0), photometric="rgb", planarconfig="separate")
    with pytest.raises(ValueError, match='colorspace="bands" or colorspace="rgba"'):
        read(path)
    raster = read(path, colorspace="bands")
    assert np.array_equal(raster, channels) and raster.mask is None


def test_true_alpha_with_a_soft_edge_is_a_mask(tiff):
    alpha = np.tile(np.clip(np.arange(128) * 20 - 400, 0, 255), (96, 1)).astype(np.uint8)
    assert np.array_equal(read(tiff(np.dstack([SLIDE, alpha]), photometric="rgb")).mask, alpha > 0)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_an_alpha_that_hides_the_whole_picture_is_asked_about(tmp_path, name):
    Image.fromarray(np.dstack([SLIDE, 0 * SLIDE[..., 0]])).save(path := tmp_path / name)
    with pytest.raises(ValueError, match=r'alpha is 0 everywhere.*colorspace="rgb"'):
        read(path)
    assert np.array_equal(raster := read(path, colorspace="rgb"), SLIDE) and raster.mask is None
    assert not read(path, colorspace="rgba").mask.any()
    Image.new("RGBA", (8, 8)).save(path)
    assert not read(path).mask.any()


@pytest.mark.parametrize("names", [("label image", "macro image"), ("Image1", "Image2")])
def test_a_slide_is_read_beside_its_label_and_macro(tmp_path, names):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as out:
        out.write(SLIDE[:20, :20], metadata={"Name": names[0]})
        out.write(SLIDE, tile=(32, 32), subifds=1, metadata={"Name": "slide"} | sizes)
        out.write(SLIDE[::2, ::2], tile=(32, 32), subfiletype=1)
        out.write(SLIDE[:12, :48], metadata={"Name": names[1]})
    slide, half = read(path), read(path, level=1)
    assert np.array_equal(slide, SLIDE) and np.array_equal(half, SLIDE[::2, ::2])
    assert (slide.spacing, half.spacing, half.unit, slide.subject) == ((0.25, 0.25), (0.5, 0.5), "µm", "scene")
    assert np.array_equal(read(path, series=2), SLIDE[:12, :48])
    assert read(path, subject="photo").subject == "photo"


def test_a_leica_slide_is_read_beside_its_macro_pyramid(tmp_path):
    level = '<dimension r="{}" ifd="{}" sizeX="{}" sizeY="{}"/>'.format
    images = "".join(
        f"<image><pixels>{level(0, first, x, y)}{level(1, first + 1, x // 2, y // 2)}</pixels></image>"
        for first, x, y in [(0, 32, 64), (2, 128, 96)]
    )
    with tifffile.TiffWriter(path := tmp_path / "a.scn") as out:
        for pixels in SLIDE[:64, :32], SLIDE[:64:2, :32:2], SLIDE, SLIDE[::2, ::2]:
            out.write(pixels, tile=(16, 16), description=f"<scn><collection>{images}</collection></scn>", metadata=None)
    assert np.array_equal(read(path, level=1), SLIDE[::2, ::2])


def test_a_slide_whose_tiles_overlap_is_refused(tiff):
    packet = b"<iScan/>"
    with pytest.raises(ValueError, match="Ventana"):
        read(tiff(SLIDE, description="Label Image", metadata=None, extratags=[(700, 1, len(packet), packet, True)]))


def test_several_images_need_a_series(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as out:
        for well, name in zip(MOVIE[:2, 0, 0], ["A1", "A2"], strict=True):
            out.write(well, metadata={"Name": name})
    with pytest.raises(ValueError, match="series=0 for A1, 1 for A2"):
        read(path)
    assert np.array_equal(read(path, series=1), MOVIE[1, 0, 0])


def test_an_aperio_slide(data):
    source = open_image(path := data / "slide/CMU-1-Small-Region.svs")
    assert (source.shape, source.spacing, source.unit, source.subject) == ((2967, 2220), (0.499, 0.499), "µm", "scene")
    assert np.array_equal(source.read(np.s_[900:1300, 1000:1100]), tifffile.imread(path)[900:1300, 1000:1100])


def test_each_file_of_an_ome_data_set_stands_alone(tmp_path):
    """Two files with a time point each, of two channels."""
    names = [uuid.UUID(int=number).urn for number in range(2)]
    entries = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="2"><UUID FileName="t{t}.tif">{names[t]}</UUID></TiffData>'
        for t in range(2)
    )
    for t, name in enumerate(names):
        description = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{name}"><Image ID="Image:0">'
            '<Pixels DimensionOrder="XYCZT" SizeX="20" SizeY="18" SizeC="2" SizeZ="1" SizeT="2" Type="uint8">'
            f'<Channel Name="DAPI"/><Channel Name="GFP"/>{entries}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"t{t}.tif", MOVIE[t, 0], description=description, metadata=None)
    raster = read(tmp_path / "t1.tif")
    assert np.array_equal(raster, np.moveaxis(MOVIE[1, 0], 0, -1)) and raster.band_names == ("DAPI", "GFP")


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    stored, omero = MOVIE.swapaxes(1, 2), {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}
    path = ome_zarr(
        tmp_path / "a.zarr", [stored, stored[..., ::2, ::2]], "tczyx", version, [9, 1, 2, 0.5, 0.5], omero=omero
    )
    half = read(path, frame=1, level=1)
    assert np.array_equal(half, np.moveaxis(MOVIE[1, ..., ::2, ::2], 1, -1))
    assert (half.spacing, half.unit, half.band_names, half.subject) == ((2, 1, 1), "µm", ("DAPI", "GFP"), "scene")
    with pytest.raises(ValueError, match="3 time points"):
        read(path)


def test_the_series_of_a_converted_file(tmp_path):
    pytest.importorskip("zarr").open_group(path := tmp_path / "a.zarr", mode="w", zarr_format=2)
    ome_zarr(path / "0", [MOVIE[:1, :1, :1]], "tczyx")
    assert np.array_equal(read(path), MOVIE[0, 0, 0]) and np.array_equal(read_labels(path), MOVIE[0, 0, 0])
    ome_zarr(path / "1", [MOVIE[1, 0, 0]], "yx")
    with pytest.raises(ValueError, match="series=0 to 1"):
        read(path)
    assert np.array_equal(read(path, series=1), MOVIE[1, 0, 0])


@pytest.mark.parametrize(
    ("options", "spacing", "unit"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, (0.5, 0.25), "µm"),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00B5m"}}, (0.25, 0.25), "µm"),
        (
            {"ome": True, "metadata": {f"PhysicalSize{k}": v for a in "XY" for k, v in [(a, 3), (f"{a}Unit", "Å")]}},
            (3, 3),
            "Å",
        ),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, (0.5, 0.5), "µm"),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, None, None),
    ],
)
def test_flat_labels_keep_the_pixel_size_and_its_unit(tiff, tmp_path, options, spacing, unit):
    cells = read(tiff(MOVIE[0, 0, 0], **options))
    write_labels(tmp_path / "labels.tif", cells.pixels, cells.georeference, cells.spacing)
    for raster in cells, read(tmp_path / "labels.tif"):
        assert (raster.spacing, raster.unit) == (spacing and pytest.approx(spacing), unit)
    assert cells.subject == ("scene" if unit else "auto")


@pytest.mark.parametrize(("labels", "axes"), [(MOVIE[:, 0, 0], "TYX"), (MOVIE[:, :, 0], "TZYX")])
def test_labels_keep_their_time_axis(tmp_path, labels, axes):
    spacing = Spacing((2, 0.5, 0.25)[1 - labels.ndim :], "nm")
    for name in "a.npy", "a.tif":
        write_labels(path := tmp_path / name, labels, spacing=spacing, time=True)
        assert np.array_equal(read_labels(path), labels)
    with tifffile.TiffFile(path) as file:
        assert (file.series[0].axes, file.imagej_metadata["unit"]) == (axes, "nm")
    assert read_placement(path)[1] == spacing
