"""Measuring a whole image by passes over its tiles, so that all of them get the plan that the whole would."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.backends.hues import Hues, hues_of
from gpuseg.backends.operations import PixelCounts
from gpuseg.image import levels, scaling
from gpuseg.image.glimpse import Glimpse, glimpse_of, pixels_at
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling, Survey
from gpuseg.image.windows import Window, extent, within
from gpuseg.io.source import Source
from gpuseg.system.caching import cached
from gpuseg.tiling import windows
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.workers import Processor, Workers

_FEWEST_ROWS = 256  # that are worth a read of their own
_NO_SAMPLE = np.iinfo(np.int64).max


@dataclass
class TiledStatistics:
    """The `Statistics` of the whole image."""

    source: Source
    grid: Grid
    #: The image's first pixel, which has all its options.
    pixel: Raster
    work: Workers
    nbytes: int
    processor: Processor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    @cached
    def scaling(self) -> Scaling:
        return scaling.scaling_of(self.pixel, self.survey if scaling.needs_survey(self.pixel) else None)

    @cached
    def counts(self) -> PixelCounts:
        """They stop short once too many pixels are soft for a drawing, which saves much of a pass."""
        for used, crisp in itertools.accumulate(self._each("surveying", _pixel_counts, self.scaling, self.processor)):
            if 2 * (used - crisp) > math.prod(self.shape):
                break
        return PixelCounts(int(used), int(crisp))

    @cached
    def hues(self) -> Hues:
        return hues_of(self._gather, self.shape, self.scaling.regions)

    @cached
    def glimpse(self) -> Glimpse:
        return glimpse_of(self._gather, *self.shape)

    def _gather(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tile is read only along those rows of the file's chunks that hold a wanted pixel."""
        flat = indices.ravel()
        places = np.stack(np.unravel_index(flat, self.shape))
        bands = flat // self.shape[-1] // max(self.source.chunks[-2], _FEWEST_ROWS)
        order = np.lexsort([tiles := self.grid.tiles_at(flat), bands])
        starts = np.flatnonzero(np.diff(bands[order]) | np.diff(tiles[order])) + 1
        groups = np.split(places[:, order], starts, axis=1)
        found = self.work.map("surveying", functools.partial(_pixels_in, self.source), groups, self.nbytes)
        pixels, valid = (np.concatenate(each)[np.argsort(order)] for each in zip(*found, strict=True))
        return pixels.reshape(*indices.shape, -1), valid.reshape(indices.shape)

    @cached
    def survey(self) -> Survey:
        return functools.reduce(_combined, self._each("surveying", _survey, self.processor))[1]

    def dtype_of_edges(self) -> Any:
        """Integers count as 0 and 1 only if no tile holds a higher one."""
        if self.pixel.edges.dtype != bool:
            return self.pixel.edges.dtype
        return next((each for each in self._each("surveying", _dtype_of_edges) if each.kind != "b"), bool)

    def _each(self, stage: str, run: Any, *arguments: Any) -> Any:
        tiles = range(len(self.grid))
        return self.work.map(stage, functools.partial(run, self.source, self.grid, *arguments), tiles, self.nbytes)


def _dtype_of_edges(source: Source, grid: Grid, tile: int) -> np.dtype:
    return windows.read(source, grid.window(tile)).edges.dtype


def _pixels_in(source: Source, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    window = tuple(slice(int(each.min()), int(each.max()) + 1) for each in places)
    indices = np.ravel_multi_index(tuple(places - places.min(axis=1, keepdims=True)), extent(window))
    return pixels_at(windows.read(source, window), indices)


def _pixel_counts(source: Source, grid: Grid, scaling: Scaling, processor: Processor, tile: int) -> np.ndarray:
    """Whether a pixel at the tile's edge is crisp depends on its neighbour beyond."""
    raster = windows.read(source, wide := grid.widened(grid.window(tile), 1))
    own = within(grid.window(tile), wide)
    with processor.load(raster, scaling) as (ops, batch):
        crisp = ops.crisp_pixels(batch)[own]
    return np.array([crisp.size if raster.mask is None else raster.mask[own].sum(), crisp.sum()], np.int64)


def _survey(source: Source, grid: Grid, processor: Processor, tile: int) -> tuple[np.ndarray, Survey]:
    """For each stretch of the whole image, how near the tile's best sample comes; and the tile's survey with those."""
    window = grid.window(tile)
    wide = (*window[:-1], slice(max(window[-1].start - 1, 0), window[-1].stop))  # for the pixels' left neighbours
    raster = windows.read(source, wide)
    with processor.load(raster) as (_, batch):
        survey = batch.surveys[0]
    valid = np.ones(extent(wide), bool) if raster.mask is None else raster.mask
    usable = valid.copy()
    usable[..., : window[-1].start - wide[-1].start] = False
    picks, distances = _picks(grid, wide, usable)

    lefts, is_found = np.maximum(picks - 1, 0), distances != _NO_SAMPLE
    is_paired = is_found & (picks % valid.shape[-1] > 0) & valid.flat[lefts]
    values, before = (
        np.where(used, levels.canonical(raster.pixels[np.unravel_index(at, valid.shape)].T, used), np.nan)
        for at, used in ((picks, is_found), (lefts, is_paired))
    )
    with np.errstate(invalid="ignore"):
        return distances, survey._replace(values=values, steps=np.abs(values - before), shape=grid.shape)


def _picks(grid: Grid, window: Window, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each stretch, the window's usable pixel that comes soonest from the hashed one, and how soon."""
    first, start, end = scaling.sample_stretches(int(np.prod(grid.shape)))
    width, indices = usable.shape[-1], np.flatnonzero(usable)
    picks, distances = np.zeros(len(first), np.int64), np.full(len(first), _NO_SAMPLE)
    row_starts = grid.positions(window, np.arange(0, usable.size, width))
    for origin in (first, start) if len(indices) else ():
        rows = np.maximum(np.searchsorted(row_starts, origin, side="right") - 1, 0)
        places = np.searchsorted(indices, rows * width + np.clip(origin - row_starts[rows], 0, width))
        found = indices[np.minimum(places, len(indices) - 1)]
        positions = grid.positions(window, found)
        fits = (origin <= positions) & (positions < end)
        picks[fits], distances[fits] = found[fits], ((positions - start) % (end - first))[fits]
    return picks, distances


def _combined(one: tuple[np.ndarray, Survey], other: tuple[np.ndarray, Survey]) -> tuple[np.ndarray, Survey]:
    (of_a, a), (of_b, b) = one, other
    return np.minimum(of_a, of_b), Survey(
        np.minimum(a.least, b.least),
        np.maximum(a.most, b.most),
        np.minimum(a.paired_least, b.paired_least),
        np.maximum(a.paired_most, b.paired_most),
        np.where(of_a <= of_b, a.values, b.values),
        np.where(of_a <= of_b, a.steps, b.steps),
        a.finite and b.finite,
        a.on_eight_bit_steps and b.on_eight_bit_steps,
        a.shape,
    )
