"""The default method's rounds on a part of an image."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from gpuseg.backends.compiled.basins import downhill_choices
from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.cues import Cues
from gpuseg.backends.compiled.graph import EdgeLists
from gpuseg.backends.compiled.partition import Partition, link_pixels
from gpuseg.backends.compiled.rounds import FEWEST_ROUNDS, graph_of_leaves, new_regions, take_steps
from gpuseg.backends.constants.pixels import CENTRE
from gpuseg.backends.constants.regions import CostWeights, sums_per_region
from gpuseg.backends.constants.rounds import RoundStep as Step
from gpuseg.backends.constants.seams import NEVER, SPLIT, SeamStep
from gpuseg.backends.runtime.launcher import Buffer, Runtime, dtype_of, struct
from gpuseg.backends.seams import Advance, Core, Pieces, Stopped


def begin_rounds(cues: Cues, core: Core, weights: CostWeights) -> tuple[Pieces, Advance]:
    leaves, linked = _basins_within(cues, core)
    strength = cues.batch.runtime.download(cues.strength)
    pieces = Pieces(leaves.paint()[0], linked, np.maximum(strength[core.inner], strength[core.outer]))
    wakes, cost = np.zeros(leaves.total, np.int32), struct("CostWeights", **vars(weights))
    wakes[pieces.labels.ravel()[core.inner] - 1] = SPLIT
    graph, regions = graph_of_leaves(cues, leaves, cost, core.origin)
    return pieces, _advance(graph, regions, _new_seams(graph, wakes), cost)


def _basins_within(cues: Cues, core: Core) -> tuple[Partition, np.ndarray]:
    runtime = cues.batch.runtime
    choices, outwards = runtime.download(downhill_choices(cues)), (1 << core.directions).astype(np.uint32)
    linked = (choices[core.inner] & outwards | choices[core.outer] & 1 << 2 * CENTRE - core.directions) != 0
    choices *= core.inside.ravel()
    np.bitwise_and.at(choices, core.inner, ~outwards)
    batch = Batch(runtime, [dataclasses.replace(cues.batch.rasters[0], mask=core.inside)])
    return link_pixels(batch, runtime.upload("u32", choices)), linked


def resume_rounds(batch: Batch, stopped: Stopped, weights: CostWeights) -> Advance:
    runtime, cost = batch.runtime, struct("CostWeights", **vars(weights))
    graph = EdgeLists(runtime, np.array([0, len(stopped.rounds)]), np.array([len(stopped.edges)]))
    regions = new_regions(batch, runtime.upload("int", stopped.altitudes.view(np.int32)), None)
    recalled, sums = runtime.upload("u64", stopped.choices), runtime.upload("i64", stopped.sums)
    seams = _new_seams(graph, stopped.rounds, recalled, sums)
    graph.on_teams("load_stopped", regions, seams, cost, runtime.upload("i64", stopped.edges), len(stopped.edges))
    return _advance(graph, regions, seams, cost, int(stopped.rounds.max(initial=-1)))


def region_sums(cues: Cues, labels: np.ndarray, origin: int) -> tuple[np.ndarray, np.ndarray]:
    batch, runtime, count = cues.batch, cues.batch.runtime, int(labels.max())
    sums = runtime.filled("int", count * sums_per_region(batch.bands))
    regions = new_regions(batch, runtime.empty("int", count), sums, origin)
    batch.on_tiles("sum_leaves", runtime.upload("int", labels - 1), cues.energies, cues.places, regions)
    return _wide_sums(runtime, regions, None, np.arange(count)), runtime.download(cues.strength).reshape(labels.shape)


def _wide_sums(runtime: Runtime, regions: Any, if_wide: Buffer | None, chosen: np.ndarray) -> np.ndarray:
    width = sums_per_region(regions.bands)
    sums = runtime.empty("i64", len(chosen) * width)
    runtime.launch_over("export_sums", len(chosen), regions, if_wide, runtime.upload("int", chosen), len(chosen), sums)
    return runtime.download(sums).reshape(-1, width)


def _new_seams(graph: EdgeLists, wakes: np.ndarray, recalled: Buffer | None = None, sums: Buffer | None = None) -> Any:
    runtime, clocks = graph.runtime, np.empty(len(wakes), dtype_of("Clock"))
    clocks["wakes"], clocks["stops"] = wakes, np.where(wakes == SPLIT, SPLIT, NEVER)
    return struct(
        "Seams",
        clocks=runtime.upload("Clock", clocks),
        recalled=recalled,
        wide_sums=sums,
        retired=runtime.empty("Edge", graph.capacity),
        retired_count=runtime.filled("int", 1),
        inverse_areas=runtime.empty("float", len(wakes)),
    )


def _advance(graph: EdgeLists, regions: Any, seams: Any, weights: Any, last_to_wake: int = -1) -> Advance:
    def take(*steps: SeamStep) -> None:
        for step in steps:
            graph.on_teams("seam_step", regions, seams, weights, step)

    for now in itertools.count():
        if now % FEWEST_ROUNDS == 0 and not graph.states()["edges"][0]:
            break
        take_steps(graph, regions, weights, Step.PRICE)
        take(SeamStep.WATCH, *[SeamStep.RECALL] * (now <= last_to_wake))
        take_steps(graph, regions, weights, Step.CHOOSE)
        take(SeamStep.DOUBT, SeamStep.SETTLE, SeamStep.SIFT_KNOWN, SeamStep.RECORD)
        take_steps(graph, regions, weights, Step.FUSE, Step.CLOSE)
    return _outcome(graph, regions, seams)


def _outcome(graph: EdgeLists, regions: Any, seams: Any) -> Advance:
    runtime, download = graph.runtime, graph.runtime.download
    stops = download(seams.values["clocks"])["stops"]
    left = np.flatnonzero((stops != NEVER) | (download(graph.struct.values["successor"]) >= 0))
    sums = _wide_sums(runtime, regions, seams.values["wide_sums"], left)
    edges = runtime.empty("i64", 5 * int(download(seams.values["retired_count"])[0]))
    runtime.launch_over("export_retired", edges.size // 5, graph.struct, seams, edges)
    altitudes, choices = (download(regions.values[name])[left] for name in ("altitudes", "cheapest"))
    stopped = Stopped(stops[left], sums, altitudes.view(np.float32), choices, download(edges).reshape(-1, 5))
    count = int(graph.states()["joins"][0])
    joins = download(graph.struct.values["joins"].view(0, count))
    inverse_areas = download(seams.values["inverse_areas"].view(0, count))[is_made := joins["stage"] > 0]
    a, b, stages, heights = (joins[name][is_made] for name in ("a", "b", "stage", "height"))
    return Advance(left, stopped, a.astype(np.int64) << 32 | b, stages, heights, inverse_areas)
