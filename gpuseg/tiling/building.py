"""Building a tiled image's hierarchy: its tiles first, then ever larger blocks of them."""

import dataclasses
import functools
import math
import os
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from gpuseg import startup
from gpuseg.api.shrinking import steps_for
from gpuseg.api.tasks import Segmentation
from gpuseg.image.options import whole_number
from gpuseg.image.raster import LAYERS, SETTINGS, Raster
from gpuseg.image.validation import known_subject, pixel_size_of
from gpuseg.io.source import Source
from gpuseg.methods import Method, Objects, Perceptual
from gpuseg.methods.perceptual.plan import Plan, plan_for
from gpuseg.tiling import drawings, objects, second_pass, shrinking, sizes, windows
from gpuseg.tiling.frontier import Frontier
from gpuseg.tiling.grid import Grid
from gpuseg.tiling.hierarchy import TiledHierarchy, check_cut
from gpuseg.tiling.labels import TiledLabels
from gpuseg.tiling.merging import Merging
from gpuseg.tiling.records import Record
from gpuseg.tiling.scratch import KINDS, Scratch
from gpuseg.tiling.survey import TiledStatistics
from gpuseg.tiling.workers import Processor, Workers
from gpuseg.tree.cuts import Cut
from gpuseg.version import VERSION

#: A pixel adds less than 2^22 to any sum, and there are up to 3 pairs of pixels for each, so all stay below 2^63.
MAX_PIXELS = 2**39
TILES = "tiles"  # the part of a scratch folder that a later run can go on from
SMALLEST_TILE = 8
TILE_BYTES = 1.25e9  # the most that a tile needs, unless its size is given; larger ones are hardly faster
TILE_EXTRA = 20  # bytes for each of its pixels, beyond what a whole image takes


class Segmented(NamedTuple):
    labels: TiledLabels
    subject: str
    #: None for objects, and with `shrink`.
    tree: TiledHierarchy | None


def check(segmentation: Segmentation, tile_size: int | None = None, saves_hierarchy: bool = False) -> None:
    """Raises `ValueError` for settings that no image can be tiled with."""
    if not isinstance(segmentation.method, Perceptual | Objects):
        raise ValueError(
            f"only the default method and objects work in tiles, and {segmentation.method.name} needs the whole image; "
            "use the default, or a crop or a lower pyramid level"
        )
    if saves_hierarchy and (isinstance(segmentation.method, Objects) or segmentation.shrink > 1):
        raise ValueError("in tiles, objects and shrunk images have no hierarchy that could be saved; leave that out")
    check_cut(segmentation.cut)
    if tile_size is not None:
        whole_number("tile_size", tile_size, SMALLEST_TILE)


