# ruff: noqa: F811  (the fixtures are imported)
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import explorer, pictures
from gpuseg.io import read_labels
from tests.cli.test_pictures import run
from tests.explorer.browser import PHONE, browser, noise, show  # noqa: F401
from tests.trees import chain, random_tree

MARKUP = '<!--<script><\\/script><img src=x onerror="window.ran=1">\'&amp; $script ${data} \u2028 é猫'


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
        labels = tree.cut(n_segments := int(tree.n_segments_for(np.clip(count, len(tree.piece_areas), tree.n_leaves))))
        assert labels.max() == tab.count
        means = pictures.mean_colors(image, labels)
        assert tab.calls == [f"labels = tree.cut(n_segments={n_segments})"]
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


@pytest.mark.parametrize(("shape", "pixel"), [((40, 60), (15, 25)), ((200, 30), (20, 3)), ((20, 300), (18, 280))])
def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(show, shape, pixel):
    tab = show(explorer.page(noise(shape), chain(*shape)))
    whole = tab.canvas("photo")
    tab.hover(shape, *pixel)
    for turn in -100, -200, -300, 250:
        tab.page.mouse.wheel(0, turn)
        tab.settle()
        assert tab.pixel == pixel
    zoomed = tab.canvas("photo")
    assert not np.array_equal(zoomed, whole)
    tab.page.mouse.down()
    tab.page.mouse.move(600, 400)
    tab.page.mouse.up()
    tab.settle()
    assert tab.pixel == pixel
    assert not np.array_equal(tab.canvas("photo"), zoomed)
    assert tab.page.is_disabled("#undo")
    tab.page.click("#fit")
    tab.settle()
    assert np.array_equal(tab.canvas("photo"), whole)


def test_a_pinch_keeps_the_picture_under_both_fingers(show):
    shape, pixels = (30, 40), [(12, 15), (16, 23)]
    tab = show(explorer.page(noise(shape), chain(*shape)), PHONE)
    whole, (a, b) = tab.canvas("photo"), (tab.place(shape, *pixel) for pixel in pixels)
    tab.touch("Start", a)
    tab.touch("Start", a, b)
    assert np.array_equal(tab.canvas("photo"), whole)
    a, b = a - (b - a) / 2 + 9, b + (b - a) + 9
    tab.touch("Move", a, b)
    pinched = tab.canvas("photo")
    tab.touch("End")
    assert np.array_equal(tab.canvas("photo"), pinched)
    assert tab.page.is_disabled("#undo")
    for finger, pixel in zip((a, b), pixels, strict=True):
        tab.touch("Start", finger)
        assert tab.pixel == pixel
        tab.touch("End")


@pytest.mark.parametrize("size", [(320, 568), (360, 640), (844, 390)])
def test_a_phone_has_room_for_fingers_and_the_picture(show, size):
    device = PHONE | {"viewport": dict(zip(("width", "height"), size, strict=True))}
    tab = show(explorer.page(noise((2, 5, 6)), random_tree(0, (2, 5, 6)), title="long " * 50), device)
    boxes = [control.bounding_box() for control in tab.page.locator("button, input").all()]
    assert len(boxes) > 10
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44
    assert max(box["x"] + box["width"] for box in boxes) <= size[0] == tab.page.evaluate("innerWidth")
    assert tab.page.locator("#stage").bounding_box()["height"] > 250


def test_the_tooltip_gives_real_values_and_names_the_mask(show):
    shape, names = (6, 8), [f"<b>{band}" for band in range(40)]
    tree = random_tree(3, shape, 0.2)
    labels, cube = tree.cut(), np.random.default_rng(0).normal(1, 0.1, (*shape, 40)) * np.geomspace(1e-7, 1e7, 40)
    cube[labels == 0] = np.nan
    tab = show(explorer.page(gpuseg.Raster(cube, colorspace="bands", band_names=names), tree))
    tab.hover(shape, *np.argwhere(labels == 2)[0])
    told = re.findall(r"<b>(\d+): ([^,]+)", tab.facts)
    assert (len(told), told[-1][0]) == (16, "39")
    assert "24 other bands" in tab.facts
    means = cube[labels == 2].mean(0)
    assert [float(mean) for _, mean in told] == pytest.approx([means[int(band)] for band, _ in told], rel=1e-4)
    tab.hover(shape, *np.argwhere(labels == 0)[0])
    assert tab.facts.startswith("Masked")


def test_a_clamped_count_is_mentioned_and_the_photo_can_be_seen_plain(show):
    tab = show(explorer.page(noise((101, 121)), chain(101, 121)))
    for count, words in (20_000, "up to 10,000 regions. Python and the command go to 12,221"), (0, "has 1 region."):
        tab.cut(count)
        assert words in tab.page.inner_text("#notice")
    tab.cut(500)
    assert tab.page.is_hidden("#notice")
    assert tab.canvas("overlay").any()
    tab.press("p")
    assert not tab.canvas("overlay").any()


