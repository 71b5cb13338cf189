"""The shapes and types of shrunk arrays, on which all backends agree."""

import numpy as np

#: How many pixels make one cell, along z, y and x.
Steps = tuple[int, int, int]


def cells_of(shape: tuple[int, ...], steps: Steps) -> tuple[int, ...]:
    return tuple(-(-length // step) for length, step in zip(shape, steps[-len(shape) :], strict=True))


def shrunk_dtype(dtype: np.dtype, takes_most: bool) -> np.dtype:
    """One whose values mean the same. A mean of bools lies between black and white, and so needs bytes."""
    if dtype.kind == "b":
        return dtype if takes_most else np.dtype(np.uint8)
    return dtype if dtype.char in "BH" else np.dtype(np.float64 if dtype.kind == "f" else np.int64)
