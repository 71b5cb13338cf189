"""Shards in and out: their labels are those of `segment`, and the promises of a job hold."""

import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import gpuseg
from gpuseg.api import intake
from gpuseg.api.tasks import Segmentation
from gpuseg.io import read_packed
from gpuseg.jobs import read_manifest, segment_files, shard_book
from tests.jobs.support import counts, encoded, make_photos, picture, results, shifted, write_tar
from tests.jobs.support import in_scratch_folder as in_scratch_folder

MEMBERS = {
    f"a/{seed}.{ending}": encoded(shifted(seed), ending) for seed, ending in enumerate(["png", "jpg", "tif", "webp"])
}
EXPECTED = [gpuseg.segment(np.array(Image.open(io.BytesIO(data)))) for data in MEMBERS.values()]
KEYS = [name.split(".")[0] for name in MEMBERS]


def write_shard(kind, members=MEMBERS):
    Path("shards").mkdir(exist_ok=True)
    path = Path(f"shards/0.{kind}")
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    elif kind == "parquet":
        images = [{"bytes": data, "path": name.split(".")[0]} for name, data in members.items()]
        pq.write_table(pa.table({"image": images, "caption": ["a cat"] * len(images)}), path)
    else:
        write_tar(path, members)
    return path


def assert_holds(place, keys=KEYS, expected=EXPECTED):
    found = list(read_packed(place))
    assert [key for key, _ in found] == keys
    for (_, labels), wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(labels, wanted, strict=True)


@pytest.mark.parametrize("format", ["parquet", "tar"])
@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip", "parquet"])
def test_each_shard_gives_one_in_its_order_and_is_done_once(kind, format):
    write_shard(kind)
    assert counts(segment_files("shards", "out", format=format)) == (4, 0, 0)
    assert sorted(results("out")) == [f"0.{kind}.labels.{format}"]
    assert_holds("out")
    assert counts(segment_files("shards", "out", format=format)) == (0, 4, 0)
    with pytest.raises(FileExistsError, match="not with"):
        segment_files("shards", "out", format=format, n_segments=2)
    assert counts(segment_files("shards", "out", format=format, n_segments=2, overwrite=True)) == (4, 0, 0)
    assert [labels.max() for _, labels in read_packed("out")] == [2] * 4


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@given(st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90), st.integers(0, 9)), min_size=1, max_size=3))
def test_the_runs_are_the_shortest_that_give_the_labels(backend, sizes):
    images = [np.resize(shifted(seed), (height, width, 3)) for height, width, seed in sizes]
    masks = [image[..., 0] > 100 for image in images]
    task = Segmentation.taken_from({"n_segments": 9}).task(labels=True, as_runs=True)
    for (result, _), image, mask in zip(
        intake.run(task, images, mask=masks, backend=backend), images, masks, strict=True
    ):
        values, lengths, shape = result.labels
        np.testing.assert_array_equal(
            np.repeat(values, lengths).reshape(shape), gpuseg.segment(image, mask=mask, n_segments=9)
        )
        assert np.diff(values).all() and lengths.all()


def test_a_bad_image_is_a_row_and_other_members_are_counted():
    write_shard(
        "tar",
        {"0.txt": b"a cat", "0.png": MEMBERS["a/0.png"], "0.depth.png": b"", "1.jpg": b"\xff\xd8\xff", "._1.jpg": b""},
    )
    summary = segment_files("shards", "out", format="parquet")
    assert (counts(summary), summary.passed_over) == ((1, 0, 1), {".txt": 1, ".depth.png": 1, "system litter": 1})
    good, bad = pq.read_table("out/0.tar.labels.parquet").to_pylist()
    np.testing.assert_array_equal(np.repeat(good["values"], good["lengths"]).reshape(good["shape"]), EXPECTED[0])
    assert (good["regions"], good["error"], bad["key"], "damaged" in bad["error"]) == (EXPECTED[0].max(), "", "1", True)
    assert [(row["status"], Path(row["path"]).name) for row in read_manifest("out")] == [
        ("done", "0.tar"),
        ("failed", "1.jpg"),
    ]
    assert isinstance(dict(read_packed("out", errors="yield"))["1"], ValueError)
    assert counts(segment_files("shards", "out", format="parquet")) == (0, 1, 1)


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip", "parquet"])
@pytest.mark.parametrize("kept", [0.3, 1024])
def test_a_shard_that_breaks_off_gives_no_output_until_it_is_whole(kind, kept):
    path = write_shard(kind)
    data = path.read_bytes()
    path.write_bytes(data[: int(kept if kept > 1 else kept * len(data))])
    assert (segment_files("shards", "out", format="tar").failed, results("out")) == (1, {})
    path.write_bytes(data)
    assert counts(segment_files("shards", "out", format="tar")) == (4, 0, 0)


