"""The draw command, and the demo, as a user runs them. The view command is tested with the explorer."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

import gpuseg
from gpuseg import pictures
from gpuseg.cli import main

data = pytest.importorskip("skimage.data")
PHOTO = data.astronaut()[::8, ::6]


def run(line):
    """The exit status of a command line."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit:
        patch.setattr(sys, "argv", shlex.split(line))
        main()
    return exit.value.code


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("cat.png")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", lambda tree: pictures.boundaries(PHOTO, gpuseg.segment(PHOTO))),
        ("--kind mean -n 9", lambda tree: pictures.mean_colors(PHOTO, tree.cut(9))),
        ("--kind random --threshold 500", lambda tree: pictures.random_colors(tree.cut(threshold=500))),
        (
            "--select goodness",
            lambda tree: pictures.boundaries(PHOTO, gpuseg.segment(PHOTO, select="goodness")),
        ),
        ("--kind contours", pictures.contours),
        ("--kind random --sheet", lambda tree: pictures.contact_sheet(PHOTO, tree, style="random")),
        (
            "--method hmnn --min-size 9 -n 20",
            lambda tree: pictures.boundaries(PHOTO, gpuseg.segment(PHOTO, method="hmnn", min_size=9, n_segments=20)),
        ),
    ],
)
def test_draw_writes_what_python_draws(options, expected):
    assert run(f"gpuseg draw cat.png -o new/out.png {options}") == 0
    assert np.array_equal(Image.open("new/out.png"), expected(gpuseg.hierarchy(PHOTO)))


def test_draw_a_saved_hierarchy():
    tree = gpuseg.hierarchy(PHOTO, method="pseg")
    tree.save("cat.gpuseg")
    assert run("gpuseg draw cat.png -o out.mat --kind ucm2 --hierarchy cat.gpuseg") == 0
    assert np.array_equal(loadmat("out.mat")["ucm2"], pictures.ucm2(tree, normalize=True))


def test_draw_a_plane_of_a_volume():
    np.save("stack.npy", volume := PHOTO.reshape(8, 24, 86).astype(np.uint16) * 16)
    assert run("gpuseg draw stack.npy -o out.tif --channel-axis none --plane 1 -n 9") == 0
    labels = gpuseg.segment(volume, channel_axis=None, n_segments=9)
    assert np.array_equal(Image.open("out.tif"), pictures.boundaries(volume, labels, plane=1))


@pytest.mark.parametrize("image", [PHOTO, PHOTO * 0])
def test_draw_the_goodness_curve(image):
    pytest.importorskip("matplotlib")
    Image.fromarray(image).save("cat.png")
    assert run("gpuseg draw cat.png -o plot.SVG --kind goodness") == 0
    assert "F = Si·Se" in Path("plot.SVG").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("draw cat.png -o ./cat.png", "also an input"),
        ("view cat.png -o cat.png", "ends in .html"),
        ("draw cat.png -o out", "ends in .png"),
        ("draw cat.png -o out.png --kind ucm2", "ends in .mat"),
        ("draw dog.png -o out.png", "dog.png"),
        ("draw cat.png -o out.png -n 3 --threshold 1", "only one"),
        ("draw cat.png -o out.png -n 3 --sheet", "all levels"),
        ("draw cat.png -o out.png --kind contours --sheet", "--sheet goes with"),
        ("draw cat.png -o out.png --hierarchy cat.png", "not a gpuseg hierarchy"),
        ("draw cat.png -o out.png --hierarchy cat.png --method hmnn", "already built"),
        ("view cat.png -o out.html --plane 2", "only in a volume"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(line, cause, capsys):
    assert run(f"gpuseg {line}") == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert list(Path().iterdir()) == [Path("cat.png")]
    assert np.array_equal(Image.open("cat.png"), PHOTO)


def test_a_fully_transparent_image(capsys):
    pytest.importorskip("matplotlib")
    Image.new("RGBA", (9, 7)).save("cat.png")
    assert run("gpuseg draw cat.png -o out.png --select goodness") == 0
    assert np.array_equal(Image.open("out.png"), pictures.random_colors(np.zeros((7, 9), int)))
    assert run("gpuseg draw cat.png -o out.png --kind goodness") == 1
    assert "every pixel is masked" in capsys.readouterr().err


def test_the_demo(monkeypatch):
    from benchmarks import demo

    monkeypatch.setattr(demo, "PHOTOS", ["chelsea", "coins"])
    demo.main()
    made = {f"{name}{suffix}" for name in demo.PHOTOS for suffix in (".png", ".levels.jpg", ".html")}
    assert {path.name for path in Path("demo").iterdir()} == {"overview.png", *made}
    assert np.array_equal(Image.open("demo/coins.png"), pictures.boundaries(data.coins(), gpuseg.segment(data.coins())))


def test_select_draws_the_cut_that_segment_makes_of_a_fine_mosaic():
    mosaic = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    Image.fromarray(mosaic).save("mosaic.png")
    assert not run("gpuseg draw mosaic.png -o out.png --kind random --method hmnn --select goodness")
    expected = pictures.random_colors(gpuseg.segment(mosaic, method="hmnn", select="goodness"))
    assert np.array_equal(Image.open("out.png"), expected)


@pytest.mark.parametrize(
    ("options", "cause"), [("--colorspace lab", "CIELAB"), ("--kind random --hierarchy other.gpuseg", "another size")]
)
def test_options_that_do_not_fit_the_image_get_one_line(options, cause, capsys):
    gpuseg.hierarchy(PHOTO[1:]).save("other.gpuseg")
    assert run(f"gpuseg draw cat.png -o out.png {options}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not Path("out.png").exists()
