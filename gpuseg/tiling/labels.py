"""A cut of a tiled hierarchy: a label image that lies in scratch files, tile by tile."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.api import tables
from gpuseg.api.columns import Scale
from gpuseg.backends.measures import Measures, combined
from gpuseg.image.raster import Raster
from gpuseg.image.windows import Window, extent, thinned, whole, within
from gpuseg.io.source import Source
from gpuseg.system.memory import check_host_memory
from gpuseg.tiling import records, windows
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.joins import Joins, least_linked, renamed
from gpuseg.tiling.records import Record
from gpuseg.tiling.workers import Workers
from gpuseg.tree.file import reporting_damage

PREVIEW_SIDE = 2048
OUTLINED_AREA = 64  # in a much reduced preview, lines between regions of fewer of its pixels would hide the image


@dataclass(frozen=True)
class Painted:
    """Each tile has its own image of regions, and a table from those to the whole image's labels."""

    grid: Grid
    folder: Path

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = (*np.index_exp[window], *[slice(None)] * len(self.shape))
        ranges = [range(length)[span] for span, length in zip(spans, self.shape, strict=False)]
        if any(not isinstance(each, range) or each.step != 1 for each in ranges):
            raise IndexError("tiled labels are read by windows, such as labels[0:512, 0:512]")
        window = tuple(slice(each.start, each.start + len(each)) for each in ranges)
        labels = np.empty(extent(window), np.int32)
        for tile in self.grid.tiles_in(window) if labels.size else ():
            own = self.grid.window(tile)
            regions = Record(self.folder / f"regions-{tile}").read()["regions"][within(window, own)]
            labels[within(own, window)] = Record(self.folder / f"labels-{tile}").read()["labels"].take(regions)
        return labels

    def paint_tile(self, limit: Sequence[float], task: tuple[int, list[Record]]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the names of the tile's regions, and pairs of names that are in one region across its edge."""
        tile, (of_leaves, *of_joins) = task
        (leaves, names), joins = of_leaves.read("labels", "names").values(), Joins.read(of_joins)
        with reporting_damage(of_leaves.path):
            linked = joins.chosen(joins.come_before(limit)).among(names)
            table = records.narrowed(np.append(0, linked.of_leaves + 1))
            regions = table.take(leaves).reshape(extent(self.grid.window(tile)))
        records.write(self.folder / f"regions-{tile}", regions=regions)
        return linked.names, np.stack([linked.names[linked.of_outward], linked.outward])

    def number(self, names: Sequence[np.ndarray], pairs: np.ndarray) -> int:
        """Gives every tile its table, and returns the number of regions. A region's name is the least of its parts'."""
        linked, least = least_linked(pairs)
        whole_names = functools.partial(renamed, old=linked, new=least)
        every = np.concatenate([own[whole_names(own) == own] for own in names])
        every.sort()
        if len(every) > np.iinfo(np.int32).max:
            raise ValueError(f"this cut has {len(every):,} regions, more than int32 labels hold; choose a coarser one")
        for tile, own in enumerate(names):
            table = np.append(0, np.searchsorted(every, whole_names(own)) + 1).astype(np.int32)
            records.write(self.folder / f"labels-{tile}", labels=table)
        return len(every)

    def measure(self, source: Source | None, backend: str | None, window: Window) -> Measures:
        return tables.measure_window(source and source.read(window), self, window, backend=backend)

    def thin(self, source: Source, steps: tuple[int, ...], window: Window) -> tuple[Window, Raster, np.ndarray]:
        place, kept = thinned(window, steps)
        raster = windows.read(source, window)
        pixels, labels = raster.pixels[kept].copy(), self[window][kept].copy()
        return (
            place,
            Raster(pixels, None if raster.mask is None else raster.mask[kept].copy(), colorspace=raster.colorspace),
            labels,
        )


@dataclass(frozen=True)
class TiledLabels:
    """The labels of a tiled image. `labels[window]` reads a part, for as long as the scratch folder is there."""

    painted: Painted
    count: int
    georeference: Any
    spacing: Any
    work: Workers
    #: Whatever keeps the scratch folder in being.
    owner: Any = None
    #: Whether 0 is the background of objects, as well as the mask.
    has_background: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.painted.shape

    @property
    def windows(self) -> list[Window]:
        return [self.painted.grid.window(tile) for tile in range(len(self.painted.grid))]

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.painted[window]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        check_host_memory(4 * math.prod(self.shape))
        return np.asarray(self[whole(self.shape)], dtype)

    @property
    def reader(self) -> Painted:
        return self.painted

    @property
    def scratch(self) -> Path:
        return self.painted.folder

    def spread(self, stage: str, run: Callable[[Window], Any], windows: Sequence[Window], nbytes: int) -> Iterator[Any]:
        return self.work.map(stage, run, windows, nbytes)

    def table(self, source: Source | None = None, backend: str | None = None) -> tables.RegionTable:
        """Without the image, it has no intensities."""
        source = source and windows.by_windows(source)
        measure = functools.partial(self.painted.measure, source, backend)
        nbytes = 100 * self.painted.grid.pixels + 2 * (source.nbytes // len(self.painted.grid) if source else 0)
        measures = combined(list(self.work.on(backend)[0].map("measuring", measure, self.windows, nbytes)))
        scale = Scale(self.shape, self.georeference, self.spacing)
        if source:  # a pixel that has been read has the names of the chosen bands alone
            scale = Scale.of(windows.first_pixel(source), self.shape)
        return tables.tabulate(measures, scale)

    def preview(self, source: Source) -> np.ndarray:
        """The boundaries over the image, or over a volume's middle slice, at most PREVIEW_SIDE a side."""
        from gpuseg.pictures import boundaries

        *depth, height, width = self.shape
        step, middle = -(-max(height, width) // PREVIEW_SIDE), tuple(slice(n // 2, n // 2 + 1) for n in depth)
        flat = Grid((height, width), self.painted.grid.size)
        thin = functools.partial(self.painted.thin, windows.by_windows(source), (*[1] * len(depth), step, step))
        parts = list(self.work.map("previewing", thin, [(*middle, *flat.window(tile)) for tile in range(len(flat))]))
        first, labels = parts[0][1], np.empty((-(-height // step), -(-width // step)), np.int32)
        pixels, mask = np.empty((*labels.shape, first.shape[-1]), first.dtype), np.empty(labels.shape, bool)
        for place, raster, part in parts:
            labels[place[-2:]], pixels[place[-2:]] = part, raster.pixels
            mask[place[-2:]] = True if raster.mask is None else raster.mask
        is_small = np.bincount(labels.ravel()) < min(step**2, OUTLINED_AREA)
        labels[is_small[labels] & (labels > 0)] = self.count + 1
        image = dataclasses.replace(first, pixels=pixels, mask=mask, channel_axis=-1)
        return boundaries(image, labels, background=self.has_background)
