"""Hierarchies on the device: putting their joins in order, and cutting them."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backends.compiled.graph import EdgeLists, Graph
from gpuseg.backends.compiled.layout import largest, starts_of
from gpuseg.backends.compiled.partition import Partition, number_components
from gpuseg.backends.constants.graph import INT_LIMIT
from gpuseg.backends.runtime.launcher import Buffer, dtype_of, struct
from gpuseg.image.runs import Runs
from gpuseg.system.caching import cached


@functools.lru_cache(maxsize=256)
def _key_layouts(order: tuple[str, ...], leaf_bits: int, stage_bits: int, image_bits: int, used_bits: int) -> list[Any]:
    """Each pass of a sort takes as many fields as fit in 64 bits, above those that a join's position has used."""
    widths = {"a": leaf_bits, "b": leaf_bits, "stage": stage_bits, "height": 31, "image": image_bits}
    pending, layouts = [*order, "image"] if order else [], []
    while pending:
        shifts, used = dict.fromkeys(widths, -1), used_bits
        while pending and used + widths[pending[0]] < 64:
            field = pending.pop(0)
            shifts[field], used = used, used + widths[field]
        layouts.append(struct("KeyLayout", **shifts))
    return layouts


class Forest:
    """With `by_stage`, a join's altitude is its stage and not its height."""

    #: The edges between the leaves, where the method that built it has left them whole.
    leaf_graph: Graph | None = None

    def __init__(self, leaves: Partition, joins: Buffer, starts: np.ndarray, by_stage: bool = False) -> None:
        self.leaves, self.joins, self.starts, self.by_stage = leaves, joins, starts, by_stage
        self.runtime, self.images, self.total = leaves.batch.runtime, leaves.batch.count, int(starts[-1])
        self.device_starts = self.runtime.upload("int", starts)
        self.struct = struct(
            "Forest",
            joins=joins,
            join_starts=self.device_starts,
            leaf_starts=leaves.device_starts,
            images=self.images,
            count=self.total,
        )

    @classmethod
    def from_graph(
        cls,
        graph: EdgeLists,
        leaves: Partition,
        order: Sequence[str],
        by_stage: bool = False,
        join_counts: np.ndarray | None = None,
    ) -> "Forest":
        """The joins that a graph has recorded, sorted by the fields in `order`, the last deciding first.

        A caller that knows how many joins each image has spares a wait for the device by passing `join_counts`.
        """
        runtime, stages = graph.runtime, join_counts  # every stage makes a join, so there are no more stages than joins
        if join_counts is None or stages is None:
            states = graph.states()
            join_counts, stages = states["joins"], states["round"]
        starts = starts_of(join_counts)
        forest = cls(leaves, runtime.empty("Join", starts[-1]), starts, by_stage)
        graph.most_edges = largest(join_counts)
        graph.on_teams("pack_joins", forest.device_starts, forest.joins)
        counts = largest(leaves.counts), largest(stages), forest.images - 1, forest.total
        leaf_bits, stage_bits, image_bits, position_bits = map(int.bit_length, counts)
        for layout in _key_layouts(tuple(order), leaf_bits, stage_bits, image_bits, position_bits):
            keys, joins = runtime.empty("u64", forest.total), runtime.empty("Join", forest.total)
            forest.on_joins("key_joins", layout, keys)
            runtime.sort(keys)
            forest.on_joins("reorder_joins", keys, position_bits, joins)
            forest.joins = forest.struct.values["joins"] = joins
            forest.struct.joins = joins.address
        return forest

    def on_joins(self, kernel: str, *arguments: Any) -> None:
        self.runtime.launch_over(kernel, self.total, self.struct, *arguments)

    @cached
    def merge_counts(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @cached
    def leaf_areas(self) -> Buffer:
        return self.leaves.count_pixels()[0]

    def _per_image(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[start:end] for start, end in itertools.pairwise(self.starts.tolist())]

    def altitudes(self) -> list[np.ndarray]:
        altitudes = self.runtime.empty("float", self.total)
        self.on_joins("read_altitudes", self.by_stage, altitudes)
        return self._per_image(self.runtime.download(altitudes))

    def top_heights(self, count: int) -> np.ndarray:
        heights = self.runtime.empty("float", self.images * count)
        self.runtime.launch_over("read_top_heights", heights.size, self.struct, count, heights)
        return self.runtime.download(heights).reshape(self.images, count)

    def merges_up_to(self, heights: np.ndarray) -> np.ndarray:
        runtime, counts = self.runtime, self.runtime.empty("int", self.images)
        runtime.launch_over("count_joins_up_to", self.images, self.struct, runtime.upload("float", heights), counts)
        return runtime.download(counts).astype(np.int64)

    def on_teams(self, kernel: str, most_joins: int, *arguments: Any) -> None:
        parts = self.runtime.parts(self.images, most_joins)
        self.runtime.launch(kernel, self.images * parts, self.struct, parts, *arguments)

    def numbered_merges(self) -> Buffer:
        """kernels/graph/numbering.cu explains the steps."""
        runtime, most, nodes = self.runtime, int(self.merge_counts.max()), self.leaves.total + self.total
        merges, longest = runtime.empty("int", 2 * self.total), runtime.launching.longest_chain
        self.on_teams("name_ends", most, merges)
        for doublings in reversed(range((max(most - 1, 0) // longest).bit_length())):
            length, parent, latest = longest << doublings, runtime.indices(nodes), runtime.indices(nodes)
            self.on_teams("unite_first_halves", most, length, merges, parent)
            self.on_teams("find_latest", most, length, merges, parent, latest)
            self.on_teams("rename_second_halves", most, length, merges, parent, latest)
        self.on_teams("number_merges", most, longest, merges, runtime.indices(nodes), runtime.indices(nodes))
        return merges

    def merges(self) -> list[np.ndarray]:
        return self._per_image(self.runtime.download(self.numbered_merges()).reshape(-1, 2))

    def linked(self, applied: np.ndarray, taken: Buffer | None = None) -> Buffer:
        """A union-find of the leaves, after the first `applied` joins."""
        parent = self.runtime.indices(self.leaves.total)
        self.on_teams("apply_joins", largest(applied), None, self.runtime.upload("int", applied), parent, taken)
        return parent

    def paint(self, applied: np.ndarray) -> list[Any]:
        table = self.linked(applied)
        return self.leaves.paint(table, number_components(self.runtime, table, self.leaves.device_starts))

    def runs(self, applied: np.ndarray) -> list[Runs]:
        table = self.linked(applied)
        return self.leaves.runs(table, number_components(self.runtime, table, self.leaves.device_starts))

    def region_areas(self, applied: np.ndarray) -> list[np.ndarray]:
        runtime, table = self.runtime, self.linked(applied)
        starts = runtime.download(number_components(runtime, table, self.leaves.device_starts))
        areas = runtime.filled("int", starts[-1])
        runtime.launch_over("sum_areas", table.size, table, self.leaf_areas, table.size, areas)
        return np.split(runtime.download(areas), starts[1:-1])

    def above(self, applied: np.ndarray) -> "Forest":
        if not applied.any():
            return self
        taken = self.runtime.filled("int", self.total + 1)
        return self._contract(self.linked(applied, taken), taken)

    def without_small(self, min_size: int) -> "Forest":
        if min_size <= 1:
            return self
        return self.without_light(self.leaves.count_pixels()[0], min(min_size, INT_LIMIT))

    def without_light(self, weights: Buffer, least: int) -> "Forest":
        """Each leaf of a weight under `least` takes its earliest join, until none is left. Overwrites `weights`."""
        return self._contract(*self._take_earliest(weights, np.full(self.images, least), self.merge_counts))

    def without_specks(self, share: float, among: np.ndarray) -> "Forest":
        least, areas = np.ceil(share * self.joined_areas(self.leaf_areas)), self.leaf_areas
        del self.leaf_areas  # the rounds move them
        return self._contract(*self._take_earliest(areas, least, among))

    def joined_areas(self, areas: Buffer) -> np.ndarray:
        """Each image's pixels, less those of the leaves that never merge."""
        joined = self.runtime.filled("int", self.leaves.total + 1)
        self.on_joins("copy_joined_areas", areas, joined)
        self.runtime.prefix_sum(joined)
        return np.diff(self.runtime.download(self.runtime.take(joined, self.leaves.device_starts)))

    def without_cycles(self) -> "Forest":
        """Drops each join whose leaves the earlier ones have already brought together."""
        runtime, (_, taken) = self.runtime, self._take_earliest(None, np.zeros(self.images), self.merge_counts)
        runtime.prefix_sum(taken)
        starts = runtime.download(runtime.take(taken, self.device_starts))
        joins = runtime.empty("Join", starts[-1])
        self.on_joins("filter_joins", taken, None, joins)
        return Forest(self.leaves, joins, starts, self.by_stage)

    def _take_earliest(self, sizes: Buffer | None, least: np.ndarray, among: np.ndarray) -> tuple[Buffer, Buffer]:
        """Borůvka's rounds, until none takes a join. Gives the components, and a flag for each join taken."""
        runtime, leaves = self.runtime, self.leaves.total
        limits = runtime.upload("int", among), runtime.upload("int", least)
        parent, taken = runtime.indices(leaves), runtime.filled("int", self.total + 1)
        picks = runtime.filled("int", leaves, INT_LIMIT)
        while True:
            progress = runtime.filled("int", 1)
            self.on_teams("pick_joins", among.max(), *limits, parent, sizes, picks)
            runtime.launch_over("take_picks", leaves, self.struct, leaves, picks, parent, taken, progress)
            if not runtime.download(progress)[0]:
                return parent, taken
            runtime.launch_over("settle_picks", leaves, leaves, parent, sizes)

    def _contract(self, table: Buffer, taken: Buffer) -> "Forest":
        """The forest whose leaves are the components that the `taken` joins have made in `table`."""
        runtime, batch = self.runtime, self.leaves.batch
        labels, starts = batch.planes("int"), number_components(runtime, table, self.leaves.device_starts)
        runtime.launch_over("relabel", batch.pixels, self.leaves.labels, batch.pixels, table, labels)
        leaves = Partition(batch, labels, starts)
        join_starts = self.starts - (self.leaves.starts - leaves.starts)
        joins = runtime.empty("Join", join_starts[-1])
        runtime.prefix_sum(taken)
        self.on_joins("filter_joins", taken, table, joins)
        return Forest(leaves, joins, join_starts, self.by_stage)


def forest_of(leaves: Partition, joins: Sequence[np.ndarray] | None = None) -> Forest:
    if not joins:
        return Forest(leaves, leaves.batch.runtime.empty("Join", 0), np.zeros(leaves.batch.count + 1, np.int64))
    pairs = np.concatenate([pairs + start for pairs, start in zip(joins, leaves.starts, strict=False)])
    table = np.zeros(len(pairs), dtype_of("Join"))
    table["a"], table["b"] = pairs.T
    return Forest(leaves, leaves.batch.runtime.upload("Join", table), starts_of([len(pairs) for pairs in joins]))
