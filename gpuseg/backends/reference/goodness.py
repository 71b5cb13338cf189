"""Si and Se along a hierarchy. Factors are applied in the order that kernels/goodness.cu applies them."""

from dataclasses import dataclass, field

import numpy as np

from gpuseg.backends import constants
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.maths import half_to_the, sum_in_order
from gpuseg.backends.reference.partition import Edges


def _total_steps(values: np.ndarray) -> int:
    return int((values * constants.GOODNESS_STEPS + 0.5).astype(np.int64).sum())


@dataclass
class _Region:
    """Each pixel's product over the neighbours of (1 - S) is mantissa * 2^exponent."""

    levels: np.ndarray  # (bands, n) float32
    mantissa: np.ndarray
    exponent: np.ndarray
    rate: float
    neighbours: set[int] = field(default_factory=set)
    si: int = 0
    se: int = 0

    def __post_init__(self) -> None:
        self.mean = (self.levels.sum(axis=1, dtype=np.float64) / self.levels.shape[1]).astype(np.float32)
        self.si = _total_steps(self.similarity(self))

    def similarity(self, other: "_Region") -> np.ndarray:
        return half_to_the(self.rate * sum_in_order(np.square(self.levels - other.mean[:, None])))

    def apply(self, other: "_Region", operation: np.ufunc) -> None:
        self.mantissa, shift = np.frexp(
            operation(self.mantissa, np.maximum(1 - self.similarity(other), 2**-24))
        )
        self.exponent += shift

    def sum_products(self) -> int:
        """Updates `se`, and returns by how much."""
        before, self.se = self.se, _total_steps(np.ldexp(self.mantissa, np.maximum(self.exponent, -40)))
        return self.se - before


def trace_goodness(forest: Forest, sigma: float) -> list[np.ndarray]:
    leaves, batch = forest.leaves, forest.leaves.batch
    levels, rate = (
        batch.grey_levels.reshape(len(batch.values), -1),
        constants.similarity_rate(sigma, batch.unit),
    )
    regions = {
        leaf: _Region(
            levels[:, pixels].astype(np.float32),
            np.ones(len(pixels), np.float32),
            np.zeros(len(pixels), np.int32),
            rate,
        )
        for leaf, pixels in enumerate(leaves.pixels_by_region())
    }
    edges = Edges.between(leaves)
    for a, b in zip(
        edges.a.tolist(), edges.b.tolist(), strict=True
    ):  # in order, so each meets its oldest first
        for own, other in ((a, b), (b, a)):
            regions[own].neighbours.add(other)
            regions[own].apply(regions[other], np.multiply)
    si, se = (
        sum(region.si for region in regions.values()),
        sum(region.sum_products() for region in regions.values()),
    )
    curve = [(si, se)]

    for node, children in enumerate(forest.merges()[0].tolist(), leaves.count):
        parts = [regions.pop(child) for child in children]
        neighbours = (parts[0].neighbours | parts[1].neighbours) - set(children)
        for part, sibling, sibling_node in zip(parts, parts[::-1], children[::-1], strict=True):
            if sibling_node in part.neighbours:
                part.apply(sibling, np.divide)
            for new in sorted(neighbours - part.neighbours):
                part.apply(regions[new], np.multiply)
        joined = (
            np.concatenate([getattr(part, name) for part in parts], axis=-1)
            for name in ("levels", "mantissa", "exponent")
        )
        regions[node] = whole = _Region(*joined, rate=rate, neighbours=neighbours)  # type: ignore[misc]
        si += whole.si - sum(part.si for part in parts)
        se += whole.sum_products() - sum(part.se for part in parts)
        for neighbour in map(regions.__getitem__, neighbours):
            for child, part in zip(children, parts, strict=True):
                if child in neighbour.neighbours:
                    neighbour.neighbours.remove(child)
                    neighbour.apply(part, np.divide)
            neighbour.neighbours.add(node)
            neighbour.apply(whole, np.multiply)
            se += neighbour.sum_products()
        curve.append((si, se))
    return [np.array(curve) / (max(np.count_nonzero(batch.valid), 1) * constants.GOODNESS_STEPS)]
