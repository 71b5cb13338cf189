"""What `segment_files` does to one input."""

import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg import startup
from gpuseg.api import intake
from gpuseg.api.computed import features_of, name_of
from gpuseg.api.tasks import Segmentation
from gpuseg.batching import execution
from gpuseg.image import limits
from gpuseg.image.placement import Place
from gpuseg.image.raster import Raster, changed
from gpuseg.image.runs import Runs
from gpuseg.image.sizes import spacing_of
from gpuseg.io.contents import size_of
from gpuseg.io.names import PACKED
from gpuseg.io.reading import PlainPhoto, open_source
from gpuseg.jobs.products import Extras, Product, preview_of
from gpuseg.jobs.records import Input, Order
from gpuseg.jobs.settings import spelled, those_set
from gpuseg.jobs.stamps import digest_of_pixels
from gpuseg.jobs.work import Engine, Opened
from gpuseg.system.budget import Budget
from gpuseg.tree.file import encode
from gpuseg.version import VERSION

_FOR_ANY_IMAGE = {"subject", "value_range"}  # settings that can be tried on one grey pixel
_NOWHERE = Place()
_DECODING_COPIES = 3  # the decoder's buffer, its array, and one converted or turned copy
_BYTES_OF_A_LAYER = 8  # for each pixel, while it is decoded
_BYTES_TO_WRITE = 24  # for each pixel: the labels, and their copies in a preview or a hierarchy's file


def opened_image(image: Input, reading: dict[str, Any], lacks_sidecars: bool = False) -> Any:
    file = image.source if image.data is None else image.data
    return open_source(list(image.bands) or file, reading | image.layers, lacks_sidecars)


@functools.lru_cache(maxsize=1024)
def _working_bytes(
    segmentation: Segmentation, backend: str, shape: tuple[int, ...], bands: int, dtype: np.dtype, place: Place
) -> int:
    zeros = np.broadcast_to(np.zeros((), dtype), (*shape, bands))
    blank = Raster(
        zeros, spacing=place.spacing, georeference=place.georeference, unit=getattr(place.spacing, "unit", None)
    )
    return int(segmentation.bytes_needed(blank) * startup.resolve(backend).memory_factor)


