"""A labelled image with its trees: what each node should score, and how good a choice of nodes is."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuseg import startup
from gpuseg.backends.constants.objects import FIRST_INPUTS
from gpuseg.backends.operations import Nodes
from gpuseg.fitting.network import Samples
from gpuseg.fitting.overlaps import NodeOverlaps
from gpuseg.image import validation
from gpuseg.methods import Objects
from gpuseg.methods.objects import search
from gpuseg.methods.objects.model import Model
from gpuseg.system.budget import Budget
from gpuseg.tree.hierarchy import Hierarchy

_WORTHLESS, _PERFECT = 0.3, 0.85  # the intersections over union at which a node should score 0 and 1
_FAVOUR = 4  # how much more often the few good nodes are drawn, at less weight each
_FOCUS = 20  # how much more a node counts in the second look if the first one liked it


class Lesson(NamedTuple):
    """For each node of one tree."""

    ious: np.ndarray
    objects: np.ndarray
    areas: np.ndarray
    #: Whether it lies mostly where the truth is known.
    is_judged: np.ndarray


@dataclass(frozen=True)
class Example:
    trees: dict[str, Nodes]
    lessons: dict[str, Lesson]
    hints: np.ndarray
    #: The labels of the true objects that lie where the truth is known.
    objects: np.ndarray

    def _trees_of(self, model: Model) -> dict[str, Nodes]:
        return {name: nodes for name, nodes in self.trees.items() if name in model.trees}

    def reach(self, tree: str) -> float:
        """The mean over the true objects of their best node's intersection over union."""
        lesson = self.lessons[tree]
        best = np.zeros(max(lesson.objects.max(), self.objects.max(initial=0)) + 1)
        np.maximum.at(best, lesson.objects, lesson.ious)
        return float(best[self.objects].mean()) if len(self.objects) else 0.0

    def f1(self, model: Model) -> float:
        """Twice the matches, over the objects that were found plus the true ones. Nothing in nothing scores 1."""
        (finding,) = search.find(self._trees_of(model), model, self.hints)
        lesson = next(self.lessons[name] for name, nodes in self.trees.items() if nodes is finding.nodes)
        chosen = finding.objects["node"]
        is_match = (lesson.ious[chosen] > 0.5) & np.isin(lesson.objects[chosen], self.objects)
        every = (is_match | lesson.is_judged[chosen]).sum() + len(self.objects)
        return float(2 * is_match.sum() / every) if every else 1.0

    def first_samples(self, tree: str, count: int, rng: np.random.Generator, doubt: float = 0) -> Samples:
        nodes, inputs = self.trees[tree].inputs()
        return self._drawn(tree, nodes, inputs[:, :FIRST_INPUTS], 0, count, rng, doubt)

    def second_samples(self, model: Model, count: int, rng: np.random.Generator, doubt: float = 0) -> Samples:
        """From the tree that the model's first look keeps."""
        firsts = {name: search.first_look(nodes, model, self.hints)[0] for name, nodes in self._trees_of(model).items()}
        tree, crowd = search.survey_of(firsts)
        self.trees[tree].relate(crowd[None])
        nodes, inputs = self.trees[tree].inputs()
        return self._drawn(tree, nodes, inputs, inputs[:, FIRST_INPUTS] / 2, count, rng, doubt)

    def _drawn(
        self,
        tree: str,
        nodes: np.ndarray,
        inputs: np.ndarray,
        scores: np.ndarray | int,
        count: int,
        rng: np.random.Generator,
        doubt: float,
    ) -> Samples:
        """Their weights add up to 1. A node counts by the root of its area, since the small ones are so many.

        One that is not judged counts `doubt` times as much.
        """
        lesson = self.lessons[tree]
        targets = ((lesson.ious[nodes] - _WORTHLESS) / (_PERFECT - _WORTHLESS)).clip(0, 1).astype(np.float32)
        weights = np.sqrt(lesson.areas[nodes]) * np.maximum(lesson.is_judged[nodes], doubt) * (1 + _FOCUS * scores)
        if not weights.any():
            return Samples(inputs[:0], targets[:0], weights[:0])
        favours = 1 + _FAVOUR * targets
        rows = rng.choice(len(nodes), count, p=weights * favours / (weights @ favours))
        return Samples(inputs[rows], targets[rows], 1 / favours[rows] / (1 / favours[rows]).sum())


def measured(
    stack: contextlib.ExitStack,
    method: Objects,
    image: Any,
    truth: np.ndarray,
    parts: Sequence[np.ndarray],
    backend: str | None = None,
) -> list[Example]:
    """An example for each of the `parts`, which are masks of where the truth is known. The truth counts from 1.

    They last as long as the `stack`, which holds them on the backend.
    """
    chosen, raster = startup.resolve(backend, method.name), method.prepared(validation.describe(image))
    ((_, batch, _),) = method.groups(stack.enter_context(chosen.load([raster], Budget())))
    trees = search.grown(chosen.ops, batch, method.trees)
    lessons: list[dict[str, Lesson]] = [{} for _ in parts]
    for name, nodes in trees.items():
        forest = nodes.forest
        overlaps = NodeOverlaps(Hierarchy(forest.leaves.paint()[0], forest.merges()[0], forest.altitudes()[0]))
        matches = overlaps.best_matches(truth)
        for own, known in zip(lessons, parts, strict=True):
            own[name] = Lesson(*matches, overlaps.areas, overlaps.shares_in(known) > 0.5)
    sizes, hints = np.bincount(truth.ravel()), method.hints([raster], 0)
    within = [
        np.flatnonzero(2 * np.bincount(truth[known], minlength=len(sizes))[1:] > sizes[1:]) + 1 for known in parts
    ]
    return [Example(trees, own, hints, objects) for own, objects in zip(lessons, within, strict=True)]


def pooled(samples: Sequence[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*samples, strict=True)))
