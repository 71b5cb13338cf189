"""What the hues of an RGB image are judged by. `sum_hues` in kernels/perceptual/hues.cu gives the same for 8 bits."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.constants.cues import VISIBLE_STEP
from gpuseg.backends.constants.values import HUE_SIDE
from gpuseg.image.glimpse import Gather, lattice, sampled
from gpuseg.image.scaling import Mapping


class Hues(NamedTuple):
    """Sums over a lattice of pixels, in levels. A pixel's light is R + G + B, and its chroma is (R - G, B - G)."""

    used: int
    #: Those that are visibly coloured.
    coloured: int
    # The rest leave out flat pixels, so that fill counts for nothing.
    varied: int
    #: Those with less green than red and than blue, as haematoxylin and eosin leave them.
    purple: int
    light_squared: int
    chroma_squared: int
    light_by_red: int
    light_by_blue: int


def hues_of(gather: Gather, shape: tuple[int, ...], mapping: Mapping) -> Hues:
    """A volume's slices count as one tall picture."""
    frame = range(math.prod(shape[:-1])), range(shape[-1])
    seen = sampled(gather, shape[-1], frame, *(lattice(places, HUE_SIDE) for places in frame))
    with np.errstate(over="ignore"):
        levels = np.rint(((seen.values[:, seen.are_shown].T - mapping.centre) * mapping.gain).clip(0, 65535))
    red, green, blue = levels[seen.steps[seen.are_shown] > 0].T.astype(np.int64)
    light, a, b = red + green + blue, red - green, blue - green
    terms = np.minimum(a, b) > 0, light * light, a * a + b * b, light * a, light * b
    coloured = np.count_nonzero(np.ptp(levels, axis=1) > VISIBLE_STEP)
    return Hues(len(levels), int(coloured), len(light), *(int(term.sum()) for term in terms))
