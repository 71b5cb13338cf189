"""Fetching any box of a TIFF's pages, and telling whether the file is whole.

tifffile only logs most damage and reads on, with zeros or fewer pages, so the checks here look at the file itself.
"""

import itertools
import math
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import Image
from tifffile import PHOTOMETRIC, TIFF

from gpuseg.image.windows import Window, extent
from gpuseg.io.contents import Contents, bytes_in, opened
from gpuseg.io.pixels import upright
from gpuseg.io.stored import Block, read_raw

_FAX_CODECS, _JPEG_CODEC = (2, 3, 4), 7
_YCBCR_JPEG_2000 = (33003, 33004)  # as Aperio and libvips use these codes. In OME-TIFF they hold RGB


def check_directories(tiff: Any) -> None:
    """The list of pages must end properly, and the tags of the first and the last must lie inside the file."""
    file, form = tiff.filehandle, tiff.tiff
    file.seek(tiff.pages.next_page_offset)
    if not tiff.pages or (file.read(form.offsetsize) != bytes(form.offsetsize) and not tiff.is_scanimage):
        raise EOFError("its list of pages breaks off")
    entry, inline = (tiff.byteorder + "HHQQ", 8) if tiff.is_bigtiff else (tiff.byteorder + "HHII", 4)
    for page in tiff.pages.first, tiff.pages[-1]:
        if not page.offset:  # a page of a huge stack that has no tags of its own
            continue
        file.seek(page.offset)
        (count,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
        for _, kind, number, offset in struct.iter_unpack(entry, file.read(count * form.tagsize)):
            size = number * struct.calcsize("=" + TIFF.DATA_FORMATS.get(kind, "0B"))
            if size > inline and offset + size > file.size:
                raise EOFError("a tag runs past the end of the file")


def fetcher(path: Contents, parts: list[Any], shape: tuple[int, ...]) -> tuple[Callable[[Window], Block], bool]:
    """A function that fetches from these series of pages, and whether it decodes only what the box needs."""
    first, size = parts[0].keyframe, parts[0].parent.filehandle.size
    if len(parts) == 1 and (offset := parts[0].dataoffset) and not _needs_libtiff(first):
        if offset + math.prod(shape) * first.dtype.itemsize > size:
            raise EOFError("its pixels run past the end of the file")
        dtype = _stored_dtype(first)
        return lambda box: Block(read_raw(path, offset, dtype, shape, box)), True

    pages = [page for part in parts for page in part]
    if any(page is None or not (first.is_tiled or all(page.dataoffsets)) for page in pages):
        raise EOFError("some of its pages are missing")
    if any(np.add(page.dataoffsets, page.databytecounts).max() > size for page in pages):
        raise EOFError("its pixels run past the end of the file")
    decoders = [page.keyframe.decode for page in pages]  # made while the file is open
    # Of the axes that are longer than 1, the last run within a page and the others across the pages.
    long = [axis for axis, length in enumerate(shape) if length > 1]
    within = [length for length in first.shaped if length > 1]
    across = long[: len(long) - len(within)]
    if [shape[axis] for axis in long[len(across) :]] != within:
        raise ValueError(f"pages of the shape {first.shape} do not make up the shape {shape}")
    numbers = np.arange(len(pages)).reshape([shape[axis] for axis in across])

    def fetch(box: Window) -> Block:
        rest = (box[axis] for axis in long[len(across) :])
        inner = tuple(next(rest) if length > 1 else slice(0, 1) for length in first.shaped)
        chosen = np.ravel(numbers[tuple(box[axis] for axis in across)])
        samples = np.zeros((len(chosen), *extent(inner)), first.dtype)
        with opened(path) as file:
            for number, target in zip(chosen, samples, strict=True):
                page = pages[number]
                if _needs_libtiff(first):
                    target[...] = _decode_with_libtiff(path, page)[inner]
                elif page.is_final:
                    target[...] = read_raw(path, page.dataoffsets[0], _stored_dtype(first), first.shaped, inner)
                else:
                    _decode_segments(file, page, decoders[number], inner, target)
        return Block(samples.reshape(extent(box)))

    return fetch, not _needs_libtiff(first)


def segment_shape(page: Any) -> tuple[int, ...]:
    """The planes, slices, rows and columns of one tile or strip."""
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth
    return 1, 1, page.rowsperstrip, page.imagewidth


def _stored_dtype(page: Any) -> np.dtype:
    return page.dtype.newbyteorder(page.parent.byteorder)


def _decode_segments(file: BinaryIO, page: Any, decode: Any, box: Window, target: np.ndarray) -> None:
    """`box` is in the five axes of tifffile's `shaped`, whose last holds a pixel's samples."""
    sizes, header = segment_shape(page.keyframe), page.keyframe.jpegheader
    counts = [math.ceil(length / size) for length, size in zip(page.keyframe.shaped, sizes, strict=False)]
    touched = (range(part.start // size, (part.stop - 1) // size + 1) for part, size in zip(box, sizes, strict=False))
    for place in itertools.product(*touched):
        index = int(np.ravel_multi_index(place, counts))
        if not (page.dataoffsets[index] and page.databytecounts[index]):  # left out, as blank tiles may be
            continue
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index])
        if page.keyframe.compression in _YCBCR_JPEG_2000 and page.keyframe.shaped[-1] == 3 and not page.parent.is_ome:
            segment = _in_rgb(data)[None, None]
        else:
            segment = decode(data, index, jpegtables=page.jpegtables, jpegheader=header)[0][None]
        into, out_of = [], []
        for part, size, number in zip(box, sizes, place, strict=False):
            start, stop = max(part.start, number * size), min(part.stop, (number + 1) * size)
            into.append(slice(start - part.start, stop - part.start))
            out_of.append(slice(start - number * size, stop - number * size))
        target[tuple(into)] = segment[(*out_of, box[-1])]


def _in_rgb(tile: bytes) -> np.ndarray:
    """The decoder makes RGB by itself only if the codestream names a colour transform, or its chroma is subsampled."""
    decoded = imagecodecs.jpeg2k_decode(tile)
    is_bare = tile.startswith(b"\xff\x4f\xff\x51") and decoded.dtype == np.uint8
    if is_bare and tile[46:48] == b"\1\1" and not tile[tile.index(b"\xff\x52", 51) + 8]:
        return np.asarray(Image.frombytes("YCbCr", decoded.shape[1::-1], decoded.tobytes()).convert("RGB"))
    return decoded


def _needs_libtiff(page: Any) -> bool:
    """tifffile makes RGB of YCbCr only in an interleaved JPEG, and decodes some faxes wrongly."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression not in (_JPEG_CODEC, *_YCBCR_JPEG_2000) or page.shaped[0] > 1
    return page.compression in _FAX_CODECS


def _decode_with_libtiff(path: Contents, page: Any) -> np.ndarray:
    key, contents = page.keyframe, bytes_in(path)
    if key.compression in _FAX_CODECS:
        return imagecodecs.tiff_decode(contents, index=page.index).reshape(key.shaped)
    rgb = imagecodecs.tiff_decode(contents, index=page.index, asrgb=True)[..., :3]
    rgb = upright(rgb, (key.tags.valueof("Orientation", 1) - 1) % 4 + 1)  # libtiff mirrors but never transposes
    return (np.moveaxis(rgb, -1, 0) if key.shaped[0] > 1 else rgb).reshape(key.shaped)