def test_markup_stays_text(show):
    text = f"</script></title>{MARKUP}\udce9"
    tab = show(explorer.page(noise((7, 9)), random_tree(0), title=text, calls={text: (text, text)}))
    assert tab.page.evaluate("text => document.querySelector('h1').textContent.startsWith(text)", text[:-1])
    assert tab.calls[0].startswith(text[:-1])
    assert tab.page.locator("img").count() == 0
    assert tab.page.evaluate("window.ran") is None


def test_moving_through_a_volumes_slices(show):
    tree, volume = random_tree(1, (4, 5, 6)), noise((4, 5, 6))
    tab, labels = show(explorer.page(volume, tree, plane=-3)), tree.cut()
    for keys, plane in ("", 1), (",,,", 0), ("..", 2):
        tab.press(*keys)
        assert np.array_equal(tab.sampled("photo", (5, 6))[..., :3], volume[plane])
        label, _, size = tab.hover((5, 6), 2, 3)
        assert (label, size) == (labels[plane, 2, 3], (labels == label).sum())
    tab.page.mouse.click(*tab.place((5, 6), 2, 3))
    tab.page.fill("#plane", "3")
    tab.settle()
    name, mask = tab.saved(lambda: tab.page.click("#save-slice"))
    assert (name, tab.page.text_content("#plane-number")[:4]) == ("gpuseg.plane-3.mask.png", "3 of")
    assert mask.any() and np.array_equal(mask > 0, labels[3] == label)


def test_a_very_wide_image_is_thinned_but_keeps_its_true_sizes(show):
    tree = chain(1, 3)
    tree = gpuseg.Hierarchy(np.kron(tree.leaves, np.ones((100, 3000), np.int32)), tree.merges, tree.altitudes, n_auto=2)
    tab = show(explorer.page(tree.leaves, tree))
    assert tab.hover((100, 9000), 50, 100)[::2] == (1, 600_000)
    assert tab.hover((100, 9000), 50, 8000)[::2] == (2, 300_000)
    assert "shown at 1/3 size" in tab.page.text_content("#about")


