"""The default method's regions, costs and rounds; kernels/perceptual.cu explains them."""

import numpy as np

from gpuseg.backends import constants
from gpuseg.backends.reference.cues import CUE_STEPS, Cues
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.partition import Edges, Partition

TEXTURES, BINS = 8, 16
TIE_HASH = np.uint32(0x9E3779B1)


def _sum_lanes(lanes: np.ndarray) -> np.ndarray:
    for half in (4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


class PerceptualGraph:
    def __init__(self, cues: Cues, leaves: Partition, weights: dict[str, float]) -> None:
        self._leaves, self._weights = leaves, {name: np.float32(value) for name, value in weights.items()}
        self._texture_shift = (leaves.labels.size >> 23).bit_length()
        self._full_weight = 16 >> (leaves.labels.size >> 27)
        self._areas, self._altitudes = leaves.totals(), np.zeros(leaves.count, np.float32)
        textures = [leaves.totals(codes >> self._texture_shift)[:, None] for codes in cues.texture]
        self._sums = np.hstack([*textures, *map(self._histograms, cues.places)]).astype(np.int32)
        self._edges = Edges.between(leaves, cues=cues.boundary)
        self._costs, self._slack = self._price(self._edges), np.float32(1)
        self._witnesses: list[np.ndarray] = []
        self._heights: list[np.ndarray] = []

    def _histograms(self, places: np.ndarray) -> np.ndarray:
        bins = ((self._leaves.labels + 1) * BINS + places // 16).ravel()
        upper, size = (places % 16 // (16 // self._full_weight)).ravel(), (self._leaves.count + 1) * BINS
        counts = np.bincount(bins, self._full_weight - upper, size) + np.bincount(bins + 1, upper, size)
        return counts.reshape(-1, BINS)[1:]

    def _price(self, edges: Edges) -> np.ndarray:
        step = max(2**17 // self._sums.shape[1], 1)  # stays in the cache
        return np.concatenate(
            [self._cost(edges[first : first + step]) for first in range(0, len(edges) + 1, step)]
        )

    def _cost(self, edges: Edges) -> np.ndarray:
        weights = self._weights
        per_a, per_b = (
            1 / self._areas[edges.a].astype(np.float32),
            1 / self._areas[edges.b].astype(np.float32),
        )
        p, q = (
            self._sums[edges.a].astype(np.float32) * per_a[:, None],
            self._sums[edges.b].astype(np.float32) * per_b[:, None],
        )
        gaps = np.square(p - q)
        terms = (gaps / (p + q + 1e-10))[:, TEXTURES:].reshape(len(edges), p.shape[1] // BINS, 2, 8)
        bands = terms[:, :, 0] + terms[:, :, 1]
        if self._leaves.batch.is_colour:
            histogram = _sum_lanes(bands[:, 0] + bands[:, 1] + bands[:, 2])
        else:
            histogram = 2 * _sum_lanes(bands).max(axis=1)
        texture_unit = np.square(np.float32(0.021660849) * 2**self._texture_shift)
        texture = weights["texture"] * texture_unit * _sum_lanes(gaps[:, :TEXTURES])
        difference = weights["floor"] + texture + weights["histogram"] / self._full_weight * histogram

        length, fine, contrast = edges.sums.astype(np.float32).T
        size, per_length = 1 / (per_a + per_b), 1 / length
        strength = 1 + (weights["fine"] * fine + weights["contrast"] * contrast) * (per_length / CUE_STEPS)
        return (
            difference * size * np.square(strength) * np.sqrt(strength * per_length / np.sqrt(np.sqrt(size)))
        )

    def is_large(self) -> bool:
        return len(self._edges) > 0

    def _tosses_heads(self, regions: np.ndarray) -> np.ndarray:
        mixed = (regions + len(self._heights) * 0x632BE5AB).astype(np.uint32) * TIE_HASH
        return ((mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B) >> 31).astype(bool)

    def _choose_merges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The chosen edges, and for each the region that ends and the one that takes it."""
        a, b = self._edges.a, self._edges.b
        keys = self._costs.view(np.int32).astype(np.int64) << 32 | (a + b).astype(np.uint32) * TIE_HASH
        cheapest = np.full(self._leaves.count, 2**63 - 1)
        np.minimum.at(cheapest, a, keys)
        np.minimum.at(cheapest, b, keys)
        for_a, for_b = cheapest[a] == keys, cheapest[b] == keys
        chosen, gone, kept = for_a & for_b, np.where(for_b, b, a), np.where(for_b, a, b)
        if self._slack > 1:
            paired = np.zeros(self._leaves.count, bool)
            paired[a[chosen]] = paired[b[chosen]] = True
            affordable = self._costs <= self._slack * (cheapest[kept] >> 32).astype(np.int32).view(np.float32)
            chosen |= (
                (for_a | for_b)
                & affordable
                & (paired[kept] | (self._tosses_heads(kept) & ~self._tosses_heads(gone)))
            )
        return chosen, gone[chosen], kept[chosen]

    def merge_round(self) -> None:
        edges, (chosen, gone, kept) = self._edges, self._choose_merges()
        heights = np.maximum(self._costs[chosen], np.maximum(self._altitudes[gone], self._altitudes[kept]))
        order = np.argsort(edges.witness[chosen])
        self._witnesses.append(edges.witness[chosen][order])
        self._heights.append(heights[order])

        names, merged = np.arange(self._leaves.count), np.zeros(self._leaves.count, bool)
        names[gone] = kept
        while (names[kept] != kept).any():
            names[gone] = kept = names[kept]
        merged[gone] = merged[kept] = True
        np.add.at(self._areas, kept, self._areas[gone])
        np.add.at(self._sums, kept, self._sums[gone])
        np.maximum.at(self._altitudes, kept, heights)

        touched = merged[edges.a] | merged[edges.b]
        fresh = edges[touched].renamed(names)
        self._edges, self._costs = (
            edges[~touched] + fresh,
            np.append(self._costs[~touched], self._price(fresh)),
        )
        stalled = len(gone) < len(edges) // constants.STALL_RATIO
        self._slack = np.clip(self._slack * (2 if stalled else 0.5), 1, 2**40)

    def finish(self) -> Forest:
        heights = np.concatenate([np.empty(0, np.float32), *self._heights])
        order = np.argsort(heights, kind="stable")
        return Forest.witnessed(
            self._leaves, np.concatenate([np.empty(0, np.int64), *self._witnesses])[order], heights[order]
        )
