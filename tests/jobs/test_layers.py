"""Inputs of several files or several time points: masks, bands, sidecars and series."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.io import read, read_labels, write_labels
from gpuseg.jobs import cut_files, segment_files
from tests.jobs.support import counts, make_photos, manifest, picture, results, start, write_scene
from tests.jobs.support import in_scratch_folder as in_scratch_folder

PHOTOS, OUT = Path("photos"), Path("out")


def write_mask(path, columns):
    """Leaves out that many columns."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(255 * (mask := np.indices((24, 32))[1] >= columns).astype(np.uint8)).save(path)
    return mask


def masked_columns(name):
    return int((read_labels(OUT / f"{name}.labels.tif")[0] == 0).sum())


@pytest.mark.parametrize("name", ["cat.png", "cat.tif", "cat.bmp.png", "cat_mask.png", "cat.bmp.labels.tif"])
def test_masks_are_matched_by_name_and_folder(name):
    make_photos(PHOTOS, ["a/cat.bmp", "b/cat.bmp"])
    mask, _ = write_mask(f"masks/a/{name}", 3), write_mask(f"masks/b/{name}", 5)
    assert counts(segment_files(PHOTOS, OUT, mask="masks")) == (2, 0, 0)
    assert np.array_equal(read_labels(OUT / "a/cat.bmp.labels.tif"), gpuseg.segment(picture(0), mask=mask))
    assert masked_columns("b/cat.bmp") == 5
    assert counts(segment_files(PHOTOS / "b/cat.bmp", OUT, mask="masks")) == (0, 1, 0)


@pytest.mark.parametrize(("given", "file"), [("masks", "masks/cat.png"), ("", "cat_mask.png"), ("m.png", "m.png")])
def test_masks_among_the_images_are_not_segmented(given, file):
    write_mask(make_photos(PHOTOS, ["cat.png"]) / file, 3)
    summary = segment_files(PHOTOS, OUT, mask=PHOTOS / given)
    assert (counts(summary), summary.passed_over, masked_columns("cat.png")) == ((1, 0, 0), {"mask": 1}, 3)


def test_an_image_without_one_clear_mask_fails_alone():
    make_photos(PHOTOS, ["fine.png", "none.png", "twice.bmp"])
    for name in ("fine.png", "twice.png", "twice.tif"):
        write_mask(f"masks/{name}", 3)
    assert counts(segment_files(PHOTOS, OUT, mask="masks")) == (1, 0, 2)
    assert [row["error"].split()[0] for row in manifest(OUT)[1:]] == ["it", "both"]


def test_a_changed_mask_redoes_its_image_and_no_mask_is_another_setting():
    make_photos(PHOTOS, ["a.png", "b.png"])
    write_mask("masks/a.png", 3), write_mask("masks/b.png", 3)
    segment_files(PHOTOS, OUT, mask="masks")
    write_mask("masks/a.png", 3), write_mask("masks/b.png", 9)
    assert (counts(segment_files(PHOTOS, OUT, mask="masks")), masked_columns("b.png")) == ((1, 1, 0), 9)
    with pytest.raises(FileExistsError, match="mask=masks"):
        segment_files(PHOTOS, OUT)


@pytest.mark.parametrize("world_file", ["a.pgw", "a.pngw", "a.WLD"])
def test_a_new_world_file_redoes_its_image(world_file):
    segment_files(make_photos(PHOTOS, ["a.png", "b.png"]), OUT)
    (PHOTOS / world_file).write_text("2\n0\n0\n-2\n101\n199\n")
    assert counts(segment_files(PHOTOS, OUT)) == (1, 1, 0)
    assert read(OUT / "a.png.labels.tif").georeference.transform == (2, 0, 100, 0, -2, 200)


def test_a_label_tiff_is_the_one_that_write_labels_makes():
    PHOTOS.mkdir()
    wide = picture(0).repeat(8, 0).repeat(48, 1)  # of several strips
    tifffile.imwrite(PHOTOS / "wide.tif", wide)
    volume = np.stack([picture(seed)[..., 0] for seed in range(5)])
    tifffile.imwrite(PHOTOS / "deep.tif", volume, imagej=True, metadata={"axes": "ZYX", "spacing": 3, "unit": "um"})
    segment_files(PHOTOS, OUT)
    for name in ("wide.tif", "deep.tif"):
        image = read(PHOTOS / name)
        write_labels("alone.tif", gpuseg.segment(image), spacing=image.spacing)
        assert (OUT / f"{name}.labels.tif").read_bytes() == Path("alone.tif").read_bytes()


LANDSAT = "LC08_L2SP_044034_20200101_20200823_02_T1"


@pytest.mark.parametrize(("stack", "bands"), [("all", [0, 1, 2]), (["b10", "B2"], [2, 0])])
def test_landsat_bands_are_stacked(stack, bands):
    for scene in range(2):
        for band, name in enumerate(["B2", "B3", "B10", "QA_PIXEL"]):
            write_scene(PHOTOS / str(scene) / f"{LANDSAT}_SR_{name}.TIF", picture(scene)[..., band % 3] * np.uint16(40))
    summary = segment_files(PHOTOS, OUT, stack=stack, n_segments=5, save_hierarchy=True, table=True)
    assert (counts(summary), summary.passed_over.total()) == ((2, 0, 0), 8 - 2 * len(bands))
    table = pd.read_csv(OUT / f"1/{LANDSAT}.stack.regions.csv")
    labels = read_labels(OUT / f"1/{LANDSAT}.stack.labels.tif")
    means = picture(1)[labels == 1].mean(axis=0)[bands] * 40
    np.testing.assert_allclose([table[f"intensity_mean-{i}"][0] for i in range(len(bands))], means)
    cut_files(OUT, "again", n_segments=5, table=True)
    assert results("again").items() < results(OUT).items()
    with pytest.warns(UserWarning, match="single bands"):
        segment_files(PHOTOS / "0", "loose")


