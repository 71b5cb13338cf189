"""Matching two boundary maps pixel to pixel: as many pairs as possible, at the least total distance."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse, spatial

from gpuseg.backends.compiler import build

_STEPS_PER_PIXEL = 100  # distances are rounded to whole steps, as in the official program

#: (rows, columns, radius) -> each row's column. The points are (n, 2) arrays in raster order, and a row
#: that stays alone gets a number past the last column.
Solver = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def match(ours: np.ndarray, theirs: np.ndarray, radius: float, solve: Solver) -> np.ndarray:
    """The indices of the points of `ours` that get a partner within `radius` among `theirs`."""
    if not len(ours) or not len(theirs):
        return np.zeros(0, int)
    # Either solver is several times faster with the smaller set as its rows.
    if len(ours) <= len(theirs):
        return np.flatnonzero(solve(ours, theirs, radius) < len(theirs))
    partners = solve(theirs, ours, radius)
    return partners[partners < len(ours)]


def _alone_cost(n_rows: int, radius: float) -> int:
    """More than all pairs together can cost, so that one more pair is always worth having."""
    return (n_rows + 1) * int(radius * _STEPS_PER_PIXEL + 2)


def solve_with_scipy(rows: np.ndarray, columns: np.ndarray, radius: float) -> np.ndarray:
    near = spatial.KDTree(rows).sparse_distance_matrix(spatial.KDTree(columns), radius, output_type="ndarray")
    costs = np.round(near["v"] * _STEPS_PER_PIXEL) + 1  # SciPy reads a cost of 0 as no edge
    pairs = sparse.coo_array((costs, (near["i"], near["j"])), shape=(len(rows), len(columns)))
    alone = sparse.eye_array(len(rows)) * _alone_cost(len(rows), radius)
    return sparse.csgraph.min_weight_full_bipartite_matching(sparse.hstack([pairs, alone], format="csr"))[1]


@cache
def fastest_solver() -> Solver:
    """The solver of `matching.cpp`, or SciPy's where there is no C++ compiler."""
    try:
        function = build(Path(__file__).with_suffix(".cpp").read_text(), "the boundary matcher").match
    except RuntimeError:
        return solve_with_scipy
    points, numbers = (np.ctypeslib.ndpointer(kind, flags="C") for kind in (np.int64, np.intc))
    small, large, real = ctypes.c_int, ctypes.c_int64, ctypes.c_double
    function.argtypes, function.restype = (
        [points, small, points, small, large, real, real, large, numbers],
        None,
    )

    def solve(rows: np.ndarray, columns: np.ndarray, radius: float) -> np.ndarray:
        stride = int(max(rows[:, 1].max(), columns[:, 1].max()) + radius + 1)
        partners = np.empty(len(rows), np.intc)
        sets = rows @ (stride, 1), len(rows), columns @ (stride, 1), len(columns)
        function(*sets, stride, radius, _STEPS_PER_PIXEL, _alone_cost(len(rows), radius), partners)
        return partners

    return solve
