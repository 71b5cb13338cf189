"""The work on one tile, and on one block of tiles."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from gpuseg.backends.constants.pixels import CENTRE
from gpuseg.backends.operations import Batch, Operations
from gpuseg.backends.seams import Advance
from gpuseg.image.raster import Raster
from gpuseg.image.windows import within
from gpuseg.io.source import Source
from gpuseg.methods.perceptual.method import cues_of
from gpuseg.methods.perceptual.plan import Plan
from gpuseg.tiling import crowding, frontier, records, windows
from gpuseg.tiling.frontier import Frontier
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.joining import joined
from gpuseg.tiling.joins import Joins, firsts_of
from gpuseg.tiling.scratch import Scratch
from gpuseg.tiling.workers import Processor

SUM_BYTES, EDGE_BYTES = 20, 330  # the memory that joining takes for each of the regions' sums, and for each edge
#: Past this much, crowded frontiers are thinned. It is fixed, so that the labels do not depend on the machine.
JOINING_BYTES = 3e9
#: By the number of dimensions: twice the regions that usually stop for each pair of pixels across a block's edge.
USUAL_REGIONS = {2: 9, 3: 2}


@dataclass(frozen=True)
class Merging:
    grid: Grid
    scratch: Scratch
    #: The image's first pixel, in the plan's colour space and with the dtype that all its `edges` are read as.
    pixel: Raster
    plan: Plan
    min_size: int
    processor: Processor
    #: What to do where an exact join would pass JOINING_BYTES. Thinning depends on the tile size, so it is only for
    #: a size that is the same on every machine. "exact" joins all the same, and "refuse" raises `MemoryError`.
    when_crowded: Literal["thin", "exact", "refuse"] = "thin"

    @contextlib.contextmanager
    def cues(self, raster: Raster) -> Iterator[tuple[Operations, object]]:
        """Of a window, as the whole image would have them."""
        with self._loaded(raster) as (ops, batch):
            yield ops, cues_of(ops, batch, self.plan.tuning)

    def _loaded(self, raster: Raster) -> contextlib.AbstractContextManager[tuple[Operations, Batch]]:
        edges = None if raster.edges is None else raster.edges.astype(self.pixel.edges.dtype, copy=False)
        raster = dataclasses.replace(raster, edges=edges, colorspace=self.plan.colorspace)
        return self.processor.load(raster, self.plan.scaling)

    def do_tile(self, source: Source, tile: int) -> None:
        grid, own = self.grid, self.grid.window(tile)
        raster, window = windows.read_tile(source, grid, tile)
        core = windows.core_of(raster, window, own)
        with self.cues(raster) as (ops, cues):
            pieces, advance = ops.begin_rounds(cues, core, self.plan.tuning.cost)
        del cues
        labels = np.ascontiguousarray(pieces.labels[within(own, window)])
        names = grid.positions(own, firsts_of(labels))
        records.write(self.scratch.leaves(tile), labels=labels, names=names, digest=np.array([windows.digest(raster)]))

        for kind, joins in self._sorted_out(advance, names[_pairs_in(advance.witnesses)]).items():
            joins.write(self.scratch.joins(tile, 0, kind))

        # Both sides know a pair of pixels by the earlier one's position, and by the direction to the later one.
        earlier, direction = np.minimum(core.inner, core.outer), np.abs(core.directions - CENTRE)
        keys, regions = grid.positions(window, earlier) * CENTRE + direction, pieces.labels.flat[core.inner] - 1
        contacts = np.column_stack([keys, regions, pieces.strengths, pieces.linked])
        witnesses = names[_pairs_in(advance.stopped.edges[:, 2])]
        frontier.after(advance, names, witnesses, contacts).write(self.scratch.frontier(0, tile))

    def has_changed(self, source: Source, tile: int) -> bool:
        now = windows.digest(windows.read_tile(source, self.grid, tile)[0])
        return now != records.Record(self.scratch.leaves(tile)).read("digest")["digest"][0]

    def parts(self, tier: int, block: int) -> list[int]:
        """The blocks of the tier below that make this one."""
        finer, own = self.grid.tiers()[tier - 1 : tier + 1]
        return finer.tiles_in(own.window(block))

    def room(self, tier: int, block: int) -> tuple[list[int], int]:
        """How many regions each of a block's parts may bring, and the bytes that joining them then takes.

        They bring all, unless those are too many and also more than their edges account for.
        """
        shapes = [records.Record(path).shapes() for path in self._frontiers_in(tier, block)]
        counts, contacts = (np.array([each[name][0] for each in shapes]) for name in ("names", "contacts"))
        nbytes = np.array([SUM_BYTES * math.prod(each["sums"]) + EDGE_BYTES * each["ends"][0] for each in shapes])
        allowed = counts
        if nbytes.sum() > JOINING_BYTES and self.when_crowded != "exact":
            usual = USUAL_REGIONS[len(self.grid.shape)] * contacts
            allowed = np.clip(counts * (JOINING_BYTES / 2 / nbytes.sum()), usual, counts).astype(int)
        if self.when_crowded == "refuse" and (allowed < counts).any():
            raise MemoryError(
                "the image's flat background is merged approximately, and memory is too short for the usual tiles, so "
                f"its labels would differ from other machines'; free some, or pass tile_size={self.grid.size}"
            )
        return allowed.tolist(), int(max(nbytes @ (allowed / counts.clip(1)), nbytes.max()))

    def do_block(self, tier: int, block: int) -> None:
        paths = self._frontiers_in(tier, block)
        if not self.scratch.frontier(tier, block).exists():  # a cluster may run a task again
            self._join(paths, tier, block)
        for path in paths:
            path.unlink(missing_ok=True)

    def _join(self, paths: list[Path], tier: int, block: int) -> None:
        parts, made = [], []
        for path, count in zip(paths, self.room(tier, block)[0], strict=True):
            parts.append(part := Frontier.read(path))
            if len(part.names) > count:
                advance = self._resume(crowding.released(part))
                advance = crowding.cheapest(part, advance, count, self.plan.tuning.cut, self.min_size)
                made.append(self._sorted_out(advance, part.witnesses[advance.witnesses]))
                parts[-1] = crowding.merged(part, advance)
            del part
        before, mends = joined(parts)
        advance = self._resume(before)
        made.append(self._sorted_out(advance, before.witnesses[advance.witnesses]))
        for kind in made[0]:
            # min_size needs to know which pieces are one leaf.
            mended = [mends] if (kind == "candidates") == (self.min_size > 1) else []
            joins = Joins.together([*mended, *(each[kind] for each in made)])
            joins.write_by_tile(self.grid, functools.partial(self.scratch.joins, part=tier, kind=kind))
        witnesses = before.witnesses[advance.stopped.edges[:, 2]]
        left = frontier.after(advance, before.names, witnesses, before.contacts, before)
        left.write(self.scratch.frontier(tier, block))

    def _frontiers_in(self, tier: int, block: int) -> list[Path]:
        return [self.scratch.frontier(tier - 1, part) for part in self.parts(tier, block)]

    def _resume(self, regions: Frontier) -> Advance:
        with self._loaded(self.pixel) as (ops, batch):
            return ops.resume_rounds(batch, regions.as_stopped(), self.plan.tuning.cost)

    def _sorted_out(self, advance: Advance, leaves: np.ndarray) -> dict[str, Joins]:
        """The merges, between these pairs of leaves, with those apart that `min_size` may take."""
        joins = Joins(advance.heights, advance.stages.astype(np.int32), *leaves.T)
        if self.min_size <= 1:
            return {"joins": joins}
        is_small = advance.inverse_areas >= np.float32(1) / np.float32(self.min_size)
        return {"joins": joins.chosen(~is_small), "candidates": joins.chosen(is_small)}


def _pairs_in(witnesses: np.ndarray) -> np.ndarray:
    return np.column_stack([witnesses >> 32, witnesses & 0xFFFFFFFF])
