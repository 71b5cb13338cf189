"""Images that are larger than memory. docs/tiles.md says how tiles come to the whole image's regions."""

from gpuseg.tiling.building import check, segmented
from gpuseg.tiling.calls import TiledResult, cut_tiled, segment_tiled
from gpuseg.tiling.hierarchy import TiledHierarchy
from gpuseg.tiling.labels import TiledLabels
from gpuseg.tiling.workers import Workers

__all__ = [
    "TiledHierarchy",
    "TiledLabels",
    "TiledResult",
    "Workers",
    "check",
    "cut_tiled",
    "segment_tiled",
    "segmented",
]
