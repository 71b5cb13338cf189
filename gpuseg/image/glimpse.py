"""An image on a coarse lattice, from which its kind is guessed.

The lattice is symmetric, so a mirrored or transposed image shows the same pixels.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.levels import canonical
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import canonical_scale

SIDE = 96  # the most lines of a glimpse along each axis
PARTS = 8  # their number is a multiple of this, so that they divide into equal parts
#: For indices into the flattened image: those pixels, with their bands on a last axis, and which are unmasked.
Gather = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
#: The rows and the columns that are looked at.
Frame = tuple[range, range]
# The outline of what a picture shows is found from its extent along these directions and their mirror images.
_SLOPES = np.array([(1, 0), (6, 1), (3, 1), (3, 2), (1, 1), (2, 3), (1, 3), (1, 6), (0, 1)], np.int16)
_DIRECTIONS = np.vstack([_SLOPES, _SLOPES[1:-1] * np.array([1, -1], np.int16)])


class Glimpse(NamedTuple):
    #: (bands, rows, columns) canonical values, in which white is 65535.
    values: np.ndarray
    #: For each sample, the largest step in any band to one of its four neighbours. It is *flat* if that is 0.
    steps: np.ndarray
    #: Whether it is brighter or darker than both its neighbours along some axis.
    are_peaks: np.ndarray
    #: Whether it counts. Masked samples never do.
    are_shown: np.ndarray


def pixels_at(raster: Raster, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `Gather` of a described raster."""
    shape = raster.shape[:-1]
    valid = np.ones(indices.shape, bool) if raster.mask is None else arrays.take(raster.mask, indices, shape)
    return arrays.take(raster.pixels, indices, shape), valid


def lattice(places: range, count: int) -> np.ndarray:
    """An even count of evenly spread places, which mirroring the range leaves the same."""
    offsets = np.arange(1, count, 2) * len(places) // (2 * count)
    return np.concatenate([places[0] + offsets, places[-1] - offsets[::-1]])


def glimpse_of(gather: Gather, height: int, width: int) -> Glimpse:
    """Flat borders are cut off before the lattice is laid, and the fill in a turned picture's corners is not shown."""
    frame = _within_borders(gather, height, width)
    seen = sampled(gather, width, frame, *map(_lines, frame))
    return seen._replace(are_shown=seen.are_shown & _outline(seen.steps > 0))


def sampled(gather: Gather, width: int, frame: Frame, rows: np.ndarray, columns: np.ndarray) -> Glimpse:
    """A neighbour that is masked or lies outside the frame counts as equal."""
    down, across = np.array([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])[..., None]
    rows, columns = (rows + down).clip(frame[0][0], frame[0][-1]), (columns + across).clip(frame[1][0], frame[1][-1])
    pixels, valid = gather(rows[:, :, None] * width + columns[:, None, :])
    is_whole = bool(valid.all())
    # Narrow integers stay narrow until the end, which is several times as fast.
    planes = np.ascontiguousarray(np.moveaxis(pixels, -1, 0))
    is_narrow = is_whole and planes.dtype.kind in "bu" and planes.itemsize <= 2
    values, scale = (
        (planes.astype(np.int32), canonical_scale(planes.dtype)) if is_narrow else (canonical(planes, valid), 1)
    )
    with np.errstate(over="ignore", invalid="ignore"):  # a fill value may lie as far out as floats go
        rises = values[:, 1:] - values[:, :1]
        rises = rises if is_whole else rises * (valid[1:] & valid[0])
    before, after = rises[:, ::2], rises[:, 1::2]
    are_peaks = ((np.minimum(before, after) > 0) | (np.maximum(before, after) < 0)).any(axis=(0, 1))
    return Glimpse(values[:, 0] * float(scale), np.abs(rises).max(axis=(0, 1)) * float(scale), are_peaks, valid[0])


@functools.lru_cache(maxsize=64)
def _lines(places: range) -> np.ndarray:
    return lattice(places, min(-(-len(places) // PARTS) * PARTS, SIDE))


def _within_borders(gather: Gather, height: int, width: int) -> Frame:
    """A row or column belongs to a border if it has one value wherever the lattice crosses it."""
    frame = range(height), range(width)
    rows, columns = map(_lines, frame)

    def vary(ys: np.ndarray, xs: np.ndarray) -> list[np.ndarray]:
        lines = ys[:, None] * width + columns, rows * width + xs[:, None]
        pixels, valid = gather(np.concatenate([each.ravel() for each in lines]))
        found = []
        for part, line in zip((np.s_[: lines[0].size], np.s_[lines[0].size :]), lines, strict=True):
            own, used = pixels[part].reshape(*line.shape, -1), valid[part].reshape(line.shape)
            first = own[np.arange(len(own)), used.argmax(axis=1)]
            found.append(((own != first[:, None]).any(axis=2) & used).any(axis=1))
        return found

    if np.all(vary(np.array([0, height - 1]), np.array([0, width - 1]))):
        return frame
    inner = map(np.flatnonzero, vary(np.arange(height), np.arange(width)))
    down, across = (
        range(each[0], each[-1] + 1) if len(each) > PARTS else whole for each, whole in zip(inner, frame, strict=True)
    )
    return down, across


def _outline(is_varied: np.ndarray) -> np.ndarray:
    """Nearly the convex hull, which leaves out no gap between a picture's things.

    Its slanted sides are drawn in by a sample, since there the fill is blended with the picture.
    """
    if is_varied[[0, 0, -1, -1], [0, -1, 0, -1]].all() or not is_varied.any():
        return np.ones(is_varied.shape, bool)
    rows, columns = (np.arange(length, dtype=np.int16) for length in is_varied.shape)
    along = _DIRECTIONS[:, :1, None] * rows[:, None] + _DIRECTIONS[:, 1:, None] * columns
    of_varied, margins = along[:, is_varied], np.abs(_DIRECTIONS).max(axis=1) * _DIRECTIONS.all(axis=1)
    lows, highs = of_varied.min(axis=1) + margins, of_varied.max(axis=1) - margins
    return ((along >= lows[:, None, None]) & (along <= highs[:, None, None])).all(axis=0)
