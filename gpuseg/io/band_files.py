"""An image that comes as one file for each band, as Landsat's and Sentinel-2's do."""

import os
import re
from collections.abc import Sequence

import numpy as np

from gpuseg.image.windows import Window, extent
from gpuseg.io.errors import Refused
from gpuseg.io.products import telling_part
from gpuseg.io.source import Source
from gpuseg.io.stored import Block, Colour, Stored

# For one axis, the place of the finest grid's first pixel edge and the size of its pixels, in another grid's pixels.
Axis = tuple[float, float]


def stacked(sources: Sequence[Source]) -> Stored:
    """Their bands side by side, on the finest of their grids."""
    finest = max(sources, key=lambda source: np.prod(source.shape, dtype=float))
    grids = [_relative_grid(source, finest) for source in sources]
    dtype, bands = np.result_type(*(source.dtype for source in sources)), sum(source.bands for source in sources)
    axes = "T" + "ZYX"[-len(finest.shape) :] + "C"

    scales = tuple(each for source in sources for each in source.band_scales or [(1.0, 0.0)] * source.bands)

    def fetch(box: Window) -> Block:
        samples, missing, start = np.empty(extent(box), dtype), None, 0
        for source, grid in zip(sources, grids, strict=True):
            place = np.s_[0, ..., start : start + source.bands]
            samples[place], mask = _enlarged(source, grid, box) if grid else _read(source, box[1:-1], box[0].start)
            if mask is not None:
                missing = np.zeros(samples.shape, bool) if missing is None else missing
                missing[place] = ~mask[..., None]
            start += source.bands
        return Block(samples, missing)

    return Stored(
        axes,
        (finest.frames, *finest.shape, bands),
        dtype,
        fetch,
        chunks=(1, *finest.chunks, bands) if all(source.windowed for source in sources) else None,
        colour=Colour(),
        levels=min(source.levels for source in sources),
        steps=dict(zip("XYZ", reversed(finest.spacing or ()), strict=False)),
        unit=finest.unit,
        georeference=finest.georeference,
        origin=dict(zip("XYZ", reversed(getattr(finest.spacing, "origin", None) or ()), strict=False)),
        downsample=finest.downsample,
        band_names=_names(sources),
        band_scales=scales if set(scales) != {(1, 0)} else None,
        is_scene=any(source.subject == "scene" for source in sources),
        companions=tuple(name for source in sources for name in source.files),
    )


def _relative_grid(source: Source, finest: Source) -> tuple[Axis, Axis] | None:
    """How the finest grid lies on the source's, or None if they are the same."""
    own, fine = source.georeference, finest.georeference
    if (source.frames, len(source.shape)) == (finest.frames, len(finest.shape)):
        if source.shape == finest.shape and own == fine:
            return None
        if (
            own.transform
            and fine.transform
            and len(source.shape) == 2
            and own.profile()["crs"] == fine.profile()["crs"]
        ):
            change = np.linalg.solve(*(np.reshape(tuple(place.affine()), (3, 3)) for place in (own, fine)))
            corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])
            found = change @ (corners * np.c_[[*finest.shape[::-1], 1]])
            # Landsat's 15 m band shares the centres, and not the corners, of the outer 30 m pixels.
            if np.abs(found - corners * np.c_[[*source.shape[::-1], 1]]).max() <= 0.501:
                grid = (change[1, 2], change[1, 1]), (change[0, 2], change[0, 0])
                return None if source.shape == finest.shape and np.allclose(grid, [0, 1], 0, 1e-6) else grid
    raise Refused(
        f"{source.name} {source.shape} and {finest.name} {finest.shape} do not cover the same ground; "
        "stack the bands of one scene, or warp them to one grid first"
    )


def _read(source: Source, window: Window, frame: int) -> tuple[np.ndarray, np.ndarray | None]:
    raster = source.read(window, frame)
    return raster.pixels.reshape(*extent(window), -1), raster.mask


def _enlarged(source: Source, grid: tuple[Axis, Axis], box: Window) -> tuple[np.ndarray, np.ndarray | None]:
    """Bilinear, over the pixels that have data: blocks would add edges that are not on the ground."""
    centres = [
        (start + step * (np.arange(part.start, part.stop) + 0.5) - 0.5).clip(0, length - 1)
        for (start, step), part, length in zip(grid, box[1:3], source.shape, strict=True)
    ]
    window = tuple(slice(int(each[0]), int(np.ceil(each[-1])) + 1) for each in centres)
    rows, columns = (each - part.start for each, part in zip(centres, window, strict=True))
    pixels, mask = _read(source, window, box[0].start)
    valid = np.ones((*pixels.shape[:2], 1), bool) if mask is None else mask[..., None]
    sums = np.concatenate([np.where(valid, pixels, 0), valid], -1, dtype=np.result_type(pixels, np.float32))
    for axis, at in (1, columns), (0, rows):
        share = np.expand_dims(at % 1, (1 - axis, 2)).astype(sums.dtype)
        sums = sums.take(at.astype(int), axis) * (1 - share) + sums.take(np.ceil(at).astype(int), axis) * share
    means = sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6)
    nearest = np.ix_((rows + 0.5).astype(int), (columns + 0.5).astype(int))
    return means if pixels.dtype.kind == "f" else means.round(), None if mask is None else mask[nearest]


def _names(sources: Sequence[Source]) -> tuple[str, ...]:
    """Those that a microscope gave its channels, or else the words in which the files' names differ, such as B02."""
    own_names = tuple(name for source in sources if not source.georeference for name in source.band_names or ())
    if len(set(own_names)) == len(sources) == sum(source.bands for source in sources):
        return own_names
    words = [re.split(r"[_\-. ]|(?<=\d)(?=sk\d)", telling_part(os.path.basename(source.name))) for source in sources]
    shared = set.intersection(*map(set, words))
    names: list[str] = []
    for source, own in zip(sources, words, strict=True):
        name = "_".join(word for word in own if word not in shared) or own[-1]
        names += (
            [name] if source.bands == 1 else [f"{name}_{each}" for each in source.band_names or range(source.bands)]
        )
    return tuple(names)
