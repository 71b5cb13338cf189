"""Everything that the default method decides about an image before it merges. Whole images and tiles share this."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.backends.hues import Hues
from gpuseg.backends.operations import Batch, PixelCounts
from gpuseg.image.glimpse import Glimpse, glimpse_of, pixels_at
from gpuseg.image.raster import Raster, changed
from gpuseg.image.scaling import Scaling, Survey, scaling_of
from gpuseg.methods.perceptual import second_pass, subjects
from gpuseg.methods.perceptual.detail import PhotoRule
from gpuseg.methods.perceptual.subjects import Statistics
from gpuseg.methods.perceptual.tuning import Tuning, tuning_for
from gpuseg.system.caching import cached


class Plan(NamedTuple):
    subject: str
    #: RGB that holds no colours to speak of is read as "gray".
    colorspace: str
    is_drawing: bool
    scaling: Scaling
    #: The weights of the cues and of the cost, and the rule of the automatic cut.
    tuning: Tuning
    #: The network that prices a photo's last merges in a second pass, if it has one.
    network: np.ndarray | None


def plan_for(raster: Raster, statistics: Statistics, tuning: Tuning | None = None) -> Plan:
    """Only the options of the described `raster` count, so one pixel of it will do. `tuning` is the caller's own."""
    scaling = statistics.scaling  # first, since it refuses values that are not finite
    subject, colorspace, is_drawing = subjects.guess(raster, statistics)
    if colorspace != raster.colorspace:
        scaling = scaling_of(changed(raster, colorspace=colorspace), statistics.survey)
    network, is_volume = None, len(statistics.shape) == 3
    if tuning is None:
        tuning = tuning_for(subject, colorspace, is_volume)
        if raster.features is not None and isinstance(tuning.cut, PhotoRule):
            tuning = Tuning(tuning.cues, tuning.cost, second_pass.FEATURE_CUT)
        elif subject == "photo" and not is_volume and (fitted := second_pass.fitted_for(colorspace)):
            tuning, network = Tuning(tuning.cues, tuning.cost, fitted.cut), None if is_drawing else fitted.network
    return Plan(subject, colorspace, is_drawing, scaling, tuning, network)


def by_plan(batch: Batch, tuning: Tuning | None) -> Iterator[tuple[Sequence[int], Batch, Plan]]:
    """The batch in groups whose plans differ only in their scalings, each with the indices of its images."""
    rasters, groups = batch.rasters, defaultdict(list)
    plans = [
        plan_for(raster, _InBatch(batch, index, raster.shape[:-1]), tuning) for index, raster in enumerate(rasters)
    ]
    for index, plan in enumerate(plans):
        groups[plan.subject, plan.colorspace, plan.is_drawing].append(index)
    for (_, colorspace, _), images in groups.items():
        if len(groups) == 1 and colorspace == rasters[0].colorspace:
            yield images, batch, plans[0]
        else:
            own = [changed(rasters[index], colorspace=colorspace) for index in images]
            yield images, batch.with_rasters(own, [plans[index].scaling for index in images]), plans[images[0]]


class _InBatch:
    """The `Statistics` of one image of a batch."""

    def __init__(self, batch: Batch, index: int, shape: tuple[int, ...]) -> None:
        self._batch, self._index, self.shape = batch, index, shape

    @property
    def counts(self) -> PixelCounts:
        return self._batch.pixel_counts[self._index]

    @property
    def hues(self) -> Hues:
        return self._batch.hues[self._index]

    @cached
    def glimpse(self) -> Glimpse:
        return glimpse_of(functools.partial(pixels_at, self._batch.rasters[self._index]), *self.shape)

    @property
    def survey(self) -> Survey:
        return self._batch.surveys[self._index]

    @property
    def scaling(self) -> Scaling:
        return self._batch.scalings[self._index]
