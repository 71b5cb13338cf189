"""Slides, instruments' files and products against their own libraries, and results in their places."""

import json
import shutil
import struct

import imagecodecs
import numpy as np
import openslide
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image
from rasterio import control, warp
from skimage.data import immunohistochemistry

import gpuseg
from gpuseg.image.placement import Georeference
from gpuseg.io import open_image, read, read_labels, write_labels
from gpuseg.jobs.stacks import Stacking

RGB = immunohistochemistry()[:128, :192]
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
APERIO = "Aperio Image Library v12\n192x128|AppMag = 5|MPP = 1,9800"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_equals_openslide(path, level=0):
    slide, raster = openslide.OpenSlide(path), read(path, level=level)
    expected = np.asarray(slide.read_region((0, 0), level, slide.level_dimensions[level]))
    is_shown = expected[..., 3] > 0
    np.testing.assert_array_equal(raster.pixels[is_shown], expected[is_shown][:, :3])
    assert is_shown.all() if raster.mask is None else np.array_equal(raster.mask, is_shown)
    sizes = [float(slide.properties[f"openslide.mpp-{axis}"]) * slide.level_downsamples[level] for axis in "yx"]
    np.testing.assert_allclose(raster.spacing, sizes, rtol=0.02 if level else 1e-6)
    np.testing.assert_array_equal(open_image(path, level=level).read(np.s_[3:14, 5:15]), raster.pixels[3:14, 5:15])
    return raster


@pytest.mark.parametrize("name", ["slide/CMU-1-Small-Region.svs", "instruments/boxes_0.dcm"])
def test_real_slides_equal_openslide(data, name):
    assert assert_equals_openslide(data / name).subject == "scene"


@pytest.mark.parametrize("compression", ["jpeg", "lzw"])
def test_an_aperio_pyramid_whose_levels_are_no_whole_fraction(compression):
    with tifffile.TiffWriter("a.svs") as out:
        for pixels, tile in (RGB[:127, :191], (64, 64)), (RGB[:8, :8], None), (RGB[:124:4, :188:4], (16, 16)):
            out.write(pixels, tile=tile, compression=compression, description=APERIO, metadata=None)
    assert assert_equals_openslide("a.svs").spacing == (1.98, 1.98)
    assert assert_equals_openslide("a.svs", 1).downsample == (127 / 31, 191 / 47)


def test_tiles_that_the_scanner_left_out_are_masked():
    tiles = [RGB[y : y + 64, x : x + 64] if y or x < 99 else None for y in (0, 64) for x in (0, 64, 128)]
    size = {"resolution": (25400 / 1.98,) * 2, "resolutionunit": "INCH"}
    tifffile.imwrite(
        "a.tif", iter(tiles), shape=RGB.shape, dtype="u1", tile=(64, 64), compression="zlib", metadata=None, **size
    )
    assert assert_equals_openslide("a.tif").mask.mean() == pytest.approx(5 / 6)


@pytest.mark.parametrize(("codec", "is_ycbcr"), [(33003, True), (33004, True), (33004, False), (33005, False)])
def test_jpeg_2000_tiles_have_their_true_colours(codec, is_ycbcr):
    pixels = np.asarray(Image.fromarray(RGB).convert("YCbCr")) if is_ycbcr else RGB
    tile = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", mct=not is_ycbcr)
    tifffile.imwrite(
        "a.tif", iter([tile]), shape=RGB.shape, dtype="u1", tile=RGB.shape[:2], compression=codec, metadata=None
    )
    assert np.abs(read("a.tif").pixels.astype(int) - RGB).mean() < 2


