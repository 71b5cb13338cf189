"""The default method's pixel cues. gpuseg/backends/reference/cues.py has the formulas."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.backends.compiled.batch import Batch, colours
from gpuseg.backends.constants.cues import COARSE, FINE, SURROUND, CueWeights, gaussian_taps
from gpuseg.backends.runtime.launcher import Buffer, dtype_of, struct, struct_of_floats


@dataclass
class Cues:
    batch: Batch
    gradient: Buffer
    strength: Buffer
    energies: Buffer
    places: Buffer


def _across_slices(batch: Batch, planes: Buffer, blur: tuple[float, int], with_slopes: bool) -> tuple[Any, ...]:
    """What a blur within the slices starts from: the planes, their slopes across the slices, and the taps."""
    taps = np.frombuffer(gaussian_taps(blur, batch.inverse_spacing), dtype_of("Taps"))
    device_taps = batch.runtime.upload("Taps", taps)
    if not batch.is_volume:
        return planes, None, device_taps
    count = planes.size // batch.pixels
    blurred, slopes = batch.planes("float", count), batch.planes("float", count) if with_slopes else None
    batch.on_tiles("blur_across_slices", planes, count, device_taps, blur[1], blurred, slopes)
    return blurred, slopes, device_taps


def _gradients(batch: Batch, planes: Buffer) -> Any:
    chroma = planes.view(batch.pixels, batch.pixels) if batch.is_colour else None
    return struct("Gradients", lightness=planes, chroma=chroma)


def pixel_cues(batch: Batch, weights: CueWeights, values: Buffer | None = None) -> Cues:
    planes, inverse_spacing = values or colours(batch), batch.inverse_spacing_struct
    fine_planes = batch.planes("float", 1 + batch.is_colour)
    fine, coarse = _gradients(batch, fine_planes), _gradients(batch, batch.planes("float", 1 + batch.is_colour))
    energies, places = batch.planes("u32"), batch.planes("u8", 2 + batch.bands)
    batch.on_tiles("fine_gradients", *_across_slices(batch, planes, FINE, True), inverse_spacing, fine, planes, places)
    batch.on_tiles("coarse_gradients", *_across_slices(batch, planes, COARSE, True), inverse_spacing, coarse, energies)
    del planes

    gradient, strength = batch.planes("float"), batch.planes("int")
    surround, _, taps = _across_slices(batch, fine_planes, SURROUND, False)
    measured = fine, coarse, _gradients(batch, surround)
    batch.on_tiles("boundary_strength", *measured, taps, struct_of_floats(weights), gradient, strength)
    return Cues(batch, gradient, strength, energies, places)
