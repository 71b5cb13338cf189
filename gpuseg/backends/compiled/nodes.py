"""Measuring the nodes of hierarchies, and choosing objects among them. kernels/objects/ explains the steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.layout import direction_set, largest, starts_of
from gpuseg.backends.compiled.partition import Partition
from gpuseg.backends.constants.objects import SCORE_UNITS, SECOND_INPUTS
from gpuseg.backends.objects import OBJECT
from gpuseg.backends.runtime.launcher import Buffer, dtype_of, struct

NODE_BYTES = 600


class Nodes:
    def __init__(self, shades: Buffer, forest: Forest, in_walls: bool) -> None:
        self.forest, self._runtime, self._count = forest, forest.runtime, forest.leaves.total + forest.total
        runtime, batch, count = self._runtime, forest.leaves.batch, self._count
        runtime.reserve(NODE_BYTES * count)
        self._tree = tree = struct(
            "Tree",
            nodes=runtime.filled("Node", count, -1),
            insides=runtime.filled("Inside", count),
            count=count,
            is_volume=batch.is_volume,
        )
        stems, stem_of, borders = (
            runtime.empty("Stem", count),
            runtime.empty("int", count),
            runtime.filled("Border", count),
        )
        forest.on_teams("link_nodes", 2 * largest(forest.leaves.counts), forest.numbered_merges(), tree, stems, stem_of)
        planes = forest.struct, forest.leaves.labels, shades
        batch.on_tiles("sum_insides", *planes, batch.is_masked, tree)
        self._climb("sum_up_insides", stems, stem_of)
        batch.on_tiles(
            "sum_borders", *planes, direction_set(batch.earlier()), batch.inverse_spacing_struct, stems, tree, borders
        )
        self._climb("sum_up_borders", borders)

        before = runtime.empty("int", count + 1)
        self._on_nodes("flag_candidates", borders, before)
        runtime.prefix_sum(before)
        rows = int(runtime.download(before.view(count, 1))[0])
        self._candidates = struct(
            "Candidates",
            before=before,
            nodes=runtime.empty("int", rows),
            relatives=runtime.empty("int", 2 * rows),
            inputs=runtime.filled("float", rows * SECOND_INPUTS),
            count=rows,
        )
        self._on_nodes("describe_nodes", borders, batch.inverse_spacing_struct, in_walls, self._candidates)

    def _on_nodes(self, kernel: str, *arguments: Any) -> None:
        self._runtime.launch_over(kernel, self._count, self._tree, *arguments)

    def _on_candidates(self, kernel: str, *arguments: Any) -> None:
        self._runtime.launch_over(kernel, self._candidates.count, self._tree, self._candidates, *arguments)

    def _climb(self, kernel: str, *arguments: Any) -> None:
        self._on_nodes(kernel, self._runtime.filled("int", self._count), *arguments)

    def choose(self, network: np.ndarray, hints: np.ndarray, threshold: float) -> list[np.ndarray]:
        runtime, count, leaves = self._runtime, self._count, self.forest.leaves
        self._verdicts = verdicts = struct(
            "Verdicts",
            scores=runtime.filled("float", count),
            worths=runtime.empty("float", count),
            above=runtime.empty("int", count),
            holders=runtime.empty("int", count),
        )
        weights, inputs = runtime.upload("float", network), network.size // SCORE_UNITS - 2
        self._on_candidates(
            "score_nodes", weights, inputs, runtime.upload("Hints", hints.view(dtype_of("Hints"))), verdicts
        )
        self._on_nodes("weigh_alone", threshold, verdicts)
        self._climb("weigh_against_parts", verdicts)
        self._before = before = runtime.filled("int", leaves.total + 1)
        self._on_nodes("find_holders", threshold, verdicts, before)
        runtime.prefix_sum(before)
        starts = runtime.download(runtime.take(before, leaves.device_starts))
        self.counts, objects = np.diff(starts), runtime.empty("Object", starts[-1])
        listed = self.forest.struct, self._tree, self._candidates, verdicts, before, objects
        runtime.launch_over("list_objects", self._candidates.count, *listed)
        return np.split(runtime.download(objects).view(OBJECT), starts[1:-1])

    def relate(self, crowds: np.ndarray) -> None:
        self._on_candidates(
            "relate_nodes", self._verdicts, self._runtime.upload("Crowd", crowds.view(dtype_of("Crowd")))
        )

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        nodes, inputs = (self._runtime.download(self._candidates.values[name]) for name in ("nodes", "inputs"))
        return nodes, inputs.reshape(-1, SECOND_INPUTS)

    def paint(self, starts: np.ndarray, painted: Buffer) -> None:
        leaves, holders = self.forest.leaves, self._verdicts.values["holders"]
        chosen = self._tree, holders, self._before, self._runtime.upload("int", starts)
        leaves.batch.on_tiles("paint_objects", self.forest.struct, leaves.labels, *chosen, painted)


def chosen_objects(of_images: Sequence[Nodes]) -> Partition:
    batch = of_images[0].forest.leaves.batch
    starts, painted = starts_of([nodes.counts[index] for index, nodes in enumerate(of_images)]), batch.planes("int")
    for nodes in dict.fromkeys(of_images):
        nodes.paint(np.where([each is nodes for each in of_images], starts[:-1], -1), painted)
    return Partition(batch, painted, batch.runtime.upload("int", starts), starts)
