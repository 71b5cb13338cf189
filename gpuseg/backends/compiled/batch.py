"""A batch of images on the device: its levels and colours."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from gpuseg.backends.compiled.layout import Layout
from gpuseg.backends.constants.pixels import (
    LAB_SCALE,
    srgb_to_linear,
    with_opposites,
)
from gpuseg.backends.constants.values import RANGE_SCALE
from gpuseg.backends.hues import Hues, hues_of
from gpuseg.backends.operations import PixelCounts
from gpuseg.backends.runtime.launcher import Buffer, Runtime, dtype_of
from gpuseg.image import scaling
from gpuseg.image.glimpse import pixels_at
from gpuseg.image.raster import Raster
from gpuseg.image.stack import unlike
from gpuseg.system.caching import cached

_I64_MAX = 2**63 - 1


class Batch(Layout):
    def __init__(
        self, runtime: Runtime, rasters: Sequence[Raster], scalings: Sequence[scaling.Scaling] | None = None
    ) -> None:
        super().__init__(runtime, rasters)
        self._given_scalings = scalings

    def with_rasters(self, rasters: Sequence[Raster], scalings: Sequence[scaling.Scaling] | None = None) -> Self:
        return type(self)(self.runtime, rasters, scalings)

    @cached
    def _census(self) -> Buffer:
        """For each image its `PixelCounts`, and after all those its `HueSums`, so that one wait brings both."""
        return self.runtime.filled("i64", self.count * (1 + len(Hues._fields)))

    @cached
    def crisp(self) -> Buffer:
        crisp = self.planes("u8")
        self.on_tiles("find_crisp", self.levels, crisp, self._census.view(0, self.count, "PixelCounts"))
        return crisp

    @cached
    def _counted(self) -> np.ndarray:
        self.crisp  # noqa: B018
        if self._is_unscaled and self.is_colour:
            sums = self._census.view(self.count, self.count, "HueSums")
            self.runtime.launch("sum_hues", self.count, self.struct, self.levels, sums)
        return self.runtime.download(self._census)

    @cached
    def pixel_counts(self) -> list[PixelCounts]:
        return list(map(PixelCounts._make, self._counted[: self.count].view(np.int32).reshape(-1, 2).tolist()))

    @cached
    def hues(self) -> list[Hues]:
        if not self._is_unscaled:  # these have had work on the host already, for their surveys
            images = zip(self.rasters, self.shapes, self.scalings, strict=True)
            return [hues_of(functools.partial(pixels_at, raster), shape, own.regions) for raster, shape, own in images]
        return list(map(Hues._make, self._counted[self.count :].reshape(self.count, -1).tolist()))

    @cached
    def _is_unscaled(self) -> bool:
        return all(each is scaling.UNSCALED for each in self.scalings)

    @cached
    def scalings(self) -> Sequence[scaling.Scaling]:
        if self._given_scalings is not None:
            return self._given_scalings
        if not any(map(scaling.needs_survey, unlike(self.rasters))):
            return [scaling.UNSCALED] * self.count
        return [
            scaling.scaling_of(raster, self.surveys[index] if scaling.needs_survey(raster) else None)
            for index, raster in enumerate(self.rasters)
        ]

    @cached
    def surveys(self) -> list[scaling.Survey]:
        runtime, slots = self.runtime, min(scaling.SAMPLES, max(self.sizes))
        blank = np.zeros(self.count * self.bands, dtype_of("Extremes"))
        blank["least"] = blank["paired_least"] = 0x7FF << 52  # the keys of +inf and -inf
        blank["most"] = blank["paired_most"] = ~(0x7FF << 52)
        extremes, samples = runtime.upload("Extremes", blank), runtime.filled("double", blank.size * 2 * slots, -1)
        self.on_tiles("survey_extremes", self.sources, extremes)
        runtime.launch_over("read_samples", self.count * slots, self.struct, self.sources, slots, samples)
        found = runtime.download(extremes).reshape(self.count, self.bands)
        keys = np.stack([found[name] for name in scaling.Survey._fields[:4]], axis=1)
        values = (keys ^ (keys >> 63 & _I64_MAX)).view(np.float64)
        flags = np.stack([found["not_finite"], found["not_eight_bit"]], axis=1).max(axis=2) == 0
        rows = runtime.download(samples).reshape(self.count, self.bands, 2, slots).swapaxes(1, 2)
        return [scaling.Survey._make([*values[i], *rows[i], *flags[i], shape]) for i, shape in enumerate(self.shapes)]

    @cached
    def levels(self) -> Buffer:
        return self._read_levels(None if self._is_unscaled else [each.regions for each in self.scalings])

    @cached
    def grey_levels(self) -> Buffer:
        """The levels that pseg and Si·Se measure, of which one is `units` grey levels."""
        if all(each.regions is each.grey for each in self.scalings):
            return self.levels
        return self._read_levels([each.grey for each in self.scalings])

    @property
    def units(self) -> list[float]:
        return [each.grey.unit for each in self.scalings]

    def _upload_mappings(self, mappings: list[scaling.Mapping]) -> Buffer:
        table = np.zeros((self.count, self.bands), dtype_of("Mapping"))
        for name in ("centre", "gain", "zero", "knee"):
            for row, mapping in zip(table[name], mappings, strict=True):
                row[:] = getattr(mapping, name)
        return self.runtime.upload("Mapping", table)

    def _read_levels(self, mappings: list[scaling.Mapping] | None) -> Buffer:
        planes = self.planes("u16", self.bands)
        self.on_tiles("read_levels", self.sources, self._upload_mappings(mappings) if mappings else None, planes)
        if self.is_masked:
            sources = None
            for direction in with_opposites(self.earlier())[len(self.earlier()) :]:
                earlier, sources = sources, self.planes("int")
                self.on_tiles("find_fill_sources", direction, earlier, sources)
            self.on_pixels("fill_masked", sources, planes)
        return planes


@functools.cache
def _srgb_table() -> np.ndarray:
    """In the order of `table_place` in kernels/image/colours.cu, which is its own inverse."""
    places = np.arange(2**16, dtype=np.uint16)
    return srgb_to_linear()[places ^ places << 8]


def colours(batch: Batch) -> Buffer:
    """CIELAB for colour images; about 0..100 for each band of others."""
    planes = batch.planes("float", batch.bands)
    colorspace = batch.rasters[0].colorspace
    if colorspace == "rgb":
        batch.on_pixels("srgb_to_lab", batch.levels, batch.runtime.constant("float", _srgb_table()), planes)
    else:
        zero, scale = LAB_SCALE if colorspace == "lab" else RANGE_SCALE
        batch.on_pixels("scale_levels", batch.levels, zero, scale, planes)
    return planes
