"""Cutting a job's saved hierarchies."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg.io import read
from gpuseg.jobs import cut_files, segment_files
from tests.jobs.support import counts, make_photos, manifest, picture, results, write_scene
from tests.jobs.support import in_scratch_folder as in_scratch_folder

PHOTOS, OUT = Path("photos"), Path("out")


@pytest.mark.parametrize("format", ["tif", "png", "npy"])
def test_cutting_a_job_equals_segmenting_again(format):
    write_scene(make_photos(PHOTOS, 3) / "scene.tif", picture(7))
    Image.fromarray(np.indices((24, 32))[1] > 4).save("mask.png")
    reading, extras = {"colorspace": "bands", "mask": "mask.png"}, {"table": True, "preview": True}
    segment_files(PHOTOS, OUT, n_segments=9, save_hierarchy=True, format=format, **reading)
    segment_files(PHOTOS, "again", n_segments=3, **reading, **extras)
    assert counts(cut_files(OUT, "coarse", n_segments=3, **extras)) == (4, 0, 0)
    assert results("coarse") == results("again")
    assert read("coarse/scene.tif.labels.tif").georeference == read(PHOTOS / "scene.tif").georeference != ()


def test_a_hierarchy_keeps_its_place_on_the_map_without_its_job_or_image():
    place = read(write_scene("scene.tif", picture(7))).georeference
    segment_files("scene.tif", OUT, save_hierarchy=True, format="png")
    Path("scene.tif").unlink()
    cut_files(shutil.copy(OUT / "scene.tif.gpuseg", "copy.gpuseg"), "coarse", n_segments=2)
    assert read("coarse/copy.labels.tif").georeference == place


def test_a_table_or_preview_is_never_made_from_another_image():
    segment_files(make_photos(PHOTOS, ["changed.png", "gone.png"]), OUT, save_hierarchy=True)
    Image.fromarray(picture(9)).save(PHOTOS / "changed.png")
    (PHOTOS / "gone.png").unlink()
    with pytest.warns(UserWarning, match="no intensity columns"):
        cut_files(OUT, "shapes", table=True)
    for name in ("changed", "gone"):
        table = Path(f"shapes/{name}.png.regions.csv").read_text()
        assert "area" in table and "intensity" not in table
    assert counts(cut_files(OUT, "coarse", preview=True)) == (0, 0, 2)
    changed, gone = (row["error"] for row in manifest(Path("coarse")))
    assert "has changed since" in changed and "is not there" in gone


def test_a_table_gets_its_intensities_once_the_image_is_back():
    segment_files(make_photos(PHOTOS, ["a.png"]), OUT, save_hierarchy=True)
    PHOTOS.rename("away")
    with pytest.warns(UserWarning, match="is not there"):
        cut_files(OUT, "coarse", table=True)
    Path("away").rename(PHOTOS)
    assert [counts(cut_files(OUT, "coarse", table=True)) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    assert "intensity" in Path("coarse/a.png.regions.csv").read_text()


def test_changed_pixels_behind_a_vrt_are_noticed():
    import rasterio.shutil

    rasterio.shutil.copy(write_scene("scene.tif", picture(1)), "scene.vrt", driver="VRT")
    segment_files("scene.vrt", OUT, save_hierarchy=True)
    assert counts(cut_files(OUT, "before", preview=True)) == (1, 0, 0)
    write_scene("scene.tif", picture(2))
    assert counts(cut_files(OUT, "after", preview=True)) == (0, 0, 1)
    summary = segment_files("scene.vrt", OUT)
    assert (counts(summary), summary.removed) == ((1, 0, 0), 1)


def test_a_job_is_not_cut_into_its_own_folder():
    segment_files(make_photos(PHOTOS, 1), OUT, save_hierarchy=True)
    before = results(OUT)
    with pytest.raises(FileExistsError, match="being cut"):
        cut_files(OUT, OUT, n_segments=3, overwrite=True)
    assert results(OUT) == before
