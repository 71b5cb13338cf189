"""Writing labels as OME-Zarr."""

import functools
import importlib.util
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.image.placement import without_unknown
from gpuseg.image.windows import Window
from gpuseg.io.label_blocks import BLOCK, STEP, Pyramid, WindowedLabels
from gpuseg.io.names import STAMP

_UNITS = {"nm": "nanometer", "µm": "micrometer", "mm": "millimeter", "cm": "centimeter", "m": "meter"}
_UNITS |= {"km": "kilometer", "Å": "angstrom", "pm": "picometer", "in": "inch"}


def check_zarr(path: Path) -> None:
    if not all(map(importlib.util.find_spec, ("zarr", "ngff_zarr"))):
        raise ImportError("writing OME-Zarr needs the zarr extra: pip install 'gpuseg[zarr]'")
    if path.is_dir() and not ((path / ".zattrs").exists() and b'"gpuseg"' in (path / ".zattrs").read_bytes()):
        raise ValueError(f"{path} is a folder that gpuseg did not write; choose another name for the labels")


def write_zarr(path: Path, labels: np.ndarray | WindowedLabels, georeference: Any, spacing: Any, time: bool) -> None:
    """OME-Zarr 0.4. It has no "image-label" key, for which napari would look for an image two folders up."""
    import ngff_zarr
    import zarr

    pyramid, partial = Pyramid(labels, has_overviews=True), path.absolute().with_name(f".{path.name}.partial")
    dimensions = len(labels.shape) - time
    # Workers write blocks side by side, so no chunk may lie in two of them.
    chunks = (1,) * time + ((BLOCK[3] // 8, BLOCK[3], BLOCK[3]) if dimensions == 3 else (BLOCK[2] // 2,) * 2)
    try:
        described = _described([each.shape for each in pyramid.levels], chunks, spacing, time)
        ngff_zarr.to_ngff_zarr(partial, described, version="0.4", metadata_only=True, consolidate_metadata=False)
        group = zarr.open_group(partial, mode="r+", zarr_format=2)
        for level in range(len(pyramid.levels)):
            sides = (1,) * time + (BLOCK[dimensions],) * dimensions
            for _ in pyramid.blocks(level, functools.partial(_store_block, group[str(level)]), sides):
                pass
        group.attrs["gpuseg"] = {"software": STAMP, "georeference": georeference.to_json() if georeference else None}
        _replace_folder(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _described(shapes: list[tuple[int, ...]], chunks: tuple[int, ...], spacing: Any, time: bool) -> Any:
    """The pyramid without its pixels. An axis whose step is unknown has no unit."""
    import dask.array
    import ngff_zarr as ngff

    space = "zyx"[time - len(shapes[0]) :]
    stated, unit = (spacing or (1.0,) * 3)[-len(space) :], _UNITS.get(getattr(spacing, "unit", ""))
    axes = [ngff.Axis("t", "time")] * time
    axes += [ngff.Axis(name, "space", unit if step > 0 else None) for name, step in zip(space, stated, strict=True)]
    origin = [0.0] * time + list(getattr(spacing, "origin", None) or (0.0,) * len(space))[-len(space) :]
    names, images, datasets = [axis.name for axis in axes], [], []
    for level, shape in enumerate(shapes):
        *outer, y, x = *[1.0] * time, *without_unknown(stated)
        scale, empty = [*outer, y * STEP**level, x * STEP**level], dask.array.zeros(shape, dtype="<i4", chunks=chunks)
        images.append(ngff.NgffImage(empty, names, *(dict(zip(names, each, strict=True)) for each in (scale, origin))))
        datasets.append(ngff.Dataset(str(level), [ngff.Scale(scale), *[ngff.Translation(origin)] * any(origin)]))
    return ngff.NgffMultiscales(images, ngff.Metadata(axes, datasets, None, name="labels"), chunks=chunks)


def _store_block(array: Any, window: Window, block: np.ndarray) -> None:
    array[window] = block


def _replace_folder(new: Path, path: Path) -> None:
    old = new.with_suffix(".replaced")
    shutil.rmtree(old, ignore_errors=True)
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)
