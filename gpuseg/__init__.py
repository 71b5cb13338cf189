"""Hierarchical image segmentation with no training, on NVIDIA GPUs and CPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from gpuseg.api.pooling import pool, pool_batch, snap, snap_batch
from gpuseg.api.segmenting import hierarchy, hierarchy_batch, hierarchy_stream, segment, segment_batch, segment_stream
from gpuseg.api.si_se import GoodnessCurve, goodness, goodness_curve, goodness_curve_batch
from gpuseg.api.tables import RegionTable, region_table, region_table_batch
from gpuseg.image.raster import Raster
from gpuseg.loading import load
from gpuseg.methods import HMNN, PSEG, Objects, Perceptual, Superpixels
from gpuseg.tree.hierarchy import Hierarchy
from gpuseg.version import VERSION

if TYPE_CHECKING:
    from gpuseg.jobs import segment_files
    from gpuseg.tiling import cut_tiled, segment_tiled
    from gpuseg.vectors import coco_annotations, region_polygons

__version__ = VERSION

__all__ = [
    "HMNN",
    "PSEG",
    "GoodnessCurve",
    "Hierarchy",
    "Objects",
    "Perceptual",
    "Raster",
    "RegionTable",
    "Superpixels",
    "coco_annotations",
    "cut_tiled",
    "goodness",
    "goodness_curve",
    "goodness_curve_batch",
    "hierarchy",
    "hierarchy_batch",
    "hierarchy_stream",
    "load",
    "pool",
    "pool_batch",
    "region_polygons",
    "region_table",
    "region_table_batch",
    "segment",
    "segment_batch",
    "segment_files",
    "segment_stream",
    "segment_tiled",
    "snap",
    "snap_batch",
]

_HOMES = {
    "coco_annotations": "vectors",
    "region_polygons": "vectors",
    "segment_files": "jobs",
    "cut_tiled": "tiling",
    "segment_tiled": "tiling",
}


def __getattr__(name: str) -> Any:
    """The parts that import Pillow, tifffile or SciPy load at first use."""
    if name in ("explorer", "io", "jobs", "metrics", "pictures", "vectors"):
        return importlib.import_module(f"gpuseg.{name}")
    if home := _HOMES.get(name):
        return getattr(importlib.import_module(f"gpuseg.{home}"), name)
    raise AttributeError(f"module 'gpuseg' has no attribute {name!r}")
