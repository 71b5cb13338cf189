"""How a batch's images lie on the device, and launches over their pixels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backends.constants.pixels import (
    DTYPES,
    earlier_directions,
    with_opposites,
)
from gpuseg.backends.runtime.launcher import Buffer, Runtime, dtype_of, struct
from gpuseg.image import validation
from gpuseg.image.raster import Raster
from gpuseg.image.stack import Stack, empty_labels, unlike
from gpuseg.system.caching import cached

_TYPES = {dtype: number for number, dtype in enumerate(DTYPES)}


def starts_of(counts: Any) -> np.ndarray:
    """Where each of some consecutive stretches begins, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    starts[1:] = counts
    return np.add.accumulate(starts, out=starts)


def largest(counts: np.ndarray) -> int:
    """Of one count for each image. For so few, NumPy's own takes several times as long."""
    return max(counts.tolist())


def direction_set(directions: list[int]) -> int:
    return sum(1 << direction for direction in directions)


class Layout:
    rasters: Sequence[Raster]
    is_volume: bool

    def __init__(self, runtime: Runtime, rasters: Sequence[Raster]) -> None:
        self.runtime, self.rasters = runtime, rasters
        first = rasters[0]
        self.count, self.bands = len(rasters), first.shape[-1]
        self.is_volume, self.is_colour = len(first.shape) == 4, first.colorspace in ("rgb", "lab")
        self.inverse_spacing = validation.inverse_spacing_of(first)
        stack = rasters if isinstance(rasters, Stack) else None
        self._place_for_labels = stack and stack.labels
        shapes = [raster.shape[:-1] for raster in unlike(rasters)]
        copies = self.count // len(shapes)
        self.shapes, self.sizes = shapes * copies, [math.prod(shape) for shape in shapes] * copies
        self.starts = starts_of(self.sizes)
        self.pixels = int(self.starts[-1])

        images = np.empty((self.count, 5), np.int32)  # the fields of `Image`
        images[:, 1:4] = solids = [(1, *shape)[-3:] for shape in shapes]
        tile_height, tile_width = runtime.tile
        tiles = [depth * -(-height // tile_height) * -(-width // tile_width) for depth, height, width in solids]
        first_tiles = starts_of(tiles * copies)
        images[:, 0], images[:, 4], self.tiles = self.starts[:-1], first_tiles[:-1], int(first_tiles[-1])
        self.is_masked = any(raster.mask is not None for raster in unlike(rasters))
        valid = runtime.empty("u8", self.pixels) if self.is_masked else runtime.filled("u8", self.pixels, 0x01010101)
        self.struct = struct(
            "Batch",
            images=runtime.upload("Image", np.frombuffer(images, dtype_of("Image"))),
            valid=valid,
            count=self.count,
            pixels=self.pixels,
            tiles=self.tiles,
            bands=self.bands,
            is_colour=self.is_colour,
        )
        self._exposed: list[Any] = []
        self.sources = self._expose_stack(stack.pixels) if stack else self.expose([raster.pixels for raster in rasters])
        if self.is_masked:
            masks = self._expose_stack(stack.masks) if stack else self.expose([raster.mask for raster in rasters])
            self.on_tiles("read_masks", masks, valid)

    def on_tiles(self, kernel: str, *arguments: Any) -> None:
        self.runtime.launch(kernel, self.tiles, self.struct, *arguments)

    def on_pixels(self, kernel: str, *arguments: Any) -> None:
        self.runtime.launch_over(kernel, self.pixels, self.struct, *arguments)

    def planes(self, type_name: str, count: int = 1) -> Buffer:
        return self.runtime.empty(type_name, count * self.pixels)

    def earlier(self, diagonals: bool = False) -> list[int]:
        return earlier_directions(self.is_volume, diagonals)

    @property
    def inverse_spacing_struct(self) -> Any:
        z, y, x = self.inverse_spacing
        return struct("InverseSpacing", z=z, y=y, x=x)

    @cached
    def faces(self) -> int:
        return direction_set(with_opposites(self.earlier()))

    def expose(self, images: Sequence[Any]) -> Buffer:
        """The `Source` of each array, which is None or has the images' dimensions and perhaps bands."""
        places, keep_alive = self.runtime.expose([image for image in images if image is not None])
        self._exposed.append(keep_alive)
        remaining = iter(places)
        rows = [(0,) * 6 if image is None else self._source(*next(remaining), image.dtype) for image in images]
        return self.runtime.upload("Source", rows)

    def _expose_stack(self, images: Any) -> Buffer:
        ((address, (stride, *strides)),), keep_alive = self.runtime.expose([images])
        self._exposed.append(keep_alive)
        rows = np.empty(self.count, dtype_of("Source"))
        rows[:] = self._source(address, strides, images.dtype)
        rows["address"] = address + stride * np.arange(self.count)
        return self.runtime.upload("Source", rows)

    def _source(self, address: int, strides: Sequence[int], dtype: np.dtype) -> tuple[int, ...]:
        along_z = () if self.is_volume else (0,)
        return (address, *(*along_z, *strides, 0)[:4], _TYPES[dtype])

    def paint(self, kernel: str, *arguments: Any) -> Any:
        """The plane that a kernel writes through its last parameter, as an array for each image, where they came from.

        A stack's first plane goes straight to its `labels`.
        """
        place, self._place_for_labels = self._place_for_labels, None
        labels = empty_labels(self.pixels, self.rasters[0].pixels) if place is None else place
        self.runtime.fill(labels, lambda out: self.on_tiles(kernel, *arguments, out))
        if place is not None:
            return place
        spans = zip(self.starts.tolist(), self.sizes, self.shapes, strict=False)
        return [labels[start : start + size].reshape(shape) for start, size, shape in spans]
