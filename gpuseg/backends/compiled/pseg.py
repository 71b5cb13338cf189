"""PSEG's merging."""

from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import Graph
from gpuseg.backends.compiled.layout import largest
from gpuseg.backends.compiled.partition import Partition
from gpuseg.backends.constants.goodness import band_groups
from gpuseg.backends.constants.graph import EdgeMeasure
from gpuseg.backends.runtime.launcher import struct
from gpuseg.image import limits


def merge_cheapest(leaves: Partition) -> Forest:
    batch, runtime = leaves.batch, leaves.batch.runtime
    units, gradients = runtime.upload("double", batch.units), batch.planes("int")
    batch.on_tiles("largest_gradients", batch.grey_levels, units, batch.inverse_spacing_struct, gradients)
    graph = Graph(leaves, EdgeMeasure.BOTH_CUES, gradients)
    graph.states()
    limits.check_pseg_edges(graph.most_edges)

    groups, width = band_groups(batch.bands)
    values = leaves.total * groups * width
    model = struct(
        "Gaussians",
        areas=leaves.areas(),
        sums=runtime.filled("i64", values),
        products=runtime.filled("i64", values * width),
        means=runtime.empty("double", values),
        inverses=runtime.empty("double", values * width),
        units=units,
        groups=groups,
        width=width,
    )
    leaves.on_pieces("sum_moments", leaves.grouped_levels, model)
    runtime.launch("fit_gaussians", leaves.total, model, leaves.device_starts, batch.count)
    pairs, costs = runtime.empty("u64", graph.capacity), runtime.empty("i64", graph.capacity)
    edge_to = runtime.filled("int", leaves.total, -1)
    # A merge looks at every edge of its image, and inverts one matrix for each group of bands.
    steps = runtime.launching.steps_in_a_launch(batch.count, graph.most_edges + groups * width**3)
    for first in range(0, largest(leaves.counts), steps):
        runtime.launch("merge_cheapest", batch.count, graph.struct, model, pairs, costs, edge_to, first, first + steps)
    forest = Forest.from_graph(graph, leaves, order=())
    forest.leaf_graph = graph
    return forest
