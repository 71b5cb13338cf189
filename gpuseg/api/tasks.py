"""The one task behind every way of segmenting: build each hierarchy once, and take from it what is wanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuseg import methods
from gpuseg.api import tables
from gpuseg.backends.operations import Batch, Forest, Operations
from gpuseg.batching.execution import Task
from gpuseg.image import validation
from gpuseg.image.options import options_of, whole_number
from gpuseg.image.raster import Raster
from gpuseg.methods import selection
from gpuseg.methods.perceptual.subjects import by_subject
from gpuseg.tree.cuts import Cut, Hierarchies
from gpuseg.tree.hierarchy import Hierarchy

_GUIDES = ("edges", "features")


class Result(NamedTuple):
    """One image's. What was not asked for is None."""

    labels: Any
    tree: Any
    table: Any
    subject: str


@dataclass(frozen=True)
class Segmentation:
    method: methods.Method
    cut: Cut
    min_size: int

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Segmentation":
        """Removes its own arguments from `options`, which leaves those of the images."""
        method, min_size = options.pop("method", "perceptual"), options.pop("min_size", None)
        cut = Cut(**{name: options.pop(name, None) for name in options_of(Cut)})
        if isinstance(method := methods.resolve(method), methods.Superpixels):
            method = method.aimed_at(cut)
        return cls(method, cut, 0 if min_size is None else whole_number("min_size", min_size, 0))

    def labels_task(self) -> Task:
        """Gives label images alone."""

        def run(ops: Operations, batch: Batch) -> Sequence[Any]:
            forest = self._build(ops, batch)
            if batch.rasters[0].markers is not None:
                return self._grown(batch, forest)
            return forest.paint(self._merges(ops, batch, forest, self.cut))

        return self._task_of(run)

    def task(self, *, labels: bool = False, tree: bool = False, table: bool = False) -> Task:
        """Gives a `Result` with the parts that are named."""

        def run(ops: Operations, batch: Batch) -> list[Result]:
            forest, nothing = self._build(ops, batch), [None] * len(batch.rasters)
            applied = self._merges(ops, batch, forest, self.cut)
            automatic = self._merges(ops, batch, forest, Cut()) if tree and self.cut else applied
            grown = None if batch.rasters[0].markers is None else self._grown(batch, forest)
            regions = table and (ops.labelled_regions(batch, grown) if grown else forest.above(applied).leaves)
            parts = (
                grown or forest.paint(applied) if labels else nothing,
                self._trees(forest, automatic) if tree else nothing,
                tables.measure(ops, batch, regions) if regions else nothing,
            )
            return [Result._make([*result, batch.subject]) for result in zip(*parts, strict=True)]

        return self._task_of(run, is_cut=labels or table)

    def _task_of(self, run: Callable[[Operations, Batch], Sequence[Any]], is_cut: bool = True) -> Task:
        def checked(raster: Raster) -> Raster:
            if raster.markers is not None:
                if not is_cut:
                    raise TypeError("a hierarchy is built without markers; pass them to its cut method")
                self.cut.check_unset_for_markers()
            return raster

        def run_by_subject(ops: Operations, batch: Batch) -> Sequence[Any]:
            results: dict[int, Any] = {}
            for images, part in by_subject(batch):
                if len(images) == len(batch.rasters):
                    return run(ops, part)
                results |= zip(images.tolist(), run(ops, part), strict=True)
            return [results[index] for index in range(len(results))]

        return Task(
            run_by_subject if "subject" in self.method.takes else run,
            self.method.bytes_needed,
            checked,
            self.method.name,
        )

    def _grown(self, batch: Batch, forest: Forest) -> list[Any]:
        trees = self._trees(forest, forest.merge_counts)
        return [tree.cut(markers=raster.markers) for tree, raster in zip(trees, batch.rasters, strict=True)]

    def _build(self, ops: Operations, batch: Batch) -> Forest:
        for name in _GUIDES:
            if getattr(batch.rasters[0], name) is not None and name not in self.method.takes:
                raise ValueError(f'{self.method.name} takes no {name}; use method="perceptual"')
        leaves = None if batch.rasters[0].leaves is None else ops.given_leaves(batch)
        return self.method.build(ops, batch, leaves, self.min_size)

    def _merges(self, ops: Operations, batch: Batch, forest: Forest, cut: Cut) -> np.ndarray:
        if not cut:
            return self.method.automatic_merges(ops, batch, forest)
        if cut.select:
            return selection.merges_by_goodness(ops, forest, self.method.sigma)
        trees = Hierarchies(
            forest.leaves.counts,
            forest.merge_counts,
            lambda: self.method.altitudes(forest),
            lambda: forest.region_areas(forest.merge_counts),
            self.min_size,
        )
        return cut.merges(trees, map(validation.pixel_area_of, batch.rasters))

    def _trees(self, forest: Forest, automatic: np.ndarray) -> list[Hierarchy]:
        n_auto = (forest.leaves.counts - automatic).tolist()
        parts = zip(forest.leaves.paint(), forest.merges(), self.method.altitudes(forest), n_auto, strict=True)
        facts: dict[str, Any] = {
            "method": self.method.name,
            "subject": forest.leaves.batch.subject,
            "min_size": self.min_size,
        }
        return [Hierarchy(*tables, n_auto=count, **facts) for *tables, count in parts]
