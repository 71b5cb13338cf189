"""What goes in and out of a tiled run, and what is left when one is killed."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile

import gpuseg
from benchmarks import tiled as benchmark
from gpuseg import tiling
from gpuseg.api.tasks import Segmentation
from gpuseg.io import label_blocks, label_tiffs
from gpuseg.io.source import Source
from gpuseg.system.budget import Budget
from gpuseg.tiling import labels as tiled_labels
from gpuseg.tiling import merging, workers
from tests import cases, systems

PLACE = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 600_000, 0, -10, 5_800_000)}
VERSION_2 = Path(__file__).parents[1] / "fixtures" / "version2.gpuseg"
IMAGE = cases.photo(90, 110)
OPTIONS = {"subject": "scene", "n_segments": 40}


def write_map(path, pixels, driver="GTiff", **options):
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    with rasterio.open(path, "w", driver, *bands.shape[::-1], dtype=bands.dtype, **PLACE | options) as file:
        file.write(bands)
    return path


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def expected():
    return gpuseg.segment(IMAGE, **OPTIONS)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(label_tiffs, "TILE", 16)
    monkeypatch.setattr(label_blocks, "SMALLEST_OVERVIEW", 16)
    monkeypatch.setitem(label_blocks.BLOCK, 2, 64)
    monkeypatch.setitem(label_blocks.BLOCK, 3, 32)


def run(image=IMAGE, output="labels.tif", **options):
    return gpuseg.io.read_labels(gpuseg.segment_tiled(image, output, **{"tile_size": 48} | OPTIONS | options).path)


def stored_as(kind):
    match kind:
        case "GeoTIFF":
            return write_map("image.tif", IMAGE, tiled=True, blockxsize=32, blockysize=32)
        case "VRT":
            pytest.importorskip("rasterio.shutil").copy(stored_as("GeoTIFF"), "image.vrt", driver="VRT")
            return "image.vrt"
        case "JPEG 2000":
            return write_map("image.jp2", IMAGE, "JP2OpenJPEG", reversible=True, quality=100)
        case "OME-TIFF":
            tifffile.imwrite("image.ome.tif", IMAGE, tile=(32, 32), photometric="rgb")
            return "image.ome.tif"
        case "PNG":
            pytest.importorskip("PIL.Image").fromarray(IMAGE).save("image.png")
            return "image.png"
        case "Zarr":
            return pytest.importorskip("zarr").create_array("image.zarr", data=IMAGE, chunks=(20, 20, 3))
        case "Dask":
            return pytest.importorskip("dask.array").from_array(IMAGE, (40, 40, 3))


@pytest.mark.parametrize("kind", ["GeoTIFF", "VRT", "JPEG 2000", "OME-TIFF", "PNG", "Zarr", "Dask"])
def test_every_source_gives_the_same(kind, expected):
    np.testing.assert_array_equal(run(stored_as(kind), colorspace="rgb"), expected)


def test_strips_are_decoded_once_for_a_row_of_tiles(expected, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    reads, read = [], Source.read
    monkeypatch.setattr(Source, "read", lambda source, window: (reads.append(window), read(source, window))[1])
    gpuseg.segment_tiled(write_map("image.tif", IMAGE, compress="deflate"), "labels.npy", tile_size=40, **OPTIONS)
    np.testing.assert_array_equal(np.load("labels.npy"), expected)
    assert {(columns.start, columns.stop) for _, columns in reads} == {(0, 110)}


@pytest.mark.usefixtures("small_blocks")
def test_gdal_reads_the_tiff_with_its_place_and_overviews(expected):
    run(stored_as("GeoTIFF"))
    with rasterio.open("labels.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (PLACE["crs"], PLACE["transform"], 0)
        assert (file.block_shapes, file.overviews(1)) == ([(16, 16)], [4, 16])
        np.testing.assert_array_equal(file.read(1), expected)
    for level, step in enumerate([4, 16]):
        with rasterio.open("labels.tif", overview_level=level) as file:
            np.testing.assert_array_equal(file.read(1), expected[::step, ::step])
    with tifffile.TiffFile("labels.tif") as tiff:
        assert tiff.is_bigtiff
    assert sorted(os.listdir()) == ["image.tif", "labels.tif"]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", ["labels.tif", "labels.zarr", "labels.npy"])
def test_a_volume_keeps_its_labels_and_its_spacing(name):
    zarr = pytest.importorskip("zarr")
    volume = np.stack([np.roll(IMAGE[:40, :70, 0], shift, 0) for shift in range(35)])
    image = gpuseg.Raster(volume, channel_axis=None, spacing=(2, 0.5, 0.5), unit="µm")
    expected = gpuseg.segment(image, **OPTIONS)
    np.testing.assert_array_equal(run(image, name), expected)
    if name != "labels.npy":
        assert (gpuseg.io.open_image(name).spacing, gpuseg.io.open_image(name).unit) == ((2, 0.5, 0.5), "µm")
    if name == "labels.zarr":
        (pyramid,) = json.loads(Path(name, ".zattrs").read_text())["multiscales"]
        assert [level["coordinateTransformations"][0]["scale"][2] for level in pyramid["datasets"]] == [0.5, 2, 8]
        np.testing.assert_array_equal(zarr.open(name)["2"], expected[:, ::16, ::16])
        assert run(image, name, n_segments=3).max() == 3  # replaces it


def test_the_preview_is_the_whole_images_at_reduced_size(expected, monkeypatch):
    monkeypatch.setattr(tiled_labels, "PREVIEW_SIDE", 40)
    preview = gpuseg.segment_tiled(IMAGE, "labels.tif", tile_size=48, preview=True, **OPTIONS).preview
    reduced = expected[::3, ::3]
    outlined = np.where(np.bincount(reduced.ravel())[reduced] >= 9, reduced, 99)
    assert 0 < np.mean(outlined == 99) < 0.5
    np.testing.assert_array_equal(preview, gpuseg.pictures.boundaries(IMAGE[::3, ::3], outlined))


@pytest.mark.parametrize("level", [{}, {"n_segments": 7}, {"threshold": 0.5}, {"region_size": "2ha"}])
def test_a_saved_hierarchy_is_cut_without_the_image(level):
    image = gpuseg.io.read(path := stored_as("GeoTIFF"))
    run(path, hierarchy="tree.gpuseg", min_size=10)
    os.remove(path)
    result = gpuseg.cut_tiled("tree.gpuseg", "cut.tif", table=True, **level)
    with rasterio.open("cut.tif") as file:
        assert file.transform == PLACE["transform"]
        np.testing.assert_array_equal(labels := file.read(1), gpuseg.segment(image, min_size=10, **level))
    np.testing.assert_array_equal(result.table.regions["area"], np.bincount(labels.ravel())[1:])
    assert sorted(os.listdir()) == ["cut.tif", "labels.tif", "tree.gpuseg"]


def test_a_photos_saved_altitudes_are_on_its_own_scale():
    before = run(subject="photo", n_segments=None, threshold=1000, hierarchy="tree.gpuseg")
    assert 1 < before.max() < 500
    np.testing.assert_array_equal(np.load(gpuseg.cut_tiled("tree.gpuseg", "cut.npy", threshold=1000).path), before)


def test_a_version_2_file_opens():
    """Users have files like this one: never write it anew."""
    for count, row in (3, [1] * 5 + [2] * 7 + [3] * 6 + [0] * 2), (2, [1] * 5 + [2] * 13 + [0] * 2):
        assert np.load(gpuseg.cut_tiled(VERSION_2, "cut.npy", n_segments=count).path).tolist() == [row] * 10


def test_damage_to_a_saved_hierarchy_is_noticed():
    good = VERSION_2.read_bytes()
    for at in range(12, len(good), 97):
        for bad in good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]:
            Path("tree.gpuseg").write_bytes(bad)
            with pytest.raises(ValueError, match=r"tree\.gpuseg is damaged"):
                gpuseg.cut_tiled("tree.gpuseg", "cut.npy")
    assert os.listdir() == ["tree.gpuseg"]


@pytest.fixture
def tiles_done(monkeypatch):
    done, do_tile = [], merging.Merging.do_tile
    monkeypatch.setattr(
        merging.Merging, "do_tile", lambda *arguments: (do_tile(*arguments), done.append(arguments[-1]))
    )
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    return done


def interrupt(stage, count, image=IMAGE, **options):
    def progress(now, done, total):
        if now.startswith(stage) and done == count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(image, progress=progress, **options)


@pytest.mark.parametrize("stage, count", [("segmenting", 2), ("joining 1", 1), ("joining 2", 1), ("writing", 1)])
def test_an_interrupted_run_does_no_tile_twice(stage, count, tiles_done, expected):
    interrupt(stage, count)
    assert os.listdir() == ["labels.tif.gpuseg-scratch"]
    np.testing.assert_array_equal(run(tile_size=None), expected)
    assert Counter(tiles_done) == dict.fromkeys(range(6), 1)
    assert os.listdir() == ["labels.tif"]


@systems.posix
def test_a_killed_run_goes_on(tiles_done, expected):
    kill = f"lambda stage, done, total: (stage, done) == ('segmenting', 4) and os.kill(os.getpid(), {signal.SIGKILL:d})"
    call = f"gpuseg.segment_tiled({stored_as('GeoTIFF')!r}, 'labels.tif', tile_size=48, progress={kill}, **{OPTIONS})"
    path = {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1])}
    assert subprocess.run([sys.executable, "-c", f"import os, gpuseg; {call}"], env=os.environ | path).returncode == -9
    np.testing.assert_array_equal(run("image.tif"), expected)
    assert set(tiles_done) <= {4, 5}


@pytest.mark.parametrize("change", [{"image": IMAGE[::-1]}, {"min_size": 50}, {"mask": IMAGE[..., 0] > 60}])
def test_tiles_of_another_image_or_other_settings_are_not_kept(change):
    interrupt("joining", 1)
    np.testing.assert_array_equal(run(**change), gpuseg.segment(**{"image": IMAGE} | OPTIONS | change))


def test_two_runs_do_not_share_a_scratch_folder(expected):
    def progress(stage, done, total):
        if done == total:
            with pytest.raises(RuntimeError, match="another run is using"):
                run()

    np.testing.assert_array_equal(run(progress=progress), expected)


@pytest.mark.parametrize("threads", ["1", "5"])
def test_the_number_of_threads_changes_nothing(threads, expected, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", threads)
    np.testing.assert_array_equal(run(tile_size=32), expected)


def test_a_cluster_gives_the_same(expected, monkeypatch):
    monkeypatch.setattr(workers, "Threads", None)
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, cluster.get_client() as client:
        result = gpuseg.segment_tiled(
            stored_as("Dask"), "labels.zarr", tile_size=48, client=client, table=True, **OPTIONS
        )
        photo = gpuseg.segment_tiled(IMAGE, "photo.npy", tile_size=64, client=client)
    np.testing.assert_array_equal(np.load(photo.path), gpuseg.segment(IMAGE))
    np.testing.assert_array_equal(gpuseg.io.read_labels(result.path), expected)
    np.testing.assert_array_equal(result.table.regions["area"], np.bincount(expected.ravel())[1:])


def test_tiles_shrink_to_fit_the_memory():
    source, segmentation = gpuseg.io.open_image(np.zeros((300, 300), np.uint8)), Segmentation.taken_from({})
    work = tiling.Workers(budget=Budget(limit=8 * 10**6))
    assert tiling.segmented(source, segmentation, "scratch", work).tree.grid.size == 128
    with pytest.raises(MemoryError, match="choose a smaller tile size"):
        tiling.segmented(source, segmentation, "scratch", work, tile_size=300)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "hmnn"}, "needs the whole image"),
        ({"method": "pseg"}, "needs the whole image"),
        ({"select": "goodness", "n_segments": None}, "select= needs the whole image"),
        ({"leaves": np.ones((90, 110), int)}, "leaves= needs the whole image"),
        ({"tile_size": 0}, "tile_size"),
        ({"region_size": "2ha", "n_segments": None}, "give region_size in pixels"),
        ({"output": "labels.png"}, r"\.tif, \.zarr or \.npy"),
        ({"output": "nowhere/labels.tif"}, "there is no folder nowhere"),
        ({"hierarchy": "labels.tif"}, "would replace"),
        ({"image": np.broadcast_to(np.uint8(0), (2**20, 2**20))}, "the limit in tiles is"),
        ({"image": np.pad(IMAGE.astype(int), ((0, 1), (0, 0), (0, 0)), constant_values=-1)}, "cannot be negative"),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(options, message, tiles_done):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        run(**options)
    assert os.listdir() == tiles_done == []


def test_an_input_or_a_folder_of_other_files_is_never_replaced():
    with pytest.raises(ValueError, match="would replace an input"):
        run(stored_as("GeoTIFF"), "image.tif")
    Path("mine.zarr").mkdir()
    Path("mine.zarr/notes.txt").touch()
    with pytest.raises(ValueError, match="did not write"):
        run(output="mine.zarr")


def recipe(title):
    text = (Path(__file__).parents[2] / "docs" / "tiles.md").read_text("utf-8").split(f"## {title}\n")[1]
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names := {})
    return names


def test_the_sentinel_2_recipe():
    pytest.importorskip("pyogrio")
    bands = benchmark.made_image(range(120), 120, 10)
    bands[:, :12] = 0
    for index, name in enumerate(["B02", "B03", "B04", "B08", "B05", "B06", "B07", "B8A", "B11", "B12"]):
        step = 1 if index < 4 else 2
        (folder := Path(f"S2B_MSIL2A.SAFE/GRANULE/L2A_T32UPD/IMG_DATA/R{10 * step}m")).mkdir(
            parents=True, exist_ok=True
        )
        options = {"transform": rasterio.Affine(10 * step, 0, 0, 0, -10 * step, 0), "reversible": True, "quality": 100}
        write_map(
            folder / f"T32UPD_20200101T100000_{name}_{10 * step}m.jp2",
            bands[::step, ::step, index],
            "JP2OpenJPEG",
            **options,
        )
    result, labels = recipe("A Sentinel-2 product")["result"], gpuseg.io.read_labels("fields.tif")
    assert result.n_regions == labels.max() > 1
    assert not labels[:, :12].any() and np.bincount(labels[:, 12:].ravel())[1:].min() >= 20
    assert gpuseg.io.read_labels("coarse.tif").max() < labels.max()


def test_the_slide_recipe():
    pytest.importorskip("zarr")
    pixels = np.full((256, 320, 3), 242, np.uint8)
    pixels[64:192, 64:256] = benchmark.samples.immunohistochemistry()[:128, :192]
    with tifffile.TiffWriter("slide.svs") as tiff:
        for image in pixels, pixels[::16, ::16], pixels[::4, ::4]:  # the second is the thumbnail
            tile = None if len(image) == 16 else (32, 32)
            tiff.write(image, tile=tile, description="Aperio Image Library|AppMag = 20|MPP = 0.5", metadata=None)
    table = recipe("A slide")["result"].table.regions
    assert table["area"].sum() == pixels[..., 0].size
    assert len(table["area"]) == gpuseg.io.read_labels("regions.zarr").max() > 5


@systems.linux
def test_the_benchmark_runs(monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "INPUTS", [("RGB", 70, 3), ("bands", 60, 10)])
    monkeypatch.setattr(benchmark, "WHOLE_SIDE", 40)
    monkeypatch.setattr(benchmark, "_alone", lambda run, *arguments: run(*arguments))
    monkeypatch.setattr(sys, "argv", ["", "--folder", "."])
    benchmark.main()
    assert [line.split(" | ")[0] for line in capsys.readouterr().out.splitlines()[2:4]] == ["| RGB", "| bands"]


@pytest.mark.parametrize(
    "options", [{"subject": "photo"}, {"subject": "scene", "min_size": 9, "mask": IMAGE[..., 0] > 60}]
)
def test_a_tiled_hierarchy_loads_as_any_other_and_a_whole_one_is_cut_as_a_tiled_one(options):
    gpuseg.segment_tiled(IMAGE, "labels.npy", tile_size=48, hierarchy="tiled.gpuseg", **options)
    tree, whole = gpuseg.load("tiled.gpuseg"), gpuseg.hierarchy(IMAGE, **options)
    np.testing.assert_array_equal(tree.cut(), whole.cut())
    np.testing.assert_array_equal(tree.windowed_cut(threshold=0.5)[10:50, :70], whole.cut(threshold=0.5)[10:50, :70])
    np.testing.assert_array_equal(tree.leaves, whole.leaves)
    np.testing.assert_array_equal(tree.altitudes, whole.altitudes)
    tree.save("whole.gpuseg")
    for count in (3, 40):
        labels = np.load(gpuseg.cut_tiled("whole.gpuseg", "cut.npy", n_segments=count).path)
        np.testing.assert_array_equal(labels, whole.cut(count))


@pytest.mark.parametrize("name", ["image.tif", "image.npy"])
def test_a_cut_never_replaces_the_image(name):
    (np.save if name.endswith("npy") else tifffile.imwrite)(name, IMAGE)
    gpuseg.segment_tiled(name, "labels.tif", hierarchy="tree.gpuseg")
    with pytest.raises(ValueError, match="may be the image"):
        gpuseg.cut_tiled("tree.gpuseg", name)
    np.testing.assert_array_equal(gpuseg.io.read(name).pixels, IMAGE)
    assert gpuseg.cut_tiled("tree.gpuseg", "labels.tif", n_segments=3).n_regions == 3


def test_a_masked_nan_does_not_spoil_a_preview():
    edges = np.where(IMAGE[..., 0] > 200, np.nan, IMAGE[..., 1] / 255)
    options = {"colorspace": "edges", "mask": np.isfinite(edges)}
    result = gpuseg.segment_tiled(edges, "labels.npy", tile_size=64, preview=True, **options)
    np.testing.assert_array_equal(np.load(result.path), gpuseg.segment(edges, **options))
    assert result.preview.shape == IMAGE.shape


def test_short_memory_never_changes_the_labels(monkeypatch):
    """Smaller tiles are exact too, so it is only an approximate join that must be refused."""
    monkeypatch.setattr(merging, "JOINING_BYTES", 1e4)
    monkeypatch.setattr(merging, "USUAL_REGIONS", {2: 0})
    source, segmentation = gpuseg.io.open_image(cases.photo(200, 200), subject="scene"), Segmentation.taken_from({})
    work = tiling.Workers(budget=Budget(limit=4 * 10**6))
    with pytest.raises(MemoryError, match="would differ from other machines"):
        tiling.segmented(source, segmentation, "scratch", work)
    labels = tiling.segmented(source, segmentation, "other", work, exact=True).labels
    np.testing.assert_array_equal(labels, gpuseg.segment(source.read()))
