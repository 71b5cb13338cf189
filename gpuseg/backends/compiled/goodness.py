"""Si and Se along whole hierarchies."""

from typing import Any

import numpy as np

from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import Graph
from gpuseg.backends.compiled.layout import largest
from gpuseg.backends.compiled.partition import Partition
from gpuseg.backends.constants.goodness import similarity_rate
from gpuseg.backends.curves import curve_of
from gpuseg.backends.runtime.launcher import Buffer, struct


def upload_rates(batch: Batch, sigma: float) -> Buffer:
    return batch.runtime.upload("float", [similarity_rate(sigma, unit) for unit in batch.units])


def sum_levels(regions: Partition) -> Buffer:
    sums = regions.batch.runtime.filled("i64", regions.total * regions.batch.bands)
    regions.on_pieces("sum_levels", regions.grouped_levels, sums)
    return sums


def trace_goodness(forest: Forest, sigma: float) -> list[np.ndarray]:
    leaves, runtime, batch = forest.leaves, forest.runtime, forest.leaves.batch
    nodes = _describe_nodes(forest)
    contacts = _find_contacts(forest, nodes)
    distinct, repeats = batch.planes("u16", batch.bands), batch.planes("u16")
    leaves.on_pieces("drop_repeats", leaves.grouped_levels, distinct, repeats)
    changes, rates = runtime.filled("GoodnessChange", forest.total + batch.count), upload_rates(batch, sigma)
    leaves.on_pieces("trace_goodness", distinct, repeats, forest.struct, nodes, contacts, rates, changes)

    pixels = np.diff(runtime.download(runtime.take(leaves.groups.values["starts"], leaves.device_starts)))
    rows = runtime.download(changes).view(np.int64).reshape(-1, 4)
    per_image = np.split(rows, (forest.starts + np.arange(batch.count + 1))[1:-1])
    return list(map(curve_of, per_image, pixels.tolist()))


def _describe_nodes(forest: Forest) -> Any:
    leaves, runtime = forest.leaves, forest.runtime
    count, bands = leaves.total + forest.total, leaves.batch.bands
    nodes = struct(
        "Nodes",
        merges=forest.numbered_merges(),
        parents=runtime.empty("int", count),
        areas=runtime.empty("int", count),
        sums=runtime.empty("i64", count * bands),
        means=runtime.empty("float", count * bands),
        bands=bands,
    )
    most_joins = largest(forest.merge_counts)
    forest.on_teams("start_nodes", largest(leaves.counts) + most_joins, leaves.groups, sum_levels(leaves), nodes)
    # While it waits for one join's sums, a block could look at about a thousand items. Its 64 threads share the bands.
    joins = runtime.launching.steps_in_a_launch(forest.images, 1000 * (1 + bands // 64))
    for first in range(0, most_joins, joins):
        runtime.launch("add_up_nodes", forest.images, forest.struct, nodes, first, first + joins)
    runtime.launch_over("average_nodes", count, nodes, count)
    return nodes


def _find_contacts(forest: Forest, nodes: Any) -> Any:
    runtime, graph = forest.runtime, forest.leaf_graph or Graph(forest.leaves)
    # Threads in flight may each add one more after the table is half full, and there are fewer than edges.
    size = 3 * graph.capacity + 48 * forest.total
    while True:
        if size >= 2**31 - 2**24:  # a grid's stride must not overflow an int
            raise MemoryError("the hierarchy has too many pairs of neighbours for its whole curve; pass max_regions")
        found = runtime.filled("int", 1)
        table = struct(
            "ContactTable", keys=runtime.filled("u64", size), sides=runtime.filled("int", size), count=found, size=size
        )
        graph.on_teams("find_contacts", forest.struct, nodes, table)
        if (count := int(runtime.download(found)[0])) <= size // 2:
            break
        size *= 4
    keys, starts = runtime.empty("u64", 2 * count), runtime.empty("int", forest.leaves.total + forest.total + 1)
    runtime.launch_over("list_contacts", size, table, keys, runtime.filled("int", 1))
    runtime.sort(keys)
    runtime.launch_over("index_contacts", starts.size, keys, keys.size, starts.size - 1, starts)
    return struct("Contacts", keys=keys, starts=starts)
