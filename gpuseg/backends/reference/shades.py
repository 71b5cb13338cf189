"""The planes on which nodes are measured, and the landscapes from which the trees of `objects` grow."""

import itertools

import numpy as np

from gpuseg.backends.constants import objects as given
from gpuseg.backends.constants.cues import CUE_STEPS
from gpuseg.backends.constants.objects import SHADE_STEPS, SHADE_ZERO, Shade, reach_along
from gpuseg.backends.reference.batch import Batch
from gpuseg.backends.reference.cues import Cues
from gpuseg.backends.reference.maths import sum_in_order


def _as_shade(steps: np.ndarray) -> np.ndarray:
    return steps.astype(np.int32).clip(0, 65535)


def _blurred(batch: Batch, plane: np.ndarray, pixels: int) -> np.ndarray:
    """By (1, 4, 6, 4, 1) along each axis, with the taps so far apart. A missing one takes the middle one's value."""
    for axis in range(0 if batch.is_volume else 1, 3):
        if step := reach_along(pixels, batch.inverse_spacing[axis]):
            total = 6 * plane + 8
            for steps, weight in ((-2, 1), (-1, 4), (1, 4), (2, 1)):
                places = np.arange(plane.shape[axis]) + steps * step
                exists = np.expand_dims(
                    (places >= 0) & (places < len(places)), [each for each in range(3) if each != axis]
                )
                is_usable = exists & batch.valid.take(places, axis, mode="clip")
                total += weight * np.where(is_usable, plane.take(places, axis, mode="clip"), plane)
            plane = total >> 4
    return plane


def shades(cues: Cues, values: np.ndarray, foldings: np.ndarray) -> np.ndarray:
    batch = cues.batch
    planes = np.empty((len(Shade), *batch.shape), np.int32)
    for weights, shade in zip(foldings[0], (Shade.SHARP, Shade.TINT_A, Shade.TINT_B), strict=True):
        folded = sum_in_order(weights[:, None, None, None] * values)
        planes[shade] = _blurred(batch, _as_shade(folded * SHADE_STEPS + SHADE_ZERO), 1)
    for shade in Shade.SOFTER, Shade.HAZY, Shade.AMBIENT:
        planes[shade] = _blurred(batch, planes[shade - 1], 2**shade)
    planes[Shade.STEEPNESS], planes[Shade.CONTRAST] = _as_shade(cues.gradient * SHADE_STEPS), _as_shade(cues.strength)
    return planes


def _saddles(plane: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The root of minus the Hessian's determinant along two steps, wherever the plane has room for both."""

    def at(step: np.ndarray) -> np.ndarray:
        return plane[*map(slice, u + v + step, plane.shape - u - v + step)]

    uu, vv = ((at(-step) + at(step) - 2 * at(0 * step)).astype(np.float32) for step in (u, v))
    uv = 0.25 * ((at(u + v) + at(-u - v)) - (at(u - v) + at(v - u))).astype(np.float32)
    return np.sqrt(np.maximum(uv * uv - uu * vv, 0))


def add_necks(cues: Cues, shades: np.ndarray) -> None:
    """Where two objects touch, their blurred image has a saddle, whether they are bright or dark."""
    batch = cues.batch
    steps = np.diag([max(reach_along(given.NECK_REACH, sharp), 1) for sharp in batch.inverse_spacing])
    for u, v in itertools.combinations(steps[0 if batch.is_volume else 1 :], 2):
        if (2 * (u + v) < batch.shape).all():
            inner = tuple(map(slice, u + v, batch.shape - u - v))
            necks = (_saddles(shades[Shade.SOFTER], u, v) + 2 * _saddles(shades[Shade.HAZY], u, v)) / SHADE_STEPS
            cues.gradient[inner] += given.NECK_HEIGHT * necks
            cues.strength[inner] += (CUE_STEPS * necks).astype(np.int32)
            for flags in (batch.likeness.crisp, batch.likeness.lone):
                flags[inner] &= necks <= given.LEAST_NECK


def raise_walls(cues: Cues, shades: np.ndarray, sign: int) -> None:
    """A wall's height is how far the slightly blurred image lies above or below the much blurred one."""
    steps = sign * (shades[Shade.SHARP] + shades[Shade.SOFTER] - 2 * shades[Shade.AMBIENT])
    height = steps.astype(np.float32) / (2 * SHADE_STEPS)
    cues.gradient = (steps + 2 * 65536).astype(np.float32)
    strength = (CUE_STEPS * given.WALL_STRENGTH) * (1 + height / (np.abs(height) + given.WALL_KNEE))
    cues.strength = strength.astype(np.int32)
    cues.batch.likeness.crisp[:] = cues.batch.likeness.lone[:] = False
