"""What a backend must provide. The methods are written against this alone.

A batch holds images of one kind: the same colour space, bands, spacing and number of dimensions. Every
operation advances all of them, and per-image results come as arrays or lists in the batch's order.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from gpuseg.backends.constants.cues import CueWeights
from gpuseg.backends.constants.features import FeatureWeights
from gpuseg.backends.constants.regions import CostWeights
from gpuseg.backends.constants.superpixels import EvenWeights
from gpuseg.backends.hues import Hues
from gpuseg.backends.launching import Launching
from gpuseg.backends.measures import Measures
from gpuseg.backends.seams import Advance, Core, Pieces, Stopped
from gpuseg.backends.shrinking import Steps
from gpuseg.image.raster import Raster
from gpuseg.image.runs import Runs
from gpuseg.image.scaling import Scaling, Survey
from gpuseg.system.budget import Budget


class PixelCounts(NamedTuple):
    """One image's unmasked pixels, and how many of them are crisp."""

    used: int
    crisp: int


class Batch(Protocol):
    """Images on a backend. The lists have an entry for each image, and are measured at their first use."""

    @property
    def rasters(self) -> Sequence[Raster]: ...

    @property
    def is_volume(self) -> bool: ...

    @property
    def pixel_counts(self) -> list[PixelCounts]: ...

    @property
    def hues(self) -> list[Hues]:
        """For RGB images."""

    @property
    def surveys(self) -> list[Survey]: ...

    @property
    def scalings(self) -> Sequence[Scaling]: ...

    def with_rasters(self, rasters: Sequence[Raster], scalings: Sequence[Scaling] | None = None) -> Any:
        """Another batch, on the same device."""


class Partition(Protocol):
    """Regions of each image."""

    @property
    def batch(self) -> Batch: ...

    @property
    def counts(self) -> np.ndarray: ...

    def paint(self) -> list[Any]:
        """Label images, 1..n and 0 where masked."""


class Forest(Protocol):
    """Hierarchies. Where a method takes `applied`, that is how many of each image's first merges to apply."""

    @property
    def leaves(self) -> Partition: ...

    @property
    def merge_counts(self) -> np.ndarray: ...

    def altitudes(self) -> list[np.ndarray]: ...

    def top_heights(self, count: int) -> np.ndarray:
        """A row for each image with the heights of its last `count` merges, falling, and 0 where it has fewer."""

    def merges_up_to(self, heights: np.ndarray) -> np.ndarray:
        """How many of each image's merges are no higher than its entry of `heights`."""

    def merges(self) -> list[np.ndarray]:
        """Numbered as in SciPy."""

    def paint(self, applied: np.ndarray) -> list[Any]: ...

    def runs(self, applied: np.ndarray) -> list[Runs]:
        """The labels that `paint` gives, as runs on the host."""

    def region_areas(self, applied: np.ndarray) -> list[np.ndarray]:
        """The pixels in each region of the cut, in the order of its labels."""

    def above(self, applied: np.ndarray) -> Self:
        """The rest of the hierarchies, whose leaves are this cut."""

    def without_small(self, min_size: int) -> Self:
        """Every leaf under `min_size` takes its earliest merge, until none is left that has a neighbour."""

    def without_specks(self, share: float, among: np.ndarray) -> Self:
        """The same under this share of the area that ever merges, taking only from the first `among` merges."""


# A backend's own types. An operation takes only what the same backend made.
B = TypeVar("B", bound=Batch, contravariant=True)
P = TypeVar("P", bound=Partition)
F = TypeVar("F", bound=Forest)
Cues = TypeVar("Cues")
Values = TypeVar("Values")


class PerceptualGraph(Protocol):
    def is_large(self) -> bool:
        """Whether single rounds still pay, against finishing in one go."""

    def merge_round(self) -> None: ...

    def finish(self) -> Forest:
        """Takes all the remaining rounds."""


class SegmentGraph(Protocol[Values]):
    """One level of hmnn after another."""

    def has_edges(self) -> bool: ...

    def measure_distances(self) -> None:
        """Between the medians of neighbouring segments."""

    def kth_nearest(self, k: int, ignoring: Values | None = None) -> Values:
        """Each segment's limit: the distance to its k-th nearest neighbour.

        Given other limits, neighbours that have the segment within theirs do not count.
        """

    def merge_partners(self, accepts: Values, reaches: Values) -> None:
        """Links each segment to its nearest partners, and makes the components the next level."""

    def finish(self) -> Forest: ...


class CutSampler(Protocol):
    """Measures cuts of hierarchies on a sample of their pixels, against the regions' exact means."""

    @property
    def areas(self) -> np.ndarray:
        """Each image's pixels, less those of the leaves that never merge."""

    def merits(self, applied: np.ndarray, strides: np.ndarray) -> np.ndarray:
        """Of each of the (cuts, images) `applied`, which go from fine to coarse, on one pixel in each `strides`."""


class Nodes(Protocol):
    """The nodes of hierarchies, each with its traits. gpuseg/backends/objects.py has the arrays' dtypes."""

    @property
    def forest(self) -> Forest: ...

    def choose(self, network: np.ndarray, hints: np.ndarray, threshold: float) -> list[np.ndarray]:
        """Each image's objects: the disjoint nodes with the greatest sum of (score - threshold) × size^1.5."""

    def relate(self, crowds: np.ndarray) -> None:
        """Makes the inputs of a second look, from the last choice."""

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """In a batch of one image: the nodes that are judged, and a row of inputs for each."""


