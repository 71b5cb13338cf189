"""How an image's values become the 16-bit levels that every method works on.

Values here are canonical: white is 65535 for bool, uint8 and floats, and other integers are as they are.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuseg.image.raster import Raster
from gpuseg.image.validation import known_subject

WHITE = 65535.0
SAMPLES = 4096  # pixels that a band's usual range is judged by
RANGE_LEVELS = 16384  # that this range takes; the rest of the levels are for the values beyond it
FILL_REACH = 12  # pixels; the filters see no further into a mask

SIGNAL_STEPS = 5  # a value this many noise steps from the median is more than noise
SIGNAL_SHARE, SIGNAL_REACH = 0.7, 1.6  # the range reaches 1.6 times as far as 70% of those values do
TYPICAL_SHARE, LEAST_SIGNAL = 0.6, 0.01  # they come from the image's tamer parts, if those hold enough
# A range spans at least so many deviations of its noise, lest that be blown up into detail. Bands and
# slices confirm each other, so a single grey picture needs more.
LEAST_STEPS, LEAST_GREY_STEPS = 24, 30
CLEAR_STEPS = 64  # a band whose range spans fewer counts for less than one that does
GRID_SHARE = 1 / 32  # of neighbours that differ, from which a band is noisy or coarse and not drawn
FAINT_SHARE = 1 / 30  # of a band's large steps, under which a step counts as none
_NEARBY = np.linspace(-0.15, 0.15, 32)


@functools.lru_cache(maxsize=16)
def sample_stretches(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each stretch of an image's pixels that gives a sample: its first pixel, a hashed one, and its end."""
    slots = np.arange(min(SAMPLES, size))
    first, end = slots * size // len(slots), (slots + 1) * size // len(slots)
    return first, first + ((slots * slots * 0x9E3779B1 & 0xFFFFFFFF) >> 4) % (end - first), end


