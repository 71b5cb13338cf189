"""JPEG files, through imagecodecs. Unlike Pillow it takes 12 bits, but it reads no headers, so those are read here."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from gpuseg.image.windows import Window
from gpuseg.io.contents import Contents, bytes_in, opened
from gpuseg.io.errors import Refused
from gpuseg.io.pixels import COLOUR_MODELS, orientation_of, stretch
from gpuseg.io.stored import Block, Colour, Stored

_FRAME_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_TAGGED_MARKERS = (0xE1, 0xE2)  # of EXIF and XMP data, and of colour profiles
_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_METADATA = {"exif": b"Exif\0\0", "xmp": b"http://ns.adobe.com/xap/1.0/\0"}


def open_jpeg(path: Contents) -> Stored:
    with opened(path) as file:
        segments, first_scan = list(_segments(file)), file.tell()
    frame = next((contents for marker, contents in segments if marker in _FRAME_MARKERS), b"")
    bits, height, width, channels = struct.unpack_from(">BHHB", frame)
    if not height:
        raise Refused("its JPEG header gives no height (DNL); save it as an ordinary JPEG")

    def fetch(box: Window) -> Block:
        data = bytes_in(path)
        if data.rfind(_END) < first_scan:  # libjpeg would fill the rest with grey
            raise EOFError("its pixels have no end marker")
        samples = np.atleast_3d(imagecodecs.jpeg8_decode(data))[box]
        samples = samples if bits == 8 else stretch(samples, bits)
        return Block(np.invert(samples) if channels == 4 else samples)  # Adobe stores the lack of ink

    # Most files have no such segments, and this runs for every photo of a data set.
    tagged = [contents for marker, contents in segments if marker in _TAGGED_MARKERS]
    info = {key: each for each in tagged[::-1] for key, start in _METADATA.items() if each.startswith(start)}
    pieces = sorted(each for each in tagged if each.startswith(b"ICC_PROFILE\0"))  # by their number
    colour = Colour(COLOUR_MODELS[channels], profile=b"".join(piece[14:] for piece in pieces))
    shape, dtype = (height, width, channels), np.dtype(np.uint16 if bits > 8 else np.uint8)
    return Stored(
        "YXC", shape, dtype, fetch, colour=colour, orientation=orientation_of(info) if info else 1, lossy=True
    )


def _segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The markers before the first scan, with their contents. Stray bytes between them are passed over."""
    file.read(2)
    pair = file.read(2)
    while len(pair) == 2 and pair != _SCAN:
        if pair[0] == 0xFF and 0xC0 <= pair[1] < 0xFF:
            yield pair[1], file.read(max(0, int.from_bytes(file.read(2)) - 2))
            pair = file.read(2)
        else:
            pair = pair[1:] + file.read(1)
