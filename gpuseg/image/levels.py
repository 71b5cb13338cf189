"""An image's values as 16-bit levels, in NumPy. kernels/image/ingest.cu gives the same."""

import numpy as np

from gpuseg.image import scaling
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Mapping, Scaling, Survey, sample_stretches
from gpuseg.system.caching import cached


class Levels:
    """One described raster, with its planes as (D, H, W) arrays."""

    def __init__(self, raster: Raster, given: Scaling | None = None) -> None:
        self.raster, self._given = raster, given
        self.shape = (1, *raster.shape[:-1])[-3:]
        self.values = np.moveaxis(raster.pixels, -1, 0).reshape(-1, *self.shape)
        self.valid = np.ones(self.shape, bool) if raster.mask is None else raster.mask.reshape(self.shape)
        self.indices = np.arange(self.valid.size, dtype=np.int32).reshape(self.shape)

    @cached
    def scaling(self) -> Scaling:
        return self._given or scaling.scaling_of(
            self.raster, self.survey if scaling.needs_survey(self.raster) else None
        )

    @cached
    def survey(self) -> Survey:
        return self.survey_at(_pick_samples(self.valid.ravel()))

    def survey_at(self, picks: np.ndarray) -> Survey:
        """With the samples at these pixels, where -1 is none."""
        valid = self.valid.ravel()
        is_picked, is_paired = picks >= 0, (picks > 0) & (picks % self.shape[-1] > 0) & valid[np.maximum(picks - 1, 0)]
        seconds = self.indices[..., 1:][self.valid[..., 1:] & self.valid[..., :-1]]
        rows, finite, eight_bit = [], True, True
        for band in self.values:
            values = canonical(band, self.valid).ravel()
            used, pairs = values[valid], (values[seconds - 1], values[seconds])
            finite &= bool(np.isfinite(used).all())
            eight_bit &= bool((np.rint(used * (1 / 257)) * 257 == used).all())
            extremes = used.min(initial=np.inf), used.max(initial=-np.inf)
            of_pairs = np.maximum(*pairs).min(initial=np.inf), np.minimum(*pairs).max(initial=-np.inf)
            with np.errstate(invalid="ignore"):
                steps = np.where(is_paired, np.abs(values[picks] - values[np.maximum(picks - 1, 0)]), np.nan)
            rows.append((*extremes, *of_pairs, np.where(is_picked, values[picks], np.nan), steps))
        return Survey._make([*map(np.array, zip(*rows, strict=True)), finite, eight_bit, self.shape])

    @cached
    def levels(self) -> np.ndarray:
        return self._read_levels(self.scaling.regions)

    @cached
    def grey_levels(self) -> np.ndarray:
        return self.levels if self.scaling.regions is self.scaling.grey else self._read_levels(self.scaling.grey)

    @property
    def unit(self) -> float:
        return self.scaling.grey.unit

    def _read_levels(self, mapping: Mapping) -> np.ndarray:
        levels = np.empty(self.values.shape, np.uint16)
        centres, gains = (np.broadcast_to(mapping.centre, len(levels)), np.broadcast_to(mapping.gain, len(levels)))
        for out, band, centre, gain in zip(levels, self.values, centres, gains, strict=True):
            with np.errstate(over="ignore"):
                level = (canonical(band, self.valid) - centre) * gain
            if tail := np.float32(scaling.WHITE - mapping.zero - mapping.knee):
                beyond = np.clip(np.abs(level) - mapping.knee, 0, 1e30).astype(np.float32)
                squeezed = tail - tail / np.sqrt(np.sqrt(1 + 4 * beyond / tail))
                level = np.where(beyond > 0, np.sign(level) * (mapping.knee + squeezed.astype(float)), level)
            out[...] = np.rint(np.clip(level + mapping.zero, 0, 65535))
        if self.valid.all():
            return levels
        sources = _fill_sources(self)
        return np.where(sources >= 0, levels.reshape(len(levels), -1)[:, sources], 0)


def canonical(band: np.ndarray, valid: np.ndarray) -> np.ndarray:
    value = np.where(valid, band, 0).astype(np.float64)
    if band.dtype.kind != "f":
        return value * scaling.canonical_scale(band.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.where(np.isfinite(value), np.clip(value, -1e300, 1e300), value) * 65535
        snapped, tolerance = (np.rint(value * 255) * 257, 2**-10) if band.itemsize == 2 else (np.rint(scaled), 2**-22)
        return np.where((value <= 1) & (np.abs(snapped - scaled) <= scaled * tolerance), snapped, scaled)


def _pick_samples(valid: np.ndarray) -> np.ndarray:
    """From each stretch, the first unmasked pixel from its hashed one on, wrapping round; or -1."""
    first, start, end = sample_stretches(valid.size)
    usable = np.append(np.flatnonzero(valid), valid.size)
    picks = usable[np.searchsorted(usable, start)]
    picks = np.where(picks < end, picks, usable[np.searchsorted(usable, first)])
    return np.where(picks < end, picks, -1)


def _fill_sources(image: Levels) -> np.ndarray:
    """The nearest unmasked pixel within FILL_REACH along x, failing that along y, then z; or -1."""
    sources = np.where(image.valid, image.indices, -1)
    for axis in (2, 1, 0):
        lines = np.moveaxis(sources, axis, -1)
        places, length = np.arange(lines.shape[-1]), lines.shape[-1]
        far = length + scaling.FILL_REACH
        before = np.maximum.accumulate(np.where(lines >= 0, places, -far), axis=-1)
        after = np.minimum.accumulate(np.where(lines >= 0, places, 2 * far)[..., ::-1], axis=-1)[..., ::-1]
        nearest = np.where(places - before <= after - places, before, after)
        lines[...] = np.take_along_axis(
            lines, np.where(abs(nearest - places) <= scaling.FILL_REACH, nearest, places), -1
        )
    return sources
