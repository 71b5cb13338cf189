"""What the fitted cost of a photo's last merges is made from.

Terms that say "log" are in octaves. Areas and lengths are measured against the image's own, so that they mean the
same at any resolution.
"""

from dataclasses import dataclass, fields

import numpy as np

LOG_STEPS = 256.0  # fixed point for logarithms that are summed
LEVEL_MERGES = 32  # the first pass's last merges, whose mean log height is the image's level
HIDDEN_UNITS = 8
# A network is a row for each term, and then one for the hidden units' weights in the output. A row holds the range
# that its term is clamped to, the term's weight in the output, and its weight in each hidden unit.
LOWEST, HIGHEST, IN_OUTPUT, IN_HIDDEN = 0, 1, 2, 3
NETWORK_COLUMNS = IN_HIDDEN + HIDDEN_UNITS


@dataclass(frozen=True)
class PairTerms:
    """Of two neighbouring regions and their image."""

    constant: np.ndarray
    pixels: np.ndarray  # log, of the image
    level: np.ndarray
    cost: np.ndarray  # log of the first pass's formula, less the level
    # The logs of the parts of the two regions' difference.
    direction_gap: np.ndarray
    energy_gap: np.ndarray
    lightness_texture_gap: np.ndarray
    chroma_texture_gap: np.ndarray
    lightness_gap: np.ndarray
    red_green_gap: np.ndarray
    yellow_blue_gap: np.ndarray
    # Logs, of their boundary and of the region that they would make.
    strength: np.ndarray
    length: np.ndarray
    raggedness: np.ndarray  # perimeter² / area
    # Hindsight: the first pass closed each stretch of this boundary in some merge. These are the mean logs of that
    # merge's height, less the level, and of its own boundary's length and strength.
    earlier_height: np.ndarray
    earlier_length: np.ndarray
    earlier_strength: np.ndarray


@dataclass(frozen=True)
class RegionTerms:
    """Of the smaller region, and again of the larger."""

    area: np.ndarray  # log
    perimeter: np.ndarray  # log
    shared: np.ndarray  # the part of the perimeter that faces the other region
    frame: np.ndarray  # the part that lies on the image's frame
    other_strength: np.ndarray  # log, along its other boundaries
    energy: np.ndarray
    # Each histogram's mean bin.
    lightness_texture: np.ndarray
    chroma_texture: np.ndarray
    lightness: np.ndarray
    red_green: np.ndarray
    yellow_blue: np.ndarray
    # The sums of the histograms' roots, which grow as they widen.
    lightness_spread: np.ndarray
    chroma_spread: np.ndarray


TERM_NAMES = (
    *(term.name for term in fields(PairTerms)),
    *(f"{side}_{term.name}" for side in ("smaller", "larger") for term in fields(RegionTerms)),
)
TERM_COUNT = len(TERM_NAMES)