def test_landsat_products_join_their_thermal_band():
    for name in ("SR_B4", "ST_B10"):
        write_scene(PHOTOS / f"{LANDSAT}_{name}.TIF", picture(0)[..., 0])
    assert counts(segment_files(PHOTOS, OUT, stack="B4,B10")) == (1, 0, 0)


def test_each_band_of_a_sentinel_product_comes_from_its_finest_file():
    fine, coarse = picture(0)[..., 0], picture(1)[::2, ::2, 0]
    name = "IMG_DATA/R{1}m/T33UUP_20200101T100000_{0}_{1}m.tif".format
    write_scene(PHOTOS / name("B04", 10), fine)
    write_scene(PHOTOS / name("B04", 20), coarse, size=20)
    write_scene(PHOTOS / name("B8A", 20), coarse, size=20)
    write_scene(PHOTOS / "QI_DATA/MSK_DETFOO_B04.tif", fine)
    assert counts(segment_files(PHOTOS, OUT, stack="B04,B8A", n_segments=6)) == (1, 0, 0)
    expected = gpuseg.segment(read([PHOTOS / name("B04", 10), PHOTOS / name("B8A", 20)]), n_segments=6)
    assert np.array_equal(read_labels(OUT / "IMG_DATA/T33UUP_20200101T100000.stack.labels.tif"), expected)
    assert counts(segment_files(PHOTOS, "other", stack="B04,B11")) == (0, 0, 1)
    assert manifest(Path("other"))[0]["error"] == "it has no file for the band B11"


def write_series(frames):
    series = np.stack([picture(seed)[..., 0] for seed in range(frames)])
    calibration = {"resolution": (4, 4), "metadata": {"axes": "TYX", "unit": "um"}}
    tifffile.imwrite("cells.tif", series, imagej=True, **calibration)
    return series


def test_each_time_point_is_segmented_and_the_labels_keep_the_time_axis():
    series = write_series(3)
    summary = segment_files("cells.tif", OUT, n_segments=4, table=True, save_hierarchy=True)
    assert (counts(summary), summary.regions, manifest(OUT)[0]["frames"]) == ((1, 0, 0), 12, "3")
    for frame in range(len(series)):
        expected = gpuseg.segment(read("cells.tif", frame=frame), n_segments=4)
        labels = read(OUT / "cells.tif.labels.tif", frame=frame)
        assert (np.array_equal(labels.pixels, expected), labels.spacing, labels.unit) == (True, (0.25, 0.25), "µm")
    cut_files(OUT, "again", n_segments=4, table=True)
    assert results("again")["cells.tif.t0002.regions.csv"] == results(OUT)["cells.tif.t0002.regions.csv"]
    segment_files("cells.tif", "one", n_segments=4, frame=2)
    assert np.array_equal(read_labels("one/cells.tif.labels.tif"), expected)


def test_the_files_of_a_series_are_kept_whole_and_current():
    write_series(3)
    segment_files("cells.tif", OUT, preview=True)
    before = results(OUT)
    assert counts(segment_files("cells.tif", OUT, preview=True)) == (0, 1, 0)
    (OUT / "cells.tif.t0001.preview.png").unlink()
    assert (counts(segment_files("cells.tif", OUT, preview=True)), results(OUT)) == ((1, 0, 0), before)
    write_series(2)
    segment_files("cells.tif", OUT, preview=True)
    assert sorted(results(OUT)) == [
        f"cells.tif.{end}" for end in ("labels.tif", "t0000.preview.png", "t0001.preview.png")
    ]


@pytest.mark.parametrize("gone", ["masks/a/cat.png", "masks/a"])
def test_a_subfolder_never_takes_a_namesakes_mask(gone):
    make_photos(PHOTOS, ["cat.bmp", "a/cat.png"])
    write_mask("masks/cat.png", 3), write_mask("masks/a/cat.png", 5)
    assert counts(segment_files(PHOTOS, OUT, mask="masks")) == (2, 0, 0)
    shutil.move(gone, "elsewhere")
    assert counts(segment_files(PHOTOS / "a", OUT, mask="masks")) == (0, 0, 1)
    assert masked_columns("a/cat.png") == 5


def test_no_file_name_starts_a_formula_where_cells_end_at_semicolons_or_tabs():
    segment_files(make_photos(PHOTOS, ["a;=1+1;.png", "b; @SUM(1).png", "c;d.png"]), OUT)
    for delimiter in ",;\t":
        with open(OUT / "manifest.csv", newline="") as file:
            assert not [
                cell
                for row in csv.reader(file, delimiter=delimiter)
                for cell in row
                if cell.strip()[:1] in tuple("=+-@")
            ]
    assert manifest(OUT)[2]["labels"] == "./c;d.png.labels.tif"


def test_a_job_that_mixes_subjects_names_the_fewer():
    write_scene(make_photos(PHOTOS, 3) / "map.tif", picture(0))
    assert "map.tif; --subject photo treats all" in start("segment", PHOTOS, "-o", OUT).communicate()[0]
