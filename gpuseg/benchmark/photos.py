"""The images that are timed."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gpuseg import io
from gpuseg.io.search import search

#: That of BSDS500's photos, on which the published figures are measured.
PHOTO_SHAPE = (321, 481)
_MOST_LISTED = 10_000  # files of a folder, from which the photos are chosen


def load_photos(folder: str | os.PathLike[str] | None, count: int) -> list[np.ndarray]:
    """Up to `count` evenly chosen 8-bit colour photos of a folder, or else those that come with scikit-image."""
    if folder is None:
        from skimage import data

        samples = data.astronaut(), data.coffee(), data.chelsea(), data.rocket(), data.immunohistochemistry()
        photos = [np.array(Image.fromarray(sample).resize(PHOTO_SHAPE[::-1])) for sample in samples]
        return [np.roll(photos[index % len(photos)], index, axis=1) for index in range(count)]
    if not os.path.isdir(folder):
        raise NotADirectoryError(f"{os.fspath(folder)} is no folder; name a folder of photos, or leave it out")
    found = search(os.fspath(folder), io.IMAGE_SUFFIXES, Counter())
    paths = sorted(path for path, problem in itertools.islice(found, _MOST_LISTED) if not problem)
    chosen = (_photo_in(path) for path in paths[:: max(len(paths) // count, 1)])
    if not (photos := list(itertools.islice((photo for photo in chosen if photo is not None), count))):
        raise ValueError(f"{os.fspath(folder)} holds no 8-bit colour photos; name another folder, or leave it out")
    return photos


def _photo_in(path: str) -> np.ndarray | None:
    try:
        source = io.open_image(path)
        is_photo = (len(source.shape), source.bands, source.dtype, source.frames) == (2, 3, np.uint8, 1)
        return source.read().pixels if is_photo else None
    except (ValueError, MemoryError):
        return None


def of_one_shape(photos: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The photos that have the commonest shape, once all are turned to lie on their longer side."""
    lying = [photo if photo.shape[0] <= photo.shape[1] else photo.transpose(1, 0, 2).copy() for photo in photos]
    ((shape, _),) = Counter(photo.shape for photo in lying).most_common(1)
    return [photo for photo in lying if photo.shape == shape]


def mosaic(photos: Sequence[np.ndarray], pixels: float) -> np.ndarray:
    """A large image with as much detail for each pixel as the photos have."""
    tiles = of_one_shape(photos)
    across = max(round((pixels / tiles[0][..., 0].size) ** 0.5), 1)
    down = max(round(pixels / tiles[0][..., 0].size / across), 1)
    return np.vstack(
        [np.hstack([tiles[(row * across + i) % len(tiles)] for i in range(across)]) for row in range(down)]
    )
