"""The default method's pixel cues and basins; kernels/cues.cu and kernels/basins.cu explain them."""

from dataclasses import dataclass

import numpy as np

from gpuseg.backends import constants
from gpuseg.backends.reference.batch import Batch, colours
from gpuseg.backends.reference.maths import sum_in_order
from gpuseg.backends.reference.partition import Partition

CUE_STEPS = 256
VISIBLE_STEP = 640


@dataclass
class Cues:
    batch: Batch
    gradient: np.ndarray
    boundary: list[np.ndarray]
    texture: list[np.ndarray]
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


def _gradient(batch: Batch, planes: np.ndarray, blur: tuple[float, int]) -> np.ndarray:
    taps, radius = constants.gaussian_taps(blur, batch.sharpness), blur[1]
    total = np.full(batch.shape, 1e-12, np.float32)
    for band, plane in enumerate(planes):
        per_z, per_y, per_x = np.array(batch.sharpness, np.float32) * (1 if batch.is_colour and band else 0.5)
        plane, slopes = _blur_across_slices(batch, plane, taps, radius)
        dx, dy = _differences(_blur_slices(plane, taps, radius))
        squared = np.square(per_x * dx) + np.square(per_y * dy)
        if slopes is not None:
            squared += np.square(per_z * _blur_slices(slopes, taps, radius)[:, 1:-1, 1:-1])
        total = total + squared if batch.is_colour else np.maximum(total, squared)
    return np.sqrt(total)


def _texture(batch: Batch, lightness: np.ndarray) -> list[np.ndarray]:
    codes = []
    for blur, gain in ((constants.FINE_TEXTURE, 0.5), (constants.COARSE_TEXTURE, 1.0)):
        blurred = _blur_slices(lightness, constants.gaussian_taps(blur, batch.sharpness), blur[1])
        dx, dy = (gain * difference for difference in _differences(blurred))
        for response in (dx, 0.70710677 * (dx + dy), dy, 0.70710677 * (dx - dy)):
            bits = (1 + 3.3333333 * np.abs(response)).view(np.int32)
            codes.append(np.minimum((bits - 0x3F800000) >> 18, 255).astype(np.uint8))
    return codes


def _histogram_place(batch: Batch, band: int, value: np.ndarray) -> np.ndarray:
    if batch.is_colour:
        place = 120 + 156 * value / (np.abs(value) + 20) if band else 2.4 * value
    else:
        place = 20 + 2 * value
    return np.clip((place + 0.5).astype(np.int32), 0, 239).astype(np.uint8)


def pixel_cues(batch: Batch) -> Cues:
    planes = colours(batch)
    fine, coarse = _gradient(batch, planes, constants.FINE), _gradient(batch, planes, constants.COARSE)
    taps, radius = constants.gaussian_taps(constants.SURROUND, batch.sharpness), constants.SURROUND[1]
    around = _blur_slices(_blur_across_slices(batch, fine, taps, radius)[0], taps, radius)[:, 1:-1, 1:-1]
    boundary = [(CUE_STEPS * cue).astype(np.int32) for cue in (fine, 5 * coarse / (0.5 + around))]
    lightness = planes[0] if batch.is_colour else sum_in_order(np.float32(1) / len(planes) * planes)
    places = [_histogram_place(batch, band, plane) for band, plane in enumerate(planes)]
    return Cues(batch, fine, boundary, _texture(batch, lightness), places)


def basins(cues: Cues) -> Partition:
    batch = cues.batch
    levels, faces = batch.levels, list(batch.neighbours(later_too=True))
    usable, equal = np.zeros((2, len(faces), *batch.shape), bool)
    soft = np.zeros(batch.shape, bool)
    for face, (_, own, theirs) in enumerate(faces):
        step = (
            np.maximum(levels[:, *own], levels[:, *theirs]) - np.minimum(levels[:, *own], levels[:, *theirs])
        ).max(axis=0)
        usable[face][own] = batch.valid[own] & batch.valid[theirs]
        equal[face][own] = usable[face][own] & (step == 0)
        soft[own] |= usable[face][own] & (step > 0) & (step <= VISIBLE_STEP)
    crisp = equal.any(axis=0) & ~soft

    links, on_plateau = [], np.zeros(batch.shape, bool)
    lowest, downhill = np.full(batch.shape, np.inf, np.float32), batch.indices.copy()
    for face, (_, own, theirs) in enumerate(faces):
        plateau = equal[face][own] & crisp[own] & crisp[theirs]
        links.append((batch.indices[own][plateau], batch.indices[theirs][plateau]))
        on_plateau[own] |= plateau
        lower = usable[face][own] & (equal[face][own] | ~crisp[own]) & (cues.gradient[theirs] < lowest[own])
        lowest[own] = np.where(lower, cues.gradient[theirs], lowest[own])
        downhill[own] = np.where(lower, batch.indices[theirs], downhill[own])
    return Partition.linked(batch, [*links, (batch.indices[~on_plateau], downhill[~on_plateau])])
