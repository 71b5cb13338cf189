"""A photo's last merges: a small fitted network corrects each cost. constants/network.py explains its terms."""

import dataclasses

import numpy as np

from gpuseg.backends.constants.cues import CUE_STEPS
from gpuseg.backends.constants.network import (
    HIGHEST,
    IN_HIDDEN,
    IN_OUTPUT,
    LEVEL_MERGES,
    LOG_STEPS,
    LOWEST,
    PairTerms,
    RegionTerms,
)
from gpuseg.backends.constants.regions import DESCRIPTOR_STEPS, CostWeights
from gpuseg.backends.constants.seams import WIDE_AREA, WIDE_FRAME
from gpuseg.backends.reference.batch import Batch
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.maths import rough_log2, sum_in_order
from gpuseg.backends.reference.partition import Edges, Partition
from gpuseg.backends.reference.regions import Regions
from gpuseg.backends.reference.restart import FirstPass, SecondPass, Start, scaled, unsalted
from gpuseg.backends.seams import TopCut
from gpuseg.image.raster import Raster

# The parts of a descriptor. Those for colour count as 0 in a grey image.
_DIRECTIONS, _ENERGY, _LIGHTNESS_TEXTURE, _CHROMA_TEXTURE = slice(0, 4), slice(4, 5), slice(8, 16), slice(16, 24)
_LIGHTNESS, _RED_GREEN, _YELLOW_BLUE = slice(24, 40), slice(40, 56), slice(56, 72)


def _floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)


def _log_strength(cue: np.ndarray, length: np.ndarray) -> np.ndarray:
    return rough_log2(1 + cue / (CUE_STEPS * length))


def _in_log_steps(octaves: np.ndarray) -> np.ndarray:
    return (LOG_STEPS * octaves).astype(np.int64)


def _mean_bin(roots: np.ndarray) -> np.ndarray:
    shares = np.square(roots)
    return _floats(shares @ np.arange(shares.shape[1])) / _floats(np.maximum(shares.sum(axis=1), 1))


def _spread(roots: np.ndarray) -> np.ndarray:
    return _floats(roots.sum(axis=1)) / DESCRIPTOR_STEPS


def with_hindsight(start: Start) -> Edges:
    """The edges with three more sums, from the merge in which the first pass closed each."""
    edges, names, closing = start.edges, np.arange(len(start.sums)), np.zeros(len(start.edges), int)
    for a, b in start.owners[start.forest.joins[start.applied :]]:
        names[names == names[b]] = names[a]
        closing += names[edges.a] != names[edges.b]
    length, cue = (_floats(np.bincount(closing, sums))[closing] for sums in edges.sums.T)
    heights = start.forest.altitudes()[0][start.applied + closing]
    logs = np.column_stack([rough_log2(heights), rough_log2(length), _log_strength(cue, length)])
    return dataclasses.replace(edges, sums=np.hstack([edges.sums, edges.sums[:, :1] * _in_log_steps(logs)]))


