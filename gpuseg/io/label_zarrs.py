"""Writing labels as OME-Zarr."""

import functools
import importlib.util
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.image.windows import Window
from gpuseg.io.label_blocks import BLOCK, STEP, Pyramid, WindowedLabels
from gpuseg.io.names import STAMP

_UNITS = {"nm": "nanometer", "µm": "micrometer", "mm": "millimeter", "cm": "centimeter", "m": "meter"}
_UNITS |= {"km": "kilometer", "Å": "angstrom", "pm": "picometer", "in": "inch"}


def check_zarr(path: Path) -> None:
    if not importlib.util.find_spec("zarr"):
        raise ImportError("writing OME-Zarr needs the zarr extra: pip install 'gpuseg[zarr]'")
    if path.is_dir() and not ((path / ".zattrs").exists() and b'"gpuseg"' in (path / ".zattrs").read_bytes()):
        raise ValueError(f"{path} is a folder that gpuseg did not write; choose another name for the labels")


def write_zarr(path: Path, labels: np.ndarray | WindowedLabels, georeference: Any, spacing: Any, time: bool) -> None:
    """OME-Zarr 0.4. It has no "image-label" key, for which napari would look for an image two folders up."""
    import zarr

    pyramid, partial = Pyramid(labels, has_overviews=True), path.absolute().with_name(f".{path.name}.partial")
    dimensions, unit = len(labels.shape) - time, _UNITS.get(getattr(spacing, "unit", ""))
    axes = [{"name": "t", "type": "time"}] * time
    axes += [{"name": name, "type": "space"} | ({"unit": unit} if unit else {}) for name in "zyx"[-dimensions:]]
    scale = np.array([1.0] * time + list(spacing or [1.0] * dimensions)[-dimensions:])
    # Workers write blocks side by side, so no chunk may lie in two of them.
    chunks = (1,) * time + ((BLOCK[3] // 8, BLOCK[3], BLOCK[3]) if dimensions == 3 else (BLOCK[2] // 2,) * 2)
    datasets: list[Any] = []
    try:
        group = zarr.open_group(partial, mode="w", zarr_format=2)
        for level, each in enumerate(pyramid.levels):
            array = group.create_array(
                str(level),
                shape=each.shape,
                dtype="<i4",
                chunks=chunks,
                fill_value=0,
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
            sides = (1,) * time + (BLOCK[dimensions],) * dimensions
            for _ in pyramid.blocks(level, functools.partial(_store_block, array), sides):
                pass
            datasets.append({"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": [*scale]}]})
            scale[-2:] *= STEP
        group.attrs["multiscales"] = [{"version": "0.4", "name": "labels", "axes": axes, "datasets": datasets}]
        group.attrs["gpuseg"] = {"software": STAMP, "georeference": georeference.to_json() if georeference else None}
        _replace_folder(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _store_block(array: Any, window: Window, block: np.ndarray) -> None:
    array[window] = block


def _replace_folder(new: Path, path: Path) -> None:
    old = new.with_suffix(".replaced")
    shutil.rmtree(old, ignore_errors=True)
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)
