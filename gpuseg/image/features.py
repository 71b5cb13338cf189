"""Checks the caller's feature map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.axes import channels_last
from gpuseg.system import memory

MOST_CHANNELS = 4096


def _stretch(cells: Sequence[int], pixels: Sequence[int]) -> float:
    """How far a map's rows and columns are from both the image's proportions and a square's."""
    ratio = cells[-2] / cells[-1]
    return min(max(each, 1 / each) for each in (ratio, ratio * pixels[-1] / pixels[-2]))


def _fits(cells: Sequence[int], pixels: Sequence[int]) -> bool:
    """Whether a map is square or, to within a cell, of the image's proportions."""
    return cells[-2] == cells[-1] or abs(cells[-2] * pixels[-1] - cells[-1] * pixels[-2]) < max(pixels[-2:])


def _with_channels_last(features: Any, shape: tuple[int, ...], image_has_them_first: bool) -> Any:
    """Beside an image with its channels first, the map may have them first too, if its proportions show that."""
    found = tuple(features.shape)
    fits_last, fits_first = _fits(found[:-1], shape), found[0] > 1 and _fits(found, shape)
    if image_has_them_first and fits_first and not fits_last:
        return channels_last(features, 0)
    is_in_doubt = fits_first and (image_has_them_first or (not fits_last and min(found[-2:]) >= 8))
    if is_in_doubt or _stretch(found[:-1], shape) > 16:
        raise ValueError(
            f"features of the shape {found} could have their channels first, or are no map of an image of {shape}; "
            "move its and the image's channels to the last axis, or reshape the tokens to their rows and columns"
        )
    return features


def _check_memory(nbytes: int) -> None:
    """Before their values are loaded or looked at, which could take minutes."""
    if nbytes > 2**28 and nbytes > (free := memory.free_host_memory()):
        raise MemoryError(
            f"the features take {nbytes / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; "
            "pass them at the network's own resolution, or with fewer channels"
        )


def checked_features(
    features: Any, shape: tuple[int, ...], colorspace: str, on_device: bool, image_has_channels_first: bool
) -> Any:
    """The map as a backend can read it, for an image of this shape without its channels."""
    if features is None:
        return None
    if colorspace == "edges":
        raise ValueError("features go with an image; pass the image itself, and its boundary map as edges=")
    if arrays.is_lazy(features) or isinstance(features, np.ndarray):
        _check_memory(math.prod(features.shape) * features.dtype.itemsize)
    features = arrays.adopt(features, on_device)
    found, wanted = tuple(features.shape), "(h, w, C)" if len(shape) == 2 else "(d, h, w, C)"
    if features.dtype.kind not in "buif":
        raise TypeError(f"the features' dtype is {features.dtype}; convert them to real numbers")
    if len(found) != len(shape) + 1 or 0 in found:
        raise ValueError(
            f"the features must be a {wanted} map that covers the image, not of the shape {found}; "
            "drop any batch axis and class token, and reshape the tokens to their rows and columns"
        )
    features = _with_channels_last(features, shape, image_has_channels_first)
    found = tuple(features.shape)
    if not 2 <= found[-1] <= MOST_CHANNELS:
        raise ValueError(
            f"features are compared by cosine, and must have 2 to {MOST_CHANNELS:,} channels, last, not {found[-1]:,}; "
            "reduce more by PCA, give classes as one-hot vectors, and a lone probability p as p and 1 - p"
        )
    features = arrays.readable(features)
    with arrays.on_device_of(features):
        if not np.isfinite([float(features.min()), float(features.max())]).all():
            raise ValueError("the features hold NaN or infinity; set those cells to 0, which stands for unknown")
    return features
