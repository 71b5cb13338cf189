"""Reducing images, and enlarging their regions again. gpuseg/backends/reference/shrinking.py explains the scheme."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.layout import Layout, starts_of
from gpuseg.backends.compiled.partition import Partition
from gpuseg.backends.runtime.launcher import struct
from gpuseg.backends.shrinking import Steps, cells_of, shrunk_dtype
from gpuseg.image.raster import changed


def shrunk(batch: Batch, layer: str, steps: Steps, takes_most: bool) -> list[Any]:
    runtime, arrays = batch.runtime, [getattr(raster, layer) for raster in batch.rasters]
    bands = batch.bands if layer == "pixels" else 1
    targets = [
        runtime.array((*cells_of(shape, steps), bands), shrunk_dtype(array.dtype, takes_most))
        for shape, array in zip(batch.shapes, arrays, strict=True)
    ]
    small = Layout(runtime, [changed(batch.rasters[0], pixels=target, mask=None) for target in targets])
    sources = batch.sources if layer == "pixels" else batch.expose(arrays)
    small.on_tiles(
        "shrink_images", small.sources, batch.struct, sources, struct("Steps", along=steps), batch.is_masked, takes_most
    )
    return targets if layer == "pixels" else [target[..., 0] for target in targets]


def enlarged(forest: Forest, batch: Batch, steps: Steps, gains: np.ndarray) -> tuple[Forest, Callable[[], np.ndarray]]:
    runtime, leaves = batch.runtime, forest.leaves
    labels, in_starts = leaves.labels, runtime.upload("int", leaves.batch.starts)
    guides = batch.struct, batch.sources, runtime.upload("double", gains), struct("Steps", along=steps)
    shapes = [((1, *shape)[-3:], (1, *cells_of(shape, steps))[-3:]) for shape in batch.shapes]
    for axis in range(0 if batch.is_volume else 1, 3):
        out_starts = starts_of([math.prod(full[: axis + 1] + cells[axis + 1 :]) for full, cells in shapes])
        lines = starts_of([math.prod(full[:axis]) * (cells[axis] + 1 if axis < 2 else 1) for full, cells in shapes])
        out, on_device = runtime.empty("int", out_starts[-1]), runtime.upload("int", out_starts)
        places = {"in_starts": in_starts, "out_starts": on_device, "first_lines": runtime.upload("int", lines)}
        plan = struct("Enlarging", **places, axis=axis, is_masked=batch.is_masked)
        runtime.launch("enlarge_labels", lines[-1], *guides, plan, labels, out)
        labels, in_starts = out, on_device

    keys, ranks = runtime.filled("u64", leaves.total, -1), runtime.empty("int", leaves.total)
    batch.on_tiles("key_by_first_pixel", labels, keys)
    runtime.sort(keys)
    runtime.launch_over("rank_by_keys", leaves.total, keys, leaves.total, ranks)
    runtime.launch_over("relabel", batch.pixels, labels, batch.pixels, ranks, labels)
    joins = runtime.empty("Join", forest.total)
    forest.on_joins("rename_joins", ranks, joins)
    larger = Partition(batch, labels, leaves.device_starts, leaves.starts)
    return Forest(larger, joins, forest.starts, forest.by_stage), lambda: runtime.download(ranks)
