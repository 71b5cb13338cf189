"""Telling photos from scenes, where the caller and the file have not."""

import functools
import math
from typing import Protocol

import numpy as np

from gpuseg.backends.constants.values import MOSTLY_GREY
from gpuseg.backends.operations import PixelCounts
from gpuseg.image import limits
from gpuseg.image.raster import Raster
from gpuseg.image.scaling import Ranked, Scaling, Survey, sample_parts

CRISP_SHARE = 0.95  # of the pixels, from which a picture is a drawing
# The limits were chosen on BSDS500's training photos in grey, against sparse and crowded nuclei.
BACKGROUND_SHARE = 0.02  # of a part's pixels, the darkest or the brightest: the gaps between crowded cells are no more
PLAIN_SHARE, PLAIN_WIDTH = 0.4, 0.1  # of a part's pixels, and of the usual range
MOST_UNEVENNESS = 0.026
LEAST_PATCHINESS = 0.1  # noise evens out the grain of a photo too


class Statistics(Protocol):
    """What is known of a whole image, read as its raster says. Each part is measured only if it is asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def counts(self) -> PixelCounts: ...

    @property
    def survey(self) -> Survey: ...

    @property
    def scaling(self) -> Scaling: ...


def known_subject(raster: Raster, shape: tuple[int, ...]) -> str:
    """What the caller or the kind of image settles, or else "auto". No photo is too large to be segmented whole."""
    is_scene = raster.georeference or raster.colorspace in ("bands", "edges")
    if raster.subject == "auto" and (is_scene or len(shape) == 3 or math.prod(shape) > limits.MAX_PIXELS):
        return "scene"
    return raster.subject


def guess(raster: Raster, statistics: Statistics) -> tuple[str, str, bool]:
    """The image's subject, the colour space to read it in, and whether it is a drawing."""
    subject, colorspace = known_subject(raster, statistics.shape), str(raster.colorspace)
    is_guided = raster.leaves is not None or raster.edges is not None or raster.features is not None
    is_drawing = (
        subject != "scene" and not is_guided and statistics.counts.crisp >= CRISP_SHARE * statistics.counts.used
    )
    if colorspace == "rgb":
        counts = statistics.counts
        few = counts.used // MOSTLY_GREY
        if counts.colourful <= few or (
            counts.full <= few
            and (subject == "scene" or (subject == "auto" and not is_drawing and has_background(statistics.survey)))
        ):
            colorspace = "gray"
    if subject == "auto":
        subject = "scene" if colorspace == "gray" and has_background(statistics.survey) else "photo"
    return subject, colorspace, is_drawing


def has_background(survey: Survey) -> bool:
    """Whether a grey picture shows things strewn over one dark or bright background, and not a few large things.

    Each part of it is asked apart, since lighting is uneven.
    """
    if survey.is_all_masked():
        return False
    lows, highs = survey.usual_range()
    band = np.argmax(highs / 2 - lows / 2)  # a pure stain leaves the others empty
    low, high = lows[band], highs[band]
    if high == low:
        return True
    with np.errstate(over="ignore"):  # a fill value may lie as far out as floats go
        values, steps = (np.stack([survey.values[band] - low, survey.steps[band]]) / (high - low)).clip(-99, 99)
        width = PLAIN_WIDTH + survey.roughness()[band] / 2 / (high - low)
    if _is_plain(values, survey.shape, width):
        return True
    return _bend(values, survey.shape) * (LEAST_PATCHINESS + _patchiness(steps, survey.shape)) <= MOST_UNEVENNESS


def _is_plain(values: np.ndarray, shape: tuple[int, ...], width: float) -> bool:
    """Sparse cells leave much of most parts within this width of one level, whatever light or haze does to that."""
    parts = _in_parts(values, shape, 4)
    dark, dim, light, bright = map(parts.at, (BACKGROUND_SHARE, PLAIN_SHARE, 1 - PLAIN_SHARE, 1 - BACKGROUND_SHARE))
    widths = np.stack([dim - dark, bright - light])[:, parts.counts > 0]
    return bool((widths <= width).sum(axis=1).max() >= 0.75 * widths.shape[1])


def _bend(values: np.ndarray, shape: tuple[int, ...]) -> float:
    """The mean second difference of the background's level from part to part, to which uneven light adds little.

    Crowded cells show the background only in their gaps, but in every part.
    """
    parts = _in_parts(values, shape, 8)
    levels = np.where(parts.counts > 0, [parts.at(BACKGROUND_SHARE), parts.at(1 - BACKGROUND_SHARE)], np.nan)
    bends = np.hstack([np.diff(levels.reshape(2, 8, 8), 2, axis).reshape(2, -1) for axis in (1, 2)])
    bends = np.abs(bends[:, np.isfinite(bends[0])])
    return float(bends.mean(axis=1).min()) if bends.size else math.inf


def _patchiness(steps: np.ndarray, shape: tuple[int, ...]) -> float:
    """How much the mean step between pixels varies among the parts: much in a photo, and little in a crowd."""
    parts = _in_parts(np.minimum(steps, 1), shape, 8)  # a hot pixel is no grain
    grains = np.nansum(parts.values[parts.counts > 0], axis=1) / parts.counts[parts.counts > 0]
    return float(grains.std() / grains.mean()) if grains.any() else 0


def _in_parts(samples: np.ndarray, shape: tuple[int, ...], side: int) -> Ranked:
    return Ranked(np.append(samples, np.nan)[_samples_by_part(shape, side)])


@functools.lru_cache(maxsize=16)
def _samples_by_part(shape: tuple[int, ...], side: int) -> np.ndarray:
    """A row of indices for each of side × side parts of the picture, padded with -1."""
    parts = sample_parts(shape, side)
    counts = np.bincount(parts, minlength=side * side)
    table = np.full((len(counts), counts.max()), -1)
    table[np.arange(counts.max()) < counts[:, None]] = np.argsort(parts, kind="stable")
    return table
