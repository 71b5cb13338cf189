"""An image together with everything that says how to read it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

ChannelAxis = int | Literal["auto"] | None


@dataclass(frozen=True, eq=False)
class Raster:
    """Pixels with their own mask, colour space and spacing.

    Every function that takes an image takes a `Raster`, so one batch can mix photos, scenes and volumes.
    The fields mean what the arguments of `gpuseg.segment` mean, and an argument given there wins.
    """

    pixels: Any = field(repr=False)
    mask: Any = field(default=None, repr=False)
    colorspace: str | None = None
    channel_axis: ChannelAxis = "auto"
    spacing: tuple[float, ...] | None = None
    leaves: Any = field(default=None, repr=False)
    #: The GeoTIFF tags of the source file, as tifffile's `extratags`.
    georeference: tuple[Any, ...] = field(default=(), repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape)

    @property
    def dtype(self) -> Any:
        return self.pixels.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype=dtype, copy=copy)
