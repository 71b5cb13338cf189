"""A picture on a coarse lattice, from which its kind is guessed.

The lattice is symmetric, so a mirrored or transposed picture shows the same pixels. Flat borders and fill are left out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.levels import canonical
from gpuseg.image.raster import Raster

SIDE = 96  # the most lines of the lattice along each axis
PARTS = 8  # their number is a multiple of this, so that they divide into equal parts
#: Gives the (rows, columns, bands) pixels at these rows and columns, and which of them are unmasked.
Gather = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# The outline of what a picture shows is found from its extent along these directions and their mirror images.
_SLOPES = np.array([(1, 0), (6, 1), (3, 1), (3, 2), (1, 1), (2, 3), (1, 3), (1, 6), (0, 1)])
_DIRECTIONS = np.vstack([_SLOPES, _SLOPES[1:-1] * (1, -1)])


class Glimpse(NamedTuple):
    #: (bands, rows, columns) canonical values, in which white is 65535.
    values: np.ndarray
    #: For each sample, the largest step in any band to one of its four neighbours.
    steps: np.ndarray
    #: Whether it is brighter or darker than both its neighbours along some axis.
    are_peaks: np.ndarray
    #: Whether it is unmasked, and lies within the convex outline of all that is not flat.
    are_shown: np.ndarray


def lattice(start: int, stop: int, count: int) -> np.ndarray:
    """An even count of evenly spread places, which mirroring the stretch leaves the same."""
    offsets = np.arange(1, count, 2) * (stop - start) // (2 * count)
    return np.concatenate([start + offsets, stop - 1 - offsets[::-1]])


def pixels_at(raster: Raster, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `Gather` of a described raster."""
    pixels = _taken(raster.pixels, rows, columns)
    return pixels, np.ones(pixels.shape[:2], bool) if raster.mask is None else _taken(raster.mask, rows, columns)


def _taken(array: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:  # this way is several times as fast
        return array.reshape(-1, *array.shape[2:]).take(rows[:, None] * array.shape[1] + columns, axis=0)
    with arrays.on_device_of(array):
        return arrays.to_numpy(array[rows[:, None], columns])


def glimpse_of(gather: Gather, shape: tuple[int, ...]) -> Glimpse:
    """Where the picture has a wide border, it looks a second time, at what lies within."""
    lines = [_lines(0, length) for length in shape]
    seen = sampled(gather, shape, *lines)
    if (is_varied := seen.steps > 0).any():
        spans = [places[is_varied.any(axis=1 - axis)][[0, -1]].tolist() for axis, places in enumerate(lines)]
        if any(PARTS * (length - last + first) > length + PARTS for (first, last), length in zip(spans, shape, strict=True)):
            seen = sampled(gather, shape, *(_lines(first, last + 1) for first, last in spans))
    return seen._replace(are_shown=seen.are_shown & _outline(seen.steps > 0))


def _lines(start: int, stop: int) -> np.ndarray:
    return lattice(start, stop, min(-(-(stop - start) // PARTS) * PARTS, SIDE))


def sampled(gather: Gather, shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> Glimpse:
    """With every unmasked sample shown. A neighbour that is masked or missing counts as equal."""
    around = [np.clip(places + np.array([[0], [-1], [1]]), 0, length - 1) for places, length in zip((rows, columns), shape, strict=True)]
    down, across = gather(around[0].ravel(), columns), gather(rows, around[1][1:].ravel())
    pixels, valid = (
        np.concatenate([np.stack(np.split(one, 3)), np.stack(np.split(other, 2, axis=1))])
        for one, other in zip(down, across, strict=True)
    )
    values = canonical(np.moveaxis(pixels, -1, 0), valid)
    with np.errstate(over="ignore", invalid="ignore"):  # a fill value may lie as far out as floats go
        rises = np.where(valid[1:] & valid[0], values[:, 1:] - values[:, :1], 0)
    are_peaks = (np.sign(rises[:, ::2]) * np.sign(rises[:, 1::2]) > 0).any(axis=(0, 1))
    return Glimpse(values[:, 0], np.abs(rises).max(axis=(0, 1)), are_peaks, valid[0])


def _outline(is_varied: np.ndarray) -> np.ndarray:
    """Nearly the convex hull. It leaves out the corners that turning a picture fills, but no gap between its things."""
    if is_varied[[0, 0, -1, -1], [0, -1, 0, -1]].all() or not is_varied.any():
        return np.ones(is_varied.shape, bool)
    rows, columns = (np.arange(length, dtype=np.int16) for length in is_varied.shape)
    along = _DIRECTIONS[:, 0, None, None].astype(np.int16) * rows[:, None] + _DIRECTIONS[:, 1, None, None].astype(np.int16) * columns
    of_varied = along[:, is_varied]
    return ((along >= of_varied.min(axis=1)[:, None, None]) & (along <= of_varied.max(axis=1)[:, None, None])).all(axis=0)