@functools.lru_cache(maxsize=16)
def sample_parts(shape: tuple[int, ...], side: int) -> np.ndarray:
    """In which of side × side parts of the image each sample lies."""
    height, width = shape[-2:]
    rows, columns = np.divmod(sample_stretches(math.prod(shape))[1], width)
    return (rows % height * side // height * side + columns * side // width).astype(np.uint8)  # which sorts fastest


class Survey(NamedTuple):
    """One image's unmasked values, with a row for each band."""

    least: np.ndarray
    most: np.ndarray
    #: The same of values that two pixels side by side both reach, which leaves out hot pixels.
    paired_least: np.ndarray
    paired_most: np.ndarray
    #: (bands, samples): one pixel from each of SAMPLES stretches of the image, or NaN where all are masked.
    values: np.ndarray
    #: Likewise, the distance from each to the pixel on its left.
    steps: np.ndarray
    finite: bool
    on_eight_bit_steps: bool
    shape: tuple[int, ...]

    def is_all_masked(self) -> bool:
        return bool(self.least[0] > self.most[0])

    def noise(self) -> np.ndarray:
        """About the deviation of the noise. The upper quartile also sees noise that only the brighter pixels have."""
        noise = Ranked(self.steps).around(0.75) / 1.65
        if not self.on_eight_bit_steps:
            return noise
        # A JPEG flattens faint noise into blocks that lie one count apart. They are as little signal as the noise was.
        return np.maximum(noise, 257 * ((self.steps == 257).any(axis=1) & (self.most > 257)))

    def roughness(self) -> np.ndarray:
        """The median step that is not 0. In a band enlarged from a coarser grid, that is the step between blocks."""
        faint = FAINT_SHARE * Ranked(self.steps).at(0.92)[:, None]
        steps = Ranked(np.where(self.steps > faint, self.steps, np.nan))
        return np.where(steps.counts >= GRID_SHARE * np.isfinite(self.steps).sum(axis=1), steps.around(0.5), 0)

    def usual_range(self) -> tuple[np.ndarray, np.ndarray]:
        """What holds most of the values that stand out from the noise.

        So a few cells set the range of an empty frame, and a cloud does not set that of a landscape.
        """
        # Fill values and saturation, however common, are the extremes.
        is_inner = (self.values > self.least[:, None]) & (self.values < self.most[:, None])
        inner = np.where(is_inner, self.values, np.nan)
        median, roughness, parts = Ranked(inner).at(0.5), self.roughness(), sample_parts(self.shape, 4)
        order = np.argsort(parts, kind="stable")
        _, firsts, ranks = np.unique(parts[order], return_index=True, return_inverse=True)
        inner = inner[:, order]

        def reach(beyond: np.ndarray) -> np.ndarray:
            """On the side of the median to which `beyond` is each sample's distance."""
            furthest = np.fmax.reduceat(beyond, firsts, axis=1)  # in each part
            is_signal = beyond > SIGNAL_STEPS * roughness[:, None]
            is_typical = is_signal & (furthest < Ranked(furthest).at(TYPICAL_SHARE)[:, None])[:, ranks]
            is_enough = is_typical.sum(axis=1, keepdims=True) > LEAST_SIGNAL * len(parts)
            signal = Ranked(np.where(np.where(is_enough, is_typical, is_signal), beyond, np.nan))
            found = np.minimum(SIGNAL_REACH * signal.around(SIGNAL_SHARE), signal.of_rank(signal.counts - 1))
            return np.where(signal.counts > 0, found, np.fmax.reduce(furthest, axis=1, initial=0))

        low, high = median - reach(median[:, None] - inner), median + reach(inner - median[:, None])
        # In a band of two or three values the extremes set the range, hot pixels last.
        for least, most in ((self.paired_least, self.paired_most), (self.least, self.most)):
            wider = (high <= low) & (most > least)
            low, high = np.where(wider, least, low), np.where(wider, most, high)
        return low, np.maximum(high, low)


class Ranked:
    """Each row's values in rising order, with its NaNs left out."""

    def __init__(self, rows: np.ndarray) -> None:
        self.values, self.counts = np.sort(rows), np.isfinite(rows).sum(axis=1)

    def of_rank(self, ranks: np.ndarray) -> np.ndarray:
        found = self.values[np.arange(len(ranks)), ranks.astype(int)]
        return np.where(self.counts > 0, found, 0)

    def at(self, share: float) -> np.ndarray:
        return self.of_rank(self.counts * share)

    def around(self, share: float) -> np.ndarray:
        """The mean of the nearest 30%, which does not jump when the values are small whole numbers."""
        ranks = (self.counts[:, None] * (share + _NEARBY)).astype(int)
        return np.where(self.counts > 0, (np.take_along_axis(self.values, ranks, 1) / len(_NEARBY)).sum(axis=1), 0)


@dataclass(frozen=True)
class Mapping:
    """level = zero + (value - centre) * gain, for each band.

    Further than `knee` from `zero`, values are squeezed into the levels that are left, and keep their order.
    """

    centre: np.ndarray | float
    gain: np.ndarray | float
    zero: float = 0.0
    knee: float = WHITE
    unit: float = 1 / 257  # grey levels, of 255, in one level


class Scaling(NamedTuple):
    """The mapping for telling regions apart, and the one for measures in grey levels (pseg and Si·Se)."""

    regions: Mapping
    grey: Mapping


AS_IS = Mapping(0.0, 1.0)
#: That of an 8-bit RGB photo, whose values need no survey.
UNSCALED = Scaling(AS_IS, AS_IS)


def canonical_scale(dtype: np.dtype) -> float:
    return WHITE if dtype.kind in "bf" else 257 if dtype.char == "B" else 1


def needs_survey(raster: Raster) -> bool:
    return raster.colorspace != "rgb" or raster.dtype.char not in "B?" or raster.value_range is not None


def scaling_of(raster: Raster, survey: Survey | None) -> Scaling:
    if survey is None:
        return UNSCALED
    if not survey.finite:
        raise ValueError(
            "the image has NaN or infinite values; mask them, for example with mask=numpy.isfinite(image) "
            "(and .all(axis=-1) if it has channels)"
        )
    if survey.is_all_masked() or raster.colorspace == "edges":
        return Scaling(AS_IS, AS_IS)
    eight_bit = survey.on_eight_bit_steps and survey.least.min() >= 0 and survey.most.max() <= WHITE
    eight_bit &= raster.value_range is None
    with np.errstate(over="ignore", under="ignore"):  # a range may be as wide as floats go
        if raster.colorspace == "lab":
            mapping = Mapping(-128 * WHITE, 256 / WHITE, unit=1 / 256)
        elif raster.colorspace == "rgb":
            mapping = AS_IS if eight_bit else _rgb_mapping(raster, survey)
        else:
            # Si·Se sums squares over the bands, so many bands share the range that three colours have.
            share = math.sqrt(min(3 / len(survey.least), 1))
            mapping = replace(_stretch(raster, survey), unit=255 / RANGE_LEVELS * share)
            if eight_bit:
                return Scaling(mapping, Mapping(0.0, _band_weights(raster), unit=AS_IS.unit * share))
    return Scaling(mapping, mapping)


def _stated_range(raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.broadcast_to(np.array(raster.value_range), (raster.shape[-1], 2)).T * canonical_scale(raster.dtype)
    return low, high


def _band_weights(raster: Raster) -> np.ndarray | float:
    return 1.0 if raster.band_weights is None else np.divide(raster.band_weights, max(raster.band_weights))


def _rgb_mapping(raster: Raster, survey: Survey) -> Mapping:
    if raster.value_range is not None:
        black, white = _stated_range(raster)
        return Mapping(black, WHITE / (white - black))
    least, most = survey.least.min(), survey.most.max()
    sample = Ranked(survey.values)
    is_scene = known_subject(raster) == "scene"
    if raster.dtype.kind == "f":
        # Noise and resampling leave a few values just below 0. Subtracting a mean leaves many, and further.
        top = max(most, WHITE) if is_scene else WHITE
        is_negative = (sample.at(0.02) < -0.06 * top - 3 * survey.noise()).any()
        if is_negative or least < -0.5 * top or most > 1.5 * top:
            raise ValueError(
                f"RGB floats must lie in 0..1, and these run from {least / WHITE:.4g} to {most / WHITE:.4g}; "
                "divide by 255, undo the normalisation with value_range=[(-m / s, (1 - m) / s) for m, s in "
                'zip(mean, std)], or pass colorspace="bands" if they are not colours'
            )
    elif least < 0:
        raise ValueError(
            'RGB integers cannot be negative; clip them, or pass colorspace="bands" if they are not colours'
        )
    if is_scene:  # its values are counts or reflectances, which have no white of their own
        brightest = float(survey.usual_range()[1].max())
        brightest = brightest if brightest > 0 else WHITE
    elif raster.dtype.kind == "f":
        brightest = WHITE
    else:  # a camera's 10, 12 or 14 bits arrive in a wider dtype
        bits = max(8, (int(survey.usual_range()[1].max()).bit_length() + 1) // 2 * 2)
        brightest = min(2**bits - 1, np.iinfo(raster.dtype).max)
    # Hot pixels and saturation hold no differences, so clipping them loses nothing.
    is_exceeded = ((survey.paired_most > 1.1 * brightest) & (survey.paired_most != WHITE)).any()
    return Mapping(0.0, WHITE / brightest, knee=0.75 * WHITE if is_exceeded else WHITE)


def _stretch(raster: Raster, survey: Survey) -> Mapping:
    weights = _band_weights(raster)
    if raster.value_range is not None:
        low, high = _stated_range(raster)
        span = high - low
    else:
        low, high = survey.usual_range()
        span = np.where(high > low, np.maximum(high - low, 1e-300), np.inf)
        is_near = np.abs(survey.values - (low / 2 + high / 2)[:, None]) <= span[:, None]
        survey = survey._replace(steps=np.where(is_near, survey.steps, np.nan))  # a cloud's noise is not the land's
        # The clearest band takes the whole range, unless it too is little more than noise.
        clarity = (high - low) / np.maximum(span, CLEAR_STEPS * survey.roughness()) * (np.asarray(weights) > 0)
        clearest = clarity.argmax()
        least = LEAST_GREY_STEPS if raster.colorspace == "gray" and len(raster.shape) == 3 else LEAST_STEPS
        fill = 1 / max(1, least * survey.noise()[clearest] / span[clearest])
        weights = weights * fill * (clarity / (clarity[clearest] or 1))
    return Mapping(low / 2 + high / 2, RANGE_LEVELS * weights / span, zero=32768, knee=RANGE_LEVELS / 2)