@pytest.mark.parametrize(("shape", "masked"), [((1, 1), 0), ((1, 50), 0), ((5, 5), 1)])
def test_degenerate_trees(show, shape, masked):
    tree = random_tree(0, shape, masked)
    tab = show(explorer.page(noise(shape), tree))
    tab.press("Tab", "End", "m", "+", "ArrowRight")
    assert tab.count == tree.n_leaves
    assert (tab.hover(shape, 0, shape[1] // 2) is None) == bool(masked)
    assert ("Every pixel is masked" in tab.page.inner_text("#notice")) == bool(masked)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("-<img src=x onerror='window.ran=1'><!--<script> \"$(a)\" &amp; é猫.png", ""),
        ("stack.npy", "--channel-axis none --spacing 2,1,1 --method hmnn --min-size 4"),
        (
            "Cat.png",
            "--mask 'My Mask.PNG' --min-size 3 --bands 2,0 --band-weights 1,2 --value-range 0,255 --subject scene",
        ),
    ],
)
def test_the_calls_that_view_shows_reproduce_the_cut(show, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    shape = 12, 16
    Image.fromarray(~np.isin(np.indices(shape).sum(0), [1, 2, 3])).save("My Mask.PNG")  # with a speck
    if name.endswith(".npy"):
        np.save(name, np.moveaxis(noise(shape), -1, 0))
    else:
        Image.fromarray(noise(shape)).save(name)
    assert run(f"gpuseg view -o view.html {options} -- {shlex.quote(name)}") == 0
    tab = show(Path("view.html").read_text())
    assert tab.page.text_content("h1") == tab.page.title() == name
    assert tab.page.evaluate("window.ran") is None

    for count in 7, 3:
        tab.cut(count)
        copied = []
        for button in tab.page.locator("#calls button").all():
            button.click()
            tab.page.wait_for_selector("#notice:text('Copied.')")
            copied.append(tab.page.evaluate("navigator.clipboard.readText()"))
        python, shell = copied
        exec(python, names := {})
        labels = names["labels"]
        label, _, size = tab.hover(shape, 5, 9)
        assert (labels.max(), size) == (count, (labels == label).sum())
        assert label == (labels[1] if labels.ndim == 3 else labels)[5, 9]
        assert run(shell) == 0
        assert np.array_equal(read_labels(f"{shell.split()[-1]}/{name}.labels.tif"), labels)


def test_picking_across_levels_with_undo(show):
    shape, rng = (24, 30), np.random.default_rng(0)
    tree = random_tree(5, shape, 0.1)
    tab, history = show(explorer.page(noise(shape), tree, title="cup.jpg")), [np.zeros(shape, bool)]
    for count in 12, 200, 40, 99_999:
        tab.cut(count)
        labels = tree.cut(count)
        for among in ~history[-1], history[-1]:  # a click that adds, and one that trims
            for pixel in map(tuple, rng.permutation(np.argwhere(among & (labels > 0)))[:1]):
                tab.page.mouse.click(*tab.place(shape, *pixel))
                history.append(np.where(labels == labels[pixel], not history[-1][pixel], history[-1]))
    tab.page.mouse.click(*tab.place(shape, *np.argwhere(labels == 0)[0]))
    name, mask = tab.saved()
    assert (name, mask.dtype) == ("cup.jpg.mask.png", np.uint8)
    assert np.array_equal(mask, 255 * history[-1])
    assert np.array_equal(tab.sampled("overlay", shape)[..., 3] > 0, history[-1])
    assert f"{history[-1].sum():,} pixels" in tab.page.text_content("#picked")
    for buttons, step in ("undo undo undo", -4), ("redo", -3), ("clear undo", -3):
        for button in buttons.split():
            tab.page.click(f"#{button}")
        assert np.array_equal(tab.saved()[1] > 0, history[step])


def test_picking_by_keyboard(show):
    tree = random_tree(2, (21, 31))
    tab, labels = show(explorer.page(noise((21, 31)), tree)), tree.cut()
    tab.press("s")
    assert "Nothing is picked" in tab.page.inner_text("#notice")
    tab.press("ArrowRight", "Enter")
    first = labels[tab.pixel]
    tab.press(*["ArrowUp"] * 8, "Space")
    second = labels[tab.pixel]
    assert first != second
    for keys, picked in ("Control+z", [first]), ("Control+Shift+Z", [first, second]), ("Enter", [first]):
        tab.press(keys)
        assert np.array_equal(tab.saved(lambda: tab.press("s"))[1] > 0, np.isin(labels, picked))


def test_a_tap_on_a_reduced_picture_saves_a_full_size_mask(show, monkeypatch):
    monkeypatch.setattr(explorer.contents, "MAX_SIDE", 10)
    shape = 27, 29
    tree = random_tree(4, shape)
    tab, labels = show(explorer.page(noise(shape), tree), PHONE), tree.cut()
    stage = tab.page.locator("#stage").bounding_box()
    tab.page.touchscreen.tap(*tab.place((9, 10), 4, 6))
    tab.settle()
    assert tab.page.locator("#stage").bounding_box() == stage
    assert np.array_equal(tab.saved(lambda: tab.page.tap("#save"))[1] > 0, labels == labels[12, 18])


def test_picks_and_their_level_outlast_reload_and_back(show):
    tree = random_tree(2, shape := (21, 31))
    tab, labels = show(explorer.page(noise(shape), tree)), tree.cut(40)
    tab.cut(40)
    tab.page.mouse.click(*tab.place(shape, 5, 6))
    for leave in tab.page.reload, lambda: (tab.page.go_back(), tab.page.go_forward()):
        leave()
        tab.page.wait_for_selector("body[aria-busy=false]")
        assert tab.count == 40 and np.array_equal(tab.saved()[1] > 0, labels == labels[5, 6])
    Path(tab.page.url.removeprefix("file://")).write_text(explorer.page(noise(shape), random_tree(3, shape)))
    tab.page.reload()
    tab.page.wait_for_selector("body[aria-busy=false]")
    assert "Picked" not in tab.page.text_content("#picked")


def test_a_typed_count_holds_for_the_next_tap_or_key(show):
    tree = random_tree(2, shape := (21, 31))
    tab, labels = show(explorer.page(noise(shape), tree), PHONE), tree.cut(300)
    tab.page.fill("#count", "300")
    tab.page.touchscreen.tap(*tab.place(shape, 5, 6))
    assert np.array_equal(tab.saved()[1] > 0, labels == labels[5, 6])
    tab.page.fill("#count", "3")
    tab.press("Enter", "]", "Backspace")
    assert tab.count == 4 and "Picked" not in tab.page.text_content("#picked")


@pytest.mark.parametrize("shape", [(3, 9, 11), (8, 9, 4)])
def test_a_volumes_whole_pick_is_saved_as_a_mask_that_gpuseg_takes(show, tmp_path, shape):
    tree, volume = random_tree(1, shape), noise(shape)
    tab, labels = show(explorer.page(volume, tree, plane=0)), tree.cut(100)
    tab.cut(100)
    tab.page.mouse.click(*tab.place(shape[1:], 2, 3))
    picked = labels == labels[0, 2, 3]
    tab.page.fill("#plane", str(picked.any(axis=(1, 2)).tolist().index(False)))
    tab.settle()
    tab.page.click("#save-slice")
    assert "Nothing is picked on this slice" in tab.page.inner_text("#notice")
    with tab.page.expect_download() as waiting:
        tab.press("s")
    waiting.value.save_as(mask := tmp_path / waiting.value.suggested_filename)
    np.save(tmp_path / "volume.npy", volume)
    assert np.array_equal(gpuseg.io.read(tmp_path / "volume.npy", mask=mask, channel_axis=-1).mask, picked)


def test_view_says_why_it_has_nothing_to_show(tmp_path, capsys):
    np.save(tmp_path / "void.npy", np.full((9, 9), np.nan))
    for image, reason in (tmp_path / "void.npy", "has no data"), (tmp_path, "is a folder"):
        assert run(shlex.join(["gpuseg", "view", str(image), "-o", str(tmp_path / "page.html")]))
        assert reason in capsys.readouterr().err and not (tmp_path / "page.html").exists()
