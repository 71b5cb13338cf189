"""Turns the images and per-image arguments of a public call into results, one image after another."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypedDict, Unpack

import numpy as np

from gpuseg import arrays, backends, inputs
from gpuseg.execution import BAD_IMAGE, Runner, Task
from gpuseg.raster import ChannelAxis, Raster


class ImageOptions(TypedDict, total=False):
    """How to read the images, and where to compute. `gpuseg.segment` explains each."""

    mask: Any
    channel_axis: ChannelAxis
    colorspace: str | None
    spacing: Any
    backend: str | None


def run(
    task: Task,
    images: Iterable[Any],
    leaves: Any = None,
    prepare: Callable[[Raster], Raster] = lambda raster: raster,
    **options: Unpack[ImageOptions],
) -> Iterator[tuple[Any, arrays.Origin]]:
    """Each image's result or exception, with the kind of array that the image was.

    `leaves` and `mask` are None, or have an entry for each image. A bad option is raised at once.
    """
    if unknown := options.keys() - ImageOptions.__annotations__.keys():
        raise TypeError(f"there is no argument {min(unknown)!r}; help(gpuseg.segment) lists those that there are")
    if isinstance(images, str | Raster):
        raise TypeError("this takes several images; put the one in a list, or call the function for one image")
    backend = backends.resolve(options.get("backend"))
    channel_axis, stack_origin = options.get("channel_axis", "auto"), None
    if arrays.is_array(images):
        channel_axis = _axis_within_stack(images.shape, channel_axis, options.get("colorspace"))  # type: ignore[attr-defined]
        stack_origin = arrays.Origin.of(images)
    reading: dict[str, Any] = {"channel_axis": channel_axis, "on_device": backend.on_device}
    reading |= {"colorspace": options.get("colorspace"), "spacing": options.get("spacing")}
    # A generator may refill one array for each image, as video readers do, while we are reading ahead.
    may_be_refilled = not all(
        each is None or isinstance(each, list | tuple) or arrays.is_array(each)
        for each in (images, leaves, options.get("mask"))
    )
    origins: deque[arrays.Origin] = deque()

    def described() -> Iterator[Raster | Exception]:
        for image, mask, own_leaves in _side_by_side(backend.on_device, images, options.get("mask"), leaves):
            origins.append(stack_origin or arrays.Origin.of(image.pixels if isinstance(image, Raster) else image))
            try:
                raster = inputs.describe(image, mask=mask, leaves=own_leaves, **reading)
                yield prepare(inputs.copy_of(raster) if may_be_refilled else raster)
            except BAD_IMAGE as error:
                yield error

    return ((result, origins.popleft()) for result in Runner(backend, task).results(described()))


def run_one(task: Task, image: Any, leaves: Any = None, **options: Any) -> tuple[Any, arrays.Origin]:
    ((result, origin),) = run(task, [image], [leaves], **{**options, "mask": [options.get("mask")]})
    if isinstance(result, Exception):
        raise result
    return result, origin


def raising(results: Iterable[tuple[Any, arrays.Origin]]) -> Iterator[tuple[Any, arrays.Origin]]:
    for index, (result, origin) in enumerate(results):
        if isinstance(result, Exception):
            raise type(result)(f"image {index}: {result}") from result
        yield result, origin


def _side_by_side(on_device: bool, images: Any, *extras: Any) -> Iterator[tuple[Any, ...]]:
    missing = object()

    def entries(values: Any) -> Any:
        if arrays.is_array(values) and not isinstance(values, np.ndarray):
            return iter(arrays.adopt(values, on_device))  # once for the stack, not for each image
        return itertools.repeat(None) if values is None else iter(values)

    lengths = {len(each) for each in (images, *extras) if isinstance(each, Sized)}
    columns = [entries(extra) for extra in extras]
    for image in entries(images):
        row = [next(column, missing) for column in columns]
        if len(lengths) > 1 or any(entry is missing for entry in row):
            raise ValueError("the images and their masks or labels differ in number; pass one for each image")
        yield image, *row


def _axis_within_stack(shape: tuple[int, ...], axis: ChannelAxis, colorspace: str | None) -> ChannelAxis:
    """Callers count a stack's axes with or without its first. Where that could matter, they must say which."""
    has_channels = colorspace not in (None, "gray") or (
        colorspace is None and axis is not None and shape[-1:] in [(3,), (4,)]
    )
    if len(shape) < 3 or (len(shape) == 3 and has_channels):
        raise ValueError(
            f"the shape {tuple(shape)} looks like one image and not a stack; put it in a list, "
            "or pass channel_axis=None for a stack of grey images"
        )
    if axis is None or axis == "auto" or inputs.whole_number("channel_axis", axis, -4) <= 0:
        return axis
    if axis not in (1, len(shape) - 1):
        raise ValueError(
            f"channel_axis={axis} could count the stack's axes or one image's; count from the end, as in -1"
        )
    return 0 if axis == 1 else -1
