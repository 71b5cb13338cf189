"""What was made of one image, whole or in tiles, and the files that can be written from it."""

import io
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gpuseg.api.tables import RegionTable
from gpuseg.image.placement import Place
from gpuseg.image.runs import Runs
from gpuseg.io import names
from gpuseg.io.labels import encode_labels, write_labels, write_png
from gpuseg.io.shards import parquet
from gpuseg.jobs.tables import write_table

_PREVIEW_STAMP = "gpuseg preview, format version 1"


def write_label_file(path: str, labels: Any, place: Place, time: bool = False) -> None:
    """The job itself sees to it that the file appears whole."""
    if path.endswith(".zarr"):
        write_labels(path, labels, place.georeference, place.spacing, time=time)
    else:
        with open(path, "wb", io.DEFAULT_BUFFER_SIZE) as file:
            encode_labels(file, os.path.splitext(path)[1], labels, place.georeference, place.spacing, time)


class Product(NamedTuple):
    """Its functions are called only for the outputs that are wanted."""

    labels: Any  #: an array, `Runs` for the packed formats, or tiled labels that give an array for any window
    regions: int
    subject: str
    place: Place
    preview: Callable[[], np.ndarray]
    table: Callable[[], RegionTable]
    save_hierarchy: Callable[[BinaryIO], object] | None = None
    tile_size: int = 0
    is_provisional: bool = False  #: its tables lack the image's values, so a later run tries again

    def without_arrays(self) -> "Product":
        """Only the facts, so that the pixels and the labels can be freed."""
        nothing: Any = None
        return Product(nothing, self.regions, self.subject, self.place, nothing, nothing, nothing, *self[7:])


@dataclass(frozen=True)
class Extras:
    """Which files each image gets."""

    format: str = "tif"
    preview: bool = False
    table: bool = False
    save_hierarchy: bool = False
    polygons: bool | str | tuple[str, ...] = False
    simplify: float | None = None
    coco: bool = False

    def __post_init__(self) -> None:
        if self.format not in (formats := names.LABELS | names.PACKED):
            raise ValueError(f"format is one of {', '.join(formats)}, not {self.format!r}")
        if self.format == "parquet":
            parquet()
        if not names.POLYGONS.keys() >= set(self._polygon_formats):
            raise ValueError(f"polygons is True or one of {', '.join(names.POLYGONS)}, not {self.polygons!r}")
        if self.simplify is not None and not self.polygons:
            raise ValueError("simplify applies to polygons; ask for them with polygons=True")
        if self.polygons:
            from gpuseg.vectors import check_polygons

            check_polygons(self.simplify)

    def check_tiled(self) -> None:
        if self.format in ("png", *names.PACKED):
            raise ValueError(
                f"{self.format.replace('png', 'a PNG')} cannot be written in tiles; use the tif, zarr or npy format"
            )

    @property
    def _polygon_formats(self) -> tuple[str, ...]:
        if isinstance(self.polygons, bool):
            return ("gpkg",) * self.polygons
        return (self.polygons,) if isinstance(self.polygons, str) else tuple(self.polygons or ())

    @property
    def suffixes(self) -> tuple[str, ...]:
        wanted = {
            (names.LABELS | names.PACKED)[self.format]: True,
            names.PREVIEW: self.preview,
            names.REGIONS: self.table,
            names.EDGES: self.table,
            names.HIERARCHY: self.save_hierarchy,
            **{names.POLYGONS[format]: True for format in self._polygon_formats},
            names.COCO: self.coco,
        }
        return tuple(suffix for suffix, is_wanted in wanted.items() if is_wanted)

    def encoded(self, suffix: str, product: Product, image_name: str, shard: str) -> bytes:
        """A further output, for a packed file."""
        if suffix not in (names.COCO, *names.POLYGONS.values()):
            _encode(buffer := io.BytesIO(), suffix, product)
            return buffer.getvalue()
        with tempfile.TemporaryDirectory() as folder:  # their libraries write only to paths
            path = os.path.join(folder, "labels" + suffix)
            self.write(path, suffix, product._replace(labels=product.labels.labels()), image_name, shard)
            return Path(path).read_bytes()

    def write(self, path: str, suffix: str, product: Product, image_name: str, shard: str = "") -> None:
        if suffix in names.LABELS.values():
            write_label_file(path, product.labels, product.place)
        elif suffix in names.POLYGONS.values():
            from gpuseg.vectors import write_polygons

            table, place = product.table(), product.place
            write_polygons(
                path,
                product.labels,
                table,
                georeference=place.georeference,
                simplify=self.simplify,
                downsample=place.downsample,
                frame=place.frame,
            )
        elif suffix == names.COCO:
            from gpuseg.vectors.coco import id_for, write_coco

            write_coco(path, product.labels, image_name, id_for(f"{shard}/{image_name}/{product.place.frame}"))
        else:
            with open(path, "wb") as file:
                _encode(file, suffix, product)


def _encode(file: BinaryIO, suffix: str, product: Product) -> None:
    if suffix == names.PREVIEW:
        write_png(file, product.preview(), _PREVIEW_STAMP)
    elif suffix == names.HIERARCHY:
        assert product.save_hierarchy
        product.save_hierarchy(file)
    else:
        write_table(file, product.table().regions if suffix == names.REGIONS else product.table().edges)


def preview_of(image: Any, labels: np.ndarray | Runs) -> np.ndarray:
    from gpuseg.pictures import boundaries

    # The image has its mask, so any other 0 is the background of objects.
    return boundaries(image, labels.labels() if isinstance(labels, Runs) else labels, background=True)