@pytest.mark.parametrize("format", ["tif", "tar"])
def test_no_members_name_leads_out_of_the_output(format):
    names = ["../../up.png", "/tmp/absolute.png", "..\\..\\back.png", "C:/drive.png", "A.png", "a.png"]
    write_shard("tar", dict.fromkeys(names, MEMBERS["a/0.png"]))
    assert segment_files("shards", "deep/out", format=format).done >= 5
    assert sorted(os.listdir()) == ["deep", "shards"] and os.listdir("deep") == ["out"]
    if format == "tar":
        with tarfile.open("deep/out/0.tar.labels.tar") as archive:
            assert not [name for name in archive.getnames() if ".." in name.split("/") or name[0] == "/" or ":" in name]
    else:
        assert len({name.lower() for name in results("deep/out")}) >= 5
        np.testing.assert_array_equal(tifffile.imread("deep/out/0.tar.labels/A.png.labels.tif"), EXPECTED[0])


@pytest.mark.parametrize("kind", ["tar", "zip", "parquet"])
def test_a_mask_comes_from_a_sibling_member_or_column(kind):
    mask = np.arange(32) < np.full((24, 1), 20)
    if kind == "parquet":
        pq.write_table(pa.table({"photo": [MEMBERS["a/0.png"]] * 2, "cover": [encoded(mask), None]}), "0.parquet")
    else:
        write_shard(kind, {"0.cover.png": encoded(mask), "0.png": MEMBERS["a/0.png"], "1.png": MEMBERS["a/0.png"]})
    options = {"mask": "cover"} if kind == "parquet" else {"mask": "cover.png"}
    assert counts(segment_files("0.parquet" if kind == "parquet" else "shards", "out", format="tar", **options)) == (
        1,
        0,
        1,
    )
    assert_holds("out", ["0"], [gpuseg.segment(shifted(0), mask=mask)])


def test_tables_and_hierarchies_go_along():
    write_shard("tar")
    for format in ("parquet", "tar"):
        segment_files("shards", "out", format=format, table=True, save_hierarchy=True)
    row = pq.read_table("out/0.tar.labels.parquet").to_pylist()[0]
    assert pd.read_csv(io.StringIO(row["table"]))["area"].tolist() == np.bincount(EXPECTED[0].ravel())[1:].tolist()
    with tarfile.open("out/0.tar.labels.tar") as archive:
        for saved in row["hierarchy"], archive.extractfile("a/0.gpuseg"):
            np.testing.assert_array_equal(gpuseg.load(saved).cut(), EXPECTED[0])
        assert Image.open(archive.extractfile("a/0.labels.png")).mode == "L"
        assert json.load(archive.extractfile("a/0.json"))["shape"] == [24, 32]


def test_a_tars_pngs_deepen_with_the_labels_and_a_volume_still_fits():
    Path("in").mkdir()
    np.save("in/many.npy", np.random.default_rng(0).random((60, 60)))
    tifffile.imwrite("in/volume.tif", np.stack([shifted(0)[..., 0]] * 5), imagej=True, metadata={"axes": "ZYX"})
    segment_files("in", "out", format="tar", n_segments=300)
    with tarfile.open("out/files-00000.labels.tar") as archive:
        assert Image.open(archive.extractfile("many.npy.labels.png")).mode == "I;16"
    assert {key: labels.shape for key, labels in read_packed("out")} == {
        "many.npy": (60, 60),
        "volume.tif": (5, 24, 32),
    }


