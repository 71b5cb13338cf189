"""The default method's second pass, which makes the upper merges again with more to go by.

With `features`, their likeness scales each cost. Otherwise a photo's last merges are priced by a small network.
benchmarks/fit_network.py fits that on BSDS500's training split, and writes network.toml.
"""

import functools
import math
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpuseg.backends.constants.features import FeatureWeights
from gpuseg.backends.constants.network import NETWORK_COLUMNS, TERM_NAMES
from gpuseg.backends.operations import Batch, Forest, Operations, PerceptualGraph
from gpuseg.image.raster import Raster
from gpuseg.image.validation import known_subject, pixel_count
from gpuseg.methods.perceptual.detail import PhotoRule

FITTED_FILE = Path(__file__).with_name("network.toml")
TOP_MERGES = 100  # starting from more gains nothing

FEATURE_WEIGHTS = FeatureWeights(alike=0.1, unlike=0.05, odds=1.8, power=2.0, trusted_cells=8.0, trusted_share=0.25)
FEATURE_CUT = PhotoRule(slope=0.8, offset=6.3, depth=10.0, adaptation=0.3)
# Features guide all the merges from a mean size of this many pixels on, or of half the channels if that is more.
# So their sums take a fixed amount of memory for each pixel, however many channels there are.
FINEST_AREA = 32
FEWEST_FEATURE_MERGES = 256


@dataclass(frozen=True, eq=False)
class Fitted:
    """For one kind of photo: the network, in the layout of `backends.constants.network`, and its automatic cut."""

    network: np.ndarray
    cut: PhotoRule


@functools.cache
def _fitted(kind: str) -> Fitted:
    tables = tomllib.loads(FITTED_FILE.read_text(encoding="utf-8"))[kind]
    rows = [tables["network"].get(name, [0] * NETWORK_COLUMNS) for name in (*TERM_NAMES, "output")]
    return Fitted(np.array(rows, np.float32), PhotoRule(**tables["cut"]))


def fitted_for(colorspace: str) -> Fitted | None:
    """None for what is not a colour or grey photo."""
    return _fitted("colour") if colorspace in ("rgb", "lab") else _fitted("grey") if colorspace == "gray" else None


def _feature_merges(raster: Raster) -> int:
    return max(pixel_count(raster) // max(FINEST_AREA, raster.features.shape[-1] // 2), FEWEST_FEATURE_MERGES)


def bytes_needed(raster: Raster) -> int:
    """For a copy of the leaves' boundaries; with features also for the map, and for a graph with their sums."""
    if (features := raster.features) is None:
        return 0 if known_subject(raster) == "scene" else 7 * pixel_count(raster)
    of_map = math.prod(features.shape) * features.dtype.itemsize
    per_region = 1000 + 96 * raster.shape[-1] + 10 * features.shape[-1]
    return 12 * pixel_count(raster) + of_map + per_region * _feature_merges(raster)


def finished(graph: PerceptualGraph) -> Forest:
    while graph.is_large():
        graph.merge_round()
    return graph.finish()


def merged(ops: Operations, batch: Batch, graph: PerceptualGraph, network: np.ndarray | None) -> Forest:
    """Takes the graph of the leaves through its rounds, and through a second pass where there is one."""
    if batch.rasters[0].features is not None:
        again = np.array([_feature_merges(raster) for raster in batch.rasters])
    elif network is not None:
        again = np.array(TOP_MERGES)
    else:
        return finished(graph)
    first, forest = ops.first_pass(graph), finished(graph)
    if not forest.merge_counts.any():
        return forest
    applied = np.maximum(forest.merge_counts - again, 0)
    if network is not None:
        return finished(ops.top_graph(first, forest, applied, network))
    return finished(ops.feature_graph(first, forest, applied, FEATURE_WEIGHTS))
