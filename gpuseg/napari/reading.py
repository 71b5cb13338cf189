"""Label files and hierarchies that are dropped on napari. Large ones are read as they come into view."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any

import dask.array
import napari
import numpy as np

import gpuseg
from gpuseg.image.placement import without_unknown
from gpuseg.io.names import HIERARCHY, LABELS
from gpuseg.napari.pictures import guessed_axes, place_on, shape_of

MOST_AT_ONCE = 2**24  # pixels; more are read lazily
_CHUNK, _SMALLEST_LEVEL = 1024, 2048


def reader_for(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    return _read if isinstance(path, str) and path.rstrip("/\\").endswith((HIERARCHY, *LABELS.values())) else None


def _read(path: str) -> list[Any]:
    name = os.path.basename(path.rstrip("/\\"))
    if name.endswith(HIERARCHY):
        tree = gpuseg.load(path)
        data, shape, options = cut_of(tree), tree.shape, {"metadata": {"hierarchy": tree}}
    elif name.endswith(LABELS["npy"]):  # it does not name its axes
        data = np.load(path, mmap_mode="c")
        shape, options = data.shape, {}
    else:
        source = gpuseg.io.open_image(path)
        shape = (source.frames,) * (source.frames > 1) + source.shape
        is_lazy = source.windowed and math.prod(shape) > MOST_AT_ONCE
        data = (
            _pyramid([_stored(path, level) for level in range(source.levels)])
            if is_lazy
            else gpuseg.io.read_labels(path)
        )
        options = _own_place(source, len(shape))
    place, channel_axis = _place_of_an_image(shape)
    levels = [
        each if channel_axis is None else np.expand_dims(each, channel_axis)
        for each in (data if isinstance(data, list) else [data])
    ]
    return [
        (levels if levels[1:] else levels[0], options | place | {"name": name, "multiscale": len(levels) > 1}, "labels")
    ]


def cut_of(tree: Any, n_segments: int | None = None) -> Any:
    """A layer's data. For a large hierarchy in tiles that is a lazy pyramid."""
    if not hasattr(tree, "windowed_cut") or math.prod(tree.shape) <= MOST_AT_ONCE:
        return tree.cut(n_segments)
    return _pyramid([_lazy(tree.shape, tree.windowed_cut(n_segments).__getitem__)])


def _lazy(shape: tuple[int, ...], read: Callable[[Any], np.ndarray]) -> Any:
    def block(block_info: Any) -> np.ndarray:
        return read(tuple(slice(*span) for span in block_info[None]["array-location"]))

    chunks = dask.array.core.normalize_chunks((1,) * (len(shape) - 2) + (_CHUNK, _CHUNK), shape)
    # A name of its own saves Dask from hashing the function, and from taking one cut for another.
    return dask.array.map_blocks(
        block, chunks=chunks, meta=np.empty((0,) * len(shape), np.int32), name=os.urandom(8).hex()
    )


def _stored(path: str, level: int) -> Any:
    def read(frame: int, window: Any) -> np.ndarray:
        return np.asarray(source.read(window, frame=frame), np.int32)

    source = gpuseg.io.open_image(path, level=level)
    frames = [_lazy(source.shape, functools.partial(read, frame)) for frame in range(source.frames)]
    return dask.array.stack(frames) if frames[1:] else frames[0]


def _pyramid(levels: list[Any]) -> Any:
    """napari loads the whole slice of a layer's last level, so that must be small."""
    while max(levels[-1].shape[-2:]) > _SMALLEST_LEVEL:
        levels.append(levels[-1][..., ::2, ::2])
    return levels if levels[1:] else levels[0]


def _own_place(source: Any, dimensions: int) -> dict[str, Any]:
    if not (spacing := source.spacing):
        return {}
    time = dimensions - len(spacing)
    return {
        "scale": (1,) * time + without_unknown(spacing),
        "translate": (0,) * time + (spacing.origin or (0,) * len(spacing)),
    }


def _place_of_an_image(shape: tuple[int, ...]) -> tuple[dict[str, Any], int | None]:
    """Many of napari's readers ignore a file's pixel size, so an open image of the same shape says where labels lie.

    If its channels lie between its other axes, the labels need that axis too, and it is given.
    """
    viewer = napari.current_viewer()
    for layer in reversed([each for each in viewer.layers if isinstance(each, napari.layers.Image)] if viewer else []):
        own, axis = shape_of(layer), guessed_axes(layer).find("C")
        if own[-len(shape) :] == shape:
            return place_on(layer, dropped=layer.ndim - len(shape)), None
        if axis > 0 and own[:axis] + own[axis + 1 :] == shape:
            spans = np.where(np.arange(layer.ndim) == axis, own, 1)
            return place_on(layer, spans, (spans - 1) / 2), axis
    return {}, None
