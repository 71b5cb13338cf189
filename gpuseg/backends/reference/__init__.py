"""The operations in NumPy and SciPy, one image at a time. They give the kernels' results bit for bit."""

from gpuseg.backends.reference.batch import Batch, colours
from gpuseg.backends.reference.cues import basins, count_crisp, count_solid, pixel_cues, without_shreds
from gpuseg.backends.reference.forest import forest_of
from gpuseg.backends.reference.goodness import trace_goodness
from gpuseg.backends.reference.hmnn import SegmentGraph as segment_graph
from gpuseg.backends.reference.hmnn import natural_segments
from gpuseg.backends.reference.partition import given_leaves, labelled_regions, measure_regions
from gpuseg.backends.reference.perceptual import PerceptualGraph as perceptual_graph
from gpuseg.backends.reference.pseg import merge_cheapest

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
