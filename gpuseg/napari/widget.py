"""The dock widget: the choice of an image, and a tab each for objects and for regions."""

from typing import Any

import napari
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QFormLayout, QLineEdit, QTabWidget, QWidget

from gpuseg.napari.background import Background
from gpuseg.napari.objects import ObjectsPanel
from gpuseg.napari.pictures import Picture, guessed_axes, picture_of
from gpuseg.napari.regions import RegionsPanel


class Segment(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy wraps every layer anew, and the panels tell layers apart by identity.
        self.viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.image, self.axes, self.tabs, self.background = QComboBox(), QLineEdit(), QTabWidget(), Background()
        self.image.setToolTip("Its other channels' layers are used too, unless you hide them.")
        self.axes.setToolTip("A letter for each axis: T for time, C for channels, and Z, Y and X.")
        self.objects = ObjectsPanel(viewer, self.chosen, self.background)
        self.regions = RegionsPanel(viewer, self.chosen, self.background)
        self.tabs.addTab(self.objects, "Objects")
        self.tabs.addTab(self.regions, "Regions")
        form = QFormLayout(self)
        form.addRow("Image", self.image)
        form.addRow("Axes", self.axes)
        form.addRow(self.tabs)
        form.addRow(self.background)

        self._images: list[Any] = []
        self._layer: Any = None
        self.image.currentIndexChanged.connect(lambda index: self._choose(self._images[index]))
        for event in viewer.layers.events.inserted, viewer.layers.events.removed, viewer.layers.selection.events.active:
            event.connect(self._list_images)
        self._list_images()

    def chosen(self) -> Picture:
        if self._layer is None:
            raise ValueError("there is no image to segment; open one first")
        return picture_of(self._layer, self.viewer, self.axes.text().strip())

    def _list_images(self) -> None:
        """Selecting an image in napari's list chooses it here too."""
        self._images = [layer for layer in self.viewer.layers if isinstance(layer, napari.layers.Image)]
        wanted = [self.viewer.layers.selection.active, self._layer, *self._images]
        self._choose(next((layer for layer in wanted if layer in self._images), None))
        with QSignalBlocker(self.image):
            self.image.clear()
            for layer in self._images:
                self.image.addItem(layer.name)
                layer.events.name.connect(self._list_images)
            self.image.setCurrentIndex(self._images.index(self._layer) if self._images else -1)

    def _choose(self, layer: Any) -> None:
        if layer is not self._layer:
            self._layer = layer
            self.axes.setText("" if layer is None else guessed_axes(layer))
