"""What a job reads and writes."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skimage.data
from PIL import Image

import gpuseg
from gpuseg.io import read_labels
from gpuseg.jobs import planning, segment_files
from gpuseg.pictures import boundaries
from tests import systems
from tests.jobs.support import contents, counts, make_photos, manifest, picture
from tests.jobs.support import in_scratch_folder as in_scratch_folder

PHOTOS, OUT = Path("photos"), Path("out")


def label_files(folder=OUT):
    return sorted(name.removesuffix(".labels.tif") for name in contents(folder) if name.endswith(".labels.tif"))


@pytest.mark.parametrize("format", ["tif", "png", "npy"])
def test_label_files_equal_segment(format):
    names = ["a/cat.png", "a/cat.BMP", "dog.tif"]
    summary = segment_files(make_photos(PHOTOS, names), OUT, n_segments=5, format=format)
    assert (counts(summary), summary.regions, summary.pixels) == ((3, 0, 0), 15, 3 * 24 * 32)
    for seed, name in enumerate(names):
        expected = gpuseg.segment(picture(seed), n_segments=5)
        assert np.array_equal(read_labels(OUT / f"{name}.labels.{format}"), expected)
    row = manifest(OUT)[-1]
    assert row.pop("settings").endswith("n_segments=5")
    assert row == {
        **{"path": os.path.abspath("photos/dog.tif"), "status": "done", "error": "", "regions": "5"},
        **{"width": "32", "height": "24", "depth": "1"},
        **{
            "labels": f"./dog.tif.labels.{format}",
            "subject": "photo",
            "frames": "1",
            "orientation": "1",
            "images": "1",
            "format_version": "3",
        },
    }


def test_inputs_with_one_name_get_different_outputs():
    make_photos(PHOTOS, ["a/cat.png", "b/cat.png"])
    summary = segment_files(["photos/a", "photos/b/cat.png", "photos/a/../a/cat.png"], OUT)
    assert (summary.total, label_files()) == (2, ["a/cat.png", "b/cat.png"])
    assert counts(segment_files("photos/b/cat.png", OUT)) == (0, 1, 0)
    segment_files(make_photos(PHOTOS / "c", ["dog.png"]), OUT)
    assert label_files() == ["a/cat.png", "b/cat.png", "c/dog.png"]
    assert counts(segment_files(PHOTOS, OUT)) == (0, 3, 0)


def test_a_wider_job_does_not_double_an_earlier_ones_results():
    make_photos(PHOTOS, ["a/cat.png", "b/cat.png"])
    segment_files(PHOTOS / "a", OUT)
    assert counts(segment_files(PHOTOS, OUT)) == (1, 1, 0)
    assert [row["labels"] for row in manifest(OUT)] == ["./b/cat.png.labels.tif", "./cat.png.labels.tif"]


@systems.posix
def test_a_path_through_a_link_and_back_up_is_the_file_that_it_names():
    make_photos(Path(), ["a.png", "far/a.png", "far/inner/b.png"])
    Path("link").symlink_to("far/inner")
    segment_files("link/../a.png", OUT, n_segments=4)
    assert manifest(OUT)[0]["path"] == os.path.realpath("far/a.png")
    assert np.array_equal(read_labels(OUT / "a.png.labels.tif"), gpuseg.segment(picture(1), n_segments=4))


@pytest.mark.parametrize("named", [False, True])
@systems.posix
def test_a_looping_or_broken_link_is_one_bad_file(named):
    make_photos(PHOTOS, ["a.png"])
    for name, target in [("loop.png", "loop.png"), ("dead.png", "nowhere"), ("folder", "folder")]:
        (PHOTOS / name).symlink_to(target)
    assert counts(segment_files(list(PHOTOS.iterdir()) if named else PHOTOS, OUT)) == (1, 0, 3)
    assert {row["error"] for row in manifest(OUT)} == {"", "it is a broken or looping link"}


def test_a_named_file_is_read_whatever_its_name():
    names = ["._a.png", "scan.labels.tif", "scan.preview.png"]
    make_photos(PHOTOS, [*names, "scan.png"])
    assert counts(segment_files([PHOTOS / name for name in names], OUT)) == (3, 0, 0)
    assert segment_files(PHOTOS, OUT).passed_over == {"system litter": 1, ".labels.tif": 1, ".preview.png": 1}


def test_an_input_is_never_replaced():
    before = contents(make_photos(PHOTOS, ["a.png", "a.png.preview.png"]))
    with pytest.raises(FileExistsError, match="is an input"):
        segment_files(list(PHOTOS.iterdir()), PHOTOS, preview=True, overwrite=True)
    assert contents(PHOTOS) == before


def test_names_that_a_disk_cannot_tell_apart_are_refused(monkeypatch):
    monkeypatch.setattr(planning, "ignores_case", lambda folder: True)
    if len(os.listdir(make_photos(PHOTOS, ["cat.png", "Cat.png"]))) == 1:
        pytest.skip("this disk ignores case")
    with pytest.raises(FileExistsError, match="only in case"):
        segment_files(PHOTOS, OUT)


@pytest.mark.parametrize("output", [PHOTOS, PHOTOS / "out"])
@systems.posix
def test_stray_files_and_own_output_are_passed_over(output):
    make_photos(PHOTOS, ["cat.png", ".thumbnails/cat.png", "__MACOSX/cat.png"])
    for name in ("Thumbs.db", "._cat.png", ".DS_Store", "notes.txt", "clip.MOV"):
        (PHOTOS / name).write_bytes(b"stray")
    (PHOTOS / "loop").symlink_to(PHOTOS.absolute())
    extras = {"preview": True, "table": True, "save_hierarchy": True}
    assert counts(segment_files(PHOTOS, output, **extras)) == (1, 0, 0)
    again = segment_files(PHOTOS, output, **extras)
    assert counts(again) == (0, 1, 0)
    assert again.passed_over == {
        **{".txt": 1, ".mov": 1, "system litter": 3, "hidden or system folder": 2, "link to a folder above": 1},
        **dict.fromkeys([".labels.tif", ".preview.png", ".regions.csv", ".edges.csv", ".gpuseg"], 1),
        ".csv": 2,
    }


@pytest.mark.parametrize("nothing", ["typo", "empty"])
def test_an_input_that_matches_nothing_is_an_error(nothing):
    Path("empty").mkdir()
    with pytest.raises(FileNotFoundError, match=nothing):
        segment_files([make_photos(PHOTOS, 1), nothing], OUT)
    assert not OUT.exists()


@pytest.mark.parametrize("options", [{"method": "slic"}, {"n_segments": 0}, {"format": "jpg"}, {"backend": "tpu"}])
def test_a_bad_option_stops_the_job_before_it_starts(options):
    with pytest.raises(ValueError):
        segment_files(make_photos(PHOTOS, 1), OUT, **options)
    assert not OUT.exists()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("photos/a b/café.png\nphotos/dog.png", "utf-8"),
        ("photos/a b/café.png\r\n\r\nphotos/dog.png  \r\n", "utf-8-sig"),
        ('"photos\\a b\\café.png"\r\n".\\photos\\dog.png"\r\n', "utf-16"),
        ("photos/a b\rphotos/dog.png\r", "utf-16-le"),
    ],
)
def test_lists_as_people_save_them(text, encoding):
    make_photos(PHOTOS, ["a b/café.png", "dog.png", "unlisted.png"])
    Path("list.txt").write_bytes(text.encode(encoding))
    assert counts(segment_files([], OUT, files_from="list.txt")) == (2, 0, 0)
    assert label_files() == ["a b/café.png", "dog.png"]


def test_a_listed_path_that_is_missing_is_one_bad_file():
    make_photos(PHOTOS, ["café.png", "dog.png"])
    Path("list.txt").write_bytes("photos/dog.png\nphotos/café.png\n".encode("cp1252"))
    assert counts(segment_files([], OUT, files_from="list.txt")) == (1, 0, 1)
    assert "line 2 of the list, which is not UTF-8" in manifest(OUT)[1]["error"]


def test_bad_files_are_reported_and_the_rest_done(caplog):
    make_photos(PHOTOS, ["a.png", "b.png", "d.png", "f.png"])
    (PHOTOS / "b.png").write_bytes((PHOTOS / "b.png").read_bytes()[:80])
    np.save(PHOTOS / "c.npy", picture(0) * 1000.0)  # this one reads well, and segmenting refuses it
    (PHOTOS / "e.png").touch()
    assert counts(segment_files(PHOTOS, OUT, n_segments=4)) == (3, 0, 3)
    assert np.array_equal(read_labels(OUT / "d.png.labels.tif"), gpuseg.segment(picture(2), n_segments=4))
    failed = {Path(row["path"]).name: row["error"] for row in manifest(OUT) if row["status"] == "failed"}
    assert sorted(failed) == ["b.png", "c.npy", "e.png"]
    assert all(f"{name}: {error}" in caplog.text for name, error in failed.items())

    Image.fromarray(picture(9)).save(PHOTOS / "b.png")
    (PHOTOS / "c.npy").unlink()
    (PHOTOS / "e.png").unlink()
    assert counts(segment_files(PHOTOS, OUT, n_segments=4)) == (1, 3, 0)
    assert [row["status"] for row in manifest(OUT)] == ["done"] * 4


@systems.posix
def test_any_file_name_stays_text_in_the_manifest():
    names = ["=1+1.png", '-a,"b"\n.png', "@x.png", os.fsdecode(b"caf\xe9.png")]
    assert counts(segment_files(make_photos(PHOTOS, names), OUT)) == (4, 0, 0)
    assert label_files() == sorted(names)
    assert len(pd.read_csv(OUT / "manifest.csv")) == 4
    assert not any(cell.startswith(tuple("=+-@")) for row in manifest(OUT) for cell in row.values())


def test_a_volume_does_not_fit_a_png():
    PHOTOS.mkdir()
    np.save(PHOTOS / "v.npy", picture(0).T)
    assert counts(segment_files(PHOTOS, OUT, channel_axis=None, format="png")) == (0, 0, 1)
    assert list(contents(OUT)) == ["manifest.csv"]
    assert counts(segment_files(PHOTOS, OUT, channel_axis=None, spacing=(2, 1, 1))) == (1, 0, 0)
    expected = gpuseg.segment(picture(0).T, channel_axis=None, spacing=(2, 1, 1))
    assert np.array_equal(read_labels(OUT / "v.npy.labels.tif"), expected)


def test_previews_and_tables_are_added_without_touching_the_labels():
    segment_files(make_photos(PHOTOS, ["a.png"]), OUT, n_segments=6)
    labels, before = read_labels(OUT / "a.png.labels.tif"), (OUT / "a.png.labels.tif").stat().st_ino
    segment_files(PHOTOS, OUT, n_segments=6, preview=True, table=True)
    assert (OUT / "a.png.labels.tif").stat().st_ino == before
    assert np.array_equal(Image.open(OUT / "a.png.preview.png"), boundaries(picture(0), labels))
    table = gpuseg.region_table(picture(0), labels)
    for name, columns in (("regions", table.regions), ("edges", table.edges)):
        expected = pd.DataFrame(columns).assign(format_version=1)
        pd.testing.assert_frame_equal(pd.read_csv(OUT / f"a.png.{name}.csv"), expected, check_dtype=False)


@pytest.mark.parametrize("method", ["perceptual", "hmnn", "pseg", gpuseg.PSEG(sigma=3)])
@pytest.mark.parametrize("cut", [{}, {"n_segments": 4, "min_size": 70}, {"select": "goodness"}])
def test_saving_the_hierarchy_changes_no_label(method, cut):
    photo = skimage.data.astronaut()[::4, ::4]
    Image.fromarray(photo).save("a.png")
    segment_files("a.png", OUT, method=method, save_hierarchy=True, **cut)
    expected = gpuseg.segment(photo, method=method, **cut)
    assert np.array_equal(read_labels(OUT / "a.png.labels.tif"), expected)
