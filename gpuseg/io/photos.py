"""PNG, WebP, AVIF, HEIC, GIF, BMP and PNM files, through Pillow.

Pillow would cut 16-bit colour to 8 bits, so libpng decodes the pixels of PNGs.
"""

import importlib
import io
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from gpuseg.image.windows import Window
from gpuseg.io.contents import Contents, bytes_in, opened
from gpuseg.io.errors import ANIMATION, Refused
from gpuseg.io.pixels import COLOUR_MODELS, orientation_of
from gpuseg.io.stored import Block, Colour, Stored

_PNG_TAIL = 2**18  # bytes in which to look for EXIF data that follows the pixels


def open_photo(path: Contents, plugin: str) -> Stored:
    with opened(path) as file:
        image = _open(file, plugin)
        if plugin != "Heif" and getattr(image, "is_animated", False):  # a HEIC file names its main picture
            raise Refused(ANIMATION)
        depth, bands = _samples_of(image, file, plugin)
        if plugin == "Png" and "exif" not in image.info and b"eXIf" in _tail(file):
            image.load()
        key = image.info.get("transparency") if (plugin, image.mode) == ("Gif", "L") else None
        colour, shape = _colour(image, bands), (image.height, image.width, len(bands))

    def fetch(box: Window) -> Block:
        samples = np.atleast_3d(_decode(path, plugin, depth))[box[:2]]
        if key is not None:
            return Block(samples, samples == key)
        # libpng turns a transparent colour into a further channel.
        return Block(samples[..., : shape[2]], samples[..., -1:] == 0 if samples.shape[2] > shape[2] else None)

    dtype, lossy = np.dtype(np.uint16 if depth > 8 else np.uint8), plugin in ("Avif", "Heif")
    return Stored("YXC", shape, dtype, fetch, colour=colour, orientation=orientation_of(image.info), lossy=lossy)


def open_webp(path: Contents) -> Stored:
    """Through Pillow's binding of libwebp, since its plugin would apply Pillow's limit on the pixels."""
    from PIL._webp import WebPAnimDecoder

    header = WebPAnimDecoder(bytes_in(path))
    (width, height), _, _, frames, mode = header.get_info()
    if frames > 1:
        raise Refused(ANIMATION)
    has_alpha, exif = mode == "RGBA", header.get_chunk("EXIF")

    def fetch(box: Window) -> Block:
        return Block(imagecodecs.webp_decode(bytes_in(path), hasalpha=has_alpha)[box])

    colour = Colour("rgb", profile=header.get_chunk("ICCP"), alpha=3 if has_alpha else None)
    shape, orientation = (height, width, 3 + has_alpha), orientation_of({"exif": exif}) if exif else 1
    return Stored("YXC", shape, np.dtype(np.uint8), fetch, colour=colour, orientation=orientation, lossy=True)


def _open(file: BinaryIO, plugin: str) -> Any:
    """Pillow's plugins, unlike `Image.open`, have no pixel limit of their own."""
    file.seek(0)
    if plugin != "Heif":
        return getattr(importlib.import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(file)
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise Refused("it is a HEIC picture, which needs the heic extra: pip install 'gpuseg[heic]'") from None
    return HeifImageFile(file)


def _samples_of(image: Any, file: BinaryIO, plugin: str) -> tuple[int, tuple[str, ...]]:
    """The bits of a sample and the names of the channels, as they are stored."""
    if plugin == "Png":
        file.seek(24)  # in the first chunk
        depth, kind = file.read(2)
        return depth, ("L", "A") if kind == 4 else image.getbands()
    if plugin == "Ppm" and image.mode == "RGB" and image.tile[0].codec_name == "ppm":
        return int(image.tile[0].args[-1]).bit_length(), image.getbands()
    return 16 if image.mode.startswith("I") else 8, image.getbands()


def _tail(file: BinaryIO) -> bytes:
    file.seek(max(0, file.seek(0, io.SEEK_END) - _PNG_TAIL))
    return file.read()


def _colour(image: Any, bands: tuple[str, ...]) -> Colour:
    profile = image.info.get("icc_profile")
    if image.mode == "P":
        swatches = Image.frombytes("P", (256, 1), bytes(range(256)))
        swatches.putpalette(image.palette)
        swatches.info = image.info
        return Colour("palette", palette=np.asarray(swatches.convert("RGBA"))[0], profile=profile)
    alpha = bands.index("A") if "A" in bands else None
    return Colour(COLOUR_MODELS[alpha or len(bands)], 1 if image.mode == "1" else None, profile=profile, alpha=alpha)


def _decode(path: Contents, plugin: str, depth: int) -> np.ndarray:
    with opened(path) as file:
        image = _open(file, plugin)
        if plugin == "Png" and image.mode == "P":  # libpng would not give the indices
            image.verify()
            image = _open(file, plugin)
        elif plugin == "Png":
            samples = imagecodecs.png_decode(bytes_in(path))
            return samples >> 7 if depth == 1 else samples
        elif plugin == "Ppm" and depth > 8 and image.mode == "RGB":
            raw = np.frombuffer(bytes_in(path), ">u2", 3 * image.width * image.height, offset=image.tile[0].offset)
            scale = 65535 / image.tile[0].args[-1]
            return (raw.reshape(image.height, image.width, 3) * scale).round().astype(np.uint16)
        return np.asarray(image).astype(np.uint16 if depth > 8 else np.uint8, copy=False)
