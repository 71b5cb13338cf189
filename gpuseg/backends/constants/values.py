"""Reading values, and telling drawn pixels from photographed ones."""

from enum import IntEnum

from gpuseg.image import scaling

FILL_REACH = scaling.FILL_REACH
# Stretched levels to about 0..100, as (level - zero) * scale.
RANGE_SCALE = (32768 - scaling.RANGE_LEVELS // 2, 100 / scaling.RANGE_LEVELS)

HUE_SIDE = 32  # the lines along each axis of the lattice on which an image's hues are judged


LONE = 64  # the kernels' `crisp` byte for a lone pixel; a crisp one has lower bits
LEAST_EDGE = 1 / 16  # a pixel whose boundary probability is above this lies in no flat shape
EDGE_HEIGHT = 100.0  # what a certain boundary adds to the gradient, which is about 50 where black meets white


class LeafTrait(IntEnum):
    """Bits for what a leaf holds."""

    SOLID = 1  # a pixel with equal neighbours along two axes, as no piece of a thin line has
    SOFT = 2  # a pixel that is soft or touches a soft one
    SLANTED = 4  # a pixel whose colour goes on across a corner
    INTERIOR = 8  # a pixel that equals all those round it
