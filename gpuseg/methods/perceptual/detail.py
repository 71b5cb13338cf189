"""The default method's scales of altitude and its automatic cuts.

Only an image's highest costs decide its scale and its cut. So a rule takes `top`, which has a row for each image
with its highest costs in falling order and 0 where it has too few, and `counts`, the number of each image's merges.
Logarithms are read off the floats' bits, so that they are the same on every processor.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpuseg.backends.constants.values import LEAST_EDGE

TOP = 32  # merges whose geometric mean is a photo's typical top cost
CROWD, ABOVE_CROWD = 99, 1.8  # this many merges from the top they lie close, and this many octaves up they do not
# Where the top merges lie less than the first of these above the crowd, in octaves, the picture is full of like
# things. Its cut then moves down, and at the second it has passed the crowd by two octaves.
LIKE_THINGS = 2.2, 1.9
STANDING_OUT = 3  # so many of the last merges do not count for that, since a rim or a margin may surround the things
NOISE_OCTAVE, SCENE_OCTAVE = 25.5, 27.5  # the cost below which that cut never moves, and about that of a scene's cut
USUAL_MERGES = 2**14
_ONE, _OCTAVE = 0x3F800000, 2**23
LOOKED_AT = 128  # the length of a row of `top`. It holds the crowd, and nearly always a photo's cut
_RANKS = np.array([*range(TOP), CROWD])


def _as_float(octaves: Sequence[float]) -> np.ndarray:
    return np.array([int(_ONE + each * _OCTAVE) for each in octaves], np.int32).view(np.float32)


def top_of(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`top` and `counts` for one image, from its rising costs or at least the last `LOOKED_AT` of them."""
    top = np.zeros((1, LOOKED_AT), np.float32)
    top[0, : len(costs)] = costs[::-1][:LOOKED_AT]
    return top, np.array([len(costs)])


def automatic_merges(rule: "CutRule", costs: np.ndarray) -> int:
    """How many of one image's rising costs lie within its automatic cut."""
    return int(costs.searchsorted(rule.limits(*top_of(costs))[0], "right"))


def _top_octaves(top: np.ndarray, counts: np.ndarray) -> Iterator[tuple[float, ...]]:
    """In octaves, for each image: its typical top cost, its highest, the first after those that may stand out, and
    that of the crowd. A missing cost is 0. Plain numbers are far quicker than arrays for one image, and cheap for many.
    """
    for bits, count in zip(top.view(np.int32)[:, _RANKS].tolist(), counts.tolist(), strict=True):
        own = min(count, TOP)
        typical = (sum(bits[:own]) - own * _ONE) / _OCTAVE / max(own, 1)
        ranked = (0, bits[0]), (STANDING_OUT, bits[STANDING_OUT]), (CROWD, bits[TOP])
        yield typical, *((each - _ONE) / _OCTAVE if count > rank else 0.0 for rank, each in ranked)


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@dataclass(frozen=True)
class PhotoRule:
    """A photo has a few large things in a frame, so both follow its typical top cost, T. All is in octaves."""

    #: The cut lies at slope × T + offset, but no further than `depth` below the highest cost.
    slope: float
    offset: float
    depth: float
    #: Altitudes are costs less adaptation × T, so that one threshold gives a like detail in different photos.
    adaptation: float
    #: A picture in which nothing stands out holds many like things. So the cut moves down to lie this far below the
    #: highest cost, as long as it stays clear of the crowd of lower merges.
    clearance: float = 0.0
    #: How far it may move down. It also stays this near T, so that a low slope suits the smallest and largest photos.
    leeway: float = np.inf
    #: `depth` lifts the cut no higher than this, so that a drawing's boldest edge does not hide its faint shapes.
    ceiling: float = np.inf

    def altitudes(self, costs: np.ndarray, top: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Of any costs of the one image that `top` and `counts` describe."""
        return costs / _as_float([self.adaptation * typical for typical, *_ in _top_octaves(top, counts)])

    def limits(self, top: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The highest cost that each image's automatic cut applies."""
        images = zip(counts.tolist(), _top_octaves(top, counts), strict=True)
        return _as_float([self._limit(count, *octaves) for count, octaves in images])

    def _limit(self, count: int, typical: float, highest: float, high: float, crowd: float) -> float:
        usual, lowest = self.slope * typical + self.offset, min(typical, crowd + ABOVE_CROWD)
        limit = _within(max(highest - self.clearance, lowest), usual - self.leeway, usual)
        limit = _within(limit, typical - self.leeway, typical + self.leeway)
        # In a large photo the top merges lie closer, and the crowd is costly. Noise adds merges too, but no cost.
        enlargement = min(math.sqrt(count / USUAL_MERGES), 1 + (crowd - SCENE_OCTAVE) / 2)
        steepness = (high - crowd) * max(enlargement, 1)
        if count > CROWD:
            likeness = _within((LIKE_THINGS[0] - steepness) / (LIKE_THINGS[0] - LIKE_THINGS[1]), 0, 1)
            limit -= likeness * max(limit - max(crowd - 2, NOISE_OCTAVE), 0)
        return max(limit, min(highest - self.depth, self.ceiling))


@dataclass(frozen=True)
class SceneRule:
    """A scene goes on beyond its frame, so it is cut at one fixed cost, which is altitude 1."""

    cut_cost: float

    def altitudes(self, costs: np.ndarray, *_: np.ndarray) -> np.ndarray:
        """The fourth root, which grows about as a boundary's contrast does."""
        return np.sqrt(np.sqrt(costs)) / np.sqrt(np.sqrt(np.float32(self.cut_cost)))

    def limits(self, top: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.full(len(counts), self._highest_at_altitude_1)

    @functools.cached_property
    def _highest_at_altitude_1(self) -> np.float32:
        """The roots round a few of the costs just above `cut_cost` down to 1."""
        nearby = (np.float32(self.cut_cost).view(np.int32) + np.arange(64, dtype=np.int32)).view(np.float32)
        return nearby[self.altitudes(nearby) <= 1][-1]


@dataclass(frozen=True)
class BoundaryRule:
    """For a map of boundaries alone, whose costs are mean probabilities."""

    #: Of the highest altitude, where the automatic cut lies. Not every map's strongest boundaries reach 1.
    share: float

    def altitudes(self, costs: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return costs

    def limits(self, top: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.maximum(self.share * top[:, 0], np.float32(LEAST_EDGE))


CutRule = PhotoRule | SceneRule | BoundaryRule
