"""Generated images for checking and timing a GPU. They are made with integers alone, so they are the same anywhere."""

import numpy as np


def noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """A hash of each element's place, from 0 to 255."""
    mixed = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape) + np.uint32(seed * 7_654_321 % 2**32)
    for _ in range(2):
        mixed = (mixed ^ mixed >> 15) * np.uint32(0x9E3779B1)
    return (mixed >> 24).astype(np.uint8)


def patchwork(shape: tuple[int, ...], bands: int, seed: int = 0) -> np.ndarray:
    """Patches of three sizes under some grain. It has about as many leaves for each pixel as a photo has."""
    total = noise((*shape, bands), seed).astype(np.int32)
    for side, weight in ((29, 8), (11, 4), (4, 3)):
        patches = noise((*(length // side + 1 for length in shape), bands), seed + side)
        total += weight * patches[np.ix_(*(np.arange(length) // side for length in shape))].astype(np.int32)
    return (total // 16).astype(np.uint8)
