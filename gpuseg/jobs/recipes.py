"""What `segment_files` and `cut_files` do to one file."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import gpuseg
from gpuseg import backends, treefile
from gpuseg.io import read
from gpuseg.io.labels import encode_labels, read_placement, write_png
from gpuseg.jobs.pipeline import Item
from gpuseg.jobs.records import EDGES, FORMAT_VERSION, HIERARCHY, LABELS, PREVIEW, REGIONS
from gpuseg.jobs.tables import write_table
from gpuseg.methods.selection import DEFAULT_SIGMA, MOST_REGIONS

Writers = dict[str, Callable[[BinaryIO], object]]

_ONE_PIXEL = np.zeros((1, 1), np.uint8)


def _spelled(options: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in options.items())


@dataclass(frozen=True)
class Segmenting:
    """The dictionaries hold the options that were given, for `read`, `hierarchy` and the cut."""

    reading: dict[str, Any]
    building: dict[str, Any]
    cutting: dict[str, Any]
    backend: str | None
    suffixes: tuple[str, ...]  #: the label file's comes first

    @property
    def settings(self) -> str:
        return f"gpuseg {gpuseg.__version__} {_spelled(self.building | self.cutting | self.reading)}"

    def check(self) -> None:
        """Raise for a bad option now, and not once for every file."""
        spacing = self.reading.get("spacing")
        image = gpuseg.Raster(_ONE_PIXEL[None] if len(spacing or ()) > 2 else _ONE_PIXEL, None, "gray", None, spacing)
        gpuseg.segment(image, **self.building, **self.cutting, backend=self.backend)

    def backend_name(self) -> str:
        return backends.resolve(self.backend).name

    def load(self, item: Item) -> None:
        item.loaded = raster = read(item.task.source, **self.reading)
        item.nbytes = raster.pixels.nbytes + 4 * raster.pixels.size

    def compute(self, loaded: Iterator[Any]) -> Iterator[Any]:
        # A stand-in for each unreadable file keeps the results flowing through a long run of them.
        images = (_ONE_PIXEL if raster is None else raster for raster in loaded)
        options: dict[str, Any] = self.building | {"backend": self.backend, "errors": "yield"}
        if HIERARCHY in self.suffixes:
            return gpuseg.hierarchy_stream(images, **options)
        return gpuseg.segment_stream(images, **options, **self.cutting)

    def labels(self, item: Item) -> np.ndarray:
        if HIERARCHY not in self.suffixes:
            return item.result
        if "select" in self.cutting:
            sigma = getattr(self.building["method"], "sigma", DEFAULT_SIGMA)
            curve = gpuseg.goodness_curve(item.loaded, item.result, sigma, MOST_REGIONS, backend=self.backend)
            return item.result.cut(curve.best)
        return item.result.cut(**self.cutting)

    def writers(self, item: Item) -> Writers:
        raster, labels, own = item.loaded, item.labels, self.suffixes[0]
        table = functools.cache(lambda: gpuseg.region_table(raster, labels, backend=self.backend))
        return {
            own: lambda file: encode_labels(file, own[-4:], labels, raster.georeference, raster.spacing),
            PREVIEW: lambda file: _write_preview(file, raster, labels),
            REGIONS: lambda file: write_table(file, table().regions),
            EDGES: lambda file: write_table(file, table().edges),
            HIERARCHY: lambda file: file.write(treefile.encode(item.result)),
        }


def _write_preview(file: BinaryIO, raster: gpuseg.Raster, labels: np.ndarray) -> None:
    from gpuseg.pictures import boundaries

    write_png(file, boundaries(raster, labels), f"gpuseg preview, format version {FORMAT_VERSION}")


@dataclass(frozen=True)
class Cutting:
    cutting: dict[str, Any]
    suffixes: tuple[str, ...]

    @property
    def settings(self) -> str:
        return f"cut {_spelled(self.cutting) or 'automatic'}"

    def check(self) -> None:
        gpuseg.Hierarchy(np.ones((1, 1), np.int32), np.zeros((0, 2), np.int32), np.zeros(0)).cut(**self.cutting)

    def backend_name(self) -> str:
        return ""

    def load(self, item: Item) -> None:
        item.loaded = treefile.load(item.task.source)
        item.nbytes = 2 * item.loaded.leaves.nbytes

    def compute(self, loaded: Iterator[Any]) -> Iterator[Any]:
        return loaded

    def labels(self, item: Item) -> np.ndarray:
        return item.result.cut(**self.cutting)

    def writers(self, item: Item) -> Writers:
        # A hierarchy does not say where it lies on the map, but the label TIFF written with it does.
        sibling = Path(item.task.source.removesuffix(HIERARCHY) + LABELS["tif"])
        georeference, spacing = read_placement(sibling) if sibling.exists() else ((), None)
        (own,) = self.suffixes
        return {own: lambda file: encode_labels(file, own[-4:], item.labels, georeference, spacing)}
