"""The tab that builds a hierarchy, moves through its levels, and grows regions from markers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QComboBox, QSlider, QSpinBox

import gpuseg
from gpuseg.napari.background import Background
from gpuseg.napari.panel import Panel, on_edits
from gpuseg.napari.pictures import Picture, place_on
from gpuseg.napari.reading import cut_of

_STEPS_AN_OCTAVE = 24  # of the slider


class RegionsPanel(Panel):
    """It acts on the last selected layer that has a hierarchy in its metadata, which a dropped file has too."""

    def __init__(self, viewer: Any, chosen: Callable[[], Picture], background: Background) -> None:
        super().__init__(viewer, chosen, background)
        self.layer: Any = None
        self.method, self.subject, self.count = QComboBox(), QComboBox(), QSpinBox()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.method.addItems(["perceptual", "hmnn", "pseg", "superpixels"])
        self.subject.addItems(["auto", "photo", "scene"])
        self.form.addRow("Method", self.method)
        self.form.addRow("Subject", self.subject)
        self.add_button("Segment", self.segment)
        self.form.addRow("Detail", self.slider)
        self.form.addRow("Regions", self.count)
        self.markers = self.add_button("Paint markers", self.add_markers)
        self.add_status_and_command()
        self.count.setKeyboardTracking(False)
        self.count.valueChanged.connect(self._cut)
        self.slider.valueChanged.connect(lambda step: self.count.setValue(round(2 ** (step / _STEPS_AN_OCTAVE))))
        viewer.layers.selection.events.active.connect(self._follow_selection)
        self._follow_selection()

    def segment(self) -> None:
        picture, options = self.chosen(), {"method": self.method.currentText(), "subject": self.subject.currentText()}

        def build() -> tuple[Any, ...]:
            tree = gpuseg.hierarchy(raster := picture.raster(), **options)
            return raster, tree, tree.cut()

        def show(built: tuple[Any, ...]) -> None:
            raster, tree, labels = built
            given = {name: value for name, value in options.items() if value not in ("perceptual", "auto")}
            metadata = {"hierarchy": tree, "gpuseg": (picture, raster, given)}
            name = f"{picture.name} regions"
            layer = self.viewer.add_labels(picture.as_layer(labels), name=name, metadata=metadata, **picture.place)
            self._describe(layer, None)

        self.background.run("Segmenting", build, show)

    def add_markers(self) -> None:
        layer, tree = self.layer, self.layer.metadata["hierarchy"]
        if not isinstance(layer.data, np.ndarray):
            raise ValueError("markers need the whole image in memory, and this hierarchy is too large for that")
        markers = self.viewer.add_labels(np.zeros_like(layer.data), name="markers", opacity=1, **place_on(layer))
        markers.mode = "paint"

        def follow() -> None:
            marks, count = markers.data.reshape(tree.shape).copy(), layer.metadata.get("n_segments")
            self._recut(layer, lambda: tree.cut(markers=marks) if marks.any() else tree.cut(count))

        on_edits(markers, follow)
        self.status.setText("Paint each thing with a label of its own, and the background with another.")

    def _follow_selection(self) -> None:
        active = self.viewer.layers.selection.active
        tree = active and active.metadata.get("hierarchy")
        if tree and tree.objects is None:
            self.layer, most = active, 2**24 if hasattr(tree, "windowed_cut") else max(tree.n_leaves, 1)
            with QSignalBlocker(self.count), QSignalBlocker(self.slider):
                self.count.setRange(1, most)
                self.count.setValue(active.metadata.get("n_segments", tree.n_auto))
                self.slider.setMaximum(int(np.ceil(np.log2(most) * _STEPS_AN_OCTAVE)))
            self._move_slider()
        for control in self.slider, self.count, self.markers:
            control.setEnabled(self.layer is not None and self.layer in self.viewer.layers)

    def _move_slider(self) -> None:
        if not self.slider.hasFocus():  # several of its first steps stand for one count
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(np.log2(self.count.value()) * _STEPS_AN_OCTAVE))

    def _cut(self, count: int) -> None:
        tree, self.layer.metadata["n_segments"] = self.layer.metadata["hierarchy"], count
        self._move_slider()
        self._recut(self.layer, lambda: cut_of(tree, count))

    def _recut(self, layer: Any, cut: Callable[[], Any]) -> None:
        def show(labels: Any) -> None:
            layer.data = labels.reshape(layer.data.shape) if isinstance(labels, np.ndarray) else labels
            self._describe(layer, layer.metadata.get("n_segments"))

        self.background.run("Cutting", cut, show)

    def _describe(self, layer: Any, count: int | None) -> None:
        if "gpuseg" in layer.metadata:  # a dropped hierarchy has no image to measure
            picture, raster, options = layer.metadata["gpuseg"]
            self.measure(layer, picture, raster)
            self.show_command(picture, **options, n_segments=count)
