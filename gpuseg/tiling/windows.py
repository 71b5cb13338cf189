"""Reading a tile with the margin that the filters need."""

import dataclasses
import math
import threading
import zlib
from typing import Any, cast

import numpy as np

from gpuseg import io
from gpuseg.backends.constants.cues import FINE_RADIUS, MAX_RADIUS
from gpuseg.backends.constants.pixels import CENTRE
from gpuseg.backends.constants.regions import PLACE_MASK, PLACE_X, PLACE_Y, PLACE_Z
from gpuseg.backends.seams import Core
from gpuseg.image import validation
from gpuseg.image.raster import LAYERS, Raster
from gpuseg.image.scaling import FILL_REACH
from gpuseg.image.windows import Window, extent, within
from gpuseg.io.source import Source
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.records import bytes_of

#: How far a pixel's value has a say in the cues of others: a gradient, the slope of its blur, and one pixel more.
CUE_REACH = (FINE_RADIUS + 1) + (MAX_RADIUS + 1) + 1
MARGIN = CUE_REACH + FILL_REACH
STRIP_BYTES = 2**28  # the most that is read ahead


def by_windows(source: Source) -> Source:
    """A format that can only be decoded whole, such as PNG, is decoded once. So are a TIFF's strips."""
    if not source.windowed:
        return io.open_image(source.read())
    is_in_strips = type(source) is Source and source.chunks[-1] >= source.shape[-1]
    return cast(Source, _Strips(source)) if is_in_strips else source


class _Strips:
    """Reads on to the right of a window and keeps that, since the next windows lie in the same strips."""

    def __init__(self, source: Source) -> None:
        self._source, self._lock = source, threading.Lock()
        self._kept: tuple[Window, Raster] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Strips, (self._source,)

    def read(self, window: Window) -> Raster:
        *rows, columns = window
        with self._lock:
            if not self._kept or extent(within(window, self._kept[0])) != extent(window):
                column_bytes = math.prod(extent(window)[:-1]) * self.bands * self.dtype.itemsize
                end = min(max(columns.start + STRIP_BYTES // column_bytes, columns.stop), self.shape[-1])
                self._kept = None  # before the next takes its memory
                self._kept = (wide := (*rows, slice(columns.start, end))), self._source.read(wide)
            raster = validation.copy_of(cropped(self._kept[1], within(window, self._kept[0])))
            if columns.stop == self.shape[-1]:
                self._kept = None
        return raster


def read(source: Source, window: Window) -> Raster:
    return validation.describe(source.read(window))


def first_pixel(source: Source) -> Raster:
    return read(source, tuple(slice(0, 1) for _ in source.shape))


def cropped(raster: Raster, window: Window) -> Raster:
    arrays = {name: getattr(raster, name) for name in ("pixels", *LAYERS)}
    return dataclasses.replace(raster, **{name: array[window] for name, array in arrays.items() if array is not None})


def read_tile(source: Source, grid: Grid, tile: int) -> tuple[Raster, Window]:
    """The tile with its margin, and where that lies."""
    wide, narrow = (grid.widened(grid.window(tile), margin) for margin in (MARGIN, CUE_REACH))
    raster = read(source, wide)
    if raster.mask is not None and not raster.mask.all():
        return raster, wide
    return cropped(dataclasses.replace(raster, mask=None), within(narrow, wide)), narrow


def digest(raster: Raster) -> int:
    """Tells whether a tile has changed since it was done."""
    checksum = 0
    for name in ("pixels", *LAYERS):
        if (array := getattr(raster, name)) is not None:
            checksum = zlib.crc32(bytes_of(array), checksum)
    return checksum


def core_of(raster: Raster, window: Window, tile: Window) -> Core:
    """The tile, as a part of the `window` that `raster` holds."""
    shape, core = raster.shape[:-1], within(tile, window)
    valid = np.ones(shape, bool) if raster.mask is None else np.ascontiguousarray(raster.mask)
    inside = np.zeros(shape, bool)
    inside[core] = valid[core]
    pairs = [np.empty((3, 0), np.int64)]
    for axis, span in enumerate(core):
        for step, edge in ((-1, span.start), (1, span.stop - 1)):
            if 0 <= edge + step < shape[axis]:
                places = np.mgrid[*core[:axis], edge : edge + 1, *core[axis + 1 :]].reshape(len(shape), -1)
                inner = np.ravel_multi_index(tuple(places), shape)
                outer = inner + step * valid.strides[axis]
                direction = np.full_like(inner, CENTRE + step * 3 ** (len(shape) - 1 - axis))
                pairs.append(np.stack([inner, outer, direction])[:, valid.flat[inner] & valid.flat[outer]])
    return Core(inside, origin_of(window), *np.hstack(pairs))


def origin_of(window: Window) -> int:
    """The place code of its first pixel."""
    corner = zip(reversed(window), (PLACE_X, PLACE_Y, PLACE_Z), strict=False)
    return sum(span.start * code for span, code in corner) & PLACE_MASK
