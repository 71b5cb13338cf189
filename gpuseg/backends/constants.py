"""Numbers that define results, shared by the kernels and the NumPy reference."""

import functools
import math

import numpy as np

SAMPLES = 4096  # pixels that a band's robust range is judged by
GOODNESS_STEPS = 2**21  # fixed point for one pixel's Si or Se
STALL_RATIO = 64  # a round has stalled if it has more edges than this for each merge
FEW_NEIGHBOURS = 24  # these three are explained at `operations.Shortcut`
HUB_NEIGHBOURS = 512
SAMPLED_TERMS = 64

# Each blur's sigma in pixels, and the radius where it is cut off.
FINE = (0.7, 2)
COARSE = (1.8, 4)
SURROUND = (4.5, 8)
MAX_RADIUS = SURROUND[1]

# Levels to colour values, as (level - zero) * scale.
STRETCHED_SCALE = (16384, 100 / 32768)
LAB_SCALE = (32768, 1 / 256)

CENTRE = 13  # directions are the cells of the 3×3×3 neighbourhood, in raster order


def steps_of(direction: int) -> tuple[int, int, int]:
    return direction // 9 - 1, direction // 3 % 3 - 1, direction % 3 - 1


def earlier_directions(is_volume: bool, diagonals: bool) -> list[int]:
    """The directions to the neighbours that come before a pixel in raster order."""
    directions = range(0 if is_volume else 9, CENTRE)
    return [d for d in directions if diagonals or sum(map(abs, steps_of(d))) == 1]


def with_opposites(earlier: list[int]) -> list[int]:
    return earlier + [2 * CENTRE - direction for direction in reversed(earlier)]


def step_scale(direction: int, sharpness: tuple[float, ...]) -> float:
    """A step's length in pixels over its physical length, the finest axis counting 1."""
    steps = steps_of(direction)
    physical = sum((step / sharp) * (step / sharp) for step, sharp in zip(steps, sharpness, strict=True))
    return math.sqrt(sum(map(abs, steps)) / physical)


@functools.lru_cache(maxsize=64)
def gaussian_taps(blur: tuple[float, int], sharpness: tuple[float, ...]) -> np.ndarray:
    """(3, MAX_RADIUS + 1) weights along z, y and x, from the centre outwards.

    Rounding them to 2^-16 removes any difference between processors' `exp`.
    """
    sigma, radius = blur
    taps = np.zeros((3, MAX_RADIUS + 1), np.float32)
    for axis, sharp in enumerate(sharpness):
        bell = [math.exp(-0.5 * (reach / (sigma * sharp)) ** 2) for reach in range(1, radius + 1)]
        outer = [round(65536 * height / (1 + 2 * sum(bell))) / 65536 for height in bell]
        taps[axis, : radius + 1] = [1 - 2 * sum(outer), *outer]
    return taps


@functools.cache
def srgb_to_linear() -> np.ndarray:
    """The sRGB curve at each 16-bit level. x^2.4 is x² · (x²)^(1/5), the root by Newton's method."""
    encoded = np.arange(65536) / 65535
    base = (encoded + 0.055) / 1.055
    squared = base * base
    root = np.sqrt(np.sqrt(squared))
    for _ in range(7):
        root = (4 * root + squared / ((root * root) * (root * root))) / 5
    return np.where(encoded > 0.04045, squared * root, encoded / 12.92).astype(np.float32)


def similarity_rate(sigma: float, unit: float) -> float:
    """The r in S = 2^-(r · squared distance in levels), for `sigma` in grey levels of 1 / `unit` levels."""
    return min(max(0.7213475204444817 * (unit / sigma) * (unit / sigma), 1e-20), 1e20)
