"""`shrink` in tiles: the tiles are those of the reduced image, and their labels are enlarged one by one."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.api.shrinking import shrunk
from gpuseg.api.tables import renumbered
from gpuseg.backends.shrinking import Steps, cells_of
from gpuseg.image.arrays import to_numpy
from gpuseg.image.raster import Raster, changed
from gpuseg.image.runs import Runs
from gpuseg.image.scaling import AS_IS, Scaling
from gpuseg.image.windows import Window, extent, within
from gpuseg.io.source import Source
from gpuseg.tiling import records, windows
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.labels import Painted, TiledLabels
from gpuseg.tiling.workers import Processor, Workers

_SIDES = {2: 2048, 3: 160}  # of the full-size pieces that are read at once


@dataclass(frozen=True)
class Shrunk:
    """A `Source` of the cells of another."""

    full: Source
    steps: Steps
    processor: Processor
    windowed = True

    def __getattr__(self, name: str) -> Any:
        if name not in ("layers", "bands", "dtype", "georeference", "spacing"):
            raise AttributeError(name)
        return getattr(self.full, name)

    @property
    def shape(self) -> tuple[int, ...]:
        return cells_of(self.full.shape, self.steps)

    @property
    def chunks(self) -> tuple[int, ...]:
        return cells_of(self.full.chunks, self.steps)

    def pixels_of(self, cells: Window) -> Window:
        spans = zip(cells, self.steps[-len(cells) :], self.full.shape, strict=True)
        return tuple(slice(span.start * step, min(span.stop * step, end)) for span, step, end in spans)

    def read(self, window: Window) -> Raster:
        """A piece at a time, since the window's pixels may be thousands of times as many as its cells."""
        grid, found = Grid(self.shape, max(_SIDES[len(window)] // max(self.steps), 1)), dict[str, np.ndarray]()
        for piece in map(grid.window, grid.tiles_in(window)):
            cells = tuple(
                slice(max(own.start, span.start), min(own.stop, span.stop))
                for own, span in zip(piece, window, strict=True)
            )
            wide = grid.widened(cells, 1)
            with self.processor.load(windows.read(self.full, self.pixels_of(wide))) as (ops, batch):
                (small,) = shrunk(ops, batch, self.steps)
                arrays = {
                    name: to_numpy(own)
                    for name in ("pixels", "mask", "edges")
                    if (own := getattr(small, name)) is not None
                }
            for name, own in arrays.items():
                if name not in found:
                    found[name] = np.ones(extent(window) + own.shape[len(window) :], own.dtype)
                found[name][within(cells, window)] = own[within(cells, wide)]
        return changed(small, **{"mask": None} | found)


def enlarged(labels: TiledLabels, source: Shrunk, scaling: Scaling, folder: Path, work: Workers) -> TiledLabels:
    """The labels at the full size, numbered in its raster order."""
    folder.mkdir(exist_ok=True)
    grid = Grid(source.full.shape, _SIDES[len(source.shape)])
    gains = np.broadcast_to(scaling.regions.gain, (1, windows.first_pixel(source.full).shape[-1])).astype(np.float64)
    enlarge = functools.partial(_enlarge_tile, labels.painted, source, gains, grid, folder)
    names, firsts = zip(*work.map("enlarging", enlarge, range(len(grid)), 40 * grid.pixels), strict=True)
    never = np.iinfo(np.int64).max
    earliest = np.full(labels.count + 1, never)
    np.minimum.at(earliest, np.concatenate(names), np.concatenate(firsts))
    table = np.argsort(np.argsort(earliest)).astype(np.int32) + 1
    for tile, own in enumerate(names):
        records.write(folder / f"labels-{tile}", labels=np.append(np.int32(0), table[own]))
    return dataclasses.replace(labels, painted=Painted(grid, folder), count=int((earliest < never).sum()))


def _enlarge_tile(
    small: Painted, source: Shrunk, gains: np.ndarray, grid: Grid, folder: Path, tile: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the small labels that the tile holds, and the position of each one's first pixel in it."""
    own = grid.window(tile)
    spans = zip(own, source.steps[-len(own) :], strict=True)
    cells = small.grid.widened(tuple(slice(span.start // step, math.ceil(span.stop / step)) for span, step in spans), 1)
    (names, numbered), raster = renumbered(small[cells]), windows.read(source.full, wide := source.pixels_of(cells))
    blank = changed(raster, pixels=numbered[..., None], mask=None, colorspace="gray")
    with source.processor.load(raster, Scaling(AS_IS, AS_IS)) as (ops, batch):
        regions = ops.labelled_regions(batch.with_rasters([blank]), [numbered])
        forest, ranks = ops.enlarged(ops.forest_of(regions), batch, source.steps, gains)
        (labels,), names = forest.leaves.paint(), names[np.argsort(ranks())]
    kept, labels = renumbered((labels if raster.mask is None else labels * raster.mask)[within(own, wide)])
    records.write(folder / f"regions-{tile}", regions=records.narrowed(labels))
    runs = Runs.of(labels)
    values, firsts = np.unique(runs.values, return_index=True)
    return names[kept - 1], grid.positions(own, (runs.lengths.cumsum() - runs.lengths)[firsts[values > 0]])
