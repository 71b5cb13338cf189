"""The operations as launches of the kernels. `cuda` and `cpu` share all of this code."""

from gpuseg.backends.compiled.batch import Batch, colours
from gpuseg.backends.compiled.forest import forest_of
from gpuseg.backends.compiled.goodness import trace_goodness
from gpuseg.backends.compiled.hmnn import SegmentGraph as segment_graph
from gpuseg.backends.compiled.hmnn import natural_segments
from gpuseg.backends.compiled.partition import given_leaves, labelled_regions
from gpuseg.backends.compiled.perceptual import PerceptualGraph as perceptual_graph
from gpuseg.backends.compiled.perceptual import basins, count_crisp, count_solid, pixel_cues, without_shreds
from gpuseg.backends.compiled.pseg import merge_cheapest
from gpuseg.backends.compiled.tables import measure_regions

__all__ = [
    "Batch",
    "basins",
    "colours",
    "count_crisp",
    "count_solid",
    "forest_of",
    "given_leaves",
    "labelled_regions",
    "measure_regions",
    "merge_cheapest",
    "natural_segments",
    "perceptual_graph",
    "pixel_cues",
    "segment_graph",
    "trace_goodness",
    "without_shreds",
]
