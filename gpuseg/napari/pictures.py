"""From napari's image layers to a `Raster`, and from labels to a layer that lies on them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import gpuseg
from gpuseg.image.placement import Spacing, metres
from gpuseg.napari.files import Seen, reading_like

MOST_PIXELS = 2**26  # of the level that is taken from a pyramid
_MOST_CHANNELS = 6  # a longer axis is guessed to be depth or time
_NAMES = {"c": "C", "channel": "C", "channels": "C", "t": "T", "time": "T", "z": "Z", "y": "Y", "x": "X"}


def shape_of(layer: Any, level: int = 0) -> tuple[int, ...]:
    """Without the colours of an RGB layer."""
    return tuple(int(length) for length in layer.level_shapes[level][: layer.ndim])


def guessed_axes(layer: Any) -> str:
    """A letter for each of the layer's axes: by their names, or else by their lengths."""
    named = "".join(_NAMES.get(name.lower(), "?") for name in layer.axis_labels)
    if "?" not in named:
        return named
    shape, others = shape_of(layer), [*"TZYX"]
    is_short = layer.ndim > 2 and not layer.rgb and (min(shape) <= _MOST_CHANNELS or layer.ndim > len(others))
    channels = int(np.argmin(shape)) if is_short else None
    return "".join("C" if axis == channels else others.pop() if others else "T" for axis in range(layer.ndim)[::-1])[
        ::-1
    ]


def siblings_of(layer: Any, layers: Any) -> list[Any]:
    """The layers that napari made of one image's channels: they are alike, and all but the first blend additively."""
    alike = [
        each
        for each in layers
        if type(each) is type(layer)
        and not each.rgb
        and (shape_of(each), each.source.path) == (shape_of(layer), layer.source.path)
        and np.array_equal([each.scale, each.translate], [layer.scale, layer.translate])
    ]
    groups: list[list[Any]] = []
    for each in alike:
        if not groups or each.blending != "additive":
            groups.append([])
        groups[-1].append(each)
    return next((group for group in groups if layer in group), [layer])


@dataclass(frozen=True)
class Picture:
    """What is segmented: one time point of one or more layers. It holds no layer, so any thread may read it."""

    name: str
    path: str | None
    arrays: dict[str, Any]
    #: A letter for each axis of the arrays.
    axes: str
    #: What is taken along each axis.
    index: tuple[int | slice, ...]
    options: dict[str, Any]
    #: The shape of its labels as a layer, and the arguments that lay such a layer on it.
    shape: tuple[int, ...]
    place: dict[str, Any]
    #: The options with which the command reads its file in the same way. None if there are none such.
    flags: dict[str, Any] | None

    def raster(self) -> gpuseg.Raster:
        kept = self.axes.replace("T", "")
        pieces = [np.asarray(array[self.index]) for array in self.arrays.values()]
        pieces = [np.moveaxis(piece, kept.index("C"), -1) if "C" in kept else piece[..., None] for piece in pieces]
        pixels = np.concatenate(pieces, axis=-1) if pieces[1:] else pieces[0]
        has_data = np.isfinite(pixels).all(axis=-1) if pixels.dtype.kind == "f" else np.True_
        return gpuseg.Raster(pixels, None if has_data.all() else has_data, channel_axis=-1, **self.options)

    def as_layer(self, labels: np.ndarray) -> np.ndarray:
        return labels.reshape(self.shape)

    def from_layer(self, data: np.ndarray) -> np.ndarray:
        """A view of a labels layer's data without the axes of time and channels."""
        return data[tuple(0 if letter in "TC" else slice(None) for letter in self.layer_axes)]

    @property
    def layer_axes(self) -> str:
        return self.axes[: len(self.index)][-len(self.shape) :]


