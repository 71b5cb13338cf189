"""The one task behind every way of segmenting: build each hierarchy once, and take from it what is wanted."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuseg import methods
from gpuseg.api.results import Built, Found
from gpuseg.api.shrinking import MOST_SHRINK, Enlarging, has_gaps, shrunk, steps_for
from gpuseg.backends.operations import Batch, Operations
from gpuseg.batching.execution import Task
from gpuseg.image import sizes, validation
from gpuseg.image.options import options_of, whole_number
from gpuseg.image.raster import Raster, changed
from gpuseg.methods.objects.method import ObjectOptions
from gpuseg.tree.cuts import Cut

_GUIDES = ("edges", "features")
_BYTES_TO_ENLARGE = 14  # for each pixel of the full size
Take = Callable[[Built | Found], Sequence[Any]]


class Result(NamedTuple):
    """One image's labels, hierarchy and table, and its subject. What was not asked for is None."""

    labels: Any
    tree: Any
    table: Any
    subject: str


@dataclass(frozen=True)
class Segmentation:
    method: methods.Method
    cut: Cut
    #: In pixels, or an area or a volume with its unit.
    min_size: int | str
    shrink: int = 1

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Segmentation":
        """Removes its own arguments from `options`, which leaves those of the images."""
        method, min_size = options.pop("method", None), options.pop("min_size", None)
        if options.keys() & options_of(ObjectOptions).keys():
            method = ObjectOptions(**{name: options.pop(name, None) for name in options_of(ObjectOptions)}).applied_to(
                method
            )
        cut = Cut(**{name: options.pop(name, None) for name in options_of(Cut)})
        if isinstance(method := methods.resolve("perceptual" if method is None else method), methods.Superpixels):
            method = method.aimed_at(cut)
        if isinstance(method, methods.Objects) and cut:
            named = next(name for name, value in vars(cut).items() if value is not None)
            raise ValueError(f"objects are chosen one by one, so {named} does not apply; guide them with diameter=")
        if isinstance(min_size, str):
            sizes.in_metres("min_size", min_size, 2, 3)
        else:
            min_size = 0 if min_size is None else whole_number("min_size", min_size, 0)
        shrink = options.pop("shrink", None)
        return cls(method, cut, min_size, 1 if shrink is None else whole_number("shrink", shrink, 1, MOST_SHRINK))

    @property
    def size_power(self) -> int | None:
        """2 if `min_size` is an area, and 3 if it is a volume."""
        return sizes.in_metres("min_size", self.min_size, 2, 3)[1] if isinstance(self.min_size, str) else None

    def least_pixels(self, raster: Raster) -> int:
        """`min_size` for one described image."""
        if isinstance(self.min_size, int):
            return self.min_size
        axes = len(raster.shape) - 1
        pixels = sizes.in_pixels("min_size", self.min_size, axes, validation.pixel_size_of(raster, axes))
        return math.ceil(round(min(pixels, 2**62), 6))

    def labels_task(self) -> Task:
        """Gives label images alone."""
        return self._task_of(lambda built: built.labels())

    def task(self, *, labels: bool = False, tree: bool = False, table: bool = False, as_runs: bool = False) -> Task:
        """Gives a `Result` with the parts that are named. With `as_runs`, its labels are `Runs`."""

        def results(built: Built | Found) -> list[Result]:
            nothing = [None] * len(built.full.rasters)
            parts = (
                (built.runs() if as_runs else built.labels()) if labels else nothing,
                built.trees() if tree else nothing,
                built.tables() if table else nothing,
            )
            return [Result._make([*result, built.subject]) for result in zip(*parts, strict=True)]

        return self._task_of(results, is_cut=labels or table)

    def _task_of(self, take: Take, is_cut: bool = True) -> Task:
        def checked(raster: Raster) -> Raster:
            if raster.markers is not None:
                if not is_cut:
                    raise TypeError("a hierarchy is built without markers; pass them to its cut method")
                self.cut.check_unset_for_markers()
            for name in _GUIDES:
                if getattr(raster, name) is not None and name not in self.method.takes:
                    raise ValueError(f'{self.method.name} takes no {name}; use method="perceptual"')
            if self.size_power:
                self.least_pixels(raster)
            return self.method.prepared(raster) if isinstance(self.method, methods.Objects) else raster

        return Task(functools.partial(self._run, take), self.bytes_needed, checked, self.method.name, self.shrink > 1)

    def bytes_needed(self, raster: Raster) -> int:
        needed = self.method.bytes_needed(raster)
        if self.shrink == 1 or raster.mask is not None or raster.leaves is not None or self._joins_diagonals:
            return needed
        return needed // math.prod(steps_for(raster, self.shrink)) + _BYTES_TO_ENLARGE * validation.pixel_count(raster)

    @property
    def _joins_diagonals(self) -> bool:
        return isinstance(self.method, methods.HMNN)

    def _run(self, take: Take, ops: Operations, batch: Batch) -> Sequence[Any]:
        rasters = batch.rasters
        is_shrunk = self.shrink > 1 and rasters[0].leaves is None  # the caller's own leaves are kept as they are
        is_gapped = is_shrunk and any(map(has_gaps, rasters))
        if len(rasters) > 1 and (is_gapped or (self.size_power and len(set(map(self.least_pixels, rasters))) > 1)):
            return [self._run(take, ops, batch.with_rasters([raster]))[0] for raster in rasters]
        if is_gapped or (is_shrunk and self._joins_diagonals):
            # Cells that are joined may be apart at the full size, across a mask or at a corner. So the cells give only
            # the leaves, whose connected pieces are then merged at the full size.
            leaves = dataclasses.replace(self, min_size=0)._by_group(lambda built: built.leaves(), ops, batch, True)
            given = [changed(raster, leaves=own) for raster, own in zip(rasters, leaves, strict=True)]
            return self._run(take, ops, batch.with_rasters(given))
        return self._by_group(take, ops, batch, is_shrunk)

    def _by_group(self, take: Take, ops: Operations, full: Batch, is_shrunk: bool) -> Sequence[Any]:
        first, method, batch, results = full.rasters[0], self.method, full, dict[int, Any]()
        min_size, enlarging = self.least_pixels(first), None
        if is_shrunk:
            batch = full.with_rasters(shrunk(ops, full, steps := steps_for(first, self.shrink)))
            if isinstance(method, methods.Superpixels) and isinstance(self.cut.region_size, float):
                method = method.aimed_at(Cut(region_size=self.cut.region_size / math.prod(steps)))
        for images, own, builder in method.groups(batch):
            is_all = len(images) == len(full.rasters)
            if is_shrunk:
                enlarging = Enlarging(
                    ops, full if is_all else full.with_rasters([full.rasters[i] for i in images]), own, steps
                )
            if isinstance(method, methods.Objects):
                taken = take(Found(ops, own, method, min_size, enlarging))
            else:
                taken = take(Built(ops, own, builder, method, self.cut, min_size, enlarging))
            if is_all:
                return taken
            results |= zip(images, taken, strict=True)
        return [results[index] for index in range(len(results))]
