"""Whole slides in colour, through OpenSlide."""

import dataclasses
import functools
import os
from typing import Any

import numpy as np
import openslide

from gpuseg.image.windows import Window, covering, extent, within
from gpuseg.io.errors import Refused
from gpuseg.io.part import checked_choice
from gpuseg.io.stored import Block, Colour, Request, Stored
from gpuseg.system import changes

_BLOCK = 2048


@functools.lru_cache(maxsize=4)
def _opened(path: str, stamp: str, process: int) -> Any:
    """Opening some slides takes seconds, so the last few stay open. Any thread may read from one."""
    return openslide.OpenSlide(path)


def _slide(path: str) -> Any:
    return _opened(path, changes.stamp(path, os.stat(path)), os.getpid())


def vendor_of(path: str) -> str | None:
    return openslide.OpenSlide.detect_format(path)


def identity_of(path: str) -> str | None:
    """Equal for all the DICOM files of one slide."""
    try:
        return _slide(path).properties.get(openslide.PROPERTY_NAME_QUICKHASH1) if vendor_of(path) else None
    except openslide.OpenSlideError:
        return None


def open_slide(path: str, request: Request) -> Stored:
    """The scanned area alone, as QuPath shows it. What the scanner left out of that is missing."""
    if not vendor_of(path):
        raise Refused(
            "it is no whole slide that OpenSlide knows; read it with a library such as pydicom, and pass the array"
        )
    slide = _slide(path)
    stated = slide.properties
    checked_choice("series", request.series, 1)
    level = checked_choice("level", request.level, slide.level_count)
    factor, size = slide.level_downsamples[level], slide.level_dimensions[level]
    corner = [int(stated.get(f"openslide.bounds-{axis}", 0)) for axis in "xy"]
    full = [
        int(stated.get(f"openslide.bounds-{name}", length))
        for name, length in zip(("width", "height"), slide.dimensions, strict=True)
    ]
    shrunk = [whole / own for whole, own in zip(slide.dimensions, size, strict=True)]
    width, height = (max(round(length / ratio), 1) for length, ratio in zip(full, shrunk, strict=True))

    def region(box: Window) -> np.ndarray:
        start = [at + round(span.start * factor) for at, span in zip(corner, box[::-1], strict=True)]
        return np.asarray(_slide(path).read_region(start, level, extent(box)[::-1]))

    def fetch(box: Window) -> Block:
        box = box[:2]
        if factor.is_integer():
            rgba = region(box)
        else:  # OpenSlide then resamples by where a read starts, so every read starts on one grid
            rgba = np.empty((*extent(box), 4), np.uint8)
            for block in covering((height, width), (_BLOCK, _BLOCK)):
                if min(extent(within(block, box))) > 0:
                    rgba[within(block, box)] = region(block)[within(box, block)]
        return Block(rgba[..., :3], rgba[..., 3:] == 0)

    sizes = {
        axis: float(stated.get(f"openslide.mpp-{axis.lower()}", 0)) * ratio
        for axis, ratio in zip("XY", shrunk, strict=True)
    }
    tile = [int(stated.get(f"openslide.level[{level}].tile-{name}", 256)) for name in ("height", "width")]
    stored = Stored("YXC", (height, width, 3), np.dtype(np.uint8), fetch, (*tile, 3), Colour("rgb"), lossy=True)
    calibration: dict[str, Any] = {"steps": sizes, "unit": "µm"} if all(sizes.values()) else {}
    return dataclasses.replace(
        stored, levels=slide.level_count, downsample=(shrunk[1], shrunk[0]), is_scene=True, **calibration
    )
