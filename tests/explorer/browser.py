"""The explorer in a real browser."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

DESKTOP = {"viewport": {"width": 900, "height": 600}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=["--disable-gpu"])


class Explorer:
    """A page in the browser, driven as a user drives it."""

    def __init__(self, page, path):
        self.page, self.devtools = page, page.context.new_cdp_session(page)
        page.goto(path.as_uri())
        page.wait_for_selector("body[aria-busy=false]")

    def settle(self):
        self.page.evaluate(
            "async () => { do await new Promise(requestAnimationFrame); while (document.body.ariaBusy == 'true'); }"
        )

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
        return self.page.locator("#calls code").all_text_contents()

    @property
    def tip(self):
        """The label, the colour and the size of the region that the tooltip tells of."""
        if not (found := re.match(r"Region (\d+)(?:, #(\w+))?\n([\d,]+)", self.facts)):
            return None
        label, color, size = found.groups("")
        return int(label), list(bytes.fromhex(color)), int(size.replace(",", ""))

    @property
    def facts(self):
        return "" if self.page.is_hidden("#tip") else self.page.text_content("#facts").replace("\xa0", " ")

    @property
    def pixel(self):
        """The row and the column that the tooltip gives."""
        return tuple(map(int, re.search(r"Row (\d+), column (\d+)", self.facts).groups()))

    def centres(self, shape):
        """Where on the stage the centres of the image's rows and columns lie, before any zoom."""
        box = self.page.locator("#stage").bounding_box()
        room = box["height"], box["width"]
        scale = min(np.divide(room, shape))
        return [side / 2 + (np.arange(n) + 0.5 - n / 2) * scale for side, n in zip(room, shape, strict=True)]

    def hover(self, shape, row, column):
        self.page.mouse.move(*self.place(shape, row, column))
        self.settle()
        return self.tip

    def place(self, shape, row, column):
        """A pixel's x and y on the page, before any zoom."""
        box, (ys, xs) = self.page.locator("#stage").bounding_box(), self.centres(shape)
        return np.array([box["x"] + xs[column], box["y"] + ys[row]])

    def touch(self, kind, *fingers):
        """Playwright itself can only tap."""
        points = [{"id": number, "x": x, "y": y} for number, (x, y) in enumerate(fingers)]
        self.devtools.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        self.settle()

    def saved(self, save=None):
        """The name and the pixels of the mask that is downloaded."""
        with self.page.expect_download() as waiting:
            save() if save else self.page.click("#save")
        with Image.open(waiting.value.path()) as file:
            file.verify()  # the checksums
        with Image.open(waiting.value.path()) as file:
            return waiting.value.suggested_filename, np.array(file)

    def canvas(self, name):
        url = self.page.evaluate("id => document.getElementById(id).toDataURL()", name)
        return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))

    def sampled(self, name, shape):
        return self.canvas(name)[np.ix_(*(centres.astype(int) for centres in self.centres(shape)))]


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML in a tab that must report no error and ask for nothing but the file itself."""
    faults, pages = [], []

    def show(html, device=DESKTOP):
        pages.append(
            page := browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"], **device)
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("request", lambda sent: None if sent.is_navigation_request() else faults.append(sent.url[:99]))
        (tmp_path / "page.html").write_text(html, "ascii")
        return Explorer(page, tmp_path / "page.html")

    yield show
    for page in pages:
        page.close()
    assert not faults


def noise(shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
