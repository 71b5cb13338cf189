"""The arrays that go with an image, such as its mask, cut to the same windows. Each may be a file."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.windows import Window, extent, whole
from gpuseg.io.errors import Refused, decoding
from gpuseg.io.grid import Grid
from gpuseg.io.pixels import check_memory, white
from gpuseg.io.samples import show, with_nodata
from gpuseg.io.source import Layer, Source
from gpuseg.io.stored import Request, Stored

_ANY_SIZE = ("features",)
_LABELS = ("leaves", "markers")


def layer_of(name: str, value: Any, image: Source, open_file: Callable[[Any, Request], Stored]) -> Layer:
    if not isinstance(value, str | bytes):
        value = value if hasattr(value, "shape") else np.asarray(value)
        if name not in _ANY_SIZE:
            _check_shape(name, tuple(value.shape), image)
        nodata = arrays.nodata_of(value)

        def window_of(box: Window, frame: int) -> Any:
            if name != "mask" and extent(box) == image.shape:
                return value
            part = arrays.to_numpy(arrays.zero_where_missing(value[box]))
            return np.where(np.isin(part, nodata), False, part) if nodata else part  # a Zarr slice has no attributes

        return window_of
    called = value if isinstance(value, str) else f"the {name}"
    with decoding(called):
        stored = open_file(value, Request(colorspace="bands") if name in _ANY_SIZE else Request(has_one_value=True))
        if len(image.shape) == 2 and image.frames > 1 and "T" not in stored.axes:  # a plain stack, one for each
            stored = dataclasses.replace(stored, axes=stored.axes.replace("Z", "T"))
        grid, frames = Grid(stored), stored.length("T")
        if name not in _ANY_SIZE:
            _check_shape(name, grid.shape, image)
            _check_place(name, stored, image)
        if frames not in (1, image.frames):
            raise Refused(f"as the {name} it must have one time point or the image's {image.frames}, not {frames}")
    image.files += (value, *stored.companions) if isinstance(value, str) else ()

    def cut(box: Window, frame: int) -> np.ndarray:
        with decoding(called):
            box, frame = whole(grid.shape) if name in _ANY_SIZE else box, frame if frames > 1 else 0
            return labels_in(grid, box, frame) if name in _LABELS else _values(name, grid, box, frame)

    return cut


def _check_shape(name: str, shape: tuple[int, ...], image: Source) -> None:
    if shape != image.shape:
        raise Refused(f"the {name} must have the image's shape without its channels, {image.shape}, not {shape}")


def _check_place(name: str, stored: Stored, image: Source) -> None:
    if (own := stored.georeference.transform) and (images := image.georeference and image.georeference.transform):
        drift = np.subtract(own, images).reshape(2, 3) @ [[0, image.shape[-1]], [0, image.shape[-2]], [1, 1]]
        if np.abs(drift).max() > np.hypot(images[0], images[3]) / 2:
            raise Refused(f"as the {name} it lies elsewhere on the map than the image; warp it to the image's grid")


def _values(name: str, grid: Grid, box: Window, frame: int) -> np.ndarray:
    stored = grid.stored
    check_memory(extent(box), stored.length("C"), stored.dtype.itemsize)
    pixels, mask, *_ = show(with_nodata(grid.fetch(box, frame), stored), stored.colour, "rgba", lambda *_: None)
    pixels = pixels if mask is None else np.where(mask[..., None], pixels, pixels.dtype.type(0))
    if name == "mask":  # lossy compression leaves faint specks in the black
        return np.asarray((pixels > white(pixels.dtype) // 2 if stored.lossy else pixels != 0).any(axis=-1))
    return pixels.max(axis=-1) if name == "edges" else pixels


def labels_in(grid: Grid, box: Window, frame: int) -> np.ndarray:
    """The samples as they are stored, if those can be the numbers of regions."""
    stored = grid.stored
    if stored.lossy:
        raise Refused("JPEG and WebP compression alter labels; save them as PNG or as a lossless TIFF")
    check_memory(extent(box), stored.length("C"), stored.dtype.itemsize)
    samples, missing = with_nodata(grid.fetch(box, frame), stored)
    if missing is not None and samples.shape[-1] == 1:
        samples = np.where(missing, False, samples)
    if not _is_opaque_grey(samples):
        raise Refused(f"labels have one channel, and this has shape {samples.shape}; save region numbers")
    with np.errstate(invalid="ignore"):
        labels = np.require(samples[..., 0], np.int32, ["C", "W"])
    if samples.dtype != np.int32 and not np.array_equal(labels, samples[..., 0]):
        raise Refused("labels are whole numbers that fit int32, and this holds others")
    return labels


def _is_opaque_grey(samples: np.ndarray) -> bool:
    """Paint programs save a grey mask as RGB or RGBA."""
    if samples.shape[-1] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1]
        if np.any(alpha != white(alpha.dtype)):
            return False
    return not np.any(samples[..., 1:] != samples[..., :1])
