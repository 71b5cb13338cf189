"""The speed benchmarks and the fit run from end to end. No time is asserted."""

import json
import sys

import pytest

from benchmarks import fit, phantoms, scaling, throughput, timing
from gpuseg import metrics
from gpuseg.backends import compiled
from gpuseg.benchmark import measures, photos
from gpuseg.cli.benchmark import benchmark
from gpuseg.methods.perceptual.tuning import BAND_SCENE
from tests import cases, emulator


@pytest.fixture(autouse=True)
def small_photos(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    monkeypatch.setattr(photos, "PHOTO_SHAPE", (20, 30))
    monkeypatch.setattr(timing, "peak_bytes_per_pixel", lambda *_: "")
    monkeypatch.setattr(scaling, "mosaic", lambda tiles, pixels: photos.mosaic(tiles, pixels / 10_000))
    monkeypatch.setattr(measures, "ROW_SECONDS", 0.001)


def first_cells(capsys):
    return [line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines() if line.startswith("|")]


def test_throughput_has_a_row_for_each_peer_method_and_backend(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--backends", "cpu", "numpy", "--count", "2", "--repeats", "1"])
    throughput.main()
    ours = {f"**{method}**, {backend}" for method in cases.METHODS for backend in ("cpu", "numpy")}
    assert {*throughput.peers(), *ours, *cases.METHODS} <= set(first_cells(capsys))


@emulator.needs_gcc
def test_the_gpu_reports_run_on_the_emulator(monkeypatch, capsys):
    monkeypatch.setattr(throughput, "GPU_BATCH", 2)
    with emulator.emulated():
        throughput.report_stages(photos.load_photos(None, 2), "cuda")
        assert [cell for cell in first_cells(capsys) if cell in cases.METHODS] == cases.METHODS
        benchmark(backend="cuda")
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Emulator", "equal the reference", "2 on the device", "2 JPEG files"))


def test_the_command_gives_json_for_a_folder_of_mixed_files(tmp_path, capsys):
    folder = measures.jpeg_folder(tmp_path / "photos", [cases.photo(20, 30), cases.photo(30, 20), cases.photo(9, 9)], 3)
    (folder / "broken.jpg").write_text("no photo")
    benchmark(folder, "cpu", as_json=True)
    result, progress = capsys.readouterr()
    facts = json.loads(result)
    assert (facts["backend"], facts["photos"]) == ("cpu", "2 of 20 x 30 pixels")
    assert [row["measure"].split()[1] for row in facts["rows"]][:5] == ["on", "photo", "batch", "image", "job"]
    assert facts["rows"][0]["times_felzenszwalb"] == pytest.approx(1)
    assert all(row["measure"] in progress for row in facts["rows"])
    with pytest.raises(ValueError, match="no 8-bit colour photos"):
        benchmark(measures.jpeg_folder(tmp_path / "empty", [], 0))


def test_a_backend_with_other_labels_is_not_timed(monkeypatch):
    monkeypatch.setattr(compiled.Forest, "paint", lambda forest, _: forest.leaves.paint())
    with pytest.raises(RuntimeError, match="differ from the reference"):
        benchmark(backend="cpu")


def test_scaling_reports_each_size_and_job(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "sizes", "cores"])
    scaling.main()
    assert {"0.15", "2.4", "24", "a batch, pseg", "one image of 24 megapixels"} <= set(first_cells(capsys))


def test_the_fit_improves_a_poor_start():
    frames = [phantoms.sparse_frame(seed, 120) for seed in range(2)]
    sets = [fit.DataSet([(frame, metrics.Partitions.from_labels([cells])) for frame, cells in frames], fit.f1)]
    poor = BAND_SCENE.changed(cut_cost=BAND_SCENE.cut.cut_cost * 150)
    before, after = (fit.curves(each, sets)[0, len(fit.FACTORS) // 2] for each in (poor, fit.fit(poor, sets, 10)))
    assert after > before + 0.3


def test_phantoms_are_brighter_in_their_cells():
    volume, cells = phantoms.phantom(0, (6, 30, 30))
    assert volume[cells > 0].mean() > 2 * volume[cells == 0].mean()
