"""The default method's rounds, guided by the caller's feature maps."""

import math

import numpy as np

from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.restart import FirstPass, SecondPass
from gpuseg.backends.compiled.rounds import take_steps
from gpuseg.backends.constants.features import PATCH, FeatureWeights
from gpuseg.backends.constants.rounds import RoundStep as Step
from gpuseg.backends.runtime.launcher import struct


def _patches_along(length: int, cells: int) -> int:
    """Each cell is split evenly, so that no patch is longer than `PATCH` and none lies in two cells."""
    return min(cells * -(-length // (cells * PATCH)), length)


class FeatureGraph(SecondPass):
    def __init__(self, first: FirstPass, forest: Forest, applied: np.ndarray, weights: FeatureWeights) -> None:
        super().__init__(first, forest, applied)
        batch, runtime = self._batch, forest.runtime
        arrays, maps, patches = [raster.features for raster in batch.rasters], [], 0
        for raster, array in zip(batch.rasters, arrays, strict=True):
            shape, cells = (1, *raster.shape)[-4:-1], (1, *array.shape)[-4:-1]
            rows, columns = map(_patches_along, shape[1:], cells[1:])
            maps.append((*cells, rows, columns, patches, weights.trusted_area(math.prod(shape), math.prod(cells))))
            patches += shape[0] * rows * columns
        channels = arrays[0].shape[-1]
        stride = -(-channels // 8) * 8
        self._feature_weights = struct("FeatureWeights", **vars(weights))
        self._features = struct(
            "Features",
            maps=runtime.upload("FeatureMap", maps),
            sums=runtime.filled("i64", self._count * stride),
            means=runtime.empty("u16", self._count * stride),
            channels=channels,
            stride=stride,
        )
        pooled = batch.expose(arrays), patches, self.leaves.labels, self._owners
        runtime.launch("pool_features", patches, batch.struct, self._features, *pooled)
        self.graph.on_teams("average_features", self.regions, self._features)

    def _take_round(self, parts: int) -> None:
        for step in Step:
            take_steps(self.graph, self.regions, self.weights, step, parts=parts)
            if step in (Step.PRICE, Step.ABSORB, Step.DESCRIBE):
                self.graph.on_teams("feature_step", self.regions, self._features, self._feature_weights, step)

    def finish(self) -> Forest:
        graph, features = self.graph, (self._features, self._feature_weights)
        graph.runtime.launch("finish_with_features", graph.images, graph.struct, self.regions, self.weights, *features)
        return self._spliced()
