"""Telling photos, scenes and drawings apart, where the caller and the file have not.

No guess from the pixels is dependable on every kind of image, so this one is narrow: it only asks whether one
background runs through the picture. Its sums are whole numbers, so mirroring the picture cannot change them.
"""

from typing import Protocol

import numpy as np

from gpuseg.backends.constants.cues import VISIBLE_STEP
from gpuseg.backends.hues import Hues
from gpuseg.backends.operations import PixelCounts
from gpuseg.image.glimpse import PARTS, Glimpse
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Ranked, Scaling, Survey
from gpuseg.image.validation import known_subject

# The limits were chosen on BSDS500's training photos, against nuclei, tissue and synthetic cells.
CRISP_SHARE = 0.95  # of the pixels, from which a picture may be a drawing
STRAY_SHARE = 1 / 32  # of the pixels or of the colour, which may be a scale bar or the ringing of a JPEG
BACKGROUND_SHARE = 0.03  # of a part's pixels, the darkest or the brightest: the gaps between crowded cells are no more
MOST_UNEVENNESS = 0.009
TISSUE_LEEWAY = 6.0  # stained tissue may be so many times as uneven, since few photos have its hues
_SHADES = 1024  # between a picture's darkest and brightest


class Statistics(Protocol):
    """What is known of a whole image, read as its raster says. Each part is measured only if it is asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def counts(self) -> PixelCounts: ...

    @property
    def hues(self) -> Hues: ...

    @property
    def glimpse(self) -> Glimpse: ...

    @property
    def survey(self) -> Survey: ...

    @property
    def scaling(self) -> Scaling: ...


def guess(raster: Raster, statistics: Statistics) -> tuple[str, str, bool]:
    """The image's subject, the colour space to read it in, and whether it is a drawing."""
    subject, colorspace = known_subject(raster), str(raster.colorspace)
    is_guided = raster.leaves is not None or raster.edges is not None or raster.features is not None
    is_drawing = subject != "scene" and not is_guided and _is_drawing(statistics)
    has_one_hue = is_stained = False
    if colorspace == "rgb":
        hues = statistics.hues
        if hues.coloured <= STRAY_SHARE * hues.used:
            colorspace = "gray"
        elif not is_drawing:
            has_one_hue, is_stained = _has_one_hue(hues), 2 * hues.purple > hues.varied
    if subject == "auto":
        leeway = 1.0 if colorspace == "gray" or has_one_hue else TISSUE_LEEWAY if is_stained else 0
        subject = "scene" if leeway and unevenness(statistics.glimpse) <= leeway * MOST_UNEVENNESS else "photo"
    # A scene of one stain may be dim, so it is scaled as a grey one is.
    return subject, "gray" if has_one_hue and subject == "scene" else colorspace, is_drawing


def _has_one_hue(hues: Hues) -> bool:
    """Whether chroma is in proportion to light, apart from rounding, as where a grey picture has been tinted."""
    explained = (hues.light_by_red**2 + hues.light_by_blue**2) / max(hues.light_squared, 1)
    return hues.chroma_squared - explained <= 2 * STRAY_SHARE * hues.chroma_squared + hues.varied * VISIBLE_STEP**2


def _is_drawing(statistics: Statistics) -> bool:
    """Flat shapes that stand clear of noise, or sharp print on a page that is mostly blank."""
    used, crisp = statistics.counts
    if 2 * crisp < used:
        return False
    is_flat = crisp >= CRISP_SHARE * used
    if len(statistics.shape) == 3:
        return is_flat
    values, steps, are_peaks, are_shown = statistics.glimpse
    values, edges = values[:, are_shown], steps[are_shown & (steps > 0)]
    if not edges.size:
        return is_flat
    with np.errstate(over="ignore"):
        span = np.ptp(values, axis=1).max()
    if not is_flat:
        return 2 * np.count_nonzero(edges > span / 4) > edges.size
    # Noise under one count leaves most pixels equal too. Its steps are faint, and unlike a mask of 0 and 1
    # it has specks or other values.
    one_count = _one_count(values)
    is_faint = 2 * np.count_nonzero(edges < 2.5 * one_count) > edges.size
    return not (is_faint and (values.max() > one_count or 16 * np.count_nonzero(are_peaks & are_shown) > edges.size))


def unevenness(glimpse: Glimpse) -> float:
    """Low where things are strewn over one dark or bright background, and high for a few large things.

    It is the product of how much the background's level bends from part to part, to which uneven light adds little,
    and how much the grain varies between parts. Sparse cells have little of the first, and crowded ones of the second.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # a fill value may lie as far out as floats go
        grey = np.where(glimpse.are_shown, (glimpse.values / len(glimpse.values)).sum(axis=0), np.nan)
        ranked = Ranked(grey.reshape(1, -1))
        low, high = ranked.at(0.005)[0], ranked.at(0.995)[0]
        if not high > low:
            return 0.0
        shades = np.rint(((grey - low) / (high - low)).clip(0, 1) * _SHADES)
        steps = np.where(glimpse.are_shown, np.rint(np.minimum(glimpse.steps / (high - low), 1) * _SHADES), np.nan)
        # Rounding bends a background by up to one count, which in any unit is the least step that occurs.
        one_count = min(glimpse.steps.min(initial=np.inf, where=glimpse.steps > 0) / (high - low), 1 / 16)
    bend = max(_bend(shades) / _SHADES - one_count, 0)
    # A JPEG takes a background's grain away, and noise evens out a photo's, so neither extreme is believed.
    return bend * (0.1 + _relative_deviation(steps + _SHADES // 100))


def _one_count(values: np.ndarray) -> int:
    """The canonical step between neighbouring values: that of whole floats, of 8 bits, or else of wider integers."""
    is_whole = values.max(initial=0) > 65535 and (np.rint(values / 65535) * 65535 == values).all()
    return 65535 if is_whole else 257 if (np.rint(values / 257) * 257 == values).all() else 1


def _bend(shades: np.ndarray) -> float:
    """The mean second difference of the background's level, which is the parts' darkest or their brightest."""
    parts, is_whole = _in_parts(shades, PARTS)
    levels = np.where(is_whole, [parts.at(BACKGROUND_SHARE), parts.at(1 - BACKGROUND_SHARE)], np.nan)
    bends = np.hstack([np.diff(levels.reshape(2, PARTS, PARTS), 2, axis).reshape(2, -1) for axis in (1, 2)])
    bends = np.abs(bends[:, np.isfinite(bends[0])])
    return float(bends.mean(axis=1).min()) if bends.size else np.inf


def _relative_deviation(steps: np.ndarray) -> float:
    parts, is_whole = _in_parts(steps, PARTS // 2)
    grains = np.sort(np.nansum(parts.values[is_whole], axis=1) / parts.counts[is_whole])
    return float(grains.std() / grains.mean()) if grains.any() else 0.0


def _in_parts(samples: np.ndarray, side: int) -> tuple[Ranked, np.ndarray]:
    """The samples of each of side × side parts, and whether it shows enough of them to count."""
    parts = Ranked(samples.reshape(side, len(samples) // side, side, -1).swapaxes(1, 2).reshape(side * side, -1))
    return parts, 2 * parts.counts > parts.counts.max()
