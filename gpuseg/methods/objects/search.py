"""The steps by which objects are found. Whole images, tiles and fitting share them.

1. Each image grows a few trees, and the backend measures their nodes.
2. A first look scores the nodes and chooses some. The image keeps the tree whose choice has the most merit.
3. A second look scores that tree's nodes again, now beside the *crowd*: what the first choice has in common.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuseg.backends.constants.objects import COMPARED
from gpuseg.backends.constants.regions import CostWeights
from gpuseg.backends.objects import CROWD
from gpuseg.backends.operations import Batch, Nodes, Operations, Partition
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling
from gpuseg.methods.objects.model import TREES, Model
from gpuseg.methods.perceptual.second_pass import finished
from gpuseg.methods.perceptual.tuning import tuning_for

FIRST_THRESHOLD = 0.25  # lower than the last, so that a hard image has a crowd too
_LEAST_SPREAD = 0.15  # of a trait within a crowd
_STEPS = 256  # the crowd is summed in whole numbers, so that the order of its objects cannot matter
#: Between walls only their height counts, and a little the regions' sizes.
_WALL_COST = CostWeights(1, 0, 0, 0, 0, 0, 0, speck=0, frame=0, size_power=0.5, length_power=0.5, strength_power=8)
#: What changes in a scene's cost, in pictures and in volumes, so that a clump merges across its short necks last.
_CLUMP_COST = (
    {"floor": 8.0, "size_power": 1.0, "length_power": 0.95},
    {"floor": 15.0, "size_power": 1.3, "length_power": 1.1, "strength_power": 4.5},
)


class Survey(NamedTuple):
    """What the first look settles for one image."""

    tree: str
    crowd: np.ndarray


def _folding(raster: Raster, scaling: Scaling) -> np.ndarray:
    """The (3, bands) weights that make lightness and two tints. Those of bands are their mean, tilt and bend."""
    bands = raster.shape[-1]
    if raster.colorspace in ("rgb", "lab"):
        return np.eye(3, dtype=np.float32)
    if raster.colorspace == "gray" and raster.value_range is None:  # of one stain saved as RGB, the brightest band
        return np.outer([1, 0, 0], np.arange(bands) == np.argmax(scaling.regions.centre)).astype(np.float32)
    waves = [
        [math.cos(math.pi * turns * (band + 0.5) / bands) * (turns < bands) for band in range(bands)]
        for turns in range(3)
    ]
    # Rounding removes any difference between processors' cosines.
    return (np.rint(np.array(waves) * 4096) / (4096 * bands)).astype(np.float32)


def grown(ops: Operations, batch: Batch, trees: Sequence[str], leaves: Partition | None = None) -> dict[str, Nodes]:
    """The nodes of these trees, which must be in the order of TREES, since walls overwrite the cues."""
    scene = tuning_for("scene", batch.rasters[0].colorspace, batch.is_volume)
    colours = ops.colours(batch)
    cues = ops.pixel_cues(batch, scene.cues, colours)
    shades = ops.shades(cues, colours, np.array(list(map(_folding, batch.rasters, batch.scalings))))
    del colours
    measured = {}
    for name in trees:
        if sign := TREES[name]:
            ops.raise_walls(cues, shades, sign)
        else:
            ops.add_necks(cues, shades)
        cost = _WALL_COST if sign else replace(scene.cost, **_CLUMP_COST[batch.is_volume])
        forest = finished(ops.perceptual_graph(cues, leaves or ops.basins(cues), cost))
        measured[name] = ops.measured_nodes(shades, forest, bool(sign))
    return measured


def first_look(nodes: Nodes, model: Model, hints: np.ndarray) -> list[np.ndarray]:
    return nodes.choose(model.first, hints, FIRST_THRESHOLD)


def survey_of(choices: dict[str, np.ndarray]) -> Survey:
    """From one image's first choice in each tree."""
    tree = max(choices, key=lambda name: int(_weights(choices[name]).sum()))
    return Survey(tree, crowd_of(choices[tree]))


def _weights(objects: np.ndarray) -> np.ndarray:
    squares = np.square(objects["score"].astype(np.float64))
    return np.rint(squares * squares * np.sqrt(objects["area"]) * 16).astype(np.int64)


def crowd_of(objects: np.ndarray) -> np.ndarray:
    crowd, weights = np.zeros((), CROWD), _weights(objects)
    if total := int(weights.sum()):
        values = np.rint(np.column_stack([objects["traits"], objects["score"]]) * _STEPS).astype(np.int64)
        means, squares = weights @ values / (total * _STEPS), weights @ (values * values) / (total * _STEPS**2)
        crowd["means"], crowd["score"] = means[:COMPARED], 2 * means[COMPARED]
        spreads = np.sqrt(np.maximum(squares - means * means, 0)[:COMPARED])
        crowd["inverse_spreads"] = 0.5 / (spreads + _LEAST_SPREAD)
        # It is 0 for one object, and nears 2 for many.
        crowd["count"] = 2 - 2 * np.sqrt(int(weights @ weights)) / total
    return crowd


def second_look(nodes: Nodes, model: Model, hints: np.ndarray, crowds: Sequence[np.ndarray]) -> list[np.ndarray]:
    """It must follow a first look at the same nodes."""
    nodes.relate(np.array(crowds))
    return nodes.choose(model.second, hints, model.threshold)


class Finding(NamedTuple):
    """One image's objects, and the nodes among which they were chosen."""

    nodes: Nodes
    objects: np.ndarray


def find(trees: dict[str, Nodes], model: Model, hints: np.ndarray) -> list[Finding]:
    firsts = [first_look(nodes, model, hints) for nodes in trees.values()]
    surveys = [survey_of(dict(zip(trees, choices, strict=True))) for choices in zip(*firsts, strict=True)]
    crowds = [survey.crowd for survey in surveys]
    seconds = {name: second_look(trees[name], model, hints, crowds) for name in {survey.tree for survey in surveys}}
    return [Finding(trees[survey.tree], seconds[survey.tree][index]) for index, survey in enumerate(surveys)]
