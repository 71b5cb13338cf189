"""What the widget's two tabs share: the chosen image, the labels' table, and the command for a folder."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from napari.utils.notifications import show_error
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFormLayout, QLabel, QPlainTextEdit, QPushButton, QSizePolicy, QWidget

import gpuseg
from gpuseg.cli.common import flag_of
from gpuseg.cli.quoting import SHELLS
from gpuseg.napari.background import Background
from gpuseg.napari.pictures import Picture


class Panel(QWidget):
    def __init__(self, viewer: Any, chosen: Callable[[], Picture], background: Background) -> None:
        super().__init__()
        self.viewer, self.chosen, self.background = viewer, chosen, background
        self.form, self.status, self.command = QFormLayout(self), QLabel(), QPlainTextEdit()
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setWordWrap(True)
        self.command.setReadOnly(True)
        self.command.setFixedHeight(70)
        self.command.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def add_button(self, text: str, action: Callable[[], None]) -> QPushButton:
        def act() -> None:
            try:
                action()
            except (ValueError, TypeError, OSError) as error:
                show_error(str(error))

        self.form.addRow(button := QPushButton(text))
        button.clicked.connect(act)
        return button

    def add_status_and_command(self) -> None:
        for widget in self.status, QLabel("For the whole folder:"), self.command:
            self.form.addRow(widget)

    def show_command(self, picture: Picture, **options: Any) -> None:
        if picture.flags is None:
            self.command.setPlainText(
                "gpuseg does not read this layer's source with these axes, so no command does the same."
            )
            return
        folder = os.path.dirname(picture.path) if picture.path else "images"
        flags = [f"{flag_of(name)}={value}" for name, value in (options | picture.flags).items() if value is not None]
        words = ["gpuseg", "segment", folder, "-o", f"{folder}-labels", "--table", *flags]
        self.command.setPlainText(" ".join(map([*SHELLS[os.name].values()][-1], words)))

    def measure(self, layer: Any, picture: Picture, raster: gpuseg.Raster) -> None:
        """Brings the layer's features up to date. napari finds a label's row by the column "index"."""

        def show(table: gpuseg.RegionTable) -> None:
            layer.features = {"index": table.regions["label"], **table.regions}

        labels = np.array(picture.from_layer(layer.data))
        self.background.run(f"Measuring {layer.name}", functools.partial(gpuseg.region_table, raster, labels), show)


def on_edits(layer: Any, action: Callable[[], None]) -> None:
    """Calls `action` soon after a labels layer's data has changed, by a stroke, an undo or from code."""
    timer, last = QTimer(), layer.data.copy()

    def check() -> None:
        nonlocal last
        if not np.array_equal(last, layer.data):  # the events also come when another slice is shown
            last = layer.data.copy()
            action()

    timer.setSingleShot(True)
    timer.timeout.connect(check)
    for event in layer.events.paint, layer.events.labels_update, layer.events.set_data:
        event.connect(lambda: timer.isActive() or timer.start(60))
