"""Opening and cutting a saved hierarchy, whether it was made whole or in tiles."""

import dataclasses
import functools
import math
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg.api import intake
from gpuseg.api.tables import RegionTable, region_table, shape_table
from gpuseg.backends.operations import Batch, Operations
from gpuseg.batching.execution import Task
from gpuseg.image import limits, validation
from gpuseg.image.placement import Place
from gpuseg.image.raster import Raster
from gpuseg.io.source import Source
from gpuseg.tiling.hierarchy import open_tiled
from gpuseg.tiling.joins import ALWAYS, Joins
from gpuseg.tiling.labels import TiledLabels
from gpuseg.tiling.workers import Workers
from gpuseg.tree import file
from gpuseg.tree.cuts import Cut
from gpuseg.tree.hierarchy import Hierarchy


class SavedCut(NamedTuple):
    """One cut of a saved hierarchy. A tiled one's labels lie in the scratch folder, and are read by windows."""

    labels: Any
    count: int  # type: ignore[assignment]
    subject: str
    place: Place
    has_background: bool = False

    @classmethod
    def of(
        cls, path: str | os.PathLike[str], cut: Cut, scratch: Path, work: Workers, place: Place | None = None
    ) -> "SavedCut":
        facts = file.header(path)
        place = place or place_in(facts) or Place()
        cut = cut.in_pixels(place.pixel_area(facts["shape"])) if isinstance(cut.region_size, str) else cut
        if facts["tiled"]:
            tiled = open_tiled(path, scratch).cut(cut, work)
            return cls(tiled, tiled.count, facts["subject"], place)
        tree = Hierarchy(**file.read(path))
        regions = tree.table_for(cut)
        return cls(regions.take(tree.leaves), int(regions.max()), tree.subject, place, tree.objects is not None)

    def table(self, image: Source | None = None) -> RegionTable:
        """Without the image, it has no intensities."""
        if isinstance(self.labels, TiledLabels):
            return self.labels.table(image)
        if image is None:
            return shape_table(self.labels, self.place.georeference, self.place.spacing)
        return region_table(image.read(), self.labels)

    def preview(self, image: Source) -> np.ndarray:
        from gpuseg.pictures import boundaries

        if isinstance(self.labels, TiledLabels):
            return self.labels.preview(image)
        return boundaries(image.read(), self.labels, background=self.has_background)


def place_in(facts: dict[str, Any]) -> Place | None:
    """From a file's header, if that says."""
    return next((Place.from_json(each) for each in (facts["notes"], facts) if "georeference" in each), None)


class HierarchyInTiles(Hierarchy):
    """What `gpuseg.load` gives for a tiled file. Cuts read it tile by tile, and its arrays are loaded at first use."""

    def __init__(self, path: file.Saved) -> None:
        if isinstance(path, bytes):  # its tiles are read from a file, one at a time
            self._folder = tempfile.TemporaryDirectory(prefix="gpuseg-")
            (copy := Path(self._folder.name, "tree")).write_bytes(path)
            path = copy
        self._tiled = tiled = open_tiled(path, "")
        self.method, self.n_auto, self.objects = "perceptual", tiled.n_auto, None
        self.subject, self.min_size, self.piece_areas = tiled.subject, tiled.min_size, tiled.pieces

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tiled.shape

    def cut(self, n_segments: int | None = None, *, markers: Any = None, **level: Any) -> Any:
        """As `Hierarchy.cut`. Labels past the limit of `gpuseg.segment` come as `windowed_cut` gives them."""
        if markers is not None:
            return super().cut(n_segments, markers=markers, **level)
        labels = self.windowed_cut(n_segments, **level)
        return labels if math.prod(self.shape) > limits.MAX_PIXELS else np.asarray(labels)

    def windowed_cut(self, n_segments: int | None = None, **level: Any) -> TiledLabels:
        """Labels in temporary files, to be read as `labels[:512, :512]` or passed to `gpuseg.io.write_labels`."""
        return self._painted(lambda tiled, work: tiled.cut(Cut(n_segments, **level), work))

    def _painted(self, paint: Any) -> TiledLabels:
        folder = tempfile.TemporaryDirectory(prefix="gpuseg-", ignore_cleanup_errors=True)
        labels = paint(dataclasses.replace(self._tiled, scratch=Path(folder.name)), Workers())
        return dataclasses.replace(labels, owner=folder)

    @functools.cached_property
    def leaves(self) -> np.ndarray:
        limits.check_size(self.shape, 1)
        return np.asarray(self._painted(lambda tiled, work: tiled.painted((ALWAYS / 2,), work)))

    @functools.cached_property
    def _joins(self) -> Joins:
        joins = Joins.read([record for _, *of_joins in self._tiled.tiles for record in of_joins])
        return joins.chosen(joins.heights != ALWAYS).in_order()

    @functools.cached_property
    def altitudes(self) -> np.ndarray:  # type: ignore[override]
        return self._joins.heights

    @functools.cached_property
    def merges(self) -> np.ndarray:  # type: ignore[override]
        pairs = self.leaves.take(np.column_stack([self._joins.firsts, self._joins.seconds])) - 1

        def number(ops: Operations, batch: Batch) -> list[np.ndarray]:
            return ops.forest_of(ops.labelled_regions(batch), [pairs]).merges()

        task = Task(number, lambda raster: 20 * self.leaves.size, validation.masked_where_unlabelled)
        return intake.run_one(task, Raster(self.leaves, channel_axis=None), leaves=self.leaves)[0]

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.shape))
        return f"<Hierarchy in tiles: {size}, a {self.subject}, automatic cut at {self.n_auto:,}>"
