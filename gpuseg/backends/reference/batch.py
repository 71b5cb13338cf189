"""One image as (D, H, W) arrays, and its levels and colours."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.backends.constants.cues import VISIBLE_STEP
from gpuseg.backends.constants.pixels import (
    LAB_SCALE,
    earlier_directions,
    srgb_to_linear,
    steps_of,
    with_opposites,
)
from gpuseg.backends.constants.values import RANGE_SCALE
from gpuseg.backends.hues import Hues, hues_of
from gpuseg.backends.operations import PixelCounts
from gpuseg.backends.reference.maths import lab_of
from gpuseg.image import validation
from gpuseg.image.glimpse import pixels_at
from gpuseg.image.levels import Levels
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Scaling, Survey
from gpuseg.system.caching import cached

Window = tuple[slice, ...]


class Likeness(NamedTuple):
    """How each pixel compares with those that share a face with it. The first two have a plane for each face.

    A pixel is *soft* if a neighbour differs from it by too little to see, or if it is a blend: along some axis it
    differs from both neighbours and lies between them. Otherwise it is *crisp* if it equals a neighbour, and
    *lone* if it equals none.
    """

    usable: np.ndarray
    equal: np.ndarray
    crisp: np.ndarray
    lone: np.ndarray


class Batch(Levels):
    def __init__(self, raster: Raster, scaling: Scaling | None = None) -> None:
        super().__init__(raster, scaling)
        self.rasters: Sequence[Raster] = [raster]
        self.is_volume: bool = len(raster.shape) == 4
        self.is_colour: bool = raster.colorspace in ("rgb", "lab")
        self.inverse_spacing = validation.inverse_spacing_of(raster)

    def neighbours(self, diagonals: bool = False, later_too: bool = False) -> Iterator[tuple[int, Window, Window]]:
        """Each direction, the pixels that have a neighbour in it, and those neighbours."""
        directions = earlier_directions(self.is_volume, diagonals)
        for direction in with_opposites(directions) if later_too else directions:
            steps = list(zip(steps_of(direction), self.shape, strict=True))
            own = tuple(slice(max(-step, 0), length - max(step, 0)) for step, length in steps)
            yield direction, own, tuple(slice(max(step, 0), length - max(-step, 0)) for step, length in steps)

    @cached
    def likeness(self) -> Likeness:
        faces = list(self.neighbours(later_too=True))
        usable, equal, visible = np.zeros((3, len(faces), *self.shape), bool)
        rises, falls = np.zeros((2, len(faces), *self.levels.shape), bool)
        for face, (_, own, theirs) in enumerate(faces):
            pair = self.levels[:, *own], self.levels[:, *theirs]
            step = (np.maximum(*pair) - np.minimum(*pair)).max(axis=0)
            usable[face][own] = self.valid[own] & self.valid[theirs]
            equal[face][own], visible[face][own] = usable[face][own] & (step == 0), step > VISIBLE_STEP
            rises[face][:, *own], falls[face][:, *own] = np.less(*pair), np.greater(*pair)
        differs = usable & ~equal
        is_beyond = (rises & rises[::-1] | falls & falls[::-1]).any(axis=1)
        hard = self.valid & ~(differs & (~visible | differs[::-1] & ~is_beyond)).any(axis=0)
        return Likeness(usable, equal, hard & equal.any(axis=0), hard & ~equal.any(axis=0))

    @cached
    def pixel_counts(self) -> list[PixelCounts]:
        return [PixelCounts(int(self.valid.sum()), int((self.valid & self.likeness.crisp).sum()))]

    @property
    def hues(self) -> list[Hues]:
        return [hues_of(functools.partial(pixels_at, self.raster), self.raster.shape[:-1], self.scaling.regions)]

    @property
    def surveys(self) -> list[Survey]:
        return [self.survey]

    @property
    def scalings(self) -> Sequence[Scaling]:
        return [self.scaling]

    def with_rasters(self, rasters: Sequence[Raster], scalings: Sequence[Scaling] | None = None) -> "Batch":
        return Batch(rasters[0], scalings[0] if scalings else None)


def colours(batch: Batch) -> np.ndarray:
    colorspace = batch.rasters[0].colorspace
    if colorspace == "rgb":
        return lab_of(*srgb_to_linear()[batch.levels])
    zero, scale = LAB_SCALE if colorspace == "lab" else RANGE_SCALE
    return (batch.levels.astype(np.float32) - zero) * scale