@dataclass(frozen=True)
class Segmenting:
    segmentation: Segmentation
    reading: dict[str, Any]  #: the settings that were given for the images
    other_files: dict[str, str]  #: the names of the layers' files or folders, and of the stacked bands
    extras: Extras
    backend: str | None = None
    tile_size: int | None = None  # no part of the settings, since memory may choose it too
    network: Callable[[list[Any]], Any] | None = None  #: gives a batch's features

    @property
    def settings(self) -> str:
        method, cut, min_size = self.segmentation.method, self.segmentation.cut, self.segmentation.min_size
        given = {"method": method, "min_size": min_size or None, **vars(cut), "simplify": self.extras.simplify}
        given |= {"shrink": self.segmentation.shrink if self.segmentation.shrink > 1 else None}
        if self.network is not None:
            given["features"] = name_of(self.network)
        return f"gpuseg {VERSION} {spelled(those_set(given) | self.reading | self.other_files)}"

    @property
    def _task(self) -> execution.Task:
        has_table = bool(self.extras.table or self.extras.polygons)
        tree, as_runs = self.extras.save_hierarchy, self.extras.format in PACKED
        return self.segmentation.task(labels=True, tree=tree, table=has_table, as_runs=as_runs)

    def check(self) -> None:
        """Raise now, and not once for every file, for an option that no image could take."""
        axes = 3 if self.segmentation.size_power == 3 else 2
        spacing = spacing_of(self.reading.get("spacing", (1,) * axes), axes)
        pixel = np.zeros((1,) * min(max(len(spacing), 2), 3), np.uint8)
        stated = {name: self.reading[name] for name in self.reading.keys() & _FOR_ANY_IMAGE}
        if np.shape(stated.get("value_range", ())) != (2,):  # one for each band
            stated.pop("value_range", None)
        image = Raster(pixel, None, "gray", None, spacing, unit="m", **stated)
        intake.run_one(self._task, image, backend=self.backend)
        if self.tile_size is not None:
            self._check_tiling(self.tile_size)

    def _check_tiling(self, tile_size: int | None) -> None:
        from gpuseg import tiling

        tiling.check(self.segmentation, tile_size, self.extras.save_hierarchy)
        self.extras.check_tiled()
        if self.network:
            raise ValueError("features= needs the whole image and does not work in tiles; leave it out, or crop")

    def engine(self, budget: Budget) -> Engine:
        backend = startup.resolve(self.backend)
        own = backend.own_budget(budget)
        launching = self._task.launching_on(backend, own.device)
        return Engine(backend.name, own.threads, launching.host_batch_pixels, launching.batch_images, backend.on_device)

    def open(self, image: Input, engine: Engine, tile_size: int | None) -> Opened:
        is_alone = not (self.reading or image.layers or image.bands or image.companions)
        source = is_alone and PlainPhoto.of(image.source if image.data is None else image.data)
        source = source or opened_image(image, self.reading, lacks_sidecars=not image.companions)
        shape, pixels = source.shape, math.prod(source.shape)
        bands, place = len(self.reading.get("bands", ())) or source.bands, Place.of(source)
        working = _working_bytes(self.segmentation, engine.name, shape, bands, source.dtype, place)
        read = source.nbytes + sum(max(_BYTES_OF_A_LAYER * pixels, size_of(f)) for f in image.layers.values())
        on_host = source.nbytes if engine.is_gpu else working
        needed = max(_DECODING_COPIES * source.nbytes, read + max(on_host, _BYTES_TO_WRITE * pixels))
        too_large = ""
        if pixels > limits.MAX_PIXELS:
            too_large = f"it has {pixels:,} pixels and the limit for a whole image is {limits.MAX_PIXELS:,}"
        elif tile_size or (tile_size is None and self.tile_size and max(shape) > self.tile_size):
            too_large = "tiles were asked for"
        frames = source.frames if source.frames > 1 and "frame" not in self.reading else 0
        if frames and self.extras.format == "png":
            raise ValueError("png holds no time series; use the tif, zarr or npy format, or give frame=N")
        return Opened(source, shape, read + 4 * pixels, needed, frames, too_large)

    def load(self, image: Input, opened: Opened, frame: int | None) -> tuple[Input, int | None, Raster]:
        return image, frame, opened.source.read(frame=frame)

    def compute(self, loaded: list[Any], budget: Budget) -> list[Product | Exception]:
        rasters = [raster for *_, raster in loaded]
        if self.network:
            pairs = zip(rasters, features_of(self.network, rasters), strict=True)
            rasters = [changed(each if isinstance(each, Raster) else Raster(each), features=own) for each, own in pairs]
        results = intake.run_batch(self._task, rasters, self.backend, budget)
        return [
            result if isinstance(result, Exception) else self._product(image, frame, raster, result)
            for (image, frame, raster), result in zip(loaded, results, strict=True)
        ]

    def _product(self, image: Input, frame: int | None, raster: Any, result: Any) -> Product:
        labels = result.labels
        place = Place.of(raster, frame or self.reading.get("frame")) if isinstance(raster, Raster) else _NOWHERE
        values = labels.values if isinstance(labels, Runs) else labels
        # Markers name their own regions; any others are numbered 1..n.
        count = np.count_nonzero(np.unique(values)) if "markers" in image.layers else values.max()
        return Product(
            labels,
            int(count),
            result.subject,
            place,
            lambda: preview_of(raster, labels),
            lambda: result.table,
            lambda file: file.write(encode(result.tree, self._notes(image, frame, place))),
        )

    def in_tiles(self, order: Order, frame: int | None, scratch: Path, workers: Any) -> Product:
        from gpuseg import tiling

        image, tile_size = order.input, order.tile_size or self.tile_size
        self._check_tiling(tile_size)
        source = tiling.windows.by_windows(opened_image(image, self.reading | those_set({"frame": frame})))
        place = Place.of(source, frame or self.reading.get("frame"))
        exact = self.tile_size is None and math.prod(source.shape) <= limits.MAX_PIXELS
        labels, subject, tree = tiling.segmented(
            source, self.segmentation, scratch, workers, tile_size, self.backend, exact
        )
        return Product(
            labels,
            labels.count,
            subject,
            place,
            lambda: labels.preview(source),
            functools.cache(lambda: labels.table(source, self.backend)),
            functools.partial(tree.save, notes=self._notes(image, frame, place)) if tree else None,
            labels.painted.grid.size,
        )

    def _notes(self, image: Input, frame: int | None, place: Place) -> dict[str, Any]:
        """What a later cut needs: the labels' place, and how to read the same pixels again for a table."""
        return place.to_json() | {
            "reading": self.reading | those_set({"frame": frame}),
            "bands": [os.path.relpath(band, os.path.dirname(image.source)) for band in image.bands],
            "digest": digest_of_pixels(image.image_files) if image.data is None else "",
        }