class OperationsOn(Protocol[B, P, F, Cues, Values]):
    def given_leaves(self, batch: B, /) -> P:
        """The connected pieces of the rasters' `leaves`."""

    def labelled_regions(self, batch: B, images: Sequence[Any] | None = None, /) -> P:
        """One region for each value but 0 of the label `images`, by default the rasters' `leaves`, connected or not."""

    def forest_of(self, leaves: P, joins: Sequence[np.ndarray] | None = None, /) -> F:
        """Hierarchies from (m, 2) pairs of leaves, counted from 0, in merge order. With none, no merges."""

    def pixel_cues(self, batch: B, weights: CueWeights, colours: Values | None = None, /) -> Cues: ...

    def add_edges(self, cues: Cues, kept: float, weight: float, /) -> None:
        """Makes each pixel's strength `kept` times itself plus `weight` times its value in the rasters' `edges`."""

    def basins(self, cues: Cues, /) -> P: ...

    def crisp_pixels(self, batch: B, /) -> np.ndarray:
        """In a batch of one image, whether each pixel is crisp."""

    def leaf_traits(self, leaves: P, /) -> np.ndarray:
        """The `LeafTrait` bits of all the batch's leaves."""

    def without_light(self, forest: F, weights: np.ndarray, least: int, /) -> F:
        """As `without_small`, with a weight for each of the batch's leaves in place of its area."""

    def shrunk(self, batch: B, layer: str, steps: Steps, takes_most: bool, /) -> list[Any]:
        """One array of each raster, such as its "pixels", with each cell's mean or its greatest value."""

    def enlarged(self, forest: F, batch: B, steps: Steps, gains: np.ndarray, /) -> tuple[F, Callable[[], np.ndarray]]:
        """A shrunk batch's hierarchies on the full one, and a function that gives each leaf's new number.

        `gains` says how much each image's bands count.
        """

    def perceptual_graph(self, cues: Cues, leaves: P, weights: CostWeights, /) -> PerceptualGraph: ...

    def begin_rounds(self, cues: Cues, core: Core, weights: CostWeights, /) -> tuple[Pieces, Advance]:
        """In a batch of one window: the basins of its core, and the merges that nothing outside can change."""

    def resume_rounds(self, batch: B, stopped: Stopped, weights: CostWeights, /) -> Advance:
        """Goes on with the regions of cores that have been joined. Of the batch only its kind counts."""

    def region_sums(self, cues: Cues, labels: np.ndarray, origin: int, /) -> tuple[np.ndarray, np.ndarray]:
        """In a batch of one window: wide sums for the `labels` 1..n, and each pixel's strength."""

    def cells(self, cues: Cues, depth: float, split: np.ndarray, /) -> P:
        """Basins of the gradient plus a grid of bowls of this depth; in the `split` images, single pixels."""

    def merge_evenly(self, cues: Cues, leaves: P, weights: EvenWeights, /) -> F:
        """The hierarchy of even superpixels."""

    def first_pass(self, graph: Any, /) -> Any:
        """Keeps what a second pass needs of a perceptual graph that has taken no round yet."""

    def top_graph(self, first: Any, forest: F, applied: np.ndarray, network: np.ndarray, /) -> PerceptualGraph:
        """A second pass from a cut of the first's forest, whose costs the network corrects. It ends in whole trees."""

    def feature_graph(self, first: Any, forest: F, applied: np.ndarray, weights: FeatureWeights, /) -> PerceptualGraph:
        """The same, with costs that the likeness of the rasters' `features` scales."""

    def shades(self, cues: Cues, colours: Values, foldings: np.ndarray, /) -> Values:
        """The planes of `Shade`. `foldings` are (images, 3, bands) weights that make lightness and the two tints."""

    def add_necks(self, cues: Cues, shades: Values, /) -> None:
        """Strengthens the boundaries where objects touch."""

    def raise_walls(self, cues: Cues, shades: Values, sign: int, /) -> None:
        """Replaces the cues by the height of bright walls (1) or dark ones (-1)."""

    def measured_nodes(self, shades: Values, forest: F, in_walls: bool, /) -> Nodes: ...

    def chosen_objects(self, of_images: Sequence[Any], /) -> P:
        """The last choice of the `Nodes` that are given for each image. The background counts as masked."""

    def colours(self, batch: B, /) -> Values: ...

    def natural_segments(self, batch: B, colours: Values, k: int, /) -> P: ...

    def segment_graph(self, colours: Values, leaves: P, /) -> SegmentGraph[Values]: ...

    def merge_cheapest(self, leaves: P, /) -> F:
        """PSEG's Algorithm 1."""

    def trace_goodness(self, forest: F, sigma: float, /) -> list[np.ndarray]:
        """For each image, (m + 1, 3): Si, Se and the merit (see methods/selection.py) after each number of merges."""

    def cut_sampler(self, forest: F, sigma: float, /) -> CutSampler: ...

    def measure_regions(self, regions: P, /) -> list[Measures]: ...


#: The operations as the methods see them, with no backend's own types.
Operations = OperationsOn[Batch, Partition, Forest, object, object]


def provided(ops: OperationsOn[B, P, F, Cues, Values]) -> Operations:
    return cast(Operations, ops)


class Backend(Protocol):
    name: str
    detail: str
    on_device: bool
    memory_name: str
    memory_factor: float  # its need of memory, against the kernels'

    @property
    def ops(self) -> Operations: ...

    def launching(self, device: int | None) -> Launching: ...

    def own_budget(self, budget: Budget) -> Budget:
        """The caller's budget in this backend's terms: the batches to run at once, their device and its memory."""

    def load(
        self, rasters: Sequence[Raster], budget: Budget, scalings: Sequence[Scaling] | None = None
    ) -> AbstractContextManager[Batch]:
        """Without `scalings`, each image is scaled by its own values. A tile is given those of its whole image."""
