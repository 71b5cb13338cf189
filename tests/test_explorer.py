import base64
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import explorer, pictures
from gpuseg.io import read_labels
from tests.test_cli_pictures import run
from tests.trees import chain, random_tree

MARKUP = '<!--<script><\\/script><img src=x onerror="window.ran=1">\'&amp; $script ${data} \u2028 é猫'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


class Explorer:
    """A page in the browser, driven as a user drives it."""

    def __init__(self, page, path):
        self.page = page
        page.goto(path.as_uri())
        page.wait_for_selector("body[aria-busy=false]")

    def settle(self):
        self.page.evaluate("async () => { await new Promise(requestAnimationFrame); }")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def cut(self, count):
        self.page.fill("#count", str(count))
        self.press("Tab")

    @property
    def count(self):
        return int(self.page.input_value("#count"))

    @property
    def calls(self):
        return self.page.locator("#calls dd").all_text_contents()

    @property
    def tip(self):
        """The label, the colour and the size that are on show."""
        if self.page.is_hidden("#tip"):
            return None
        label, color, size = re.match(r"Region (\d+), #(\w+)\n([\d,]+)", self.page.text_content("#facts")).groups()
        return int(label), list(bytes.fromhex(color)), int(size.replace(",", ""))

    def centres(self, shape):
        """Where on the stage the centres of the image's rows and columns lie, before any zoom."""
        box = self.page.locator("#stage").bounding_box()
        room = box["height"], box["width"]
        scale = min(np.divide(room, shape))
        return [side / 2 + (np.arange(n) + 0.5 - n / 2) * scale for side, n in zip(room, shape, strict=True)]

    def hover(self, shape, row, column):
        ys, xs = self.centres(shape)
        self.page.hover("#stage", position={"x": xs[column], "y": ys[row]})
        self.settle()
        return self.tip

    def canvas(self, name):
        url = self.page.evaluate("id => document.getElementById(id).toDataURL()", name)
        return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))

    def sampled(self, name, shape):
        return self.canvas(name)[np.ix_(*(centres.astype(int) for centres in self.centres(shape)))]


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML in a tab that must report no error and ask for nothing but the file itself."""
    page = browser.new_page(viewport={"width": 900, "height": 600}, offline=True)
    page.set_default_timeout(20_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on("request", lambda sent: None if sent.is_navigation_request() else faults.append(sent.url[:99]))

    def show(html):
        (tmp_path / "page.html").write_text(html, "ascii")
        return Explorer(page, tmp_path / "page.html")

    yield show
    page.close()
    assert not faults


def noise(shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


@pytest.mark.parametrize("masked", [0, 0.3])
def test_cuts_and_hovering_agree_with_python(show, masked):
    shape = 24, 30
    tree, image = random_tree(5, shape, masked), noise(shape)
    tab = show(explorer.page(image, tree))
    assert tab.count == tree.n_auto
    assert np.array_equal(tab.sampled("photo", shape)[tree.leaves > 0, :3], image[tree.leaves > 0])
    tab.page.check("#means")
    for count in 1, 60, 99_999:
        tab.page.mouse.move(0, 0)
        tab.cut(count)
        labels = tree.cut(count)
        means = pictures.mean_colors(image, labels)
        assert tab.calls == [f"labels = tree.cut(n_segments={labels.max()})"]
        overlay = tab.sampled("overlay", shape)
        assert np.array_equal(overlay[..., 3] > 0, labels > 0)
        assert np.array_equal(overlay[labels > 0, :3], means[labels > 0])
        for pixel in (0, 0), (11, 17), (23, 29), np.unravel_index(labels.argmin(), shape):
            label = labels[pixel]
            expected = (label, means[pixel].tolist(), (labels == label).sum()) if label else None
            assert tab.hover(shape, *pixel) == expected


def test_boundaries_are_drawn_where_labels_change(show):
    shape = 10, 12
    tree = random_tree(6, shape)
    tab = show(explorer.page(noise(shape), tree))
    labels, (ys, xs) = tree.cut(), (centres.astype(int) for centres in tab.centres(shape))
    yellow = (tab.canvas("overlay") == [255, 230, 0, 255]).all(2)
    assert np.array_equal(np.diff(yellow[ys].cumsum(1)[:, xs], axis=1), labels[:, 1:] != labels[:, :-1])
    assert np.array_equal(np.diff(yellow[:, xs].cumsum(0)[ys], axis=0), labels[1:] != labels[:-1])


def test_the_keyboard_reaches_everything(show):
    tree = chain(101, 121)
    tab = show(explorer.page(noise((101, 121)), tree))
    tab.press("Tab", "ArrowRight", "ArrowRight")
    assert tab.count == 3
    tab.press("]", "]", "[")
    assert tab.count == 4
    tab.press("End")
    assert tab.count == explorer.MAX_REGIONS
    tab.press("Tab", "Tab", "Enter")
    assert tab.count == tree.n_auto
    tab.press("Tab", "Space")
    assert tab.page.is_checked("#means")
    tab.press("m")
    assert not tab.page.is_checked("#means")

    tab.cut(explorer.MAX_REGIONS)
    tab.press("ArrowRight", "ArrowLeft")
    centre = tree.cut(explorer.MAX_REGIONS)[50, 60]
    assert tab.tip[0] == centre
    tab.press("ArrowRight")
    assert tab.tip[0] > centre + 1
    tab.press("ArrowLeft", "+", "+", "+", "+", "ArrowRight")
    assert tab.tip[0] == centre + 1


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(show):
    shape = 40, 60
    tab = show(explorer.page(noise(shape), chain(*shape)))
    tab.cut(2400)
    whole = tab.canvas("photo")
    tip = tab.hover(shape, 15, 25)
    tab.page.mouse.wheel(0, -600)
    tab.settle()
    zoomed = tab.canvas("photo")
    assert tab.tip == tip
    assert not np.array_equal(zoomed, whole)
    tab.page.mouse.down()
    tab.page.mouse.move(600, 400)
    tab.page.mouse.up()
    tab.settle()
    assert tab.tip == tip
    assert not np.array_equal(tab.canvas("photo"), zoomed)
    tab.page.click("#fit")
    tab.settle()
    assert np.array_equal(tab.canvas("photo"), whole)


def test_markup_stays_text(show):
    text = f"</script></title>{MARKUP}\udce9"
    tab = show(explorer.page(noise((7, 9)), random_tree(0), title=text, calls={text: (text, text)}))
    assert tab.page.evaluate("text => document.querySelector('h1').textContent.startsWith(text)", text[:-1])
    assert tab.calls[0].startswith(text[:-1])
    assert tab.page.locator("img").count() == 0
    assert tab.page.evaluate("window.ran") is None


def test_a_volume_shows_one_plane_and_whole_regions(show):
    tree = random_tree(1, (4, 5, 6))
    tab = show(explorer.page(noise((4, 5, 6)), tree, plane=1))
    labels = tree.cut()
    label, _, size = tab.hover((5, 6), 2, 3)
    assert (label, size) == (labels[1, 2, 3], (labels == label).sum())
    assert "plane 1" in tab.page.text_content("#about")


def test_a_very_wide_image_is_thinned_but_keeps_its_true_sizes(show):
    tree = chain(1, 3)
    tree = gpuseg.Hierarchy(np.kron(tree.leaves, np.ones((100, 3000), np.int32)), tree.merges, tree.altitudes, n_auto=2)
    tab = show(explorer.page(tree.leaves, tree))
    assert tab.hover((100, 9000), 50, 100)[::2] == (1, 600_000)
    assert tab.hover((100, 9000), 50, 8000)[::2] == (2, 300_000)


@pytest.mark.parametrize(("shape", "masked"), [((1, 1), 0), ((1, 50), 0), ((5, 5), 1)])
def test_degenerate_trees(show, shape, masked):
    tree = random_tree(0, shape, masked)
    tab = show(explorer.page(noise(shape), tree))
    tab.press("Tab", "End", "m", "+", "ArrowRight")
    assert tab.count == tree.n_leaves
    assert (tab.hover(shape, 0, shape[1] // 2) is None) == bool(masked)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("-<img src=x onerror='window.ran=1'><!--<script> \"$(a)\" &amp; é猫.png", ""),
        ("stack.npy", "--channel-axis none --spacing 2,1,1 --method hmnn --min-size 4"),
    ],
)
def test_the_calls_that_view_shows_reproduce_the_cut(show, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    shape = 12, 16
    if options:
        np.save(name, np.moveaxis(noise(shape), -1, 0))
    else:
        Image.fromarray(noise(shape)).save(name)
    assert run(f"gpuseg view -o view.html {options} -- {shlex.quote(name)}") == 0
    tab = show(Path("view.html").read_text())
    assert tab.page.text_content("h1") == tab.page.title() == name
    assert tab.page.evaluate("window.ran") is None

    tab.cut(7)
    python, shell = tab.calls
    exec(python, names := {"gpuseg": gpuseg})
    labels = names["labels"]
    label, _, size = tab.hover(shape, 5, 9)
    assert (labels.max(), size) == (7, (labels == label).sum())
    assert label == (labels[1] if options else labels)[5, 9]
    assert run(shell) == 0
    assert np.array_equal(read_labels(f"out/{name}.labels.tif"), labels)
