"""Writing labels as a TIFF."""

import functools
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile

from gpuseg.image.placement import metres
from gpuseg.image.windows import Window, covering
from gpuseg.io.label_blocks import Pyramid, WindowedLabels
from gpuseg.io.names import STAMP

TILE = 256
_STRIP_PIXELS = 2**18
_IMAGEJ_UNITS = {"µm": "um", "Å": "\\u00C5", "in": "inch", None: "unit"}  # its description is ASCII


def write_tiff(
    file: BinaryIO, labels: np.ndarray | WindowedLabels, georeference: Any, spacing: Any, time: bool
) -> None:
    """A GIS wants tiles and ImageJ opens only strips, so maps and labels too large for the memory get the tiles."""
    shape, is_windowed = labels.shape, not isinstance(labels, np.ndarray)
    is_map = bool(georeference) and len(shape) == 2
    pyramid, is_tiled = Pyramid(labels, has_overviews=is_windowed and len(shape) == 2), is_windowed or is_map
    piece = (TILE, TILE) if is_tiled else (max(_STRIP_PIXELS // shape[-1], 1), shape[-1])
    layout: dict[str, Any] = {"tile": piece} if is_tiled else {"rowsperstrip": piece[0]}
    tags = {} if is_map else _calibration(shape, spacing, time, len(pyramid.levels) > 1)
    if georeference:
        from gpuseg.io.geo_tags import geotiff_tags

        tags["extratags"] = geotiff_tags(georeference)

    def pieces(level: int) -> Iterator[bytes]:
        """In the file's order, which goes through a whole row of blocks at a time."""
        sides = None if is_tiled else (1, 1, *piece)[-len(shape) :]
        blocks = pyramid.blocks(level, functools.partial(_deflated, piece, is_tiled), sides)
        for _, row in itertools.groupby(blocks, lambda block: block[0][0].start):
            yield from (data for _, data in sorted(each for _, own in row for each in own))

    with tifffile.TiffWriter(file, bigtiff=is_windowed or 4 * math.prod(shape) >= 2**32, ome=False) as tiff:
        for level, each in enumerate(pyramid.levels):
            tiff.write(
                data := pieces(level),
                shape=each.shape,
                dtype=np.int32,
                photometric="minisblack",
                compression="zlib",
                metadata=None,
                software=STAMP,
                **layout,
                **({"subfiletype": 1} if level else tags),
            )
            data.close()  # type: ignore[attr-defined]


def _deflated(piece: tuple[int, int], is_tiled: bool, window: Window, block: np.ndarray) -> list[tuple[Any, bytes]]:
    """The block's tiles or strips, each after its corner in the image."""
    pieces = []
    for part in covering(block.shape, (1, 1, *piece)[-block.ndim :]):
        labels: Any = np.ascontiguousarray(block[part]).reshape(-1, part[-1].stop - part[-1].start)
        if is_tiled and labels.shape != piece:
            labels = np.pad(labels, [(0, TILE - length) for length in labels.shape])
        corner = [outer.start + inner.start for outer, inner in zip(window, part, strict=True)]
        # On labels, zlib-ng at this level is four times as fast as tifffile's own choice.
        pieces.append((corner, bytes(imagecodecs.zlibng_encode(labels.data, level=2))))
    return pieces


def _calibration(shape: Sequence[int], spacing: Any, time: bool, has_overviews: bool) -> dict[str, Any]:
    """The arguments with which tifffile writes the axes and the pixel size."""
    space = "ZYX"[time - len(shape) :]
    if spacing is None and len(shape) == 2:
        return {}
    *depth, y, x = (1,) * len(space) if spacing is None else spacing[-len(space) :]
    unit = getattr(spacing, "unit", None)
    if has_overviews:
        # Under ImageJ's description, readers would take the overviews for further slices. Slide viewers read
        # a resolution in centimetres, and gpuseg finds the unit that was given in a description of its own.
        centimetres = 100 * (metres(unit) or 0)
        fits = centimetres * min(x, y) > 1e-9 and centimetres * max(x, y) < 1e9  # in a TIFF's fractions
        scale, name = (centimetres, "CENTIMETER") if fits else (1, "NONE")
        description = json.dumps({"spacing": [y, x], "unit": unit})
        return {"description": description, "resolution": (1 / x / scale, 1 / y / scale), "resolutionunit": name}
    sizes: dict[str, Any] = {"unit": _IMAGEJ_UNITS.get(unit, unit)} | (
        {"spacing": depth[0]} if depth and depth[0] > 0 else {}
    )
    description = tifffile.imagej_description(shape, axes="T" * time + space, **sizes)
    return {"description": description, "resolution": (1 / x, 1 / y), "resolutionunit": "NONE"}
