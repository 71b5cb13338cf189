"""The caller's feature maps: pooled in the regions of a cut, and compared by cosine."""

import math
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from gpuseg.backends.constants.features import UNIT_STEPS, FeatureWeights
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.maths import rough_log2
from gpuseg.backends.reference.partition import Edges
from gpuseg.backends.reference.regions import Regions
from gpuseg.backends.reference.restart import FirstPass, SecondPass, Start, scaled


def _unit_vectors(cells: np.ndarray) -> np.ndarray:
    """Rows of length `UNIT_STEPS`, or 0. They pass through integers, whose sum has no order."""
    values = cells.astype(np.float64)
    whole = (values * (UNIT_STEPS / np.abs(values).max(axis=1, keepdims=True, initial=1e-300))).astype(np.int64)
    lengths = np.sqrt(np.maximum(np.square(whole).sum(axis=1, keepdims=True), 1).astype(np.float32))
    return (whole.astype(np.float32) * (UNIT_STEPS / lengths)).astype(np.int64)


def _pooled(regions: np.ndarray, count: int, features: np.ndarray) -> np.ndarray:
    """Each region's sum of its pixels' unit vectors. A pixel has that of the cell which holds its centre."""
    lengths = zip(regions.shape, features.shape, strict=False)
    along_axes = [(2 * np.arange(pixels) + 1) * cells // (2 * pixels) for pixels, cells in lengths]
    cells, valid = np.asarray(np.ravel_multi_index(np.ix_(*along_axes), features.shape[:-1])), regions >= 0
    used, columns = np.unique(cells[valid], return_inverse=True)
    overlaps = sparse.csc_array((np.ones(len(columns), np.int64), (regions[valid], columns)), (count, len(used)))
    sums, step = np.zeros((count, features.shape[-1]), np.int64), 2**20 // features.shape[-1]  # bounds the memory
    for part in (slice(first, first + step) for first in range(0, len(used), step)):
        sums += overlaps[:, part] @ _unit_vectors(features[np.unravel_index(used[part], features.shape[:-1])])
    return sums


class FeatureRegions(Regions):
    def __init__(self, start: Start, weights: FeatureWeights) -> None:
        super().__init__(start.sums, start.batch.is_colour, start.weights)
        self._feature_weights = SimpleNamespace(**{name: np.float32(value) for name, value in vars(weights).items()})
        raster = start.batch.rasters[0]
        regions = np.append(start.owners, -1)[start.forest.leaves.labels].reshape(raster.shape[:-1])
        self._features = _pooled(regions, len(start.sums), raster.features)
        self._trusted_area = np.float32(weights.trusted_area(regions.size, math.prod(raster.features.shape[:-1])))

    def absorb(self, kept: np.ndarray, gone: np.ndarray) -> None:
        super().absorb(kept, gone)
        np.add.at(self._features, kept, self._features[gone])

    def _means(self, regions: np.ndarray) -> np.ndarray:
        return (self._features[regions].astype(np.float32) * self.inverse_areas[regions, None]).astype(np.int32)

    def costs(self, edges: Edges) -> np.ndarray:
        weights, a, b = self._feature_weights, self._means(edges.a), self._means(edges.b)
        product, a_squared, b_squared = (
            np.einsum("ij,ij->i", *pair).astype(np.float32) for pair in ((a, b), (a, a), (b, b))
        )
        squares = a_squared * b_squared
        cosine = np.maximum(product, 0) / np.sqrt(np.maximum(squares, 1))
        inverse_area = np.maximum(self.inverse_areas[edges.a], self.inverse_areas[edges.b])
        power = weights.power / np.sqrt(np.maximum(self._trusted_area * inverse_area, 1))
        octaves = power * rough_log2(weights.odds * ((1 + weights.alike) - cosine) / (weights.unlike + cosine))
        return scaled(super().costs(edges), np.where(squares > 0, octaves, 0))  # features that are all 0 say nothing


def feature_graph(first: FirstPass, forest: Forest, applied: np.ndarray, weights: FeatureWeights) -> SecondPass:
    start = Start(first, forest, applied)
    return SecondPass(start, FeatureRegions(start, weights), start.edges)