def test_loose_files_stay_in_their_groups(monkeypatch):
    monkeypatch.setattr(shard_book, "GROUP_FILES", 3)
    photos = make_photos(Path("photos"), [f"{number}.png" for number in range(7)])
    assert counts(segment_files(photos, "out", format="parquet")) == (7, 0, 0)
    before = results("out")
    Image.fromarray(shifted(9)).save(photos / "00.png")
    Image.fromarray(shifted(8)).save(photos / "4.png")
    assert counts(segment_files(photos, "out", format="parquet")) == (4, 4, 0)
    assert [name[6:11] for name, data in sorted(results("out").items()) if before.get(name) != data] == [
        "00001",
        "00003",
    ]
    images = [*map(picture, range(4)), shifted(8), picture(5), picture(6), shifted(9)]
    assert_holds("out", [f"{name}.png" for name in [*range(7), "00"]], gpuseg.segment_batch(images))
    with pytest.raises(FileExistsError, match="also holds"):
        segment_files(photos / "1.png", "out", format="parquet", n_segments=2, overwrite=True)


def test_an_archive_among_photos_is_passed_over_as_before():
    write_shard("zip")
    summary = segment_files(make_photos(Path("shards"), 2), "out")
    assert (counts(summary), summary.passed_over) == ((2, 0, 0), {".zip": 1})


def test_a_file_that_no_job_made_is_not_replaced():
    write_shard("tar")
    Path("out").mkdir()
    Path("out/0.tar.labels.tar").write_text("mine")
    with pytest.raises(FileExistsError, match="no job in this folder"):
        segment_files("shards", "out", format="tar")


@pytest.mark.parametrize("format", ["tif", "parquet"])
@pytest.mark.parametrize("orientation", [None, "stored"])
def test_a_photos_orientation_is_recorded_and_can_be_kept(orientation, format):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(shifted(0)).save("turned.jpg", exif=exif)
    assert segment_files("turned.jpg", "out", format=format, orientation=orientation).turned == 1
    if format == "tif":
        labels, recorded = (
            gpuseg.io.read_labels("out/turned.jpg.labels.tif"),
            int(next(read_manifest("out"))["orientation"]),
        )
    else:
        labels, recorded = (
            next(read_packed("out"))[1],
            pq.read_table("out/files-00000.labels.parquet")["orientation"][0].as_py(),
        )
    stored = np.array(Image.open("turned.jpg"))
    np.testing.assert_array_equal(labels, gpuseg.segment(stored if orientation else np.rot90(stored, -1)))
    assert recorded == 6


def test_webdataset_and_a_data_loader_take_our_tars():
    webdataset, torch = pytest.importorskip("webdataset"), pytest.importorskip("torch")
    with webdataset.TarWriter("photos.tar") as shard:
        for seed in range(4):
            shard.write({"__key__": f"{seed:04}", "png": shifted(seed), "cls": seed, "txt": "blocks"})
    segment_files("photos.tar", "out", format="tar")
    labels = webdataset.WebDataset("out/photos.tar.labels.tar", shardshuffle=False).decode("pil").to_tuple("labels.png")
    (batch,) = torch.utils.data.DataLoader(labels.map(lambda sample: np.array(sample[0])[..., 0]), 4)
    np.testing.assert_array_equal(batch, [gpuseg.segment(shifted(seed)) for seed in range(4)])


