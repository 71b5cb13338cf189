"""All that can be taken from the hierarchies of images that are treated alike: labels, runs, tables and trees."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.api import tables
from gpuseg.api.shrinking import Enlarging
from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image import arrays, validation
from gpuseg.image.runs import Runs
from gpuseg.methods import Method, Objects, selection
from gpuseg.methods.method import Builder
from gpuseg.system.caching import cached
from gpuseg.tree.cuts import Cut, Hierarchies
from gpuseg.tree.hierarchy import Hierarchy
from gpuseg.tree.nodes import checked_nodes


class Built:
    """With `enlarging`, the `batch` is a shrunk one, and all that is given out has the full size."""

    def __init__(
        self,
        ops: Operations,
        batch: Batch,
        builder: Builder,
        method: Method,
        cut: Cut,
        min_size: int,
        enlarging: Enlarging | None,
    ) -> None:
        self._ops, self._batch, self._builder, self._enlarging = ops, batch, builder, enlarging
        self._method, self._cut, self._min_size, self.subject = method, cut, min_size, builder.subject
        self.full = enlarging.full if enlarging else batch
        self._has_markers = self.full.rasters[0].markers is not None
        leaves = None if batch.rasters[0].leaves is None else ops.given_leaves(batch)
        forest = builder.build(ops, batch, leaves, 0 if enlarging else min_size)
        self._forest = enlarging.without_small(forest, min_size) if enlarging else forest

    def labels(self) -> Sequence[Any]:
        if self._has_markers:
            return self._grown
        return self._regions.paint() if self._enlarging else self._forest.paint(self._applied)

    def runs(self) -> list[Runs]:
        if self._has_markers:
            return [Runs.of(arrays.to_numpy(labels)) for labels in self._grown]
        return _runs_of(self._ops, self._regions) if self._enlarging else self._forest.runs(self._applied)

    def tables(self) -> list[tables.RegionTable]:
        regions = self._ops.labelled_regions(self.full, self._grown) if self._has_markers else self._regions
        return tables.measure(self._ops, self.full, regions)

    def trees(self) -> list[Hierarchy]:
        return self._trees(self._automatic)

    def leaves(self) -> Sequence[Any]:
        return self._full_forest.leaves.paint()

    @cached
    def _full_forest(self) -> Forest:
        return self._enlarging.forest(self._forest) if self._enlarging else self._forest

    @cached
    def _regions(self) -> Partition:
        regions = self._forest.above(self._applied).leaves
        return self._enlarging.regions(regions) if self._enlarging else regions

    @cached
    def _automatic(self) -> np.ndarray:
        return self._builder.automatic_merges(self._ops, self._batch, self._forest)

    @cached
    def _applied(self) -> np.ndarray:
        """How many of each hierarchy's first merges the caller's cut applies."""
        forest, cut = self._forest, self._cut
        if not cut:
            return self._automatic
        if cut.select:
            return selection.merges_by_goodness(self._ops, forest, self._method.sigma)

        def piece_areas() -> list[np.ndarray]:
            if self._enlarging:  # such an image has no gaps
                return [np.array([validation.pixel_count(raster)]) for raster in self.full.rasters]
            return forest.region_areas(forest.merge_counts)

        counts = forest.leaves.counts, forest.merge_counts
        trees = Hierarchies(*counts, lambda: self._builder.altitudes(forest), piece_areas, self._min_size)
        return cut.merges(trees, map(validation.pixel_size_of, self.full.rasters))

    @cached
    def _grown(self) -> list[Any]:
        trees = self._trees(self._forest.merge_counts)
        return [tree.cut(markers=raster.markers) for tree, raster in zip(trees, self.full.rasters, strict=True)]

    def _trees(self, automatic: np.ndarray) -> list[Hierarchy]:
        forest = self._full_forest
        n_auto = (forest.leaves.counts - automatic).tolist()
        parts = zip(forest.leaves.paint(), forest.merges(), self._builder.altitudes(forest), n_auto, strict=True)
        facts: dict[str, Any] = {"method": self._method.name, "subject": self.subject, "min_size": self._min_size}
        return [Hierarchy(*arrays, n_auto=count, **facts) for *arrays, count in parts]


class Found:
    """The same for `objects`, which are nodes from any level of a hierarchy."""

    subject = ""

    def __init__(
        self, ops: Operations, batch: Batch, method: Objects, min_size: int, enlarging: Enlarging | None
    ) -> None:
        self._ops, self._enlarging, self._min_size = ops, enlarging, min_size
        self.full = enlarging.full if enlarging else batch
        if enlarging and isinstance(method.diameter, float):
            method = dataclasses.replace(method, diameter=method.diameter / max(enlarging.steps))
        self._findings = method.find(ops, batch, min_size // (enlarging.cell_pixels if enlarging else 1))

    @cached
    def _regions(self) -> Partition:
        if self._enlarging and self._min_size > 1:  # only the trees tell the objects' full areas
            return self._ops.labelled_regions(self.full, [tree.cut() for tree in self.trees()])
        regions = self._ops.chosen_objects([finding.nodes for finding in self._findings])
        return self._enlarging.regions(regions) if self._enlarging else regions

    def labels(self) -> Sequence[Any]:
        return self._regions.paint()

    def runs(self) -> list[Runs]:
        return _runs_of(self._ops, self._regions)

    def tables(self) -> list[tables.RegionTable]:
        return tables.measure(self._ops, self.full, self._regions)

    def leaves(self) -> Sequence[Any]:
        return [tree.leaves for tree in self.trees()]

    def trees(self) -> list[Hierarchy]:
        trees = {}
        for nodes in dict.fromkeys(finding.nodes for finding in self._findings):
            forest, ranks = self._enlarging.with_ranks(nodes.forest) if self._enlarging else (nodes.forest, None)
            parts = zip(forest.leaves.paint(), forest.merges(), forest.altitudes(), self._findings, strict=True)
            ends = np.cumsum(forest.leaves.counts)
            renumberings = ranks and [own - own.min(initial=2**31 - 1) for own in np.split(ranks(), ends[:-1])]
            for index, (*own, finding) in enumerate(parts):
                if finding.nodes is nodes:
                    trees[index] = tree = Hierarchy(
                        *own, method=Objects.name, min_size=self._min_size, objects=finding.objects["node"]
                    )
                    if renumberings:
                        tree.objects = self._at_full_size(tree, renumberings[index])
                    tree.n_auto = len(np.asarray(tree.objects))
        return [trees[index] for index in range(len(trees))]

    def _at_full_size(self, tree: Hierarchy, ranks: np.ndarray) -> np.ndarray:
        """The small tree's objects as nodes of the enlarged one, in their new order, less any that are too small."""
        nodes = checked_nodes(tree, tree.objects)
        nodes[nodes < len(ranks)] = ranks[nodes[nodes < len(ranks)]]
        labels = tree.leaf_labels(nodes)
        areas = np.bincount(labels, np.bincount(arrays.to_numpy(tree.leaves).ravel()))
        used, firsts = np.unique(labels, return_index=True)
        in_order = used[np.argsort(firsts)]
        return nodes[in_order[(in_order > 0) & (areas[in_order] >= self._min_size)] - 1].astype(np.int32)


def _runs_of(ops: Operations, regions: Partition) -> list[Runs]:
    return ops.forest_of(regions).runs(0 * regions.counts)
