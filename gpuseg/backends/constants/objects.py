"""What `objects` measures of the pixels and of a tree's nodes. docs/objects.md explains the method."""

import dataclasses
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np


class Shade(IntEnum):
    """The planes that nodes are measured on, in 16 bits."""

    # Lightness, blurred by about 1, 2, 5 and 9 pixels.
    SHARP = 0
    SOFTER = 1
    HAZY = 2
    AMBIENT = 3
    # Chroma, or how the bands differ.
    TINT_A = 4
    TINT_B = 5
    # The default method's gradient and boundary strength.
    STEEPNESS = 6
    CONTRAST = 7


SHADES = len(Shade)
SHADE_STEPS, SHADE_ZERO = 128.0, 24576.0  # a colour value v has the shade v * SHADE_STEPS + SHADE_ZERO
NECK_REACH = 4  # pixels between the samples from which a saddle is judged
NECK_HEIGHT, LEAST_NECK = 0.05, 0.5  # what a saddle adds to the gradient, and from which on it parts a flat shape
WALL_STRENGTH, WALL_KNEE = 12.0, 6.0  # the strength of no wall, and the height at which a wall's is half its most
# How many pixels from a border its surroundings are sampled.
NEAR_REACH, CALM_REACH, MIDDLE_REACH, FAR_REACH = 2, 4, 6, 14
LEAST_NODE = 16  # pixels; no smaller node is measured
RELATIVE_STEPS = 12  # the most merges that are followed to a node's larger or smaller self
SCORE_UNITS = 32  # in the hidden layer of each network
SIZE_LEEWAY = 0.5  # the octaves by which a node may differ from a given diameter at no loss
# A node is taken for uneven light if it is wide, and its border is gentle: in itself, beside the spread of the node's
# lightness, and beside the slopes within it. These are the four limits, in the units of `Traits`.
LIGHT_SIZE, LIGHT_SLOPE, LIGHT_SOFTNESS, LIGHT_TEXTURE = 1.5, 0.6, 0.7, 0.05
# The background is a node that is over 360 pixels wide and has over 40% of its outline on the frame.
BACKGROUND_SIZE, BACKGROUND_ON_FRAME = 4.5, 1.265


@dataclass
class Traits:
    """What the first look sees of a node. gpuseg/backends/reference/traits.py has the formulas."""

    # The second look compares these first ones with those of the image's other objects.
    size: Any
    brightness: Any
    tint_a: Any
    tint_b: Any
    polarity: Any
    step: Any
    texture: Any
    altitude: Any
    misfit: Any
    elongation: Any
    # Its shape.
    smallness: Any
    raggedness: Any
    on_frame: Any
    # How strong its border is, and how calm all else.
    deviation: Any
    texture_outside: Any
    border_slope: Any
    border_contrast: Any
    border_evenness: Any
    border_deviation: Any
    # The profile across its border, turned so that the node is the brighter side.
    one_sided: Any
    above_border: Any
    above_rim: Any
    sharpness: Any
    wide_step: Any
    above_ring: Any
    halo: Any
    far_slope: Any
    tint_step: Any
    tint_a_step: Any
    tint_b_step: Any
    # Its life in the tree.
    wait: Any
    rise_from_smaller: Any
    rise_to_larger: Any
    growth: Any
    balance: Any
    slope_of_smaller: Any
    slope_of_larger: Any
    in_walls: Any
    in_volume: Any


COMPARED = 10  # of the traits


@dataclass
class Relations:
    """What the second look sees besides: how the first judged the node and its relatives."""

    first_score: Any
    score_of_parts: Any
    score_of_smaller: Any
    score_of_larger: Any
    score_of_holder: Any
    share_of_holder: Any
    crowd_score: Any
    crowd_count: Any


FIRST_NAMES = tuple(field.name for field in dataclasses.fields(Traits))
SECOND_NAMES = (
    *FIRST_NAMES,
    *(field.name for field in dataclasses.fields(Relations)),
    *(f"relative_{name}" for name in FIRST_NAMES[:COMPARED]),
)
FIRST_INPUTS, SECOND_INPUTS = len(FIRST_NAMES), len(SECOND_NAMES)


def reach_along(pixels: int, sharp: float) -> int:
    """A distance in the finest axis's pixels, as steps along an axis with this inverse spacing."""
    return int(np.float32(pixels) * np.float32(sharp) + np.float32(0.5))
