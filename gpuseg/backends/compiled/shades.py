"""The planes on which nodes are measured. gpuseg/backends/reference/shades.py has the formulas."""

import itertools

import numpy as np

from gpuseg.backends.compiled.batch import Batch
from gpuseg.backends.compiled.cues import Cues
from gpuseg.backends.constants.objects import NECK_REACH, SHADES, Shade, reach_along
from gpuseg.backends.runtime.launcher import Buffer


def _blur(batch: Batch, plane: Buffer, pixels: int, out: Buffer) -> None:
    axes = range(0 if batch.is_volume else 1, 3)
    # The finest axis always has a step.
    steps = [(axis, step) for axis in axes if (step := reach_along(pixels, batch.inverse_spacing[axis]))]
    for index, (axis, step) in enumerate(steps, 1):
        blurred = out if index == len(steps) else batch.planes("u16")
        batch.on_tiles("blur_shade", plane, axis, step, blurred)
        plane = blurred


def shades(cues: Cues, values: Buffer, foldings: np.ndarray) -> Buffer:
    batch = cues.batch
    planes, folded = batch.planes("u16", SHADES), batch.planes("u16")
    each = [planes.view(shade * batch.pixels, batch.pixels) for shade in Shade]
    for weights, shade in zip(foldings.swapaxes(0, 1), (Shade.SHARP, Shade.TINT_A, Shade.TINT_B), strict=True):
        batch.on_tiles("fold_bands", values, batch.runtime.upload("float", weights), folded)
        _blur(batch, folded, 1, each[shade])
    for shade in Shade.SOFTER, Shade.HAZY, Shade.AMBIENT:
        _blur(batch, each[shade - 1], 2**shade, each[shade])
    batch.on_pixels("shade_cues", cues.gradient, cues.strength, planes)
    return planes


def add_necks(cues: Cues, shades: Buffer) -> None:
    batch = cues.batch
    for axes in itertools.combinations(range(0 if batch.is_volume else 1, 3), 2):
        steps = [
            max(reach_along(NECK_REACH, sharp), 1) * (axis in axes) for axis, sharp in enumerate(batch.inverse_spacing)
        ]
        batch.on_tiles("add_necks", shades, *steps, cues.gradient, cues.strength, batch.crisp)


def raise_walls(cues: Cues, shades: Buffer, sign: int) -> None:
    cues.batch.on_pixels("raise_walls", shades, sign, cues.gradient, cues.strength, cues.batch.crisp)
