"""The default method's operations."""

from dataclasses import dataclass
from typing import Any

from gpuseg.backends import constants
from gpuseg.backends.compiled.batch import Batch, colours, direction_set
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.graph import LARGER_CUES, Graph
from gpuseg.backends.compiled.partition import Partition, link_pixels
from gpuseg.backends.runtime import Buffer, dtype_of, struct

TEXTURES, BINS = 8, 16
MERGE_STEPS = 6  # of `merge_step`
ROUNDS_PER_LOOK = 4  # rounds between asking the device how much is left


@dataclass
class Cues:
    batch: Batch
    gradient: Buffer
    boundary: Buffer
    texture: Buffer
    places: Buffer


def sharpness_struct(batch: Batch) -> Any:
    return struct("Sharpness", **dict(zip("zyx", batch.sharpness, strict=True)))


def _taps(batch: Batch, blur: tuple[float, int]) -> Buffer:
    return batch.runtime.upload(
        "Taps", constants.gaussian_taps(blur, batch.sharpness).ravel().view(dtype_of("Taps"))
    )


def _across_slices(
    batch: Batch, planes: Buffer, taps: Buffer, radius: int, with_slopes: bool
) -> tuple[Buffer, Buffer | None]:
    if not batch.is_volume:
        return planes, None
    count = planes.size // batch.pixels
    blurred, slopes = batch.planes("float", count), batch.planes("float", count) if with_slopes else None
    batch.on_tiles("blur_across_slices", planes, count, taps, radius, blurred, slopes)
    return blurred, slopes


def _gradient(batch: Batch, planes: Buffer, kernel: str, blur: tuple[float, int]) -> Buffer:
    taps, lengths = _taps(batch, blur), batch.planes("float")
    batch.on_tiles(
        kernel, *_across_slices(batch, planes, taps, blur[1], True), taps, sharpness_struct(batch), lengths
    )
    return lengths


def pixel_cues(batch: Batch) -> Cues:
    planes = colours(batch)
    fine = _gradient(batch, planes, "fine_gradient", constants.FINE)
    coarse = _gradient(batch, planes, "coarse_gradient", constants.COARSE)
    cues = Cues(
        batch, fine, batch.planes("PixelCues"), batch.planes("u32", 2), batch.planes("u8", batch.bands)
    )
    taps = _taps(batch, constants.SURROUND)
    surround, _ = _across_slices(batch, fine, taps, constants.SURROUND[1], False)
    batch.on_tiles("boundary_cues", fine, coarse, surround, taps, cues.boundary)

    lightness = planes
    if not batch.is_colour and batch.bands > 1:
        lightness = batch.planes("float")
        batch.on_pixels("mean_of_bands", planes, lightness)
    texture_taps = _taps(batch, constants.FINE_TEXTURE), _taps(batch, constants.COARSE_TEXTURE)
    batch.on_tiles("texture_codes", lightness, *texture_taps, cues.texture)
    batch.on_pixels("histogram_places", planes, cues.places)
    return cues


def basins(cues: Cues) -> Partition:
    batch = cues.batch
    faces = direction_set(constants.with_opposites(batch.earlier()))
    crisp, choices = batch.planes("u8"), batch.planes("u32")
    batch.on_tiles("find_crisp", batch.levels, faces, crisp)
    batch.on_tiles("choose_downhill", cues.gradient, crisp, faces, choices)
    return link_pixels(batch, choices)


class PerceptualGraph:
    def __init__(self, cues: Cues, leaves: Partition, weights: dict[str, float]) -> None:
        batch, runtime = cues.batch, cues.batch.runtime
        self._leaves, self._batch, self._rounds = leaves, batch, 0
        self._weights = struct("Weights", **weights)
        self._graph = Graph(leaves, LARGER_CUES, cues.boundary)
        self._regions = struct(
            "Regions",
            sums=runtime.filled("int", leaves.total * (TEXTURES + BINS * batch.bands)),
            areas=runtime.filled("int", leaves.total),
            altitudes=runtime.filled("int", leaves.total),
            cheapest=runtime.filled("u64", leaves.total, -1),
            absorbed=runtime.empty("int", self._graph.capacity),
            bands=batch.bands,
            is_colour=batch.is_colour,
        )
        batch.on_tiles("describe_leaves", leaves.labels, cues.texture, cues.places, self._regions)

    def is_large(self) -> bool:
        graph = self._graph
        if self._rounds % ROUNDS_PER_LOOK == 0 and graph.most_edges > graph.runtime.edges_for_one_block:
            graph.states()
        return graph.most_edges > graph.runtime.edges_for_one_block

    def merge_round(self) -> None:
        self._graph.on_teams("price_step", self._batch.struct, self._regions, self._weights)
        for step in range(MERGE_STEPS):
            self._graph.on_teams("merge_step", self._regions, step)
        self._rounds += 1

    def finish(self) -> Forest:
        batch, graph = self._batch, self._graph
        batch.runtime.launch(
            "finish_merging", batch.count, batch.struct, graph.struct, self._regions, self._weights
        )
        return Forest.from_graph(graph, self._leaves, order=("b", "a", "stage", "height"))
