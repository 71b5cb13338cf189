"""The operations in NumPy and SciPy, one image at a time. They give the kernels' results bit for bit."""

from gpuseg.backends.reference.basins import add_edges, basins, crisp_pixels, leaf_traits, without_light
from gpuseg.backends.reference.batch import Batch, colours
from gpuseg.backends.reference.choice import Nodes as measured_nodes
from gpuseg.backends.reference.choice import chosen_objects
from gpuseg.backends.reference.cues import Cues, pixel_cues
from gpuseg.backends.reference.features import feature_graph
from gpuseg.backends.reference.fitted_pass import top_graph
from gpuseg.backends.reference.forest import Forest, forest_of
from gpuseg.backends.reference.goodness import trace_goodness
from gpuseg.backends.reference.hmnn import SegmentGraph as segment_graph
from gpuseg.backends.reference.hmnn import natural_segments
from gpuseg.backends.reference.partition import Partition, given_leaves, labelled_regions
from gpuseg.backends.reference.pseg import merge_cheapest
from gpuseg.backends.reference.restart import first_pass
from gpuseg.backends.reference.rounds import PerceptualGraph as perceptual_graph
from gpuseg.backends.reference.sampling import CutSampler as cut_sampler
from gpuseg.backends.reference.seams import begin_rounds, region_sums, resume_rounds
from gpuseg.backends.reference.shades import add_necks, raise_walls, shades
from gpuseg.backends.reference.shrinking import enlarged, shrunk
from gpuseg.backends.reference.superpixels import cells, merge_evenly
from gpuseg.backends.reference.tables import measure_regions
