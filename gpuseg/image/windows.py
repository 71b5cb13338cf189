"""Windows of an image: a slice for each axis, with a start and a stop."""

import itertools
from collections.abc import Iterator, Sequence

Window = tuple[slice, ...]


def whole(shape: Sequence[int]) -> Window:
    return tuple(slice(0, length) for length in shape)


def extent(window: Sequence[slice]) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in window)


def covering(shape: Sequence[int], sides: Sequence[int]) -> Iterator[Window]:
    """Windows of at most these sides that cover an image, in raster order."""
    axes = zip(shape, sides, strict=True)
    return itertools.product(*([slice(at, min(at + side, end)) for at in range(0, end, side)] for end, side in axes))


def within(window: Window, outer: Window) -> Window:
    """The part of `outer` that `window` covers, counted from the corner of `outer`."""
    return tuple(
        slice(max(span.start, frame.start) - frame.start, min(span.stop, frame.stop) - frame.start)
        for span, frame in zip(window, outer, strict=True)
    )


def thinned(window: Window, steps: tuple[int, ...]) -> tuple[Window, Window]:
    """With only every `steps`-th pixel of the image kept: where the window goes, and which of its pixels stay."""
    spans = list(zip(window, steps, strict=True))
    place = tuple(slice(-(-span.start // step), -(-span.stop // step)) for span, step in spans)
    return place, tuple(slice(-span.start % step, None, step) for span, step in spans)
