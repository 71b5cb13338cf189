"""Checks the caller's markers."""

from typing import Any

import numpy as np

from gpuseg.image import arrays

_HIGHEST = 2**31 - 1


def checked_markers(markers: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The markers as int32 on the host, where they are grown. `shape` is the image's without its channels."""
    values = arrays.to_numpy(arrays.zero_where_missing(markers))
    if values.shape != shape:
        raise ValueError(
            f"the markers must have the image's shape without its channels, {shape}, not {values.shape}; "
            "draw each region's number into an array of zeros"
        )
    if values.dtype.kind == "b":
        raise TypeError("bool markers would make one region; number them, as scipy.ndimage.label(markers)[0] does")
    if values.dtype.kind not in "uif" or (values.dtype.kind == "f" and (values != np.round(values)).any()):
        raise TypeError(f"the markers must be whole numbers, and these {values.dtype} are not; use 0 for unmarked")
    if (least := values.min().item()) < 0 or (most := values.max().item()) > _HIGHEST:
        raise ValueError(
            f"the markers hold {least if least < 0 else most}; number them from 1 to {_HIGHEST}, with 0 for unmarked"
        )
    return values.astype(np.int32, copy=False)
