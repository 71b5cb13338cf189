"""The one task behind every way of segmenting: build each hierarchy once, and take from it what is wanted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuseg import methods
from gpuseg.api import tables
from gpuseg.backends.operations import Batch, Operations, Partition
from gpuseg.batching.execution import Task
from gpuseg.image import arrays, sizes, validation
from gpuseg.image.options import options_of, whole_number
from gpuseg.image.raster import Raster
from gpuseg.image.runs import Runs
from gpuseg.methods import selection
from gpuseg.methods.objects.method import ObjectOptions
from gpuseg.system.caching import cached
from gpuseg.tree.cuts import Cut, Hierarchies
from gpuseg.tree.hierarchy import Hierarchy

_GUIDES = ("edges", "features")


class Result(NamedTuple):
    """One image's labels, hierarchy and table, and its subject. What was not asked for is None."""

    labels: Any
    tree: Any
    table: Any
    subject: str


@dataclass(frozen=True)
class Segmentation:
    method: methods.Method
    cut: Cut
    #: In pixels, or an area or a volume with its unit.
    min_size: int | str

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Segmentation":
        """Removes its own arguments from `options`, which leaves those of the images."""
        method, min_size = options.pop("method", None), options.pop("min_size", None)
        if options.keys() & options_of(ObjectOptions).keys():
            method = ObjectOptions(**{name: options.pop(name, None) for name in options_of(ObjectOptions)}).applied_to(
                method
            )
        cut = Cut(**{name: options.pop(name, None) for name in options_of(Cut)})
        if isinstance(method := methods.resolve("perceptual" if method is None else method), methods.Superpixels):
            method = method.aimed_at(cut)
        if isinstance(method, methods.Objects) and cut:
            named = next(name for name, value in vars(cut).items() if value is not None)
            raise ValueError(f"objects are chosen one by one, so {named} does not apply; guide them with diameter=")
        if isinstance(min_size, str):
            sizes.in_metres("min_size", min_size, 2, 3)
            return cls(method, cut, min_size)
        return cls(method, cut, 0 if min_size is None else whole_number("min_size", min_size, 0))

    @property
    def size_power(self) -> int | None:
        """2 if `min_size` is an area, and 3 if it is a volume."""
        return sizes.in_metres("min_size", self.min_size, 2, 3)[1] if isinstance(self.min_size, str) else None

    def least_pixels(self, raster: Raster) -> int:
        """`min_size` for one described image."""
        if isinstance(self.min_size, int):
            return self.min_size
        axes = len(raster.shape) - 1
        pixels = sizes.in_pixels("min_size", self.min_size, axes, validation.pixel_size_of(raster, axes))
        return math.ceil(round(min(pixels, 2**62), 6))

    def labels_task(self) -> Task:
        """Gives label images alone."""
        return self._task_of(lambda built: built.labels())

    def task(self, *, labels: bool = False, tree: bool = False, table: bool = False, as_runs: bool = False) -> Task:
        """Gives a `Result` with the parts that are named. With `as_runs`, its labels are `Runs`."""

        def results(built: _Built | _Found) -> list[Result]:
            nothing = [None] * len(built.batch.rasters)
            parts = (
                (built.runs() if as_runs else built.labels()) if labels else nothing,
                built.trees() if tree else nothing,
                built.tables() if table else nothing,
            )
            return [Result._make([*result, built.builder.subject]) for result in zip(*parts, strict=True)]

        return self._task_of(results, is_cut=labels or table)

    def _task_of(self, take: Callable[[Any], Sequence[Any]], is_cut: bool = True) -> Task:
        def checked(raster: Raster) -> Raster:
            if raster.markers is not None:
                if not is_cut:
                    raise TypeError("a hierarchy is built without markers; pass them to its cut method")
                self.cut.check_unset_for_markers()
            for name in _GUIDES:
                if getattr(raster, name) is not None and name not in self.method.takes:
                    raise ValueError(f'{self.method.name} takes no {name}; use method="perceptual"')
            if self.size_power:
                self.least_pixels(raster)
            return self.method.prepared(raster) if isinstance(self.method, methods.Objects) else raster

        def run(ops: Operations, batch: Batch) -> Sequence[Any]:
            results: dict[int, Any] = {}
            if self.size_power and len(set(map(self.least_pixels, batch.rasters))) > 1:  # their pixels differ in size
                return [run(ops, batch.with_rasters([raster]))[0] for raster in batch.rasters]
            for images, own, builder in self.method.groups(batch):
                taken = take((_Found if isinstance(builder, methods.Objects) else _Built)(self, ops, own, builder))
                if len(images) == len(batch.rasters):
                    return taken
                results |= zip(images, taken, strict=True)
            return [results[index] for index in range(len(results))]

        return Task(run, self.method.bytes_needed, checked, self.method.name)