def test_the_files_of_one_dicom_slide_are_one_input(data, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        shutil.copy(data / "instruments/boxes_0.dcm", f"in/{name}.dcm")
    assert gpuseg.segment_files("in", "out").total == 1


def test_an_nd2_equals_its_library(data):
    nd2, path = pytest.importorskip("nd2"), data / "instruments/cluster.nd2"
    raster = read(path, frame=2)
    np.testing.assert_array_equal(raster, np.moveaxis(nd2.imread(path)[2], 1, -1))
    assert raster.spacing == pytest.approx((0.5, 0.167809, 0.167809)) and raster.band_names[0] == "5-FAM/pH 9.0"
    np.testing.assert_array_equal(open_image(path).read(np.s_[2:5, 3:9, 4:7], 2), raster.pixels[2:5, 3:9, 4:7])


STACK = np.random.default_rng(0).integers(0, 4000, (2, 3, 2, 20, 24), np.uint16)  # scene, z, channel, y, x


def test_a_czi_with_scenes_channels_and_colours():
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi("a.czi") as out:
        for scene, z, channel in np.ndindex(STACK.shape[:3]):
            out.write(STACK[scene, z, channel, ..., None], (100 * scene - 7, 5), {"Z": z, "C": channel}, scene=scene)
        out.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=2e-7, scale_y=2e-7, scale_z=1e-6)
    with pytest.raises(ValueError, match="series=0 for scene 1, 1 for"):
        read("a.czi")
    raster = read("a.czi", series=1)
    np.testing.assert_array_equal(raster, np.moveaxis(STACK[1], 1, -1))
    assert (raster.spacing, raster.unit, raster.band_names) == (pytest.approx((1, 0.2, 0.2)), "µm", ("DAPI", "GFP"))
    with czi.create_czi("b.czi") as out:
        out.write(RGB[..., ::-1].copy())
    assert np.array_equal(read("b.czi"), RGB) and read("b.czi").colorspace == "rgb"


