"""Finding objects tile by tile.

Each tile is read with a wide margin, and keeps the objects whose centres it holds. All tiles take the first look before
any takes the second, so that they share the whole image's choice of tree and its crowd.
"""

import contextlib
import dataclasses
import functools
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpuseg.backends.objects import OBJECT
from gpuseg.backends.operations import Nodes, Operations
from gpuseg.image.raster import Raster
from gpuseg.image.runs import Runs
from gpuseg.image.windows import Window, extent, within
from gpuseg.io.source import Source
from gpuseg.methods import Objects
from gpuseg.methods.objects import search
from gpuseg.methods.perceptual.plan import Plan
from gpuseg.tiling import records, windows
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.labels import Painted, TiledLabels
from gpuseg.tiling.records import Arrays, Record
from gpuseg.tiling.scratch import Scratch
from gpuseg.tiling.workers import Processor, Workers

#: By the number of dimensions. It is widened to so many times the objects' diameter, up to 4 times itself.
MARGINS, MARGIN_DIAMETERS = {2: 128, 3: 48}, 2.5


@dataclass(frozen=True)
class _Looking:
    source: Source
    grid: Grid
    scratch: Scratch
    method: Objects
    plan: Plan
    hints: np.ndarray
    processor: Processor
    margin: int

    def window(self, tile: int) -> Window:
        """It starts at even places, since borders are measured in the even rows and columns."""
        return tuple(
            slice(span.start & -2, span.stop) for span in self.grid.widened(self.grid.window(tile), self.margin)
        )

    def first(self, tile: int) -> dict[str, np.ndarray]:
        """The tile's own first choice in each tree."""

        def look(raster: Raster) -> Arrays:
            with self._grown(raster, self.method.trees) as (_, trees):
                choices = {
                    name: search.first_look(nodes, self.method.weights, self.hints)[0] for name, nodes in trees.items()
                }
            return {name: objects[self._are_own(objects, tile)].view(np.uint8) for name, objects in choices.items()}

        record = self._kept(tile, f"first-{self.margin}", b"", look)
        return {name: objects.view(OBJECT) for name, objects in record.read(*self.method.trees).items()}

    def second(self, survey: search.Survey, tile: int) -> None:
        """Keeps the window's labels, with the tile's own objects alone, and for each its first pixel and its area."""

        def look(raster: Raster) -> Arrays:
            with self._grown(raster, (survey.tree,)) as (ops, trees):
                (nodes,), model = trees.values(), self.method.weights
                search.first_look(nodes, model, self.hints)
                (objects,) = search.second_look(nodes, model, self.hints, [survey.crowd])
                (runs,) = ops.forest_of(ops.chosen_objects([nodes])).runs(np.zeros(1, int))
            is_own, (values, firsts) = self._are_own(objects, tile), np.unique(runs.values, return_index=True)
            starts = (runs.lengths.cumsum() - runs.lengths)[firsts[values > 0]]
            numbers = records.narrowed(np.append(0, is_own.cumsum() * is_own))
            labels = Runs(numbers[runs.values], runs.lengths, runs.shape).labels(numbers.dtype.type)
            names = self.grid.positions(self.window(tile), starts[is_own])
            return {"labels": labels, "names": names, "areas": objects["area"][is_own]}

        self._kept(tile, "second", repr((survey.tree, self.margin)).encode() + survey.crowd.tobytes(), look)

    def compose(self, folder: Path, tile: int) -> tuple[np.ndarray, np.ndarray]:
        """Lays the objects that reach the tile over each other. Returns their names, and how much of each shows."""
        own, names, areas = self.grid.window(tile), [np.zeros(1, np.int64)], [np.ones(1)]
        regions = np.zeros(extent(own), np.int32)
        for other in self.grid.tiles_in(self.grid.widened(own, self.margin + 1)):
            window, kept = self.window(other), Record(self.scratch.tile(other) / "second").read()
            if min(extent(within(window, own))) > 0:
                part = kept["labels"][within(own, window)].astype(np.int32)
                np.copyto(regions[within(window, own)], part + (sum(map(len, names)) - 1), where=part > 0)
                names.append(kept["names"])
                areas.append(kept["areas"])
        records.write(folder / f"regions-{tile}", regions=records.narrowed(regions))
        every = np.concatenate(areas)
        return np.concatenate(names)[1:], (np.bincount(regions.ravel(), minlength=len(every)) / every)[1:]

    @contextlib.contextmanager
    def _grown(self, raster: Raster, trees: tuple[str, ...]) -> Iterator[tuple[Operations, dict[str, Nodes]]]:
        planned = dataclasses.replace(raster, colorspace=self.plan.colorspace)
        with self.processor.load(planned, self.plan.scaling) as (ops, batch):
            yield ops, search.grown(ops, batch, trees)

    def _are_own(self, objects: np.ndarray, tile: int) -> np.ndarray:
        core = within(self.grid.window(tile), self.window(tile))
        centres = objects["centre"][:, -len(core) :]
        return np.asarray(
            ((centres >= [span.start for span in core]) & (centres < [span.stop for span in core])).all(axis=1)
        )

    def _kept(self, tile: int, name: str, settled: bytes, look: Callable[[Raster], Arrays]) -> Record:
        """What an earlier run made of the same pixels is not made again."""
        raster, record = windows.read(self.source, self.window(tile)), Record(self.scratch.tile(tile) / name)
        digest = np.array([zlib.crc32(settled, windows.digest(raster))])
        if not (record.path.exists() and record.read("digest")["digest"] == digest):
            records.write(record.path, digest=digest, **look(raster))
        return record


def found(
    source: Source,
    grid: Grid,
    scratch: Scratch,
    method: Objects,
    plan: Plan,
    hints: np.ndarray,
    processor: Processor,
    work: Workers,
    nbytes: int,
) -> TiledLabels:
    """`nbytes` are what a tile with the least margin needs."""
    tiles, least = range(len(grid)), MARGINS[len(grid.shape)]
    looking = _Looking(source, grid, scratch, method, plan, hints, processor, least)
    while True:
        needed = int(nbytes * ((grid.size + 2 * looking.margin) / (grid.size + 2 * least)) ** len(grid.shape))
        firsts = list(work.map("first look", looking.first, tiles, needed))
        survey = search.survey_of({name: np.concatenate([each[name] for each in firsts]) for name in method.trees})
        diameter = 2 ** (survey.crowd["means"][0] + 4) * 2 / math.sqrt(math.pi)
        if looking.margin >= min(MARGIN_DIAMETERS * diameter, 4 * least) or len(grid) == 1:
            break
        looking = dataclasses.replace(looking, margin=2 * looking.margin)
    work.each("segmenting", functools.partial(looking.second, survey), tiles, needed)

    (folder := scratch.folder.parent / "objects").mkdir(exist_ok=True)
    compose = functools.partial(looking.compose, folder)
    names, shares = zip(*work.map("painting", compose, tiles, 16 * grid.pixels), strict=True)
    # Two tiles may each claim their own version of one object. What still shows of the covered one is dropped.
    every, rows = np.unique(np.concatenate(names), return_inverse=True)
    is_kept = np.bincount(rows, np.concatenate(shares), len(every)) > 0.5
    labels = (is_kept.cumsum() * is_kept).astype(np.int32)
    for tile, own in enumerate(names):
        records.write(folder / f"labels-{tile}", labels=np.append(np.int32(0), labels[np.searchsorted(every, own)]))
    return TiledLabels(
        Painted(grid, folder), int(is_kept.sum()), source.georeference, source.spacing, work, has_background=True
    )
