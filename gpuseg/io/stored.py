"""What the reader of each format gives: the header, and a way to fetch any box of the samples as they are stored."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from gpuseg.image.placement import Georeference
from gpuseg.image.raster import ChannelAxis
from gpuseg.image.windows import Window, extent
from gpuseg.io.contents import Contents


class Request(NamedTuple):
    """The caller's arguments that bear on what is opened."""

    frame: int | None = None
    level: int | None = None
    series: int | None = None
    colorspace: str | None = None
    channel_axis: ChannelAxis = "auto"
    #: For labels and masks: an axis that the file does not name is no axis of channels.
    has_one_value: bool = False
    #: A job has looked for sidecars already, in one listing of the folder.
    lacks_sidecars: bool = False


class Block(NamedTuple):
    samples: np.ndarray
    #: True where there is no data, if the format says. Its channel axes may have length 1.
    missing: np.ndarray | None = None


@dataclass(frozen=True)
class Colour:
    """How a pixel's samples encode what it shows. With no `model` they are measurements.

    For an "array", the number of channels decides, as in `gpuseg.segment`.
    """

    model: Literal["gray", "inverted", "palette", "rgb", "cmyk", "lab", "array"] | None = None
    bits: int | None = None
    palette: np.ndarray | None = None  # rows of 8-bit RGB or RGBA
    profile: bytes | None = None
    alpha: int | None = None  # which channel
    premultiplied: bool = False
    #: GDAL and tifffile call any fourth band alpha unless told otherwise, so infrared or a stain is often saved so.
    doubtful_alpha: bool = False


@dataclass(frozen=True)
class Stored:
    """Holds no open file, so that any number can be kept, and any thread can fetch."""

    #: A letter for each axis: T for time, Z, Y and X for space, and C, perhaps more than once, for channels.
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[Window], Block]
    #: The boxes that it is stored in, or None if each fetch decodes the whole.
    chunks: tuple[int, ...] | None = None
    colour: Colour = field(default_factory=Colour)
    nodata: tuple[float, ...] = ()  # for each channel, or one for all
    orientation: int = 1
    lossy: bool = False
    levels: int = 1
    steps: Mapping[str, float] = field(default_factory=dict)  # the pixel's size along Z, Y and X
    origin: Mapping[str, float] = field(default_factory=dict)  # where its first pixel lies, in the same unit
    unit: str | None = None
    downsample: tuple[float, float] = (1.0, 1.0)  # its pixel's size in those of its pyramid's first level
    band_scales: tuple[tuple[float, float], ...] | None = None  # for each channel, its scale and its offset
    georeference: Georeference = field(default_factory=Georeference)
    band_names: tuple[str, ...] | None = None
    is_scene: bool = False
    is_geospatial: bool = False  # GDAL found its place or its mask
    companions: tuple[str, ...] = ()  # the other files that are read with it

    def length(self, letter: str) -> int:
        return math.prod(itertools.compress(self.shape, map(letter.__eq__, self.axes)))


def read_raw(path: Contents, offset: int, dtype: np.dtype, shape: tuple[int, ...], box: Window) -> np.ndarray:
    """A box of an uncompressed array in a file."""
    if isinstance(path, bytes):
        samples = np.frombuffer(path, dtype, math.prod(shape), offset).reshape(shape)[box].copy()
    elif extent(box) == shape:  # a mapping would count as memory of the process beside its copy
        samples = np.fromfile(path, dtype, math.prod(shape), offset=offset).reshape(shape)
    else:  # map only from the box's first sample to its last
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        first, last = (
            int(np.dot(strides, end)) for end in zip(*((part.start, part.stop - 1) for part in box), strict=True)
        )
        span = np.memmap(path, dtype, "r", offset + first * dtype.itemsize, last - first + 1)
        samples = np.array(np.ndarray(extent(box), dtype, span, strides=[step * dtype.itemsize for step in strides]))
    return samples.astype(dtype.newbyteorder("="), copy=False)
