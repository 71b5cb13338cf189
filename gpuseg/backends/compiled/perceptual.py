"""The default method's operations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.backends import constants
from gpuseg.backends.compiled.batch import Batch, colours, direction_set
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import LARGER_CUES, Graph
from gpuseg.backends.compiled.partition import Partition, link_pixels
from gpuseg.backends.runtime import Buffer, dtype_of, struct

BAND_BINS, BINS = 24, 16  # as in kernels/regions.cu
PRICE, OFFER_PRICED, CHOOSE, ABSORB, SIFT, SIGN, OFFER_KEPT, FUSE, CLOSE = range(9)  # as in kernels/perceptual.cu
ROUNDS_PER_LOOK = 4  # rounds between asking the device how much is left


@dataclass
class Cues:
    batch: Batch
    gradient: Buffer
    strength: Buffer
    energies: Buffer
    places: Buffer


def _across_slices(batch: Batch, planes: Buffer, blur: tuple[float, int], with_slopes: bool) -> tuple[Any, ...]:
    """What a blur within the slices starts from: the planes, their slopes across the slices, and the taps."""
    taps = constants.gaussian_taps(blur, batch.sharpness)
    device_taps = batch.runtime.upload("Taps", taps.ravel().view(dtype_of("Taps")))
    if not batch.is_volume:
        return planes, None, device_taps
    count = planes.size // batch.pixels
    blurred, slopes = batch.planes("float", count), batch.planes("float", count) if with_slopes else None
    batch.on_tiles("blur_across_slices", planes, count, device_taps, blur[1], blurred, slopes)
    return blurred, slopes, device_taps


def _gradients(batch: Batch, planes: Buffer) -> Any:
    chroma = planes.view(batch.pixels, batch.pixels) if batch.is_colour else None
    return struct("Gradients", lightness=planes, chroma=chroma)


def pixel_cues(batch: Batch, weights: dict[str, float]) -> Cues:
    planes, sharpness = colours(batch), batch.sharpness_struct
    fine_planes = batch.planes("float", 1 + batch.is_colour)
    fine, coarse = _gradients(batch, fine_planes), _gradients(batch, batch.planes("float", 1 + batch.is_colour))
    energies, places = batch.planes("u32"), batch.planes("u8", 2 + batch.bands)
    batch.on_tiles("fine_gradients", *_across_slices(batch, planes, constants.FINE, True), sharpness, fine)
    batch.on_tiles(
        "coarse_gradients", *_across_slices(batch, planes, constants.COARSE, True), sharpness, coarse, energies
    )
    batch.on_pixels("histogram_places", planes, fine, places)
    del planes

    gradient, strength = batch.planes("float"), batch.planes("int")
    surround, _, taps = _across_slices(batch, fine_planes, constants.SURROUND, False)
    measured = fine, coarse, _gradients(batch, surround)
    batch.on_tiles("boundary_strength", *measured, taps, struct("CueWeights", **weights), gradient, strength)
    return Cues(batch, gradient, strength, energies, places)


def basins(cues: Cues) -> Partition:
    batch, choices = cues.batch, cues.batch.planes("u32")
    batch.on_tiles("choose_downhill", cues.gradient, batch.crisp, batch.faces, choices)
    return link_pixels(batch, choices)


def count_crisp(batch: Batch) -> np.ndarray:
    return batch.crisp_counts


def _flag_solid(leaves: Partition, flags: Buffer) -> Buffer:
    leaves.batch.on_pixels("flag_solid", leaves.labels, leaves.batch.crisp, leaves.batch.faces.bit_count(), flags)
    return flags


def count_solid(leaves: Partition) -> np.ndarray:
    runtime = leaves.batch.runtime
    solid = _flag_solid(leaves, runtime.filled("int", leaves.total + 1))
    runtime.prefix_sum(solid)
    return np.diff(runtime.download(runtime.take(solid, leaves.device_starts)))


def without_shreds(forest: Forest, images: np.ndarray) -> Forest:
    leaves, batch = forest.leaves, forest.leaves.batch
    kept, corners = batch.runtime.filled("int", leaves.total, 1), direction_set(batch.earlier(True)) & ~batch.faces
    batch.on_tiles("clear_slanted", leaves.labels, batch.levels, corners, batch.runtime.upload("int", images), kept)
    return forest.without_light(_flag_solid(leaves, kept), 1)


class PerceptualGraph:
    def __init__(self, cues: Cues, leaves: Partition, weights: dict[str, float]) -> None:
        batch, runtime = cues.batch, cues.batch.runtime
        self._leaves, self._batch, self._rounds = leaves, batch, 0
        self._weights = struct("CostWeights", **weights)
        self._regions = struct(
            "Regions",
            sums=runtime.filled("int", leaves.total * (BAND_BINS + BINS * batch.bands)),
            signatures=runtime.empty("u16", leaves.total * (8 + BAND_BINS + BINS * batch.bands)),
            altitudes=runtime.filled("int", leaves.total),
            cheapest=runtime.filled("u64", leaves.total, -1),
            absorbed=runtime.empty("int", leaves.total),
            bands=batch.bands,
            is_colour=batch.is_colour,
        )
        described = leaves.labels, cues.energies, cues.places, self._regions
        with runtime.beside(lambda: batch.on_tiles("describe_leaves", *described)):
            self._graph = Graph(leaves, LARGER_CUES, cues.strength)
        self._graph.on_teams("sign_leaves", batch.struct, self._regions, self._weights)

    def is_large(self) -> bool:
        graph = self._graph
        if self._rounds % ROUNDS_PER_LOOK == 0 and graph.most_edges > graph.runtime.edges_for_one_block:
            graph.states()
        return graph.most_edges > graph.runtime.edges_for_one_block

    def _take(self, *steps: int) -> None:
        for step in steps:
            if step in (PRICE, CHOOSE, SIFT, SIGN):
                self._graph.on_teams("plain_step", self._batch.struct, self._regions, self._weights, step)
            else:
                self._graph.on_teams("atomic_step", self._regions, step)

    def merge_round(self) -> None:
        self._take(PRICE, OFFER_PRICED, CHOOSE, ABSORB, SIFT)
        with self._batch.runtime.beside(lambda: self._take(SIGN, OFFER_KEPT)):
            self._take(FUSE)
        self._take(CLOSE)
        self._rounds += 1

    def finish(self) -> Forest:
        batch, graph = self._batch, self._graph
        batch.runtime.launch("finish_merging", batch.count, batch.struct, graph.struct, self._regions, self._weights)
        return Forest.from_graph(graph, self._leaves, order=("b", "a", "stage", "height"))
