"""Sums for every node of one hierarchy: over its pixels, and over the pairs of pixels across its border."""

from typing import NamedTuple

import numpy as np

from gpuseg.backends.constants import objects as given
from gpuseg.backends.constants.objects import Shade, reach_along
from gpuseg.backends.reference.forest import Forest
from gpuseg.backends.reference.maths import rough_log2

Array = np.ndarray


class Inside(NamedTuple):
    area: Array
    z: Array
    y: Array
    x: Array
    zz: Array
    zy: Array
    zx: Array
    yy: Array
    yx: Array
    xx: Array
    #: Its pixels' faces on the image's frame or on the mask.
    frame: Array
    light: Array
    light_squared: Array
    tint_a: Array
    tint_b: Array
    steepness: Array


class Border(NamedTuple):
    """Of every other pair of pixels. Each *inner* sum is taken so far inside the border as the *outer* one outside."""

    length: Array
    inner: Array
    outer: Array
    near_inner: Array
    near_outer: Array
    middle_inner: Array
    middle_outer: Array
    far_outer: Array
    tint_a_outer: Array
    tint_b_outer: Array
    steepness_outer: Array
    step: Array
    steepness: Array
    root_steepness: Array
    contrast: Array
    light_squared: Array


class Tree:
    """Nodes are numbered as in SciPy, and -1 stands for none."""

    def __init__(self, shades: Array, forest: Forest) -> None:
        self.leaves, self.merges = forest.leaves, forest.merges()[0].astype(np.int64)
        count, batch = self.leaves.count + len(self.merges), self.leaves.batch
        self.parents, self.larger, self.smaller = np.full((3, count), -1)
        self.parents[self.merges] = np.arange(self.leaves.count, count)[:, None]
        heights = np.append(np.zeros(self.leaves.count, np.float32), forest.altitudes()[0])
        self.altitudes = rough_log2(np.maximum(heights, 1))

        sums = np.zeros((count, len(Inside._fields)), np.int64)
        for column, values in zip(sums.T, self._pixel_values(shades), strict=True):
            np.add.at(column, self.leaves.labels[batch.valid], values)
        self.inside = Inside(*self._added_up(sums).T)
        one, other = self.merges.T
        is_first = self.inside.area[one] >= self.inside.area[other]
        self.larger[self.leaves.count :], self.smaller[self.leaves.count :] = np.where(
            is_first, [one, other], [other, one]
        )

        sums, stems = np.zeros_like(sums), self._stems()
        for axis in range(0 if batch.is_volume else 1, 3):
            a, b, of_a, of_b = self._pairs_along(axis, shades)
            for nodes, values in ((a, of_a), (b, of_b), (_first_common_nodes(*stems, a, b), -of_a - of_b)):
                np.add.at(sums, nodes, values)
        self.border = Border(*self._added_up(sums).T)

    def _added_up(self, sums: Array) -> Array:
        for node, (one, other) in enumerate(self.merges.tolist(), self.leaves.count):
            sums[node] += sums[one] + sums[other]
        return sums

    def _pixel_values(self, shades: Array) -> Inside:
        batch = self.leaves.batch
        closed = np.full(batch.shape, 6 if batch.is_volume else 4)
        for _, own, theirs in batch.neighbours(later_too=True):
            closed[own] -= batch.valid[theirs]
        z, y, x = np.nonzero(batch.valid)
        light, *rest = shades[[Shade.SHARP, Shade.TINT_A, Shade.TINT_B, Shade.STEEPNESS]][:, z, y, x].astype(np.int64)
        products = z * z, z * y, z * x, y * y, y * x, x * x
        return Inside._make([np.ones_like(z), z, y, x, *products, closed[z, y, x], light, light * light, *rest])

    def _stems(self) -> tuple[Array, Array]:
        """Each merge hangs the smaller side's stem, which is one of its leaves, under that of the larger.

        For each leaf: the stem that it hangs under, and the node that hung it there.
        """
        stem_of = list(range(len(self.parents)))
        under, joined = np.array(stem_of, np.int64), np.full(len(stem_of), len(stem_of))
        for node in range(self.leaves.count, len(stem_of)):
            stem_of[node], hung = stem_of[self.larger[node]], stem_of[self.smaller[node]]
            under[hung], joined[hung] = stem_of[node], node
        return under, joined

    def _pairs_along(self, axis: int, shades: Array) -> tuple[Array, Array, Array, Array]:
        """The two leaves of each pair, and a row of `Border` for either."""
        labels, sharp = self.leaves.labels, self.leaves.batch.inverse_spacing[axis]
        before = np.roll(labels, 1, axis)
        places = np.array(np.nonzero((labels != before) & (labels >= 0) & (before >= 0)))
        places = places[:, (places[axis] > 0) & (places[2 if axis == 1 else 1] % 2 == 0)]

        def at(shade: Shade, pixels: int, side: int) -> Array:
            """Side 1 is that of the later pixel, and -1 that of the earlier."""
            moved = places.copy()
            moved[axis] = (moved[axis] + side * reach_along(pixels, sharp) - (side < 0)).clip(0, labels.shape[axis] - 1)
            return shades[shade][*moved].astype(np.int64)

        def border_of(side: int) -> Array:
            inner, outer, near_inner, near_outer, middle_inner, middle_outer = (
                at(shade, pixels, sign)
                for shade, pixels in (
                    (Shade.SHARP, 0),
                    (Shade.SHARP, given.NEAR_REACH),
                    (Shade.SOFTER, given.MIDDLE_REACH),
                )
                for sign in (side, -side)
            )
            steepness, contrast = (
                np.maximum(at(shade, 0, 1), at(shade, 0, -1)) for shade in (Shade.STEEPNESS, Shade.CONTRAST)
            )
            border = Border(
                np.ones_like(inner),
                inner,
                outer,
                near_inner,
                near_outer,
                middle_inner,
                middle_outer,
                far_outer=at(Shade.HAZY, given.FAR_REACH, -side),
                tint_a_outer=at(Shade.TINT_A, given.NEAR_REACH, -side),
                tint_b_outer=at(Shade.TINT_B, given.NEAR_REACH, -side),
                steepness_outer=at(Shade.STEEPNESS, given.CALM_REACH, -side),
                step=np.abs(near_inner - near_outer),
                steepness=steepness,
                root_steepness=np.sqrt((steepness * 256).astype(np.float32)).astype(np.int64),
                contrast=contrast,
                light_squared=np.square(inner + outer),
            )
            return np.stack(border, axis=1)

        return labels[*places], before[*places], border_of(1), border_of(-1)


def _first_common_nodes(under: Array, joined: Array, a: Array, b: Array) -> Array:
    common = np.zeros_like(a)
    while (is_apart := a != b).any():
        is_a = joined[a] < joined[b]
        common = np.where(is_apart, np.minimum(joined[a], joined[b]), common)
        a, b = np.where(is_apart & is_a, under[a], a), np.where(is_apart & ~is_a, under[b], b)
    return common
