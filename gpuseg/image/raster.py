"""An image together with everything that is known of it.

A field that is declared here with `layer` or `option` is an argument of every function that takes an image, of the
jobs and of the commands. `gpuseg.image.validation.describe` checks it.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypedDict, TypeVar

import numpy as np

from gpuseg.image.options import numbers_between_commas, option, options_of
from gpuseg.image.sizes import spacing_or_text

ChannelAxis = int | Literal["auto"] | None
Array = TypeVar("Array")


def layer() -> Any:
    """A field that holds an array of the image's own, so that a batch takes one for each image."""
    return field(default=None, repr=False, metadata={"layer": True})


def _axis(text: str) -> ChannelAxis:
    try:
        return None if text.lower() == "none" else "auto" if text == "auto" else int(text)
    except ValueError:
        raise ValueError("a whole number or 'none'") from None


def _bands(text: str) -> tuple[int | str, ...]:
    return tuple(int(band) if band.lstrip("-").isdecimal() else band for band in map(str.strip, text.split(",")))


@dataclass(frozen=True, eq=False)
class Raster(Generic[Array]):
    """Pixels with their own mask, colour space and so on.

    Every function that takes an image takes a `Raster`, so one batch can mix photos, scenes and volumes.
    The fields mean what the arguments of `gpuseg.segment` mean, and an argument given there wins.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> volume = gpuseg.Raster(np.zeros((2, 3, 3)), channel_axis=None, spacing=(2, 1, 1))
    >>> gpuseg.segment(volume).shape
    (2, 3, 3)
    """

    pixels: Array = field(repr=False)
    mask: Any = layer()
    colorspace: str | None = option("What the channels are.", Literal["rgb", "rgba", "gray", "lab", "bands", "edges"])
    channel_axis: ChannelAxis = option(
        "The axis of the channels, or 'none' for a grey volume.", default="auto", metavar="AXIS", parse=_axis
    )
    spacing: Any = option(
        "The size of a pixel along each axis, or along all, with or without a unit: 2,1,1 or 0.645um.",
        metavar="Z,Y,X",
        parse=spacing_or_text,
    )
    leaves: Any = layer()
    #: Where the source file lies on the map, for `gpuseg.io.write_labels`. False if it does not say.
    georeference: Any = field(default=(), repr=False)
    #: The unit of `spacing`, such as "µm", where the source file states one.
    unit: str | None = None
    subject: str = option(
        "A photo has a few large things in a frame; a scene (fields, cells) goes on beyond it.",
        Literal["auto", "photo", "scene"],
        default="auto",
    )
    band_names: tuple[str, ...] | None = field(default=None, repr=False)
    #: For each band, the (scale, offset) that turn its values into what they measure. Tables apply them.
    band_scales: tuple[tuple[float, float], ...] | None = field(default=None, repr=False, kw_only=True)
    #: A pixel's height and width in those of its file's full size.
    downsample: tuple[float, float] = field(default=(1.0, 1.0), repr=False, kw_only=True)
    bands: Sequence[int | str] | None = option(
        "The bands to use, by their numbers from 0 or their names.", metavar="1,2,3,7", parse=_bands
    )
    band_weights: Sequence[float] | None = option(
        "How much each of the bands counts.", metavar="1,1,1,2", parse=numbers_between_commas
    )
    value_range: Any = option(
        "The values to scale from, the same for every image.", metavar="LOW,HIGH", parse=numbers_between_commas
    )
    edges: Any = layer()
    markers: Any = layer()
    features: Any = layer()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape)  # type: ignore[attr-defined]

    @property
    def dtype(self) -> Any:
        return self.pixels.dtype  # type: ignore[attr-defined]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype=dtype, copy=copy)


def changed(raster: Raster, **fields: Any) -> Raster:
    """As `dataclasses.replace`, in a fifth of its time."""
    copy = object.__new__(type(raster))
    vars(copy).update(vars(raster), **fields)
    return copy


class ImageOptions(TypedDict, total=False):
    """The declared fields of `Raster` and the backend, as keyword arguments for a type checker."""

    mask: Any
    leaves: Any
    markers: Any
    channel_axis: ChannelAxis
    colorspace: str | None
    spacing: Any
    subject: str
    bands: Sequence[int | str] | None
    band_weights: Sequence[float] | None
    value_range: Any
    edges: Any
    features: Any
    backend: str | None


LAYERS = tuple(each.name for each in dataclasses.fields(Raster) if "layer" in each.metadata)
SETTINGS = tuple(options_of(Raster))
_DEFAULTS = {each.name: each.default for each in dataclasses.fields(Raster) if each.name in LAYERS + SETTINGS}


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The layers and settings that are not at their defaults. Any other name is an error."""
    if unknown := options.keys() - _DEFAULTS.keys():
        raise TypeError(f"there is no argument {min(unknown)!r}; help(gpuseg.segment) lists those that there are")
    return {
        name: value
        for name, value in options.items()
        if not (value is _DEFAULTS[name] or (isinstance(value, str) and value == _DEFAULTS[name]))
    }
