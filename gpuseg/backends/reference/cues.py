"""The default method's pixel cues. kernels/perceptual/cues.cu gives the same bits."""

from dataclasses import dataclass

import numpy as np

from gpuseg.backends.constants import cues as given
from gpuseg.backends.constants.cues import COARSE, CUE_STEPS, FINE, GRADIENT_FLOOR, SURROUND, CueWeights, gaussian_taps
from gpuseg.backends.reference.batch import Batch, colours


@dataclass
class Cues:
    batch: Batch
    gradient: np.ndarray
    strength: np.ndarray
    energies: np.ndarray
    places: list[np.ndarray]


def _blur_slices(plane: np.ndarray, taps: np.ndarray, radius: int) -> np.ndarray:
    """Within each slice, with a rim of one pixel."""
    plane = np.pad(plane, ((0, 0), (radius + 1,) * 2, (radius + 1,) * 2), mode="edge")
    for axis in (1, 2):
        lines, length = np.moveaxis(plane, axis, 0), plane.shape[axis] - 2 * radius
        total = taps[axis, 0] * lines[radius : radius + length]
        for reach in range(1, radius + 1):
            total += taps[axis, reach] * (lines[radius - reach :][:length] + lines[radius + reach :][:length])
        plane = np.moveaxis(total, 0, axis)
    return plane


def _blur_across_slices(
    batch: Batch, plane: np.ndarray, taps: np.ndarray, radius: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """The blurred plane, and its central difference across the slices."""
    if not batch.is_volume:
        return plane, None

    def at(step: int) -> np.ndarray:
        return plane[np.clip(np.arange(len(plane)) + step, 0, len(plane) - 1)]

    blurred, slopes = np.zeros_like(plane), np.zeros_like(plane)
    for reach in range(radius + 1):
        tap = taps[0, reach] if reach else 0.5 * taps[0, 0]
        blurred += tap * (at(-reach) + at(reach))
        slopes += tap * ((at(1 - reach) - at(-1 - reach)) + (at(reach + 1) - at(reach - 1)))
    return blurred, slopes


def _differences(rimmed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return rimmed[:, 1:-1, 2:] - rimmed[:, 1:-1, :-2], rimmed[:, 2:, 1:-1] - rimmed[:, :-2, 1:-1]


def _energy_of(x: np.ndarray) -> np.ndarray:
    """About 32 log2(1 + |x| / 0.3), in a byte. A float's bits are nearly its logarithm."""
    logarithm = (1 + given.ENERGY_GAIN * np.abs(x)).view(np.int32) - np.float32(1).view(np.int32)
    return np.minimum(logarithm >> given.ENERGY_SHIFT, 255)


def _gradients(batch: Batch, planes: np.ndarray, blur: tuple[float, int]) -> tuple[np.ndarray, ...]:
    """|∇L| and 2 sqrt(|∇a|² + |∇b|²) of the blurred planes, and L's derivatives along x and y.

    For grey values and bands, L is whichever band has the largest gradient at the pixel.
    """
    taps, radius = gaussian_taps(blur, batch.inverse_spacing), blur[1]
    lightness, chroma, along_x, along_y = np.zeros((4, *batch.shape), np.float32)
    for band, plane in enumerate(planes):
        is_chroma = batch.is_colour and band > 0
        per_z, per_y, per_x = np.array(batch.inverse_spacing, np.float32) * (1 if is_chroma else 0.5)
        plane, slopes = _blur_across_slices(batch, plane, taps, radius)
        dx, dy = _differences(_blur_slices(plane, taps, radius))
        squared = GRADIENT_FLOOR + np.square(per_x * dx) + np.square(per_y * dy)
        if slopes is not None:
            squared += np.square(per_z * _blur_slices(slopes, taps, radius)[:, 1:-1, 1:-1])
        if is_chroma:
            chroma += squared
            continue
        larger = squared > lightness
        for kept, new in ((lightness, squared), (along_x, per_x * dx), (along_y, per_y * dy)):
            np.copyto(kept, new, where=larger)
    return np.sqrt(lightness), np.sqrt(chroma), along_x, along_y


def _surround(batch: Batch, gradient: np.ndarray) -> np.ndarray:
    taps, radius = gaussian_taps(SURROUND, batch.inverse_spacing), SURROUND[1]
    return _blur_slices(_blur_across_slices(batch, gradient, taps, radius)[0], taps, radius)


def _gradient_place(length: np.ndarray, gain: int) -> np.ndarray:
    return np.minimum(_energy_of(length) * gain // given.BIN_STEPS, given.LAST_GRADIENT_STEP)


def _band_place(batch: Batch, band: int, value: np.ndarray) -> np.ndarray:
    if not batch.is_colour:
        steps = given.STEP_OF_ZERO + given.STEPS_PER_VALUE * value
    elif band == 0:
        steps = given.STEPS_PER_LIGHTNESS * value
    else:
        steps = given.NEUTRAL_STEP + given.CHROMA_STEPS * value / (np.abs(value) + given.CHROMA_KNEE)
    return np.clip((steps + 0.5).astype(np.int32), 0, given.LAST_BAND_STEP).astype(np.uint8)


def pixel_cues(batch: Batch, weights: CueWeights, values: np.ndarray | None = None) -> Cues:
    """With f and c the fine and coarse gradients of lightness, f' and c' those of chroma, and S a wide blur:

    gradient = sqrt(f² + f'²)
    strength = (fine_contrast f + coarse_contrast c + texture_edge |2 ∇S(f)|) / (CALM_LIGHTNESS + S(f))
               + chroma_contrast c' / (CALM_CHROMA + S(f')) + weights.gradient · gradient
    """
    planes = colours(batch) if values is None else values
    fine, fine_chroma, _, _ = _gradients(batch, planes, FINE)
    coarse, coarse_chroma, dx, dy = _gradients(batch, planes, COARSE)
    axial, diagonal = given.AXIAL_GAIN, given.DIAGONAL_GAIN
    energies = _energy_of(np.stack([axial * dx, diagonal * (dx + dy), axial * dy, diagonal * (dx - dy)]))
    places = [
        _gradient_place(fine, given.LIGHTNESS_GRADIENT_GAIN),
        _gradient_place(fine_chroma, given.CHROMA_GRADIENT_GAIN),
        *(_band_place(batch, band, plane) for band, plane in enumerate(planes)),
    ]

    around = _surround(batch, fine)
    change_x, change_y = _differences(around)
    change = np.sqrt(GRADIENT_FLOOR + np.square(change_x) + np.square(change_y))
    edges = weights.fine_contrast * fine + weights.coarse_contrast * coarse + weights.texture_edge * change
    contrast = edges / (given.CALM_LIGHTNESS + around[:, 1:-1, 1:-1])
    if batch.is_colour:
        gradient = np.sqrt(np.square(fine) + np.square(fine_chroma))
        chroma_contrast = coarse_chroma / (given.CALM_CHROMA + _surround(batch, fine_chroma)[:, 1:-1, 1:-1])
        parts = [contrast, weights.chroma_contrast * chroma_contrast + weights.gradient * gradient]
    else:
        gradient, parts = fine, [contrast + weights.gradient * fine]
    return Cues(batch, gradient, (CUE_STEPS * np.stack(parts)).astype(np.int32).sum(axis=0), energies, places)