def network_output(network: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """One hidden layer of rectifiers, beside a weighted sum of the terms themselves, which are (terms, pairs)."""
    rows = network[:-1, :, None]
    terms = terms.clip(rows[:, LOWEST], rows[:, HIGHEST])
    hidden = np.maximum(sum_in_order(terms[:, None] * rows[:, IN_HIDDEN:]), 0)
    return sum_in_order(np.vstack([terms * rows[:, IN_OUTPUT], hidden * network[-1, IN_HIDDEN:, None]]))


class TopRegions(Regions):
    def __init__(self, start: Start, network: np.ndarray) -> None:
        super().__init__(start.sums, start.batch.is_colour, start.weights)
        self._network, self._edges = network, start.edges
        self._width = _YELLOW_BLUE.stop if start.batch.is_colour else _LIGHTNESS.stop
        self._pixels = rough_log2(_floats(start.sums[:, WIDE_AREA].sum(keepdims=True)))
        highest = start.forest.altitudes()[0][start.applied :][-LEVEL_MERGES:]
        self._level = _floats(_in_log_steps(rough_log2(highest)).sum()) / (LOG_STEPS * max(len(highest), 1))
        self._measure_rims()

    def _measure_rims(self) -> None:
        """The length and the total strength of all each region's boundaries."""
        self._rims = np.zeros((len(self.sums), 2), np.int64)
        for ends in (self._edges.a, self._edges.b):
            np.add.at(self._rims, ends, self._edges.sums)
        self._perimeters = _floats(self._rims[:, 0]) + _floats(self.sums[:, WIDE_FRAME])

    def absorb(self, kept: np.ndarray, gone: np.ndarray) -> None:
        super().absorb(kept, gone)
        names = np.arange(len(self.sums))
        names[gone] = kept
        self._edges = self._edges.renamed(names)
        self._measure_rims()

    def _region_terms(self, regions: np.ndarray, edges: Edges) -> RegionTerms:
        entries, perimeter = self._descriptors[regions, : self._width].astype(int), self._perimeters[regions]
        other_length, other_cue = _floats(self._rims[regions] - edges.sums[:, :2]).T
        return RegionTerms(
            area=-rough_log2(self.inverse_areas[regions]) - self._pixels,
            perimeter=rough_log2(perimeter) - 0.5 * self._pixels,
            shared=_floats(edges.sums[:, 0]) / perimeter,
            frame=_floats(self.sums[regions, WIDE_FRAME]) / perimeter,
            # Five pairs of pixels of a middling strength stand in where there is no other boundary.
            other_strength=_log_strength(other_cue + 100 * CUE_STEPS, other_length + 5),
            energy=_spread(entries[:, _ENERGY]),
            lightness_texture=_mean_bin(entries[:, _LIGHTNESS_TEXTURE]),
            chroma_texture=_mean_bin(entries[:, _CHROMA_TEXTURE]),
            lightness=_mean_bin(entries[:, _LIGHTNESS]),
            red_green=_mean_bin(entries[:, _RED_GREEN]),
            yellow_blue=_mean_bin(entries[:, _YELLOW_BLUE]),
            lightness_spread=_spread(entries[:, _LIGHTNESS]),
            chroma_spread=_spread(entries[:, _RED_GREEN]) + _spread(entries[:, _YELLOW_BLUE]),
        )

    def _pair_terms(self, edges: Edges, costs: np.ndarray) -> PairTerms:
        a, b, ones = edges.a, edges.b, np.ones(len(edges), np.float32)
        gaps = np.square(self._descriptors[a] - self._descriptors[b], dtype=np.int32)

        def log_gap(part: slice) -> np.ndarray:
            if part.start >= self._width:
                return 0 * ones
            return rough_log2(0.03 + _floats(gaps[:, part].sum(axis=1)) / DESCRIPTOR_STEPS**2)

        length, cue, *hindsight = _floats(edges.sums).T
        height, earlier_length, earlier_strength = (sums * (1 / (LOG_STEPS * length)) for sums in hindsight)
        perimeter = (self._perimeters[a] + self._perimeters[b]) - 2 * length
        area = 1 / self.inverse_areas[a] + 1 / self.inverse_areas[b]
        return PairTerms(
            constant=ones,
            pixels=self._pixels * ones,
            level=self._level * ones,
            cost=rough_log2(unsalted(costs)) - self._level,
            direction_gap=log_gap(_DIRECTIONS),
            energy_gap=log_gap(_ENERGY),
            lightness_texture_gap=log_gap(_LIGHTNESS_TEXTURE),
            chroma_texture_gap=log_gap(_CHROMA_TEXTURE),
            lightness_gap=log_gap(_LIGHTNESS),
            red_green_gap=log_gap(_RED_GREEN),
            yellow_blue_gap=log_gap(_YELLOW_BLUE),
            strength=_log_strength(cue, length),
            length=rough_log2(length) - 0.5 * self._pixels,
            raggedness=rough_log2(1 + perimeter * perimeter / area),
            earlier_height=height - self._level,
            earlier_length=earlier_length - 0.5 * self._pixels,
            earlier_strength=earlier_strength,
        )

    def terms(self, edges: Edges, costs: np.ndarray) -> np.ndarray:
        """(terms, edges), in the order of `TERM_NAMES`."""
        a, b = edges.a, edges.b
        smaller = np.where(self.inverse_areas[a] < self.inverse_areas[b], b, a)
        sides = (self._region_terms(regions, edges) for regions in (smaller, a + b - smaller))
        return np.stack([term for part in (self._pair_terms(edges, costs), *sides) for term in vars(part).values()])

    def costs(self, edges: Edges) -> np.ndarray:
        costs = super().costs(dataclasses.replace(edges, sums=edges.sums[:, :2]))
        return scaled(costs, network_output(self._network, self.terms(edges, costs)))


def top_graph(first: FirstPass, forest: Forest, applied: np.ndarray, network: np.ndarray) -> SecondPass:
    start = Start(first, forest, applied)
    return SecondPass(start, TopRegions(start, network), with_hindsight(start))


def merged_again(
    pixel: Raster, cut: TopCut, weights: CostWeights, network: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cut's regions stand as leaves, and each edge's row as its witness."""
    edges = Edges(cut.ends[:, 0], cut.ends[:, 1], np.arange(len(cut.ends)), cut.measures)
    forest = Forest(Partition(Batch(pixel), np.arange(len(cut.sums))), cut.joins, cut.heights)
    graph = top_graph(FirstPass(cut.sums, edges, weights), forest, np.zeros(1, int), network)
    while graph.is_large():
        graph.merge_round()
    again = graph.finish()
    return again.joins[:, 1], again.altitudes()[0]
