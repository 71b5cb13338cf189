"""A second pass of the default method's rounds, from a cut of the first pass's forest."""

import numpy as np

from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import EdgeLists
from gpuseg.backends.compiled.layout import starts_of
from gpuseg.backends.compiled.partition import number_components
from gpuseg.backends.compiled.rounds import PerceptualGraph, new_regions, take_steps
from gpuseg.backends.constants.regions import sums_per_region
from gpuseg.backends.constants.rounds import RoundStep as Step


class FirstPass:
    """A graph, and what its rounds are about to overwrite."""

    def __init__(self, rounds: PerceptualGraph) -> None:
        self.rounds, graph = rounds, rounds.graph
        self.most_edges, self.boundaries = graph.most_edges, graph.runtime.empty("Boundary", graph.capacity)
        self.edge_counts = graph.runtime.empty("int", graph.images)
        graph.on_teams("copy_boundaries", self.boundaries, self.edge_counts)


class SecondPass(PerceptualGraph):
    """The graph of the regions that the first `applied` merges make. Its subclasses change the costs."""

    def __init__(self, first: FirstPass, forest: Forest, applied: np.ndarray) -> None:
        leaves, runtime, earlier = forest.leaves, forest.runtime, first.rounds.graph
        self.leaves, self.weights, self._batch = leaves, first.rounds.weights, leaves.batch
        self._lower, self._applied = forest, runtime.upload("int", applied)
        self._merges_to_make = forest.merge_counts - applied
        #: Each leaf's region.
        self._owners = owners = forest.linked(applied)
        number_components(runtime, owners, leaves.device_starts)
        starts = leaves.starts - starts_of(applied)
        self._count = int(starts[-1])

        counts, earlier.most_edges = runtime.filled("int", forest.images), first.most_edges
        earlier.on_teams("list_open_boundaries", first.boundaries, first.edge_counts, owners, counts)
        self.graph = EdgeLists(runtime, starts, runtime.download(counts).astype(np.int64))
        self.graph.on_teams("gather_open_boundaries", earlier.struct, first.boundaries, owners, counts)

        sums = runtime.filled("int", self._count * sums_per_region(leaves.batch.bands))
        self.regions = new_regions(leaves.batch, runtime.filled("int", self._count), sums)
        of_leaves = earlier.struct, first.rounds.regions, leaves.total
        runtime.launch_over("recover_sums", leaves.total, *of_leaves, owners, self.regions)
        self.graph.on_teams("describe_leaves", self.regions, self.weights)
        take_steps(self.graph, self.regions, self.weights, Step.FUSE, Step.CLOSE)

    def _spliced(self) -> Forest:
        """The cut's merges, and then this pass's."""
        lower, order = self._lower, ("b", "a", "stage", "height")
        upper = Forest.from_graph(self.graph, self.leaves, order, join_counts=self._merges_to_make)
        joins = lower.runtime.empty("Join", lower.total)
        lower.on_joins("splice_joins", upper.struct, self._applied, joins)
        return Forest(self.leaves, joins, lower.starts)