def test_hugging_face_datasets_and_a_data_loader_take_our_parquet(tmp_path):
    datasets, torch = pytest.importorskip("datasets"), pytest.importorskip("torch")
    datasets.Dataset.from_dict(
        {"image": [Image.fromarray(shifted(seed)) for seed in range(4)], "label": range(4)}
    ).to_parquet("train.parquet")
    segment_files("train.parquet", "out", format="parquet")
    rows = datasets.Dataset.from_parquet("out/train.parquet.labels.parquet", cache_dir=str(tmp_path / "cache"))

    def collate(batch):
        return np.stack([np.repeat(row["values"], row["lengths"]).reshape(row["shape"]) for row in batch])

    (batch,) = torch.utils.data.DataLoader(rows, 4, collate_fn=collate)
    np.testing.assert_array_equal(batch, [gpuseg.segment(shifted(seed)) for seed in range(4)])


@pytest.mark.parametrize("ending", ["png", "jpg", "tif", "webp", "jp2", "bmp"])
def test_bytes_and_file_objects_read_as_the_file_does(ending):
    Path(f"a.{ending}").write_bytes(data := encoded(shifted(0), ending))
    for file in data, io.BytesIO(data), memoryview(data):
        np.testing.assert_array_equal(gpuseg.io.read(file).pixels, gpuseg.io.read(f"a.{ending}").pixels)


@pytest.mark.parametrize("format", ["tif", "png", "npy"])
def test_labels_and_hierarchies_go_through_file_objects(format):
    gpuseg.io.write_labels(file := io.BytesIO(), EXPECTED[0], format=format)
    np.testing.assert_array_equal(gpuseg.io.read_labels(file.getvalue()), EXPECTED[0])
    gpuseg.hierarchy(shifted(0)).save(file := io.BytesIO())
    np.testing.assert_array_equal(gpuseg.load(io.BytesIO(file.getvalue())).cut(), EXPECTED[0])


def test_a_vrt_in_memory_cannot_read_this_machines_files():
    with pytest.raises(ValueError, match="refers to other files"):
        gpuseg.io.read(b'<VRTDataset rasterXSize="1" rasterYSize="1"></VRTDataset>')


def test_a_stream_goes_on_past_an_image_that_fails_while_it_is_decoded():
    good = encoded(np.tile(shifted(0), (9, 9, 1)), "jpg")
    images = [Image.open(io.BytesIO(data)) for data in (good, good[:1000], good)]
    assert [isinstance(each, OSError) for each in gpuseg.segment_stream(images, errors="yield")] == [False, True, False]


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_names_with_dots_lose_no_image_and_repeat_no_key(kind):
    names = ["cat.0.png", "dog.0.png", "cat.1.png", "dose_0.png", "dose_0.5.png"]
    write_shard(kind, {name: encoded(shifted(seed), "png") for seed, name in enumerate(names)})
    segment_files("shards", "out", format="parquet", member="png")
    assert len(dict(read_packed("out"))) == len(names)


def test_rows_with_one_path_get_keys_of_their_own():
    write_shard("parquet", {f"0.{seed}": encoded(shifted(seed), "png") for seed in range(3)})
    segment_files("shards", "out", format="tar")
    assert list(dict(read_packed("out"))) == ["0", "0#1", "0#2"]


def test_a_plain_tars_masks_may_lie_anywhere():
    images = {f"{seed}.png": encoded(shifted(seed), "png") for seed in range(3)}
    mask = np.indices(shifted(0).shape[:2])[1] > 5
    write_shard("tar", images | {f"{seed}.mask.png": encoded(mask.astype(np.uint8), "png") for seed in (2, 0, 1)})
    segment_files("shards", "out", format="parquet", mask="mask.png")
    assert_holds("out", list("012"), [gpuseg.segment(shifted(seed), mask=mask) for seed in range(3)])


def test_stacking_in_an_archive_and_other_labels_in_a_second_format_are_refused():
    with pytest.raises(ValueError, match="unpack"):
        segment_files(write_shard("tar"), "out", stack="all")
    segment_files("shards", "out", format="tar")
    with pytest.raises(FileExistsError, match="another format"):
        segment_files("shards", "out", format="parquet", n_segments=3, overwrite=True)

    segment_files("shards", "out", format="parquet")
    assert_holds("out")
