"""The plugin in a real napari, driven by its buttons and by the mouse."""

import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import gpuseg
from tests.cli.test_pictures import run
from tests.methods.test_objects import APART, discs, f1

pytest.importorskip("napari")
pytest.importorskip("pytestqt")

from napari.utils.notifications import notification_manager
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog, QPushButton

from gpuseg.napari.nudging import truth_in


@pytest.fixture(scope="session")
def qapp_args():
    """Qt connects to the display once, when its application starts."""
    if sys.platform != "linux":
        yield []
        return
    program = shutil.which("Xvfb") or pytest.skip("Xvfb is not on PATH")
    line = [program, "-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp", "-terminate"]
    server = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"
    yield []  # the server ends with its last client


class User:
    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.widget = viewer.window.add_plugin_dock_widget("gpuseg", "Segment")[1]

    def press(self, text):
        """Returns the top layer."""
        next(each for each in self.widget.findChildren(QPushButton) if each.text().startswith(text)).click()
        self.wait()
        return self.viewer.layers[-1] if self.viewer.layers else None

    def wait(self):
        self.qtbot.wait(150)
        self.qtbot.waitUntil(lambda: self.widget.background.is_idle, timeout=60_000)

    def click(self, action, row, column):
        self.widget.objects.click.setCurrentIndex(["", "grow", "shrink", "drop"].index(action))
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.camera
        y, x = (np.array([row, column]) - camera.center[1:]) * camera.zoom + (canvas.height() / 2, canvas.width() / 2)
        self.qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=QPoint(round(x), round(y)))
        self.wait()


@pytest.fixture(scope="module")
def window(qapp, tmp_path_factory):
    import napari

    with pytest.MonkeyPatch.context() as patch:
        for name in "XDG_CONFIG_HOME", "XDG_CACHE_HOME":
            patch.setenv(name, str(tmp_path_factory.mktemp("napari")))
        viewer = napari.Viewer()
        viewer.window.resize(1200, 850)
        yield viewer
        viewer.close()


@pytest.fixture
def user(window, qtbot):
    notification_manager.records.clear()
    yield (user := User(window, qtbot))
    window.layers.clear()
    window.window.remove_dock_widget(user.widget)
    assert not notification_manager.records


def test_the_slider_and_markers_cut_the_hierarchy(user):
    image = data.coffee()[::3, ::3]
    user.viewer.add_image(image, scale=(2, 2), translate=(5, -9), rotate=30)
    layer, tree, panel = user.press("Segment"), gpuseg.hierarchy(image), user.widget.regions
    np.testing.assert_array_equal(layer.data, tree.cut())
    np.testing.assert_allclose(layer.data_to_world((7, 9)), user.viewer.layers[0].data_to_world((7, 9)))
    for step in range(60, 121):
        panel.slider.setValue(step)
    user.wait()
    np.testing.assert_array_equal(layer.data, tree.cut(32))
    assert layer.features["area"].tolist() == np.bincount(layer.data.ravel())[1:].tolist()
    assert "--n-segments=32" in panel.command.toPlainText()

    markers = user.press("Paint markers")
    markers.paint((60, 90), 4)
    markers.paint((10, 10), 7)
    user.wait()
    np.testing.assert_array_equal(layer.data, tree.cut(markers=markers.data))
    assert layer.features["index"].tolist() == [4, 7]
    markers.undo()
    user.wait()
    assert (layer.data == 4).all()


@pytest.mark.parametrize("axes", ["CYX", "ZYX", "ZCYX", "TCZYX", "split"])
def test_channels_depth_and_time_are_told_apart_and_the_result_lies_on_them(user, axes):
    whole = np.random.default_rng(0).integers(0, 999, (7, 2, 8, 20, 30), np.uint16)  # T, C, Z, Y, X
    scale, letters = dict(zip("TCZYX", (10, 1, 3, 0.5, 0.5), strict=True)), "CZYX" if axes == "split" else axes
    taken = whole[tuple(slice(None) if letter in letters else 0 for letter in "TCZYX")]
    stored = np.moveaxis(taken, 0, 1) if axes == "ZCYX" else taken
    if axes == "split":
        user.viewer.add_image(stored, channel_axis=0, scale=(3, 0.5, 0.5), name=["DAPI", "GFP"], units="um")
    else:
        user.viewer.add_image(stored, scale=[scale[letter] for letter in axes])
    user.viewer.dims.current_step = np.minimum(user.viewer.dims.nsteps, 5) - 1
    layer, frame = user.press("Segment"), taken[4] if "T" in axes else taken
    reading = {"channel_axis": 0, "colorspace": "bands"} if "C" in letters else {"channel_axis": None}
    expected = gpuseg.segment(frame, spacing=[scale[letter] for letter in letters if letter in "ZYX"], **reading)
    np.testing.assert_array_equal(layer.data.squeeze(), expected)
    assert layer.get_value(user.viewer.dims.point, world=True) == expected[(4,) * expected.ndim]
    assert ({"mean_GFP", "area_um3"} <= set(layer.features)) == (axes == "split")


