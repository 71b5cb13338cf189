"""Regions of a batch's images: finding them as components, and listing their pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.layout import direction_set, starts_of
from gpuseg.backends.constants.graph import PIECE, SCAN_CHUNK
from gpuseg.backends.runtime.launcher import Buffer, Runtime, struct
from gpuseg.image import arrays
from gpuseg.image.runs import Runs
from gpuseg.system.caching import cached


class Partition:
    """`labels` is a plane of region numbers that run through the whole batch, -1 where masked."""

    #: Whether the regions are known to lie in a picture, each connected through the pixels' sides.
    is_planar = False

    def __init__(self, batch: Batch, labels: Buffer, device_starts: Buffer, starts: np.ndarray | None = None) -> None:
        self.batch, self.labels, self.device_starts = batch, labels, device_starts
        self.starts = batch.runtime.download(device_starts) if starts is None else starts
        self.total = int(self.starts[-1])
        #: For each image, the caller's label of each region, where that is not its number from 1.
        self.names: list[np.ndarray | None] = [None] * batch.count

    @cached
    def counts(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def paint(self, table: Buffer | None = None, starts: Buffer | None = None) -> list[Any]:
        return self.batch.paint("paint", self.labels, table, starts or self.device_starts)

    def runs(self, table: Buffer | None, starts: Buffer) -> list[Runs]:
        """What `paint` would give, as runs."""
        batch, runtime, plane = self.batch, self.batch.runtime, self.batch.planes("int")
        batch.on_tiles("paint", self.labels, table, starts, plane)
        on_host = starts_of([-(-size // SCAN_CHUNK) for size in batch.sizes])
        chunks, first_chunks = int(on_host[-1]), runtime.upload("int", on_host)
        runs_before = runtime.empty("int", chunks + 1)
        runtime.launch("count_runs", chunks, batch.struct, first_chunks, plane, runs_before)
        runtime.prefix_sum(runs_before)
        firsts = runtime.download(runs_before)[on_host].tolist()
        runs = runtime.empty("int", 2 * firsts[-1])
        runtime.launch("write_runs", chunks, batch.struct, first_chunks, plane, runs_before, runs)
        values, pixels = runtime.download(runs).reshape(-1, 2).T.copy()
        lengths = np.diff(pixels, append=np.int32(batch.pixels))
        spans = zip(firsts, firsts[1:], batch.shapes, strict=False)
        return [Runs(values[first:end], lengths[first:end], shape) for first, end, shape in spans]

    def count_pixels(self) -> tuple[Buffer, Buffer]:
        """Each region's area, with a spare entry at the end, and each pixel's rank in its region."""
        sizes, ranks = self.batch.runtime.filled("int", self.total + 1), self.batch.planes("int")
        self.batch.on_tiles("rank_pixels", self.labels, sizes, ranks)
        return sizes, ranks

    @cached
    def groups(self) -> Any:
        batch, runtime = self.batch, self.batch.runtime
        starts, ranks = self.count_pixels()
        runtime.prefix_sum(starts)
        order, first_pieces = batch.planes("int"), runtime.empty("int", self.total + 1)
        batch.on_pixels("order_pixels", self.labels, ranks, starts, order)
        runtime.launch_over("count_pieces", self.total, starts, self.total, first_pieces)
        runtime.prefix_sum(first_pieces)
        return struct("Groups", order=order, starts=starts, first_pieces=first_pieces, regions=self.total)

    def on_pieces(self, kernel: str, *arguments: Any) -> None:
        pieces = self.total + self.batch.pixels // PIECE
        self.batch.runtime.launch(kernel, pieces, self.batch.struct, self.groups, *arguments)

    def areas(self) -> Buffer:
        areas = self.batch.runtime.empty("int", self.total)
        self.batch.runtime.launch_over("measure_areas", self.total, self.groups, areas)
        return areas

    @cached
    def grouped_levels(self) -> Buffer:
        grouped = self.batch.planes("u16", self.batch.bands)
        self.batch.on_pixels("group_levels", self.groups, self.batch.grey_levels, grouped)
        return grouped


def rank_components(runtime: Runtime, parent: Buffer) -> Buffer:
    """Turns a union-find's parents into component numbers, in place. Returns the roots before each node."""
    roots_before = runtime.empty("int", parent.size + 1)
    if runtime.is_serial:
        runtime.launch("number_in_order", 1, parent, parent.size, roots_before)
        return roots_before
    chunks = -(-parent.size // SCAN_CHUNK)
    before = runtime.empty("int", chunks + 1)
    runtime.launch("flatten_components", chunks, parent, parent.size, before)
    runtime.prefix_sum(before)
    runtime.launch("rank_roots", chunks + 1, parent, parent.size, before, roots_before)
    runtime.launch_over("relabel", parent.size, parent, parent.size, roots_before, parent)
    return roots_before


def number_components(runtime: Runtime, parent: Buffer, starts: Buffer) -> Buffer:
    """The same, returning where each image's components start, given where its nodes do."""
    return runtime.take(rank_components(runtime, parent), starts)


def link_pixels(batch: Batch, choices: Buffer, *, diagonals: bool = False, mutual: bool = False) -> Partition:
    """The components of the links that the pixels' `choices` make."""
    parent, rest = batch.planes("int"), batch.planes("u16")
    batch.on_tiles("seed_components", choices, direction_set(batch.earlier(diagonals)), mutual, parent, rest)
    batch.on_tiles("unite_pixels", rest, parent)
    regions = Partition(
        batch, parent, number_components(batch.runtime, parent, batch.runtime.upload("int", batch.starts))
    )
    regions.is_planar = not (diagonals or batch.is_volume)
    return regions


def _read_labels(batch: Batch, given: Sequence[Any] | None = None) -> tuple[Buffer, np.ndarray, list[Any]]:
    """Label images or the rasters' `leaves` in a plane, each one's highest, and the true values if renumbered."""
    runtime, labels = batch.runtime, batch.planes("int")
    images = list(given or (raster.leaves for raster in batch.rasters))
    names: list[np.ndarray | None] = [None] * batch.count
    while True:
        highest = runtime.filled("int", batch.count)
        batch.on_tiles("read_labels", batch.expose(images), labels, highest)
        counts = runtime.download(highest)
        sparse = np.flatnonzero(counts > batch.sizes)
        if not sparse.size:
            return labels, counts, names
        for index in sparse:  # negative or huge labels are rare enough to renumber on the host
            image = arrays.to_numpy(images[index])
            names[index] = used = np.unique(image[image != 0])
            images[index] = np.where(image != 0, np.searchsorted(used, image) + 1, 0)


def given_leaves(batch: Batch) -> Partition:
    choices = batch.planes("u32")
    batch.on_tiles("choose_same_label", _read_labels(batch)[0], direction_set(batch.earlier()), choices)
    return link_pixels(batch, choices)


def labelled_regions(batch: Batch, images: Sequence[Any] | None = None) -> Partition:
    labels, counts, names = _read_labels(batch, images)
    starts = starts_of(counts)
    regions = Partition(batch, labels, batch.runtime.upload("int", starts), starts)
    batch.on_tiles("unpaint", regions.device_starts, labels)
    regions.names = names
    return regions
