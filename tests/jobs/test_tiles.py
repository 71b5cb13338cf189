"""Jobs on images that are done in tiles."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skimage.data

import gpuseg
from gpuseg.image import limits
from gpuseg.io import read, read_labels
from gpuseg.jobs import cut_files, file_work, segment_files
from gpuseg.jobs.segmenting import Segmenting
from gpuseg.system import memory
from tests.jobs.support import counts, make_photos, manifest, results, write_scene
from tests.jobs.support import in_scratch_folder as in_scratch_folder
from tests.jobs.test_layers import write_series

OUT = Path("out")


@pytest.fixture
def scene():
    return write_scene("scene.tif", skimage.data.immunohistochemistry()[:150, :200])


def lack_memory(monkeypatch):
    monkeypatch.setattr(file_work, "check_memory", lambda needed, _, name: memory.check_memory(needed, 10**6, name))


def run_out_of_memory(monkeypatch):
    monkeypatch.setattr(Segmenting, "compute", lambda recipe, loaded, engine: [MemoryError("GPU") for _ in loaded])


def lower_the_limit(monkeypatch):
    monkeypatch.setattr("gpuseg.jobs.segmenting.limits", type("Limits", (), {"MAX_PIXELS": limits.MAX_PIXELS >> 14}))


@pytest.mark.parametrize("obstacle", [lack_memory, run_out_of_memory, lower_the_limit])
def test_what_does_not_fit_is_done_in_tiles(scene, monkeypatch, obstacle):
    expected = gpuseg.segment(read(scene))
    obstacle(monkeypatch)
    summary = segment_files(scene, OUT)
    assert (counts(summary), summary.tiled, summary.subjects) == ((1, 0, 0), 1, {"scene": 1})
    assert np.array_equal(read_labels(OUT / "scene.tif.labels.tif"), expected)
    assert {path.name for path in (OUT / ".gpuseg").iterdir()} <= {"gate", "ledger.sqlite", "lock"}


def test_tiles_give_every_output_and_a_hierarchy_to_cut(scene):
    pyogrio = pytest.importorskip("pyogrio")
    extras = {"table": True, "preview": True, "polygons": True, "coco": True}
    inputs = [scene, make_photos(Path("photos"), ["small.png"])]
    summary = segment_files(inputs, OUT, tile_size=96, save_hierarchy=True, **extras)
    assert (counts(summary), summary.tiled) == ((2, 0, 0), 1)
    assert counts(cut_files(OUT, "coarse", region_size="20ha", **extras)) == (1, 0, 1)
    assert "in pixels, not 20ha" in manifest(Path("coarse"))[0]["error"]
    segment_files(scene, "whole", n_segments=15, **extras)  # 30,000 pixels of 100 m² are 300 ha
    tiled, whole = (Path(folder, "scene.tif") for folder in ("coarse", "whole"))
    assert np.array_equal(read_labels(f"{tiled}.labels.tif"), read_labels(f"{whole}.labels.tif"))
    assert read(f"{tiled}.labels.tif").georeference.transform == read(scene).georeference.transform
    pd.testing.assert_frame_equal(pd.read_csv(f"{tiled}.regions.csv"), pd.read_csv(f"{whole}.regions.csv"))
    assert results("coarse")["scene.tif.coco.json"] == results("whole")["scene.tif.coco.json"]
    assert pyogrio.read_dataframe(f"{tiled}.regions.gpkg").area.sum() == 300e4


def test_finished_tiles_outlast_an_interruption(scene):
    def progress(summary, outcome):
        if summary.tiles and summary.tiles[0] == "segmenting":
            seen.append(summary.tiles[1])
            if len(seen) == 4:
                raise KeyboardInterrupt

    seen = []
    with pytest.raises(KeyboardInterrupt):
        segment_files(scene, OUT, tile_size=64, progress=progress)
    assert counts(segment_files(scene, OUT, tile_size=64, progress=progress)) == (1, 0, 0)
    assert seen[:4] == [0, 1, 2, 3] and seen[4] >= 3
    assert np.array_equal(read_labels(OUT / "scene.tif.labels.tif"), gpuseg.segment(read(scene)))


@pytest.mark.parametrize(("first", "second"), [(64, None), (None, 64)])
def test_further_outputs_are_made_as_the_labels_were(scene, first, second):
    segment_files(scene, OUT, subject="photo", tile_size=first)
    assert segment_files(scene, OUT, subject="photo", tile_size=second, table=True).tiled == bool(first)
    areas = np.bincount(read_labels(OUT / "scene.tif.labels.tif").ravel())[1:]
    assert np.array_equal(pd.read_csv(OUT / "scene.tif.regions.csv")["area"], areas)


@pytest.mark.parametrize("tile_size", [None, 128])
def test_a_zarr_store_is_written_kept_and_replaced(scene, tile_size):
    pytest.importorskip("zarr")
    for count, expected in [(9, (1, 0, 0)), (9, (0, 1, 0)), (4, (1, 0, 0))]:
        summary = segment_files(scene, OUT, format="zarr", n_segments=count, overwrite=True, tile_size=tile_size)
        assert counts(summary) == expected
        assert read_labels(OUT / "scene.tif.labels.zarr").max() == count


def test_each_time_point_is_tiled(monkeypatch):
    write_series(2)
    segment_files("cells.tif", "whole", subject="scene")
    run_out_of_memory(monkeypatch)
    assert segment_files("cells.tif", OUT, subject="scene").tiled == 1
    assert results(OUT) == results("whole")


def test_other_methods_are_refused_tiles_before_the_job_starts(scene):
    with pytest.raises(ValueError, match="default method"):
        segment_files(scene, OUT, method="hmnn", tile_size=64)
    assert not OUT.exists()