def test_a_pyramid_is_segmented_at_a_level_that_fits(user, monkeypatch):
    monkeypatch.setattr("gpuseg.napari.pictures.MOST_PIXELS", 200**2)
    image = user.viewer.add_image([data.camera()[::step, ::step] for step in (1, 4, 8)], scale=(3, 3))
    layer = user.press("Segment")
    assert layer.data.shape == (128, 128) and "--level=1" in user.widget.regions.command.toPlainText()
    np.testing.assert_allclose(layer.data_to_world((-0.5, 127.5)), image.data_to_world((-0.5, 511.5)))


def test_clicks_move_an_object_along_its_tree(user):
    image, truth = discs(APART, 20)
    user.viewer.add_image(image)
    layer, (row, column) = user.press("Find objects"), APART[0]
    found, tree = layer.data.copy(), gpuseg.hierarchy(image, method="objects")
    assert f1(found, truth) == 1
    user.click("shrink", row, column)
    smaller = layer.data == found[row, column]
    assert 0 < smaller.sum() < (found == found[row, column]).sum()
    assert any(np.array_equal(tree.mask(node), smaller) for node in tree.top_nodes(10**6))
    user.click("grow", row, column)
    assert (layer.data == found[row, column]).sum() > smaller.sum()
    user.click("drop", row, column)
    assert len(layer.features) == found.max() - 1 and not layer.data[row, column]
    user.click("grow", row, column)
    assert layer.data[row, column] == found.max() + 1
    for _ in range(4):
        layer.undo()
    np.testing.assert_array_equal(layer.data, found)


def test_correct_fit_save_and_run_on_the_folder(user, tmp_path, monkeypatch):
    """Only the large discs are wanted, and the user says so in the left part of one image."""
    centres = [(y, x) for y in range(30, 300, 60) for x in range(30, 480, 60)]
    y, x = np.indices((300, 480))
    truth, small = (
        sum(n * (np.hypot(y - a - at, x - b - at) < radius) for n, (a, b) in enumerate(centres, 1))
        for at, radius in ((-8, 14), (17, 8))
    )
    image = (40 + 100 * (truth + small > 0) + np.random.default_rng(0).normal(0, 6, y.shape)).astype(np.uint8)
    (folder := tmp_path / "my plate").mkdir()
    tifffile.imwrite(folder / "a.tif", image)
    user.viewer.open(folder / "a.tif", plugin="napari")
    first = user.press("Find objects")
    assert f1(first.data, truth) < 0.8
    first.data = np.where(x < 240, truth, first.data + 100 * (first.data > 0))
    user.press("Mark the corrected area").add_rectangles([[0, 0], [299, 239]])
    second = user.press("Fit to the corrections")
    assert f1(second.data, truth) > 0.95 and "cross-validated" in user.widget.objects.status.text()
    assert np.array_equal(first.data[:, :240], truth[:, :240]) and not first.visible

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "large discs.json"), ""))
    user.press("Save the model")
    command = user.widget.objects.command.toPlainText()
    assert not run(command)
    (dropped,) = user.viewer.open(f"{shlex.split(command)[4]}/a.tif.labels.tif", plugin="gpuseg")
    np.testing.assert_array_equal(dropped.data, second.data)


def test_an_object_on_the_areas_edge_counts_where_most_of_it_lies():
    labels = np.array([[0, 5, 5, 5, 0], [0, 0, 2, 2, 2]])
    assert truth_in(labels, np.arange(5) < 3).tolist() == [[0, 5, 5, 5, -1], [0, 0, -1, -1, -1]]


