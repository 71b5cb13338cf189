"""hmnn's operations."""

from typing import Any

from gpuseg.backends import constants
from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import Graph
from gpuseg.backends.compiled.partition import Partition, link_pixels, number_components
from gpuseg.backends.runtime import Buffer, struct

SMALL = 32  # as in kernels/segments.cu
HUGE = 2**18  # segments of more pixels get the largest blocks


def natural_segments(batch: Batch, colours: Buffer, k: int) -> Partition:
    earlier = batch.earlier(diagonals=True)
    distances, choices = batch.planes("float", len(earlier)), batch.planes("u32")
    for index, direction in enumerate(earlier):
        scale = constants.step_scale(direction, batch.sharpness)
        plane = distances.view(index * batch.pixels, batch.pixels)
        batch.on_tiles("neighbour_distances", colours, direction, scale, plane)
    batch.on_tiles("choose_nearest", distances, earlier[0], k, choices)
    return link_pixels(batch, choices, diagonals=True, mutual=True)


class SegmentGraph:
    def __init__(self, colours: Buffer, leaves: Partition) -> None:
        self._leaves, self._batch, self._runtime = leaves, leaves.batch, leaves.batch.runtime
        self._graph = Graph(leaves, diagonals=True)
        self._count, self._starts = leaves.total, leaves.device_starts
        self._changed: Buffer | None = None
        self._capacity, self._used = 3 * self._batch.pixels, self._batch.pixels  # of each plane of keys
        areas = leaves.areas()
        self._segments = self._new_segments(self._new_keys(), leaves.groups.values["starts"], areas, areas)
        self._batch.on_pixels("group_colours", leaves.groups, colours, self._segments)
        del leaves.groups  # the keys now hold all that is needed of it

    def _new_keys(self) -> Buffer:
        return self._runtime.empty("int", self._batch.bands * self._capacity + SMALL)

    def _new_segments(self, keys: Buffer, starts: Buffer, sizes: Buffer, rooms: Buffer) -> Any:
        medians = self._runtime.empty("float", self._count * self._batch.bands)
        return struct(
            "Segments", keys=keys, starts=starts, sizes=sizes, rooms=rooms, medians=medians, capacity=self._capacity
        )

    def _large_list(self) -> tuple[Buffer, int]:
        """An empty list for the segments that blocks take, and enough blocks for it."""
        most = min(self._count, self._batch.pixels // SMALL)
        large = self._runtime.empty("int", most + 1)
        self._runtime.launch("fill_words", 1, large, 1, 0)
        return large, most * self._batch.bands

    def _on_large(self, step: str, blocks: int, *arguments: Any) -> None:
        self._runtime.launch(f"large_{step}", blocks, *arguments, HUGE)
        if max(self._batch.sizes) > HUGE:
            self._runtime.launch(f"huge_{step}", min(blocks, 1024), *arguments, HUGE)

    def has_edges(self) -> bool:
        states = self._graph.states()
        self._count = int(states["regions"].sum())
        return self._graph.most_edges > 0

    def measure_distances(self) -> None:
        runtime, batch, (large, blocks) = self._runtime, self._batch.struct, self._large_list()
        runtime.launch_over("small_medians", self._count, batch, self._segments, self._count, self._changed, large)
        self._on_large("medians", blocks, batch, self._segments, large)
        self._graph.on_teams("measure_edges", batch, self._segments.values["medians"])

    def kth_nearest(self, k: int, ignoring: Buffer | None = None) -> Buffer | None:
        limits = None
        for _ in range(k):
            previous, limits = limits, self._runtime.filled("u64", self._count, -1)
            self._graph.on_teams("next_nearest", previous, ignoring, limits)
        return limits

    def merge_partners(self, accepts: Buffer, reaches: Buffer) -> None:
        runtime, graph = self._runtime, self._graph
        nearest, merged = runtime.filled("u64", self._count, -1), runtime.indices(self._count)
        graph.on_teams("find_partners", accepts, reaches, nearest)
        graph.on_teams("link_partners", nearest, merged)
        self._starts = number_components(runtime, merged, self._starts)
        self._regroup(merged)
        runtime.launch_over("renumber_level", graph.images, graph.struct, self._starts)
        graph.on_teams("sift_level")
        graph.on_teams("fuse_level")
        runtime.launch_over("close_level", graph.images, graph.struct)

    def _regroup(self, merged: Buffer) -> None:
        """Brings the parts of each new segment together."""
        runtime, batch, count = self._runtime, self._batch.struct, self._count
        starts, rooms, places, hosts, self._changed = (runtime.empty("int", count + 1) for _ in range(5))
        new = self._new_segments(self._segments.values["keys"], starts, runtime.filled("int", count), rooms)
        move = struct(
            "Regrouping",
            old=self._segments,
            next=new,
            merged=merged,
            places=places,
            hosts=hosts,
            changed=self._changed,
            count=count,
        )
        runtime.launch_over("reserve_places", count, batch, move)
        runtime.launch_over("find_hosts", count, batch, move, self._graph.struct.values["successor"])

        def claim_rooms(for_all: bool) -> int:
            runtime.launch_over("claim_rooms", count, move, for_all)
            runtime.prefix_sum(starts)
            return int(runtime.download(starts.view(count, 1))[0])

        if self._used + (claimed := claim_rooms(False)) > self._capacity:  # start afresh, without the gaps
            self._used, claimed = 0, claim_rooms(True)
            new = struct("Segments", **new.values | {"keys": self._new_keys()})
            move = struct("Regrouping", **move.values | {"next": new})
        runtime.launch_over("settle_starts", count, move, self._used)
        large, blocks = self._large_list()
        runtime.launch_over("move_small", count, batch, move, large)
        self._on_large("move", blocks, batch, move, large)
        self._segments, self._used = new, self._used + claimed

    def finish(self) -> Forest:
        links = Forest.from_graph(self._graph, self._leaves, order=("b", "a", "height", "stage"), by_stage=True)
        return links.without_cycles()