def segmented(
    source: Source,
    segmentation: Segmentation,
    scratch: str | os.PathLike[str],
    work: Workers,
    tile_size: int | None = None,
    backend: str | None = None,
    exact: bool = False,
) -> Segmented:
    """The labels, which live in the folder `scratch`. What an earlier run finished there is kept.

    With `exact`, no merge is approximate, whatever memory that takes: another machine may do this image whole.
    """
    check(segmentation, tile_size)
    _check_source(source, segmentation.method)
    method, source, kept = segmentation.method, windows.by_windows(source), Scratch(Path(scratch).absolute() / TILES)
    assert isinstance(method, Perceptual | Objects)
    pixel = windows.first_pixel(source)
    # On a map a pixel's size is that at the image's centre.
    whole = dataclasses.replace(pixel, pixels=np.broadcast_to(pixel.pixels, (*source.shape, pixel.shape[-1])))
    cut, min_size = segmentation.cut.in_pixels(pixel_size_of(whole)), segmentation.least_pixels(whole)
    work, processor = work.on(backend)
    steps, reduced = steps_for(pixel, segmentation.shrink), None
    if segmentation.shrink > 1:
        cell, reduced = math.prod(steps), shrinking.Shrunk(source, steps, processor)
        source, min_size, tile_size = (
            cast(Source, reduced),
            -(-min_size // cell),
            tile_size and max(tile_size // max(steps), SMALLEST_TILE),
        )
        cut = Cut(region_size=cut.region_size / cell) if isinstance(cut.region_size, float) else cut
        pixel = windows.first_pixel(source)
    if isinstance(method, Objects):
        diameter = method.diameter_in(whole)
        method = dataclasses.replace(method, diameter=diameter and diameter / max(steps))
        hints, pixel = method.hints([pixel], min_size), method.prepared(pixel)
    pixel = dataclasses.replace(pixel, subject=known_subject(pixel, source.shape))
    identity: dict[str, Any] = {
        "version": VERSION,
        "image": _description(source, pixel),
        "method": repr((method, min_size, steps)),
    }
    earlier = kept.identity()
    steady_size = tile_size or _largest_tile(source.shape, pixel, method, TILE_BYTES)
    if tile_size is None and earlier.items() >= identity.items():
        tile_size = earlier["tile_size"]
    grid, nbytes = _grid_for(source.shape, pixel, method, tile_size, processor, work)
    statistics = TiledStatistics(source, grid, pixel, work, nbytes, processor)
    plan = plan_for(pixel, statistics, getattr(method, "tuning", None))
    edges = None if pixel.edges is None else pixel.edges.astype(statistics.dtype_of_edges())
    pixel = dataclasses.replace(pixel, colorspace=plan.colorspace, edges=edges)
    identity |= {"tile_size": grid.size, "decided": _decisions(plan, pixel)}
    if isinstance(method, Objects):
        if earlier != identity:
            kept.start(identity)
        found = Segmented(objects.found(source, grid, kept, method, plan, hints, processor, work, nbytes), "", None)
    else:
        when_crowded: Any = "exact" if exact else "thin" if grid.size == steady_size else "refuse"
        merging = Merging(grid, kept, pixel, plan, min_size, processor, when_crowded)
        if earlier != identity or _has_changed(merging, source, work):
            kept.start(identity)
        tree = _built(merging, source, work, nbytes)
        found = Segmented(tree.cut(cut, work), tree.subject, tree)
    if reduced:
        labels = shrinking.enlarged(found.labels, reduced, plan.scaling, kept.folder.parent / "enlarged", work)
        return Segmented(labels, found.subject, None)
    return found


def _built(merging: Merging, source: Source, work: Workers, nbytes: int) -> TiledHierarchy:
    grid, kept, plan = merging.grid, merging.scratch, merging.plan
    _merge_all(merging, source, work, nbytes)
    pieces = Frontier.read(kept.frontier(len(grid.tiers()) - 1, 0)).pieces

    def tree_of(files: Scratch, *kinds: str) -> TiledHierarchy:
        tiles = [
            [Record(files.leaves(tile)), *(record for each in kinds for record in files.every(each, tile))]
            for tile in range(len(grid))
        ]
        facts = plan.subject, merging.min_size, source.georeference, source.spacing
        return TiledHierarchy(grid, tiles, pieces, files.folder.parent, *facts)

    shapes = 0
    if plan.is_drawing:
        shapes, kept = drawings.settle(merging, source, work, nbytes)
    else:
        if plan.network is not None:
            kept = second_pass.second_pass(tree_of(kept, *KINDS), merging, source, plan.network, work, nbytes)
        if merging.min_size > 1:
            sizes.settle(grid, kept, merging.min_size, work)
    tree = tree_of(kept, "joins")
    tree.settle(plan.tuning.cut, work)
    tree.n_auto = max(tree.n_auto, shapes)
    return tree


def _check_source(source: Source, method: Method) -> None:
    if (pixels := math.prod(source.shape)) > MAX_PIXELS:
        raise ValueError(f"the image has {pixels:,} pixels and the limit in tiles is {MAX_PIXELS:,}; crop it")
    if refused := source.layers.keys() - {"mask", *({"edges"} & {*method.takes})}:
        raise ValueError(f"{min(refused)}= needs the whole image and does not work in tiles; leave it out, or crop")


def _description(source: Source, pixel: Raster) -> str:
    layers = [name for name in LAYERS if name in source.layers]
    return repr((source.shape, pixel.shape, pixel.dtype.str, [getattr(pixel, name) for name in SETTINGS], layers))


def _decisions(plan: Plan, pixel: Raster) -> str:
    mapping = [np.asarray(value).tolist() for value in vars(plan.scaling.regions).values()]
    return repr((plan.subject, plan.colorspace, mapping, getattr(pixel.edges, "dtype", None)))


def _tile_bytes(size: int, shape: tuple[int, ...], pixel: Raster, method: Method, factor: float) -> int:
    margin = objects.MARGINS[len(shape)] if isinstance(method, Objects) else windows.MARGIN
    window = [min(size + 2 * margin, length) for length in shape]
    pixels = np.broadcast_to(pixel.pixels, (*window, pixel.shape[-1]))
    held = pixels.nbytes + TILE_EXTRA * math.prod(window)
    return int(method.bytes_needed(dataclasses.replace(pixel, pixels=pixels)) * factor) + held


def _largest_tile(shape: tuple[int, ...], pixel: Raster, method: Method, nbytes: float, factor: float = 1) -> int:
    sides = [2**power for power in range(16, 5, -1)]
    return next((side for side in sides if _tile_bytes(side, shape, pixel, method, factor) <= nbytes), sides[-1])


def _grid_for(
    shape: tuple[int, ...],
    pixel: Raster,
    method: Method,
    tile_size: int | None,
    processor: Processor,
    work: Workers,
) -> tuple[Grid, int]:
    """The tiles, and the bytes that one needs. Their size follows from the image alone, unless memory is short."""
    factor, free, memory_name = 1.0, math.inf, "memory"
    if processor.budget:
        chosen = startup.resolve(processor.name)
        factor, memory_name = chosen.memory_factor, chosen.memory_name
        free = min(work.budget.nbytes, processor.budget.nbytes)
    size = tile_size or min(
        _largest_tile(shape, pixel, method, TILE_BYTES), _largest_tile(shape, pixel, method, free / 2, factor)
    )
    if (nbytes := _tile_bytes(size, shape, pixel, method, factor)) > free:
        raise MemoryError(
            f"a tile of {size} pixels a side needs about {nbytes / 1e9:.1f} GB of {memory_name} and "
            f"{free / 1e9:.1f} GB is free; choose a smaller tile size"
        )
    return Grid(shape, int(size)), nbytes


def _unfinished(merging: Merging) -> list[list[int]]:
    """For each tier from the tiles up, the blocks that are still needed."""
    found, blocks = [], [0]
    for tier in reversed(range(len(merging.grid.tiers()))):
        found.append(sorted(block for block in blocks if not merging.scratch.frontier(tier, block).exists()))
        blocks = [part for block in found[-1] for part in merging.parts(tier, block)] if tier else []
    return found[::-1]


def _has_changed(merging: Merging, source: Source, work: Workers) -> bool:
    finished = np.setdiff1d(np.arange(len(merging.grid)), _unfinished(merging)[0]).tolist()
    return any(work.map("checking", functools.partial(merging.has_changed, source), finished))


def _merge_all(merging: Merging, source: Source, work: Workers, nbytes: int) -> None:
    tiles, *tiers = _unfinished(merging)
    done = len(merging.grid) - len(tiles)
    work.each("segmenting", functools.partial(merging.do_tile, source), tiles, nbytes, done)
    for tier, blocks in enumerate(tiers, 1):
        nbytes = max((merging.room(tier, block)[1] for block in blocks), default=0)
        if work.client is None and nbytes > (free := work.budget.renewed().nbytes):
            raise MemoryError(
                f"joining the tiles needs about {nbytes / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB "
                "is free; give it more memory, or crop the image"
            )
        work.each(f"joining {tier}/{len(tiers)}", functools.partial(merging.do_block, tier), blocks, nbytes)
