"""Features that come from the caller's function, a few images at a time."""

import itertools
import threading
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
            maps = list(map(arrays.copy, function(pixels)))  # it may fill the same memory next time
        if len(maps) != len(pixels):
            raise ValueError(
                f"the features' function got {len(pixels)} images and gave {len(maps)} maps; give one for each"
            )
        found += maps
    return found


def with_features(function: Callable[[list[Any]], Any], images: Iterable[Any]) -> tuple[Iterator[Any], Iterator[Any]]:
    """The images and their maps, to be taken in step. A generator may refill its array, so each image is copied."""

    def pairs() -> Iterator[tuple[Any, Any]]:
        remaining = map(arrays.copy, images)
        while batch := list(itertools.islice(remaining, BATCH)):
            yield from zip(batch, features_of(function, batch), strict=True)

    # `itertools.tee` would hold dozens of each.
    waiting: list[Any] = []

    def own() -> Iterator[Any]:
        for image, features in pairs():
            waiting.append(features)
            yield image

    return own(), (waiting.pop() for _ in itertools.count())
