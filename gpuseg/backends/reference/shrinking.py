"""Reducing an image to cells, and enlarging the cells' labels again along the full-size edges.

Each cell has an *anchor*, the pixel at its middle, which keeps the cell's label. Labels are enlarged one axis at a
time. The pixels between two anchors are split at one place, where their values change over:

    A . . . B      A A B B B      the columns of anchors first,
    . . . . .  ->  A A A B B      and then each row
    C . . . B      C C C C B

So every pixel hangs on an anchor, and neighbouring anchors stay in touch: a connected region stays connected. No split
depends on the labels, so enlarging a cut gives the same as cutting the enlarged leaves.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backends.reference.batch import Batch
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.partition import Partition
from gpuseg.backends.shrinking import Steps, cells_of, shrunk_dtype

_SUM_SCALE = 2.0**-24  # so that the largest floats cannot overflow


def _taps(step: int) -> list[tuple[int, int]]:
    """Each offset in a cell, and its weight. An even step reaches half a pixel further, to centre the anchor."""
    return list(enumerate([2] * step if step % 2 else [1, *[2] * (step - 1), 1]))


def shrunk(batch: Batch, layer: str, steps: Steps, takes_most: bool) -> list[Any]:
    array = getattr(batch.raster, layer)
    values, cells = array.reshape(*batch.shape, -1), cells_of(batch.shape, steps)
    sums, most, totals = np.zeros((3, *cells, values.shape[-1]))
    for taps in itertools.product(*map(_taps, steps)):
        taken = tuple(slice(offset, None, step) for (offset, _), step in zip(taps, steps, strict=True))
        is_valid, weight = batch.valid[taken][..., None], np.prod([weight for _, weight in taps])
        own, reached = np.where(is_valid, values[taken], 0).astype(np.float64), tuple(map(slice, is_valid.shape[:3]))
        with np.errstate(invalid="ignore"):
            sums[reached] += own * (weight * _SUM_SCALE)
        totals[reached] += weight * is_valid
        most[reached] = np.maximum(most[reached], own)
    found, dtype = (
        most if takes_most else sums / (np.maximum(totals, 1) * _SUM_SCALE),
        shrunk_dtype(array.dtype, takes_most),
    )
    if dtype.kind != "f":
        found = np.rint(found.clip(-9e18, 9e18) * (255 if array.dtype.kind == "b" and not takes_most else 1))
    dimensions = len(batch.raster.shape) - 1
    return [found.astype(dtype).reshape(*cells[-dimensions:], *array.shape[dimensions:])]


def _anchors(length: int, step: int) -> np.ndarray:
    firsts = np.arange(0, length, step)
    return firsts + np.minimum(step, length - firsts) // 2


def _splits(
    batch: Batch, gains: np.ndarray, places: np.ndarray, lengths: np.ndarray, axis: int, step: int
) -> np.ndarray:
    """For stretches from an anchor at `places` to the next: how many of the pixels between go with the first."""
    beside, reach, is_valid = 1 if axis == 2 else 2, step // 4, np.ones(len(lengths), bool)

    def values(steps: np.ndarray) -> np.ndarray:
        """Summed over a few rows or columns, which steadies them."""
        sums, at = np.zeros((len(gains), len(lengths))), places.copy()
        at[axis] += steps
        for offset in range(-reach, reach + 1):
            at[beside] = (places[beside] + offset).clip(0, batch.shape[beside] - 1)
            sums += np.where(at[beside] == places[beside] + offset, batch.values[:, *at], 0).astype(np.float64)
            is_valid[:] &= batch.valid[*at]
        return sums * gains[:, None]

    with np.errstate(invalid="ignore", over="ignore"):
        a, b, best, (cost, least) = values(0 * lengths), values(lengths), 0 * lengths, np.zeros((2, len(lengths)))
        for taken in range(1, step):
            own = values(np.minimum(taken, lengths))
            for term in ((own - a) + (own - b)) * (b - a):
                cost = cost + term
            is_better = (taken < lengths) & ((cost < least) | ((cost == least) & (taken + best < lengths - 1)))
            best, least = np.where(is_better, taken, best), np.where(is_better, cost, least)
    return np.where(is_valid, best, (lengths - 1) // 2)


def enlarged(forest: Forest, batch: Batch, steps: Steps, gains: np.ndarray) -> tuple[Forest, Callable[[], np.ndarray]]:
    labels, anchors = forest.leaves.labels, list(map(_anchors, batch.shape, steps))
    for axis in range(3):
        lines, own = np.moveaxis(labels, axis, 0), anchors[axis]
        gaps, *others = np.nonzero(lines[1:] != lines[:-1])
        cells = [*others[:axis], gaps, *others[axis:]]
        places = np.array([each if index < axis else anchors[index][each] for index, each in enumerate(cells)])
        lasts = np.full(lines.shape, batch.shape[axis])
        lasts[gaps, *others] = own[gaps] + _splits(batch, gains[0], places, np.diff(own)[gaps], axis, steps[axis])
        pixels = np.arange(batch.shape[axis])
        before = (np.searchsorted(own, pixels, "right") - 1).clip(0)
        after = np.minimum(before + 1, len(own) - 1)
        labels = np.moveaxis(np.where(pixels[:, None, None] <= lasts[before], lines[before], lines[after]), 0, axis)
    used, firsts = np.unique(labels, return_index=True)
    ranks = np.argsort(np.argsort(firsts[used >= 0]))
    return Forest(Partition(batch, labels).merged(ranks), ranks[forest.joins], forest.altitudes()[0]), lambda: ranks