def test_a_lif_with_channels_and_depth():
    pytest.importorskip("liffile")
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" Max="4095" '
        f'Unit="" LUTName="Red" IsLUTInverted="0" BytesInc="{960 * number}" BitInc="0"/>'
        for number in range(2)
    )
    axes = "".join(
        f'<DimensionDescription DimID="{kind}" NumberOfElements="{count}" Origin="0" Length="{(count - 1) * step}" '
        f'Unit="m" BytesInc="{stride}" BitInc="0"/>'
        for kind, count, step, stride in [(1, 24, 2e-7, 2), (2, 20, 2e-7, 48), (3, 3, -1e-6, 1920)]
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="cells"><Data><Image>'
        f"<ImageDescription><Channels>{channels}</Channels><Dimensions>{axes}</Dimensions></ImageDescription></Image>"
        '</Data><Memory Size="5760" MemoryBlockID="M"/></Element></Children></Element></LMSDataContainerHeader>'
    )
    with open("a.lif", "wb") as out:
        out.write(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le"))
        out.write(struct.pack("<IIBQBI", 0x70, 16, 0x2A, 5760, 0x2A, 1) + b"M\0" + STACK[0].tobytes())
    raster = read("a.lif")
    np.testing.assert_array_equal(raster, np.moveaxis(STACK[0], 1, -1))
    assert raster.spacing == pytest.approx((1, 0.2, 0.2))


def save(path, bands, driver="GTiff", **more):
    with rasterio.open(path, "w", driver, *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **PLACE | more) as out:
        out.write(bands)
        out.scales, out.offsets = [0.5] * len(bands), [-3] * len(bands)


@pytest.mark.parametrize("name", ["a.img", "a.hdr", "a.nc"])
def test_envi_and_netcdf_keep_their_place_and_their_scale(name):
    save("a.img", bands := STACK[0, 0, :1].astype(np.int16), "ENVI")
    rasterio.shutil.copy("a.img", "a.nc", driver="netCDF")
    raster = read(name)
    assert np.array_equal(raster, bands[0]) and raster.georeference.affine() == PLACE["transform"]
    regions, values = gpuseg.region_table(raster, np.ones((20, 24), int)).regions, bands * 0.5 - 3
    for column in "mean", "std", "min", "max", "sum":
        assert regions[f"intensity_{column}"] == pytest.approx(getattr(values, column)())


def test_a_truncated_envi_file_and_several_variables_are_refused(tmp_path):
    save("a.img", STACK[0, 0].astype(np.int16), "ENVI")
    rasterio.shutil.copy("a.img", "a.nc", driver="netCDF")
    with pytest.raises(ValueError, match="series=0 for Band1, 1 for Band2"):
        read("a.nc")
    np.testing.assert_array_equal(read("a.nc", series=1), STACK[0, 0, 1])
    (tmp_path / "a.img").write_bytes((tmp_path / "a.img").read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        read("a.img")


@pytest.mark.parametrize(
    ("head", "name"), [(b"\x89HDF\r\n", "HDF5"), (bytes(344) + b"n+1\0", "NIfTI"), (b"SIMPLE  =", "FITS")]
)
def test_other_formats_are_refused_by_their_name(head, name):
    with pytest.raises(ValueError, match=f"{name}.*pass the array"):
        read(head + bytes(999))


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
def test_a_missing_z_step_is_never_made_up(suffix):
    pytest.importorskip("ngff_zarr")
    tifffile.imwrite(
        "a.ome.tif",
        STACK[0, :, 0],
        photometric="minisblack",
        metadata={"axes": "ZYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2},
    )
    volume = read("a.ome.tif")
    write_labels(f"labels.{suffix}", labels := gpuseg.segment(volume), spacing=volume.spacing)
    np.testing.assert_allclose([volume.spacing, open_image(f"labels.{suffix}").spacing], [[np.nan, 0.2, 0.2]] * 2)
    assert [name for name in gpuseg.region_table(volume, labels).regions if "_um" in name] == [
        "centroid_um-1",
        "centroid_um-2",
    ]
    assert "area_um3" in gpuseg.region_table(volume, labels, spacing="1,0.2,0.2um").regions


def test_channels_keep_their_names():
    names, planes = ("DAPI", "CD8"), STACK[0, 0]
    tifffile.imwrite("a.tif", planes, imagej=True, metadata={"axes": "CYX", "Labels": list(names)})
    for number, name in enumerate(names):
        tifffile.imwrite(f"{number}.ome.tif", planes[number], metadata={"Channel": {"Name": name}})
    assert read("a.tif").band_names == read(["0.ome.tif", "1.ome.tif"]).band_names == names


def test_a_landsat_product_labels_all_ground_that_has_its_reflectances(data, tmp_path):
    folder = data / "instruments/landsat"
    assert gpuseg.segment_files(folder, "out", stack="all").total == 1
    has_data = np.all([rasterio.open(path).read(1) for path in folder.glob("*SR_B*")], axis=0)
    np.testing.assert_array_equal(read_labels(next(tmp_path.glob("out/*.tif"))) > 0, has_data)


def test_what_lies_beyond_sentinel_2s_swath_is_masked():
    save(name := "T33UUP_20220101T100000_B02_10m.tif", STACK[0, 0, :1] * (np.arange(24) > 5))
    np.testing.assert_array_equal(read(name).mask, STACK[0, 0, 0] * (np.arange(24) > 5) > 0)


@pytest.mark.parametrize(
    ("bands", "names", "stacks"),
    [
        (
            "w1,w2",
            ["s_C03_w10A1B2C3D-1111-4111-8111-111111111111.tif", "s_C03_w2F9E8D7C6-2222-4222-8222-222222222222.tif"],
            1,
        ),
        ("w1,w2", ["a_w1DAPI_s1.tif", "a_w2Cy5_s1.tif", "a_w1DAPI_s2.tif", "a_w1_thumb_s1.tif"], 2),
        (
            "ch1,ch2",
            ["r03c03f01p01-ch1sk1fk1fl1.tiff", "r03c03f01p01-ch2sk1fk1fl1.tiff", "r03c03f01p01-ch1sk2fk1fl1.tiff"],
            2,
        ),
        ("d0,d1", ["p_A01f00d0.tif", "p_A01f00d1.tif", "p_A01f00d10.tif"], 1),
        ("C01,C02", ["p_B02_T0001F001L01A01Z01C01.tif", "p_B02_T0001F001L01A02Z01C02.tif"], 1),
        ("C01,C02", ["p_C01_T0001F001L01A01Z01C01.tif", "p_C01_T0001F001L01A02Z01C02.tif"], 1),
        ("all", [f"LE07_L1TP_1_T1_{end}.TIF" for end in ("B1", "B2", "B6_VCID_1", "GM_B1", "QA_PIXEL")], 1),
    ],
)
def test_the_channels_in_real_names(bands, names, stacks):
    found = [each for each in map(Stacking(bands).split, names) if each]
    assert len({stack for stack, _ in found}) == stacks and len(set(found)) == len(found) and found[0][0] == found[1][0]


def test_a_plates_fields_are_segmented_and_lie_where_they_do():
    zarr, ngff = pytest.importorskip("zarr"), pytest.importorskip("ngff_zarr")
    plate = zarr.open_group("plate.zarr", mode="w", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "B/3"}]}
    plate.create_group("B/3").attrs["well"] = {"images": [{"path": "0"}, {"path": "1"}]}
    for field in range(2):
        image = ngff.to_ngff_image(STACK[field, 0, 0], "yx", {"y": 0.5, "x": 0.5}, {"y": 7.0, "x": 30.0 * field})
        ngff.to_ngff_zarr(f"plate.zarr/B/3/{field}", ngff.to_multiscales(image, []), version="0.4")
    assert gpuseg.segment_files("plate.zarr", "out", format="zarr").done == 2
    assert gpuseg.segment_files("plate.zarr/B/3/1", "one").done == 1
    (labels,) = ngff.from_ngff_zarr("out/plate.zarr/B/3/1.labels.zarr").images
    assert (labels.scale, labels.translation) == ({"y": 0.5, "x": 0.5}, {"y": 7, "x": 30})
    np.testing.assert_array_equal(labels.data, read_labels("one/1.labels.tif"))


def test_polygons_follow_control_points_and_geojson_is_in_degrees():
    pytest.importorskip("geopandas")
    rows, columns = (each.ravel() for each in np.mgrid[0:171:17, 0:251:25])
    ground = warp.transform(
        "EPSG:32633", "EPSG:4326", 4e5 + 978 * columns + 208 * rows, 5.6e6 + 208 * columns - 978 * rows
    )
    labels = np.pad(np.ones((1, 10, 10), np.int32), [(0, 0), (0, 160), (0, 240)])
    save(
        "a.tif",
        labels,
        transform=None,
        crs="EPSG:4326",
        gcps=list(map(control.GroundControlPoint, rows, columns, *ground)),
    )
    centre = gpuseg.region_polygons(None, "a.tif").to_crs(32633).centroid[0]
    assert np.hypot(centre.x - 4e5 - 5 * 1186, centre.y - 5.6e6 + 5 * 770) < 100
    write_labels("b.zarr", labels[0], Georeference(rasterio.CRS.from_epsg(32633).to_wkt(), PLACE["transform"][:6]))
    gpuseg.vectors.write_polygons("b.geojson", "b.zarr")
    with open("b.geojson") as file:
        found = json.load(file)
    assert "crs" not in found and np.allclose(found["features"][0]["geometry"]["coordinates"], [15, 45.153], atol=0.01)


def test_qupath_gets_full_size_pixels_and_the_time_point_and_coco_one_data_set():
    shapely, coco = pytest.importorskip("shapely"), pytest.importorskip("pycocotools.coco")
    movie = np.stack([RGB[..., 0]] * 2)
    with tifffile.TiffWriter("a.ome.tif") as out:
        out.write(movie, tile=(32, 32), subifds=1, metadata={"axes": "TYX"})
        out.write(movie[:, ::4, ::4], tile=(16, 16), subfiletype=1)
    gpuseg.segment_files("a.ome.tif", "out", level=1, n_segments=3, polygons="geojson", coco=True)
    with open("out/a.ome.tif.t0001.regions.geojson") as file:
        shapes = [each["geometry"] for each in json.load(file)["features"]]
    assert shapely.total_bounds(list(map(shapely.geometry.shape, shapes))).tolist() == [0, 0, 192, 128]
    assert {each["plane"]["t"] for each in shapes} == {1}
    joint = coco.COCO("out/coco.json")
    assert (len(joint.imgs), len(joint.anns)) == (2, 6)


@pytest.mark.parametrize("depth", [1, 2])
def test_netcdf_time_beside_another_axis(depth):
    values = np.random.default_rng(0).random((3, depth, 5, 6), np.float32)
    places = {"time": [0, 1, 2], "depth": np.arange(depth), "lat": 9.0 - np.arange(5), "lon": np.arange(6.0)}
    pytest.importorskip("xarray").Dataset({"v": (tuple(places), values)}, places).to_netcdf("a.nc", engine="scipy")
    assert gpuseg.io.open_image("a.nc").frames == 3
    np.testing.assert_array_equal(read("a.nc", frame=1), np.moveaxis(values[1], 0, -1).squeeze())


def test_the_gaps_of_a_czi_mosaic_are_masked():
    czi, tile = pytest.importorskip("pylibCZIrw.czi"), np.arange(400, dtype=np.uint16).reshape(20, 20, 1)
    with czi.create_czi("a.czi") as out:
        for corner in (0, 0), (20, 20):
            out.write(tile, corner)
    np.testing.assert_array_equal(read("a.czi").mask, np.kron(np.eye(2), np.ones((20, 20))))


def test_a_folders_envi_files_are_found_by_their_headers():
    save("a.dat", STACK[0, 0].astype(np.int16), "ENVI")
    assert gpuseg.segment_files(".", "out").done == 1
