"""Features that come from the caller's function, a few images at a time."""

import itertools
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gpuseg.image import arrays
from gpuseg.image.raster import Raster

BATCH = 16
_one_at_a_time = threading.Lock()  # a job's threads share the network


def features_of(function: Callable[[list[Any]], Any], images: Sequence[Any]) -> list[Any]:
    found: list[Any] = []
    for start in range(0, len(images), BATCH):
        pixels = [image.pixels if isinstance(image, Raster) else image for image in images[start : start + BATCH]]
        with _one_at_a_time:
            given = function(pixels)
            # It may fill the same memory next time.
            maps = [] if given is None else [arrays.copy(each) for each in given if each is not None]
        if len(maps) != len(pixels):
            raise ValueError(
                f"the features' function got {len(pixels)} images and gave {len(maps)} maps; give one for each"
            )
        found += maps
    return found


def _features_or_errors(function: Callable[[list[Any]], Any], images: Sequence[Any]) -> list[Any]:
    """If a batch fails, its images are tried one by one, so that only the bad ones get an exception."""
    try:
        return features_of(function, images)
    except Exception as error:
        return [_features_or_errors(function, [image])[0] for image in images] if images[1:] else [error]


def name_of(function: Any) -> str:
    """Among a job's settings. All lambdas have one name, so they are told apart by their code."""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if not name.endswith("<lambda>"):
        return str(name)
    code = function.__code__
    told = code.co_code, code.co_names, [each for each in code.co_consts if not isinstance(each, type(code))]
    return f"lambda-{zlib.crc32(repr(told).encode()):08x}"


def with_features(function: Callable[[list[Any]], Any], images: Iterable[Any]) -> tuple[Iterator[Any], Iterator[Any]]:
    """The images and their maps, to be taken in step. A generator may refill its array, so each image is copied."""

    def pairs() -> Iterator[tuple[Any, Any]]:
        remaining = map(arrays.copy, images)
        while batch := list(itertools.islice(remaining, BATCH)):
            yield from zip(batch, _features_or_errors(function, batch), strict=True)

    # `itertools.tee` would hold dozens of each.
    waiting: list[Any] = []

    def own() -> Iterator[Any]:
        for image, features in pairs():
            waiting.append(features)
            yield image

    return own(), (waiting.pop() for _ in itertools.count())
