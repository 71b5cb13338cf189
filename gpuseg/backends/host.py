"""What the two backends that run on the host have in common, and the `numpy` one."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from gpuseg.backends.constants.regions import CostWeights
from gpuseg.backends.launching import REFERENCE, Launching
from gpuseg.backends.operations import Batch, OperationsOn, provided
from gpuseg.backends.seams import TopCut
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling
from gpuseg.system.budget import Budget


class HostBackend:
    on_device = False
    memory_name = "memory"
    memory_factor = 1.0
    _launching: Launching

    def launching(self, device: int | None) -> Launching:
        return self._launching

    def own_budget(self, budget: Budget) -> Budget:
        return budget


class NumpyBackend(HostBackend):
    name = "numpy"
    detail = "the reference, in NumPy and SciPy"
    _launching = REFERENCE
    memory_factor = 4.0

    def __init__(self) -> None:
        from gpuseg.backends import reference as own  # it brings in SciPy

        ops: OperationsOn[own.Batch, own.Partition, own.Forest, own.Cues, np.ndarray] = own
        self.ops, self._batch_of = provided(ops), own.Batch

    @contextlib.contextmanager
    def load(
        self, rasters: Sequence[Raster], budget: Budget, scalings: Sequence[Scaling] | None = None
    ) -> Iterator[Batch]:
        (raster,) = rasters
        batch = self._batch_of(raster, scalings[0] if scalings else None)
        batch.rasters = rasters  # a `Stack` stays one
        yield batch


def merged_again(
    pixel: Raster, cut: TopCut, weights: CostWeights, network: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A photo's second pass: each merge's edge, and its height above the cut. So few regions need no kernels."""
    from gpuseg.backends.reference import fitted_pass

    return fitted_pass.merged_again(pixel, cut, weights, network)