@pytest.mark.parametrize("is_large", [False, True])
def test_dropped_files_lie_on_their_image_and_large_ones_are_lazy(user, tmp_path, monkeypatch, is_large):
    for name, value in {"MOST_AT_ONCE": 999, "_CHUNK": 100, "_SMALLEST_LEVEL": 100}.items() if is_large else ():
        monkeypatch.setattr(f"gpuseg.napari.reading.{name}", value)
    tifffile.imwrite(tmp_path / "a.tif", image := data.coins())
    gpuseg.segment_files(tmp_path / "a.tif", tmp_path / "out", tile_size=128, save_hierarchy=True, subject="scene")
    user.viewer.add_image(image, scale=(2, 3))
    for name in "a.tif.labels.tif", "a.tif.gpuseg":
        (layer,) = user.viewer.open(tmp_path / "out" / name, plugin="gpuseg")
        full = layer.data[0] if is_large else layer.data
        assert layer.multiscale == hasattr(full, "dask") == is_large and layer.scale.tolist() == [2, 3]
        np.testing.assert_array_equal(full, gpuseg.io.read_labels(tmp_path / "out/a.tif.labels.tif"))
    user.widget.regions.count.setValue(9)
    user.wait()
    np.testing.assert_array_equal(
        layer.data[0] if is_large else layer.data, gpuseg.load(tmp_path / "out" / name).cut(9)
    )


def test_errors_are_notifications_in_the_librarys_words(user):
    user.press("Segment")
    user.press("Fit to")
    user.viewer.add_image(data.coins())
    user.widget.objects.diameter.setText("12um")
    user.press("Find objects")
    user.widget.axes.setText("ZYX")
    user.press("Segment")
    with pytest.raises(ValueError) as refusal:
        gpuseg.segment(data.coins(), diameter="12um")
    first, second, third, fourth = (each.message for each in notification_manager.records)
    assert "no image" in first and "no objects" in second and third == str(refusal.value) and "2 axes" in fourth
    notification_manager.records.clear()


@pytest.mark.parametrize("kind", ["channels", "calibrated", "scaled", "turned", "transparent", "gaps"])
def test_the_command_gives_the_layers_labels(user, tmp_path, kind):
    coins, path = (
        data.coins()[:90, :120],
        tmp_path / "in" / f"a.{'jpg' if kind == 'turned' else 'png' if kind == 'transparent' else 'tif'}",
    )
    path.parent.mkdir()
    if kind == "turned":
        (exif := Image.Exif())[274] = 6
        Image.fromarray(coins).save(path, exif=exif)
    elif kind == "transparent":
        Image.fromarray(np.dstack([data.coffee()[:90, :120], np.uint8(255) * (coins > 80)])).save(path)
    elif kind == "calibrated":
        stack = np.stack([np.roll(coins, shift) for shift in range(8)])
        tifffile.imwrite(
            path, stack, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "spacing": 2, "unit": "um"}
        )
    else:
        pixels = {"channels": np.stack([coins, coins[::-1]]), "gaps": np.where(coins > 80, coins, np.nan)}.get(
            kind, coins
        )
        tifffile.imwrite(path, pixels, photometric="minisblack")
    (image,) = user.viewer.open(path, plugin="napari")
    if kind == "scaled":
        image.scale, image.units = (2, 500), ("um", "nm")
    layer, command = user.press("Segment"), user.widget.regions.command.toPlainText()
    assert not run(command) and ("--spacing=2000,500nm" in command) == (kind == "scaled")
    np.testing.assert_array_equal(gpuseg.io.read_labels(f"{path.parent}-labels/{path.name}.labels.tif"), layer.data)


def test_clicks_spare_hidden_layers_and_corrections_outlast_the_widget(user):
    user.viewer.add_image(discs(APART, 20)[0])
    first, second = user.press("Find objects"), user.press("Find objects")
    first.visible, second.visible, user.viewer.layers.selection.active = True, False, user.viewer.layers[0]
    user.viewer.window.remove_dock_widget(user.widget)
    user.widget = User(user.viewer, user.qtbot).widget
    user.wait()
    user.click("drop", *APART[0])
    assert not first.data[APART[0]] and second.data[APART[0]]


def test_a_dropped_volume_lies_on_an_image_whose_channels_come_second(user, tmp_path):
    user.viewer.add_image(np.zeros((8, 2, 20, 30)), scale=(3, 1, 0.5, 0.5))
    np.save(path := tmp_path / "a.labels.npy", labels := np.arange(4800, dtype=np.int32).reshape(8, 20, 30))
    (layer,) = user.viewer.open(path, plugin="gpuseg")
    assert [layer.get_value((9, channel, 2, 5), world=True) for channel in (0, 1)] == [labels[3, 4, 10]] * 2
