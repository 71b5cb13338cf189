"""Scoring one hierarchy's nodes, and choosing among them objects that do not overlap."""

from collections.abc import Sequence

import numpy as np

from gpuseg.backends.constants import objects as given
from gpuseg.backends.constants.objects import COMPARED, FIRST_INPUTS, SCORE_UNITS, SECOND_INPUTS, Relations
from gpuseg.backends.objects import OBJECT
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.maths import half_to_the, sum_in_order
from gpuseg.backends.reference.nodes import Tree
from gpuseg.backends.reference.partition import Partition
from gpuseg.backends.reference.traits import floats, relatives_of, squashed, traits_of


def _scores(network: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """One layer of rectified units, and then 1 / (1 + 2^-x)."""
    *weights, biases, outputs = network[:-1].reshape(-1, SCORE_UNITS, 1)
    units = biases.repeat(inputs.shape[1], axis=1)
    for weight, values in zip(weights, inputs, strict=False):
        units += values * weight
    total = sum_in_order(np.vstack([np.full_like(units[0], network[-1]), np.maximum(units, 0) * outputs]))
    odds = half_to_the(np.abs(total))
    return np.where(total < 0, odds, 1) / (1 + odds)


def _is_light(traits: given.Traits) -> np.ndarray:
    """A wide, smooth swell that fades on beyond its border. The networks see no size, and would take it for a spot."""
    slope = traits.border_slope
    is_soft = (slope < given.LIGHT_SLOPE) & (slope + given.LIGHT_SOFTNESS < traits.deviation)
    return (
        (traits.size > given.LIGHT_SIZE) & is_soft & (slope + given.LIGHT_TEXTURE > traits.texture) & (traits.halo > 0)
    )


def _is_background(traits: given.Traits) -> np.ndarray:
    """The background is so large that even a poor score would outweigh all the objects that it holds."""
    return (traits.size > given.BACKGROUND_SIZE) & (traits.on_frame > given.BACKGROUND_ON_FRAME)


class Nodes:
    def __init__(self, shades: np.ndarray, forest: Forest, in_walls: bool) -> None:
        self.forest, self._tree = forest, Tree(shades, forest)
        self._areas = self._tree.inside.area
        self._judged = np.flatnonzero((self._areas >= given.LEAST_NODE) & (self._tree.border.length > 0))
        self._relatives = relatives_of(self._tree, self._judged)
        self._traits = traits_of(self._tree, self._judged, *self._relatives, in_walls)
        self._inputs = np.zeros((SECOND_INPUTS, len(self._judged)), np.float32)
        self._inputs[:FIRST_INPUTS] = list(vars(self._traits).values())
        # A node's diameter to the power 1.5. By area an embryo would outweigh its nuclei, and by diameter two halves
        # would outweigh their whole.
        root = np.sqrt(floats(self._areas))
        self._weights = root if forest.leaves.batch.is_volume else root * np.sqrt(root)

    def choose(self, network: np.ndarray, hints: np.ndarray, threshold: float) -> list[np.ndarray]:
        tree, traits, (hint,) = self._tree, self._traits, hints
        lost = hint["size_penalty"] * np.maximum(np.abs(traits.size - hint["size"]) - given.SIZE_LEEWAY, 0)
        is_allowed = (self._areas[self._judged] >= hint["least_area"]) & (traits.polarity * hint["polarity"] >= 0)
        is_allowed &= ~_is_light(traits) & ~_is_background(traits)
        self._scores = np.zeros(len(self._areas), np.float32)
        self._scores[self._judged] = np.where(is_allowed, np.maximum(_scores(network, self._inputs) - lost, 0), 0)
        self._settle(np.maximum(self._scores - np.float32(threshold), 0) * self._weights)

        holders, firsts = np.unique(self._holders[: tree.leaves.count], return_index=True)
        self.chosen = chosen = holders[holders >= 0][np.argsort(firsts[holders >= 0])]
        objects, inside = np.zeros(len(chosen), OBJECT), tree.inside
        objects["node"], objects["area"], objects["score"] = chosen, self._areas[chosen], self._scores[chosen]
        objects["centre"] = np.transpose(
            [sums[chosen] // self._areas[chosen] for sums in (inside.z, inside.y, inside.x)]
        )
        objects["traits"] = self._inputs[:COMPARED, np.searchsorted(self._judged, chosen)].T
        return [objects]

    def _settle(self, alone: np.ndarray) -> None:
        """A node is given up if its parts are worth more. Each node's holder is the highest above it that is not."""
        tree, self._worths, self._holders = self._tree, alone.copy(), np.full(len(alone) + 1, -1)
        for node, (one, other) in enumerate(tree.merges.tolist(), tree.leaves.count):
            self._worths[node] = max(alone[node], self._worths[one] + self._worths[other])
        is_kept = ((alone > 0) & (alone == self._worths)).tolist()
        for node, parent in reversed(list(enumerate(tree.parents.tolist()))):
            self._holders[node] = node if self._holders[parent] < 0 and is_kept[node] else self._holders[parent]

    def relate(self, crowds: np.ndarray) -> None:
        tree, nodes, scores, (crowd,) = self._tree, self._judged, self._scores, crowds
        of_parts = np.where(tree.larger < 0, 0, self._worths[tree.larger] + self._worths[tree.smaller])[nodes]
        holders = self._holders[nodes]
        relations = Relations(
            first_score=2 * scores[nodes],
            score_of_parts=4 * squashed(of_parts / self._weights[nodes]),
            score_of_smaller=2 * scores[self._relatives[0]],
            score_of_larger=2 * scores[self._relatives[1]],
            score_of_holder=np.where(holders < 0, 0, 2 * scores[holders]),
            share_of_holder=np.where(holders < 0, 0, floats(self._areas[nodes]) / floats(self._areas[holders])),
            crowd_score=np.full_like(of_parts, crowd["score"]),
            crowd_count=np.full_like(of_parts, crowd["count"]),
        )
        distances = (self._inputs[:COMPARED].T - crowd["means"]) * crowd["inverse_spreads"]
        self._inputs[FIRST_INPUTS:] = [*vars(relations).values(), *2 * squashed(distances.T)]

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        return self._judged, self._inputs.T.copy()

    def objects(self) -> Partition:
        numbers = np.full(len(self._holders), -1)
        numbers[self.chosen] = np.arange(len(self.chosen))
        return self.forest.leaves.merged(numbers[self._holders[: self.forest.leaves.count]])


def chosen_objects(of_images: Sequence[Nodes]) -> Partition:
    return of_images[0].objects()
