"""The tab that finds objects, takes the user's corrections, and fits a model to them."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from qtpy.QtWidgets import QComboBox, QFileDialog, QLineEdit

import gpuseg
from gpuseg.image.sizes import pixels_or_text
from gpuseg.napari.background import Background
from gpuseg.napari.nudging import Ladder, nudged, truth_in
from gpuseg.napari.panel import Panel, on_edits
from gpuseg.napari.pictures import Picture, place_on

_CLICKS = {
    "does nothing": "",
    "grows or adds an object": "grow",
    "shrinks an object": "shrink",
    "drops an object": "drop",
}
_CLICK_REACH = 4  # screen pixels; a press that strays further pans the view


@dataclasses.dataclass
class Found:
    """One layer of objects, and the shapes layer that says where the user has corrected it."""

    picture: Picture
    raster: gpuseg.Raster
    ladder: Ladder
    layer: Any
    area: Any = None

    @property
    def labels(self) -> np.ndarray:
        return self.picture.from_layer(self.layer.data)


class ObjectsPanel(Panel):
    def __init__(self, viewer: Any, chosen: Callable[[], Picture], background: Background) -> None:
        super().__init__(viewer, chosen, background)
        self.model = gpuseg.Objects()
        self.model_path: str | None = None
        self.diameter, self.appearance, self.click = QLineEdit(), QComboBox(), QComboBox()
        self.diameter.setPlaceholderText("any; or 30, or 12um")
        self.appearance.addItems(["any", "bright", "dark", "outlined"])
        self.click.addItems(list(_CLICKS))
        self.form.addRow("Diameter", self.diameter)
        self.form.addRow("Appearance", self.appearance)
        self.add_button("Find objects", lambda: self.find_in(self.chosen()))
        self.form.addRow("A click", self.click)
        self.add_button("Mark the corrected area", self.add_area)
        self.add_button("Fit to the corrections", self.fit)
        self.add_button("Save the model…", self.save)
        self.add_button("Open a model…", self.open)
        self.add_status_and_command()
        viewer.mouse_drag_callbacks.append(on_press := self._on_press)
        self.destroyed.connect(lambda: viewer.mouse_drag_callbacks.remove(on_press))

    @property
    def found(self) -> list[Found]:
        """They live with their layers, and so outlast the widget."""
        found = [layer.metadata["objects"] for layer in self.viewer.layers if "objects" in layer.metadata]
        for each in found:
            each.area = each.area if each.area is not None and each.area in self.viewer.layers else None
        return found

    @property
    def hints(self) -> dict[str, Any]:
        diameter, appearance = self.diameter.text().strip(), self.appearance.currentText()
        return {
            "diameter": pixels_or_text(diameter) if diameter else None,
            "appearance": None if appearance == "any" else appearance,
        }

    @property
    def current(self) -> Found:
        """The selected layer of objects, or else the top one that is visible."""
        if not (found := self.found):
            raise ValueError("there are no objects yet; find some first")
        active = self.viewer.layers.selection.active
        return max(
            found[::-1], key=lambda each: (bool(active) and active in (each.layer, each.area), each.layer.visible)
        )

    def find_in(self, picture: Picture) -> None:
        method = dataclasses.replace(self.model, **self.hints)

        def find() -> tuple[Any, ...]:
            tree = gpuseg.hierarchy(raster := picture.raster(), method=method)
            return raster, Ladder(tree), tree.cut()

        def show(result: tuple[Any, ...]) -> None:
            raster, ladder, labels = result
            for earlier in self.found:  # they are kept, since they may hold corrections
                earlier.layer.visible &= earlier.picture.name != picture.name
            name = f"{picture.name} objects" + " (fitted)" * (method.model is not None)
            layer = self.viewer.add_labels(picture.as_layer(labels), name=name, opacity=0.5, **picture.place)
            layer.metadata["objects"] = Found(picture, raster, ladder, layer)
            on_edits(layer, lambda: self.measure(layer, picture, raster))
            self.measure(layer, picture, raster)
            self.status.setText(f"{labels.max():,} objects. {method.report or ''}")
            self._show_command()

        self.background.run("Finding objects", find, show)

    def nudge(self, found: Found, position: Any, action: str) -> None:
        """A click at a place in napari's world. It is one step of the layer's own undo."""
        point, old = np.rint(found.layer.world_to_data(position)).astype(int), found.layer.data
        if np.all((point >= 0) & (point < old.shape)):
            pixel = tuple(at for at, letter in zip(point, found.picture.layer_axes, strict=True) if letter not in "TC")
            new = found.picture.as_layer(nudged(found.labels, found.ladder, pixel, action))
            found.layer.data_setitem(changed := np.nonzero(new != old), new[changed])

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        start, position, active = np.array(event.pos), event.position, viewer.layers.selection.active
        action, is_panning = _CLICKS[self.click.currentText()], active is None or active.mode == "pan_zoom"
        is_click = action and is_panning and event.button == 1 and self.found and viewer.dims.ndisplay == 2
        yield
        while event.type == "mouse_move":
            is_click = is_click and np.abs(event.pos - start).max() <= _CLICK_REACH
            yield
        if is_click and self.isVisible() and self.current.layer.visible:
            self.nudge(self.current, position, action)

    def add_area(self) -> None:
        found = self.current
        if found.area is None:  # it has two axes, so in a volume it goes through all the slices
            place = place_on(found.layer, dropped=found.layer.ndim - 2)
            found.area = self.viewer.add_shapes(name="corrected area", face_color="#0000", edge_color="yellow", **place)
        self.viewer.layers.selection.active, found.area.mode = found.area, "add_rectangle"
        self.status.setText("Draw round the parts in which every object is now right.")

    def fit(self) -> None:
        """To every layer with a marked area. If none has one, all of the current layer counts as corrected."""
        current, hints = self.current, self.hints
        marked = [each for each in self.found if each.area is not None and each.area.nshapes]
        truths = [truth_in(each.labels, each.area.to_labels(each.labels.shape[-2:]) > 0) for each in marked]
        images, truths = [each.raster for each in marked or [current]], truths or [current.labels.copy()]

        def take(model: gpuseg.Objects) -> None:
            self.model, self.model_path = model, None
            self.find_in(current.picture)

        self.background.run("Fitting", lambda: gpuseg.Objects.fit(images, truths, zero="background", **hints), take)

    def save(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the model", "model.json", "*.json")[0]:
            dataclasses.replace(self.model, **self.hints).save(path)
            self.model_path = path
            self._show_command()

    def open(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a model", "", "*.json")[0]:
            self.model, self.model_path = gpuseg.Objects.load(path), path
            self.diameter.setText(str(self.model.diameter or ""))
            self.appearance.setCurrentText(self.model.appearance or "any")
            self.find_in(self.chosen())

    def _show_command(self) -> None:
        if self.model.model is not None and not self.model_path:
            self.command.setPlainText("Save the model, and its command appears here.")
        elif self.found:
            self.show_command(self.current.picture, method="objects", model=self.model_path, **self.hints)
