"""A tiled image's hierarchy: finding a cut's level in it, and its file."""

import dataclasses
import functools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuseg.image.placement import Place, Spacing, pixel_area
from gpuseg.methods.perceptual import detail
from gpuseg.methods.perceptual.detail import CutRule
from gpuseg.tiling import records
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.joins import ALWAYS, Joins
from gpuseg.tiling.labels import Painted, TiledLabels
from gpuseg.tiling.records import Record
from gpuseg.tiling.workers import Workers
from gpuseg.tree import file
from gpuseg.tree.cuts import Cut, Hierarchies

FIRST_LOOK = 2**22  # how many of the highest merges a cut is first sought among
_SIZE_BYTES = 8  # before each record of a file


def check_cut(cut: Cut) -> None:
    if cut.select:
        raise ValueError("select= needs the whole image and does not work in tiles; use region_size or threshold")


@dataclass
class TiledHierarchy:
    grid: Grid
    #: For each tile, the record of its leaves and then those of its joins.
    tiles: list[list[Record]]
    #: The areas of the mask's pieces.
    pieces: np.ndarray
    scratch: Path
    subject: str
    min_size: int
    georeference: Any
    spacing: Spacing | None
    #: Turns the joins' heights into altitudes, and gives the automatic cut. A file has both already.
    rule: CutRule | None = None
    n_auto: int = 0
    _highest: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.float32))
    _looked_at: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape

    def settle(self, rule: CutRule, work: Workers) -> None:
        automatic = functools.partial(detail.automatic_merges, rule)
        self.rule, self.n_auto = rule, len(self.pieces) + self._left_open(automatic, work)

    def cut(self, cut: Cut, work: Workers) -> TiledLabels:
        check_cut(cut)
        size_of_pixel = pixel_area(self.shape, self.georeference, self.spacing) if cut.region_size else None

        def merges(heights: np.ndarray) -> int:
            counts = np.array([len(heights)])
            altitudes = functools.partial(_altitudes, self.rule, heights, heights)
            top = Hierarchies(
                counts + len(self.pieces), counts, lambda: [altitudes()], lambda: [self.pieces], self.min_size
            )
            return int(cut.merges(top, [size_of_pixel])[0])

        left_open = self._left_open(merges, work) if cut else self.n_auto - len(self.pieces)
        return self.painted(self.limit_leaving(left_open, work), work)

    def painted(self, limit: tuple[float, ...], work: Workers) -> TiledLabels:
        """Paints the tiles into the scratch folder, in place of any earlier cut."""
        painted = Painted(self.grid, self.scratch / "cut")
        shutil.rmtree(painted.folder, ignore_errors=True)
        painted.folder.mkdir(parents=True)
        paint = functools.partial(painted.paint_tile, limit)
        names, pairs = zip(*work.map("cutting", paint, list(enumerate(self.tiles)), 40 * self.grid.pixels), strict=True)
        return TiledLabels(painted, painted.number(names, np.hstack(pairs)), self.georeference, self.spacing, work)

    def _top(self, count: int, work: Workers) -> np.ndarray:
        """The rising heights of at least `count` of the highest merges, or of all."""
        if count > self._looked_at:
            self._looked_at = count = max(count, FIRST_LOOK)
            parts: list[np.ndarray] = []
            for heights in work.map("ranking", _heights_in, self.tiles):
                parts.append(heights)
                if sum(map(len, parts)) > 2 * count:
                    parts = [np.partition(np.concatenate(parts), -count)[-count:].copy()]
            self._highest = np.sort(np.concatenate(parts))[-count:]
        return self._highest

    def _left_open(self, merges: Callable[[np.ndarray], int], work: Workers) -> int:
        """How many merges lie above a cut. It looks at ever more of the highest, until the cut lies among them."""
        count = 1
        while not (applied := merges(heights := self._top(count, work))) and len(heights) == self._looked_at:
            count = 4 * len(heights)
        return len(heights) - applied

    def limit_leaving(self, left_open: int, work: Workers) -> tuple[float, ...]:
        """The first merge that is not applied, by as many of its fields as tell it from the last that is."""
        if left_open <= 0 or not len(heights := self._top(left_open + 1, work)):
            return (np.inf,)
        height = heights[-min(left_open, len(heights))]
        if (applied := len(heights) - left_open) <= 0 or heights[applied - 1] < height:
            return (height,)
        tied = np.hstack(list(work.map("ranking", functools.partial(_tied_in, height), self.tiles)))
        open_ties = np.searchsorted(heights, height, side="right") - applied
        return height, *tied[:, np.lexsort(tied[::-1])[-open_ties]].tolist()

    def save(self, out: BinaryIO, notes: dict[str, Any] | None = None) -> None:
        """Writes the `.gpuseg` file that docs/hierarchies.md describes."""
        fields = {
            "shape": self.shape,
            "tile_size": self.grid.size,
            "method": "perceptual",
            "n_auto": self.n_auto,
            "subject": self.subject,
            "min_size": self.min_size,
            **Place(self.georeference, self.spacing).to_json(),
            "notes": notes or {},
        }
        out.write(file.with_header(file.TILED, fields))

        def put(record: bytes) -> None:
            out.write(len(record).to_bytes(_SIZE_BYTES, "little") + record)

        put(records.encode(areas=self.pieces))
        for of_leaves, *of_joins in self.tiles:
            joins = Joins.read(of_joins)
            is_merge = joins.heights != ALWAYS
            joins.heights[is_merge] = _altitudes(self.rule, self._highest, joins.heights[is_merge])
            put(of_leaves.stored())
            put(records.encode(**joins._asdict()))


def open_tiled(path: str | os.PathLike[str], scratch: str | os.PathLike[str]) -> TiledHierarchy:
    """A saved hierarchy, whose tiles stay in the file. Its cuts are painted into the folder `scratch`."""
    path, fields = Path(path).absolute(), file.header(path)
    with file.reporting_damage(path), path.open("rb") as stored:
        if not file.are_counts(fields["tile_size"] - 1, fields["n_auto"], fields["min_size"]) or 0 in fields["shape"]:
            raise ValueError("its sizes are impossible")
        grid, found, start = Grid(tuple(fields["shape"]), fields["tile_size"]), [], fields["size"]
        while start < (end := os.fstat(stored.fileno()).st_size):
            stored.seek(start)
            found.append(Record(path, start + _SIZE_BYTES, int.from_bytes(stored.read(_SIZE_BYTES), "little")))
            start += _SIZE_BYTES + found[-1].size
        if start != end or len(found) != 1 + 2 * len(grid):
            raise ValueError("it is cut short or its bytes have changed")
        place = Place.from_json(fields)
        facts = str(fields["subject"]), fields["min_size"], place.georeference, place.spacing
    tiles, pieces = [found[first : first + 2] for first in range(1, len(found), 2)], found[0].read("areas")["areas"]
    return TiledHierarchy(grid, tiles, pieces, Path(scratch).absolute(), *facts, n_auto=fields["n_auto"])


def _altitudes(rule: CutRule | None, top: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Those of any `heights`, on the scale that the image's `top` ones set."""
    return heights if rule is None else rule.altitudes(heights, *detail.top_of(top))


def _heights_in(tile: list[Record]) -> np.ndarray:
    heights = np.concatenate([record.read("heights")["heights"] for record in tile[1:]])
    return heights[heights != ALWAYS]


def _tied_in(height: float, tile: list[Record]) -> np.ndarray:
    joins = Joins.read(tile[1:])
    return np.stack(joins.chosen(joins.heights == height)[1:])
