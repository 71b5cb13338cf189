"""What a backend measures for the region tables. The measures of an image's windows add up to those of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from gpuseg.backends import hulls

#: How far from a pixel the labels have a say in its measures.
REACH = 2

# An outline's (straight, diagonal) half steps through a pixel, by how many of its sides and corners are on it too.
_HALF_STEPS = np.zeros((5, 5, 2), np.int64)
_HALF_STEPS[2:4, :3], _HALF_STEPS[[0, 1], [2, 3]], _HALF_STEPS[1, 1:3] = (2, 0), (0, 2), (1, 1)


@dataclass(frozen=True)
class Measures:
    """One image's regions, in the order of their labels, and the edges between them."""

    labels: np.ndarray
    areas: np.ndarray
    place_sums: np.ndarray  # (n, 3) along z, y and x, like the next two
    lows: np.ndarray
    highs: np.ndarray  # one past the last
    moments: np.ndarray  # (n, 3, 3): the summed products of the pixels' offsets from `lows`
    outlines: np.ndarray  # (n, 2): straight and diagonal half steps; 0 in a volume
    sums: np.ndarray  # (n, bands), like the next three
    squared_deviations: np.ndarray
    minima: np.ndarray
    maxima: np.ndarray
    pairs: np.ndarray  # (m, 2): the labels that touch, the lower first, in any order
    lengths: np.ndarray
    corners: np.ndarray  # of the convex hulls, as gpuseg/backends/hulls.py keeps them

    @property
    def offset_sums(self) -> np.ndarray:
        return self.place_sums - self.areas[:, None] * self.lows


def outline_steps(labels: np.ndarray, count: int, window: tuple[slice, ...] = np.s_[:, :]) -> np.ndarray:
    """The `outlines` of 2-D labels 1..count, as far as they lie in the window.

    An outline runs through the centres of the pixels that have a side outside their region. This is scikit-image's
    perimeter, after Benkrid and Crookes.
    """
    padded = np.pad(labels, 1)
    is_inner = (padded[:-2, 1:-1] == labels) & (padded[2:, 1:-1] == labels)
    is_inner &= (padded[1:-1, :-2] == labels) & (padded[1:-1, 2:] == labels)
    padded[1:-1, 1:-1][is_inner] = 0
    counted = np.zeros(padded.shape, bool)
    counted[1:-1, 1:-1][window] = True
    at, outline, width = np.flatnonzero(counted & (padded > 0)), padded.ravel(), padded.shape[1]
    own = outline[at]
    sides, corners = (
        sum(outline[at + sign * step] == own for step in steps for sign in (-1, 1))
        for steps in ((1, width), (width - 1, width + 1))
    )
    halves = [np.bincount(own, steps, count + 1)[1:] for steps in _HALF_STEPS[sides, corners].T]
    return np.stack(halves, axis=1).astype(np.int64)


def combined(parts: Sequence[Measures]) -> Measures:
    """The measures of windows that do not overlap, as one. The result can be combined again."""
    every = Measures(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Measures)))
    order = np.argsort(every.labels, kind="stable")
    labels, starts = np.unique(every.labels[order], return_index=True)
    row = np.searchsorted(labels, every.labels)

    def total(values: np.ndarray, by: np.ufunc = np.add) -> np.ndarray:
        return by.reduceat(values[order], starts)

    areas, lows = total(every.areas), total(every.lows, np.minimum)
    sizes, shifts = every.areas[:, None], (every.lows - lows[row]).astype(np.float64)
    cross = shifts[:, :, None] * (every.offset_sums + sizes * shifts / 2)[:, None, :]
    with np.errstate(invalid="ignore", over="ignore"):  # values may be infinite
        sums = total(every.sums)
        between = sizes * np.square(every.sums / sizes - (sums / areas[:, None])[row])
        deviations = total(every.squared_deviations + between)
        extremes = total(every.minima, np.minimum), total(every.maxima, np.maximum)
    by_pair = np.lexsort(every.pairs.T[::-1])
    pairs, is_first = every.pairs[by_pair], np.ones(len(by_pair), bool)
    is_first[1:] = (pairs[1:] != pairs[:-1]).any(axis=1)
    corners = [hulls.moved(part.corners, np.searchsorted(labels, part.labels)) for part in parts]
    return Measures(
        labels,
        areas,
        total(every.place_sums),
        lows,
        total(every.highs, np.maximum),
        total(every.moments + cross + cross.transpose(0, 2, 1)),
        total(every.outlines),
        sums,
        deviations,
        *extremes,
        pairs[is_first],
        np.add.reduceat(every.lengths[by_pair], np.flatnonzero(is_first)),
        hulls.convex(np.concatenate(corners)),
    )