class _Built:
    """The hierarchies of images that are treated alike, and all that can be taken from them."""

    def __init__(self, segmentation: Segmentation, ops: Operations, batch: Batch, builder: Any) -> None:
        self.segmentation, self.ops, self.batch, self.builder = segmentation, ops, batch, builder
        first = batch.rasters[0]
        self._has_markers, self.min_size = first.markers is not None, segmentation.least_pixels(first)
        leaves = None if first.leaves is None else ops.given_leaves(batch)
        self.forest = builder.build(ops, batch, leaves, self.min_size)

    def labels(self) -> Sequence[Any]:
        return self._grown if self._has_markers else self.forest.paint(self._applied)

    def runs(self) -> list[Runs]:
        if self._has_markers:
            return [Runs.of(arrays.to_numpy(labels)) for labels in self._grown]
        return self.forest.runs(self._applied)

    def tables(self) -> list[tables.RegionTable]:
        if self._has_markers:
            return tables.measure(self.ops, self.batch, self.ops.labelled_regions(self.batch, self._grown))
        return tables.measure(self.ops, self.batch, self.forest.above(self._applied).leaves)

    def trees(self) -> list[Hierarchy]:
        return self._trees(self._automatic)

    @cached
    def _automatic(self) -> np.ndarray:
        return self.builder.automatic_merges(self.ops, self.batch, self.forest)

    @cached
    def _applied(self) -> np.ndarray:
        """How many of each hierarchy's first merges the caller's cut applies."""
        forest, cut = self.forest, self.segmentation.cut
        if not cut:
            return self._automatic
        if cut.select:
            return selection.merges_by_goodness(self.ops, forest, self.segmentation.method.sigma)
        trees = Hierarchies(
            forest.leaves.counts,
            forest.merge_counts,
            lambda: self.builder.altitudes(forest),
            lambda: forest.region_areas(forest.merge_counts),
            self.min_size,
        )
        return cut.merges(trees, map(validation.pixel_size_of, self.batch.rasters))

    @cached
    def _grown(self) -> list[Any]:
        trees = self._trees(self.forest.merge_counts)
        return [tree.cut(markers=raster.markers) for tree, raster in zip(trees, self.batch.rasters, strict=True)]

    def _trees(self, automatic: np.ndarray) -> list[Hierarchy]:
        forest = self.forest
        n_auto = (forest.leaves.counts - automatic).tolist()
        parts = zip(forest.leaves.paint(), forest.merges(), self.builder.altitudes(forest), n_auto, strict=True)
        facts: dict[str, Any] = {
            "method": self.segmentation.method.name,
            "subject": self.builder.subject,
            "min_size": self.min_size,
        }
        return [Hierarchy(*arrays, n_auto=count, **facts) for *arrays, count in parts]


class _Found:
    """The same for `objects`, which are nodes from any level of a hierarchy."""

    def __init__(self, segmentation: Segmentation, ops: Operations, batch: Batch, builder: Any) -> None:
        self.ops, self.batch, self.builder, self.min_size = (
            ops,
            batch,
            builder,
            segmentation.least_pixels(batch.rasters[0]),
        )
        self.findings = builder.find(ops, batch, self.min_size)

    @cached
    def _objects(self) -> Partition:
        return self.ops.chosen_objects([finding.nodes for finding in self.findings])

    def labels(self) -> Sequence[Any]:
        return self._objects.paint()

    def runs(self) -> list[Runs]:
        return self.ops.forest_of(self._objects).runs(np.zeros(len(self.findings), int))

    def tables(self) -> list[tables.RegionTable]:
        return tables.measure(self.ops, self.batch, self._objects)

    def trees(self) -> list[Hierarchy]:
        forests = {nodes: nodes.forest for nodes, _ in self.findings}
        parts = {nodes: (own.leaves.paint(), own.merges(), own.altitudes()) for nodes, own in forests.items()}
        facts: dict[str, Any] = {"method": self.builder.name, "min_size": self.min_size}
        return [
            Hierarchy(*(each[index] for each in parts[nodes]), n_auto=len(objects), objects=objects["node"], **facts)
            for index, (nodes, objects) in enumerate(self.findings)
        ]
