"""Matching two boundary maps pixel to pixel: as many pairs as possible, at the least total distance."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from gpuseg.system import native

_STEPS_PER_PIXEL = 100  # distances are rounded to whole steps, as in the official program


def match(ours: np.ndarray, theirs: np.ndarray, radius: float) -> np.ndarray:
    """The indices of the points of `ours` that get a partner within `radius` among `theirs`."""
    if not len(ours) or not len(theirs):
        return np.zeros(0, int)
    # The solver is several times faster with the smaller set as its rows.
    if len(ours) <= len(theirs):
        return np.flatnonzero(solve(ours, theirs, radius) < len(theirs))
    partners = solve(theirs, ours, radius)
    return partners[partners < len(ours)]


@cache
def _solver() -> Any:
    function = native.load(native.MATCHER).library.match
    points, numbers = (np.ctypeslib.ndpointer(kind, flags="C") for kind in (np.int64, np.intc))
    small, large, real = ctypes.c_int, ctypes.c_int64, ctypes.c_double
    function.argtypes, function.restype = [points, small, points, small, large, real, real, large, numbers], None
    return function


def solve(rows: np.ndarray, columns: np.ndarray, radius: float) -> np.ndarray:
    """Each row's column, or a number past the last if it stays alone. The points are (n, 2), in raster order."""
    stride = int(max(rows[:, 1].max(), columns[:, 1].max()) + radius + 1)
    # Staying alone costs more than all pairs together can, so that one more pair is always worth having.
    alone_cost = (len(rows) + 1) * int(radius * _STEPS_PER_PIXEL + 2)
    partners, sets = np.empty(len(rows), np.intc), (rows @ (stride, 1), len(rows), columns @ (stride, 1), len(columns))
    _solver()(*sets, stride, radius, _STEPS_PER_PIXEL, alone_cost, partners)
    return partners
