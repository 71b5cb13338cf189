"""The default method's rounds of merging."""

from typing import Any

from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.cues import Cues
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import EdgeLists, Graph
from gpuseg.backends.compiled.partition import Partition
from gpuseg.backends.constants.graph import EdgeMeasure
from gpuseg.backends.constants.regions import CostWeights, sums_per_region
from gpuseg.backends.constants.rounds import NEEDS_NO_BARRIER
from gpuseg.backends.constants.rounds import RoundStep as Step
from gpuseg.backends.runtime.launcher import Buffer, struct, struct_of_floats

EDGES_KEPT = 0.8  # about the share of a graph's edges that outlast a round
FEWEST_ROUNDS = 4  # between two waits for the device's count of the edges
LEAF_BYTES = 36  # beside its counts


def new_regions(batch: Batch, altitudes: Buffer, sums: Buffer | None, origin: int = 0) -> Any:
    runtime, count = batch.runtime, altitudes.size
    return struct(
        "Regions",
        sums=sums,
        descriptors=runtime.empty("u16", count * (8 + sums_per_region(batch.bands))),
        inverse_areas=runtime.empty("float", count),
        altitudes=altitudes,
        cheapest=runtime.filled("u64", count, -1),
        absorbed=runtime.empty("int", count),
        bands=batch.bands,
        is_colour=batch.is_colour,
        origin=origin,
    )


def graph_of_leaves(cues: Cues, leaves: Partition, weights: Any, origin: int = 0) -> tuple[Graph, Any]:
    """The leaves' edges, and their `Regions`."""
    batch, runtime = cues.batch, cues.batch.runtime
    counts = leaves.total * sums_per_region(batch.bands)
    runtime.reserve(6 * counts + LEAF_BYTES * leaves.total)  # a count takes 4 bytes as a sum, and 2 in the descriptor
    sums = runtime.filled("int", counts)
    regions = new_regions(batch, runtime.filled("int", leaves.total), sums, origin)
    batch.on_tiles("sum_leaves", leaves.labels, cues.energies, cues.places, regions)
    graph = Graph(leaves, EdgeMeasure.LARGER_CUES, cues.strength)
    graph.on_teams("describe_leaves", regions, weights)
    return graph, regions


def take_steps(graph: EdgeLists, regions: Any, weights: Any, *steps: Step, parts: int | None = None) -> None:
    """Steps that need no barrier between them share a launch."""
    first = steps[0]
    for step, following in zip(steps, [*steps[1:], 0], strict=True):
        if following != step + 1 or not NEEDS_NO_BARRIER >> following & 1:
            graph.on_teams("take_steps", regions, weights, first, step, parts=1 if step == Step.CLOSE else parts)
            first = Step(following)


class PerceptualGraph:
    graph: EdgeLists
    #: The edges that the largest image is expected to have now. None before the first round.
    _expected_edges: float | None = None
    _rounds_since_look = 0

    def __init__(self, cues: Cues, leaves: Partition, weights: CostWeights) -> None:
        self.leaves, self._batch = leaves, cues.batch
        self.weights = struct_of_floats(weights)
        self.graph, self.regions = graph_of_leaves(cues, leaves, self.weights)

    def is_large(self) -> bool:
        """Each look at the counts is a wait, so it looks only when it expects the edges to be within the limit."""
        graph, limit = self.graph, self.graph.runtime.edges_for_one_block
        if self._expected_edges is None:
            self._expected_edges = graph.most_edges / 2  # the lists start with about twice the room that they need
            return self._expected_edges > limit
        if self._expected_edges > limit or self._rounds_since_look < FEWEST_ROUNDS:
            return True
        graph.states()
        self._expected_edges, self._rounds_since_look = graph.most_edges, 0
        return graph.most_edges > limit

    def merge_round(self) -> None:
        graph, edges = self.graph, self._expected_edges or self.graph.most_edges
        self._take_round(graph.runtime.parts(graph.images, int(edges)))
        self._expected_edges, self._rounds_since_look = edges * EDGES_KEPT, self._rounds_since_look + 1

    def _take_round(self, parts: int) -> None:
        take_steps(self.graph, self.regions, self.weights, *Step, parts=parts)

    def finish(self) -> Forest:
        batch, graph = self._batch, self.graph
        batch.runtime.launch("finish_merging", batch.count, graph.struct, self.regions, self.weights)
        return Forest.from_graph(graph, self.leaves, order=("b", "a", "stage", "height"))