def picture_of(layer: Any, viewer: Any, axes: str) -> Picture:
    """The layer with its visible sibling channels, at the viewer's time point."""
    axes, spatial = axes.upper(), "".join(letter for letter in axes.upper() if letter not in "TC")
    if len(axes) != layer.ndim or spatial not in ("YX", "ZYX") or axes.count("C") + layer.rgb > 1:
        raise ValueError(f"{layer.name} has {layer.ndim} axes, {shape_of(layer)}; name each, as in TZCYX, not {axes!r}")
    siblings = siblings_of(layer, viewer.layers)
    channels = [each for each in siblings if each.visible or each is layer]
    sizes = [
        math.prod(length for length, letter in zip(shape_of(layer, level), axes, strict=True) if letter in spatial)
        for level in range(len(layer.level_shapes))
    ]
    level = next((level for level, size in enumerate(sizes) if size <= MOST_PIXELS), len(sizes) - 1)
    shape, now = np.array(shape_of(layer, level)), np.rint(layer.world_to_data(viewer.dims.point))
    is_time, is_spatial = (np.isin(list(axes), list(letters)) for letters in ("T", spatial))
    frames = now.clip(0, shape - 1).astype(int)

    spans = np.where(is_spatial, np.divide(shape_of(layer), shape), np.where(is_time, 1, shape))
    dropped = 1 if axes[0] == "C" and not np.any(layer.shear) else 0  # napari itself repeats a layer along first axes
    # The labels have one place along the other axes. It covers the one time point, and all the channels.
    place = place_on(layer, spans, np.where(is_time, frames, (spans - 1) / 2), dropped)

    options: dict[str, Any] = {"spacing": _spacing_of(layer, spans, is_spatial)}
    colours = (layer.data[0] if layer.multiscale else layer.data).shape[-1] if layer.rgb else 1
    bands = int(shape[axes.index("C")]) if "C" in axes else colours
    if layer.rgb:
        options["colorspace"] = "rgba" if bands == 4 else "rgb"
    elif "C" in axes or channels[1:]:
        options |= {"colorspace": "bands", "band_names": None if "C" in axes else tuple(each.name for each in channels)}
    seen = Seen(tuple(shape[is_spatial].tolist()), bands * len(siblings), options["spacing"], level)
    flags, stated = reading_like(layer.source.path, seen)
    if flags is not None and channels != siblings:
        flags["bands"] = ",".join(str(siblings.index(each)) for each in channels)
    return Picture(
        layer.name,
        layer.source.path,
        {each.name: each.data[level] if each.multiscale else each.data for each in channels},
        axes + "C" * layer.rgb,
        tuple(int(frame) if letter == "T" else slice(None) for frame, letter in zip(frames, axes, strict=True)),
        options | stated,
        tuple(np.where(is_spatial, shape, 1)[dropped:].tolist()),
        place,
        flags,
    )


def _spacing_of(layer: Any, spans: np.ndarray, is_spatial: np.ndarray) -> Spacing | None:
    """In the unit of the last axis. None for a layer that has been given no scale."""
    steps, units = np.abs(layer.scale * spans)[is_spatial], np.array(list(map(str, layer.units)))[is_spatial].tolist()
    lengths = [metres(unit) or 0 for unit in units]
    if all(lengths):
        return Spacing(steps * np.divide(lengths, lengths[-1]), units[-1])
    return None if np.all(layer.scale[is_spatial] == 1) else Spacing(steps)


def place_on(layer: Any, spans: Any = 1, first: Any = 0, dropped: int = 0) -> dict[str, Any]:
    """For a layer whose pixels are `spans` of this one's, and whose first lies at `first`, less some first axes."""
    offset = np.subtract(layer.data_to_world(np.broadcast_to(first, layer.ndim)), layer.data_to_world([0] * layer.ndim))
    kept, affine = slice(dropped, None), layer.affine.affine_matrix
    return {
        "scale": (layer.scale * spans)[kept],
        "translate": (layer.translate + np.linalg.solve(affine[:-1, :-1], offset))[kept],
        "rotate": layer.rotate[kept, kept],
        "shear": None if dropped else layer.shear,
        "affine": affine[kept, kept],
        "units": layer.units[kept],
        "axis_labels": layer.axis_labels[kept],
    }
