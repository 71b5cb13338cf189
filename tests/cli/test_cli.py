"""The segment, cut and info commands, as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg.cli import main, quoting
from gpuseg.io import read, read_labels
from tests import systems
from tests.jobs.support import COMMAND, ENVIRONMENT, make_photos, manifest, picture, write_scene


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_photos(Path("photos"), ["a/cat.png", "dog.png"])

    def run(line):
        monkeypatch.setattr(sys, "argv", ["gpuseg", *line.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


def test_segment_then_cut(run):
    status, summary, log = run("segment photos -o out --method hmnn -n 7 --backend numpy --save-hierarchy")
    assert (status, log) == (0, "0/2 images\n")
    assert "2 images, 14 regions" in summary and "numpy backend" in summary
    assert run("cut out -o coarse --n-segments 3 --format npy")[0] == 0
    for path, n in (("out/a/cat.png.labels.tif", 7), ("coarse/a/cat.png.labels.npy", 3)):
        assert np.array_equal(read_labels(path), gpuseg.segment(picture(0), method="hmnn", n_segments=n))


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--subject photo", {"subject": "photo"}),
        ("--bands 2,0 --band-weights 1,4", {"bands": [2, 0], "band_weights": np.array([1.0, 4.0])}),
        ("--value-range 0,30000", {"value_range": [0, 30000]}),
        ("--region-size 2ha", {"region_size": "2ha"}),
        ("--method superpixels --region-size 1ha", {"method": "superpixels", "region_size": "1ha"}),
        ("--markers marks.png", {"markers": "marks.png"}),
        ("--features tokens.npy", {"features": "tokens.npy"}),
        ("--edges marks.png", {"edges": "marks.png"}),
    ],
)
def test_an_option_is_the_librarys_argument_and_one_of_the_jobs_settings(run, options, arguments):
    write_scene("scene.tif", picture(3) * np.uint16(40))
    marks = np.zeros((24, 32), np.uint8)
    marks[2, 2], marks[20, 20] = 7, 200
    Image.fromarray(marks).save("marks.png")
    np.save("tokens.npy", np.random.default_rng(0).normal(size=(3, 4, 8)).astype(np.float32))
    status, summary, _ = run(f"segment scene.tif -o out {options}")
    subject = "" if "method" in arguments else arguments.get("subject", "scene")  # only the default method has one
    assert (status, f"1 as {subject}" in summary, manifest(Path("out"))[0]["subject"]) == (0, bool(subject), subject)
    layers = {name: value for name, value in arguments.items() if name in ("markers", "edges", "features")}
    rest = {name: value for name, value in arguments.items() if name not in layers}
    expected = gpuseg.segment(read("scene.tif", **layers), **rest)
    assert np.array_equal(read_labels("out/scene.tif.labels.tif"), expected)
    assert int(manifest(Path("out"))[0]["regions"]) == len(np.unique(expected))
    assert gpuseg.segment_files("scene.tif", "out", **arguments).skipped == 1
    assert run("segment scene.tif -o out")[0] == 1


def test_a_cut_takes_an_area_and_writes_polygons_and_coco_masks(run):
    pyogrio = pytest.importorskip("pyogrio")
    write_scene("scene.tif", picture(3))
    run("segment scene.tif -o out --format png --save-hierarchy --polygons")
    assert run("cut out -o coarse --region-size 19200m2 --polygons --geojson --simplify 1 --coco")[0] == 0
    assert read_labels("coarse/scene.tif.labels.tif").max() == 4  # 768 pixels of 100 m²
    for path in ("out/scene.tif.regions.gpkg", "coarse/scene.tif.regions.gpkg", "coarse/scene.tif.regions.geojson"):
        polygons = pyogrio.read_dataframe(path).to_crs("EPSG:32633")
        assert (polygons.area.sum(), "intensity_mean-0" in polygons) == (pytest.approx(76800, rel=0.01), True)
    coco = json.loads(Path("coarse/scene.tif.coco.json").read_text())
    assert (coco["images"][0]["file_name"], len(coco["annotations"])) == ("scene.tif", 4)


def test_an_ambiguous_array_names_the_options_that_settle_it(run):
    np.save("cube.npy", cube := np.concatenate([picture(0).T, picture(1).T]))
    status, _, log = run("segment cube.npy -o out")
    assert (status, "--channel-axis none" in log, "--colorspace bands" in log) == (1, True, True)
    assert run("segment cube.npy -o out --colorspace bands --channel-axis 0")[0] == 0
    expected = gpuseg.segment(cube, colorspace="bands", channel_axis=0)
    assert np.array_equal(read_labels("out/cube.npy.labels.tif"), expected)
    status, _, log = run("segment cube.npy -o out --channel-axis none --spacing 3,1,1")
    assert (status, log.endswith("--overwrite\n"), "colorspace=bands" in log) == (1, True, True)
    assert run("segment cube.npy -o out --channel-axis none --spacing 3,1,1 --overwrite")[0] == 0
    expected = gpuseg.segment(cube, channel_axis=None, spacing=(3, 1, 1))
    assert np.array_equal(read_labels("out/cube.npy.labels.tif"), expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment typo -o out", "typo: no such file"),
        ("segment -o out", "name the images"),
        ("segment list.txt -o out", "--files-from list.txt"),
        ("segment --files-from list.txt -o out", "list.txt"),
        ("segment photos -o photos/dog.png", "is a file"),
        ("segment photos -o out -n 3 --threshold 1", "threshold"),
        ("segment photos -o out --spacing 1x1", "--spacing"),
        ("segment photos -o out --spacing 0,1", "spacing"),
        ("segment photos -o out --channel-axis last", "--channel-axis"),
        ("segment photos -o out --mask typo.png", "typo.png, given for the mask"),
        ("segment photos -o out --stack B2,B3", "no files with the bands B2,B3"),
        ("segment photos -o out --simplify 1", "--polygons"),
        ("segment photos -o out --region-size 2acres", "2acres"),
        ("segment photos -o out --value-range 9,1", "range"),
        ("segment photos -o out --frame -1", "frame"),
        ("segment photos -o out --format png --tile-size 128", "PNG"),
        ("segment photos -o out --tile-size 0", "--tile-size must"),
        ("cut photos -o out", ".gpuseg"),
    ],
)
def test_a_mistake_gets_one_line(run, line, cause):
    status, summary, log = run(line)
    assert (status, summary, log.count("\n"), cause in log) == (1, "", 1, True)
    assert not Path("out").exists()


def test_info_lists_every_backend(run):
    status, text, _ = run("info")
    states = {line.split()[0]: line.split()[1] for line in text.splitlines() if line}
    assert (status, states["numpy"]) == (0, "works")
    assert {states["cuda"], states["cpu"]} <= {"works", "unavailable"}


def test_a_list_on_standard_input_in_an_ascii_locale(run):
    make_photos(Path("photos"), ["café.png"])
    command = [*COMMAND, "segment", "--files-from", "-", "-o", "out"]
    ascii_only = ENVIRONMENT | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(command, input="photos\\café.png\r\n".encode("utf-16"), env=ascii_only, check=True)
    assert Path("out/café.png.labels.tif").exists()


@systems.posix
def test_a_terminal_gets_a_bar_and_file_names_as_text(run):
    Path("photos/[bold]\x1b[2J.png").touch()
    screen, terminal = os.openpty()
    command = [*COMMAND, "segment", "photos", "-o", "out"]
    subprocess.run(command, stderr=terminal, env=ENVIRONMENT | {"TERM": "xterm", "COLUMNS": "300"})
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "3/3 images" in shown and "left" in shown
    assert r"[bold]\x1b[2J.png: the file is empty" in shown


def test_segmenting_a_photo_imports_nothing_heavy(run):
    if gpuseg.startup.resolve(None).name == "numpy":
        pytest.skip("the numpy backend needs SciPy")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "segment", "photos", "-o", "out"]
    lines = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in lines.splitlines()}
    assert "tifffile" in imported
    assert not imported & {"scipy", "matplotlib", "distributed", "skimage", "pandas"}


@pytest.mark.parametrize("name", ["a b.png", "50%PATH% & ^up!.png", "it's ‘$x’ (1);,.png", "C:\\my files\\"])
def test_a_word_passes_through_this_systems_shell_as_it_is(name):
    quote = next(iter(quoting.SHELLS[os.name].values()))
    command = " ".join(map(quote, [sys.executable, "-c", "import sys; print(ascii(sys.argv[1:]))", name]))
    assert subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip() == ascii([name])


def test_powershell_gets_every_kind_of_quote_doubled():
    assert quoting.for_powershell("it's ’$x") == "'it''s ’’$x'"


def test_a_name_that_the_consoles_encoding_lacks_is_spelled_out(run):
    command = [*COMMAND, "view", next(Path("photos").rglob("*.png")), "-o", "猫.html"]
    done = subprocess.run(command, env=ENVIRONMENT | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert done.stdout.strip() == rb"Wrote \u732b.html"
