"""The operations as launches of the kernels. `cuda` and `cpu` share all of this code."""

from gpuseg.backends.compiled.basins import add_edges, basins, crisp_pixels, leaf_traits, without_light
from gpuseg.backends.compiled.batch import Batch, colours
from gpuseg.backends.compiled.cues import Cues, pixel_cues
from gpuseg.backends.compiled.features import FeatureGraph as feature_graph
from gpuseg.backends.compiled.fitted_pass import TopGraph as top_graph
from gpuseg.backends.compiled.forest import Forest, forest_of
from gpuseg.backends.compiled.goodness import trace_goodness
from gpuseg.backends.compiled.hmnn import SegmentGraph as segment_graph
from gpuseg.backends.compiled.hmnn import natural_segments
from gpuseg.backends.compiled.nodes import Nodes as measured_nodes
from gpuseg.backends.compiled.nodes import chosen_objects
from gpuseg.backends.compiled.partition import Partition, given_leaves, labelled_regions
from gpuseg.backends.compiled.pseg import merge_cheapest
from gpuseg.backends.compiled.restart import FirstPass as first_pass
from gpuseg.backends.compiled.rounds import PerceptualGraph as perceptual_graph
from gpuseg.backends.compiled.sampling import CutSampler as cut_sampler
from gpuseg.backends.compiled.seams import begin_rounds, region_sums, resume_rounds
from gpuseg.backends.compiled.shades import add_necks, raise_walls, shades
from gpuseg.backends.compiled.shrinking import enlarged, shrunk
from gpuseg.backends.compiled.superpixels import cells, merge_evenly
from gpuseg.backends.compiled.tables import measure_regions
