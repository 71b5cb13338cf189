"""Turns the images and per-image arguments of a public call into results, one image after another."""

import dataclasses
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, cast

import numpy as np

from gpuseg import startup
from gpuseg.api import computed
from gpuseg.backends.operations import Backend, Batch, Operations
from gpuseg.batching.execution import BAD_IMAGE, Runner, Task
from gpuseg.image import arrays, validation
from gpuseg.image.options import whole_number
from gpuseg.image.raster import LAYERS, ChannelAxis, Raster, given
from gpuseg.image.stack import Stack, stack_of
from gpuseg.system.budget import Budget


def run(task: Task, images: Any, *, backend: str | None = None, **options: Any) -> Iterator[tuple[Any, arrays.Origin]]:
    """Each image's result or exception, with the kind of array that the image was.

    Each layer among the options has an entry for each image. A bad option is raised at once.
    """
    settings, layers = _settings_and_layers(images, options)
    if isinstance(images, str | Raster):
        raise TypeError("this takes several images; put the one in a list, or call the function for one image")
    chosen = startup.resolve(backend, task.method)
    # Each image of a DataArray has coordinates of its own.
    stack_origin = arrays.Origin.of(images) if arrays.is_array(images) and not arrays.is_lazy(images) else None
    if callable(layers.get("features")):
        images, layers["features"] = computed.with_features(layers["features"], images)
    # A generator may refill one array for each image, as video readers do, while we are reading ahead.
    may_be_refilled = not all(
        isinstance(each, list | tuple) or arrays.is_array(each) for each in (images, *layers.values())
    )
    origins: deque[arrays.Origin] = deque()

    def described() -> Iterator[Raster | Exception]:
        for image, *entries in _side_by_side(chosen.on_device, images, *layers.values()):
            origins.append(stack_origin or _origin_of(image, settings))
            own = dict(zip(layers, entries, strict=True))
            try:
                if isinstance(own.get("features"), Exception):
                    raise own["features"]
                raster = _described(image, chosen, task, **settings, **own)
                yield task.prepare(_own_copy(raster) if may_be_refilled else raster)
            except Exception as error:  # a lazy image is decoded here, and its library may raise anything
                yield error

    return ((result, origins.popleft()) for result in Runner(chosen, task, Budget()).results(described()))


def run_batch(task: Task, images: Sequence[Any], backend: str | None, budget: Budget) -> list[Any]:
    """Each image's result or exception, for a caller that makes its own batches. They run on this thread."""
    chosen = startup.resolve(backend, task.method)
    items: list[Raster | Exception] = []
    for image in images:
        try:
            items.append(task.prepare(_described(image, chosen, task)))
        except BAD_IMAGE as error:
            items.append(error)
    return Runner(chosen, task, budget).results_of_batch(items)


def run_one(task: Task, image: Any, *, backend: str | None = None, **options: Any) -> tuple[Any, arrays.Origin]:
    stated, chosen = given(options), startup.resolve(backend, task.method)
    if callable(stated.get("features")):
        (stated["features"],) = computed.features_of(stated["features"], [image])
    raster = task.prepare(_described(image, chosen, task, **stated))
    result, origin = Runner(chosen, task, Budget()).result(raster), _origin_of(image, stated)
    if isinstance(result, Exception):
        raise result
    return result, origin


def run_stack(task: Task, images: Any, **options: Any) -> Any:
    """For a task that gives label images: those of a stack, as one array of its kind."""
    if images.shape[0] == 0:  # one blank image tells the shape
        settings = {name: value for name, value in options.items() if name not in LAYERS}
        labels = run_stack(task, np.zeros((1, *images.shape[1:]), np.uint8), **settings)[:0]
    elif (labels := _run_described_once(task, images, **options)) is None:
        labels = arrays.stack((labels for labels, _ in raising(run(task, images, **options))), images.shape[0])
    axis = _axis_within_stack(images.shape, options.get("channel_axis", "auto"), options.get("colorspace"))
    return arrays.Origin.of(images, 1 if axis == 0 else axis).restore(labels)


def _described(image: Any, backend: Backend, task: Task, **options: Any) -> Raster:
    """An image on another GPU than the current one is segmented there, so that one must pass its self-check too."""
    raster = validation.describe(image, on_device=backend.on_device, **options)
    if (device := arrays.device_of(raster.pixels)) is not None:
        startup.admit(backend, task.method, device)
    return raster


def _origin_of(image: Any, settings: dict[str, Any]) -> arrays.Origin:
    if isinstance(image, Raster):
        return arrays.Origin.of(image.pixels, settings.get("channel_axis", image.channel_axis))
    return arrays.Origin.of(image, settings.get("channel_axis"))


def raising(results: Iterable[tuple[Any, arrays.Origin]]) -> Iterator[tuple[Any, arrays.Origin]]:
    for index, (result, origin) in enumerate(results):
        if isinstance(result, Exception):
            raise _numbered(result, index) from result
        yield result, origin


def _numbered(error: Exception, index: int) -> Exception:
    kind = next((each for each in (*BAD_IMAGE, OSError) if isinstance(error, each)), ValueError)
    return kind(f"image {index}: {error}")


def _run_described_once(task: Task, images: Any, *, backend: str | None = None, **options: Any) -> Any:
    """The labels, or None for a stack whose images each need work of their own before they can be read."""
    (settings, layers), chosen = _settings_and_layers(images, options), startup.resolve(backend, task.method)
    masks = layers.pop("mask", None)
    if isinstance(images, np.ma.MaskedArray) or arrays.is_lazy(images) or arrays.is_lazy(masks):
        return None
    if layers or not (masks is None or (arrays.is_array(masks) and len(masks) == len(images))):
        return None
    images, masks = (
        arrays.adopt(images, chosen.on_device),
        masks if masks is None else arrays.adopt(masks, chosen.on_device),
    )
    try:
        first = _described(images[0], chosen, task, mask=None if masks is None else masks[0], **settings)
        stack = stack_of(task.prepare(first), images, masks)
    except BAD_IMAGE as error:
        raise _numbered(error, 0) from error
    if stack is None:
        return None

    def run_into_place(ops: Operations, batch: Batch) -> Sequence[None]:
        part = cast(Stack, batch.rasters)
        if (labels := task.run(ops, batch)) is not part.labels:
            for place, each in zip(part.labels, labels, strict=True):
                place[...] = arrays.Origin.of(place).restore(each)
        return [None] * len(part)

    _wait_for(stack.first)
    by_batch = Runner(chosen, dataclasses.replace(task, run=run_into_place), Budget()).results_of_stack(stack)
    for index, failure in enumerate(itertools.chain.from_iterable(by_batch)):
        if failure is not None:
            raise _numbered(failure, index) from failure
    return stack.labels


def _settings_and_layers(images: Any, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    settings = given(options)
    layers = {name: settings.pop(name) for name in LAYERS if name in settings}
    if arrays.is_array(images):
        axis = settings.get("channel_axis", "auto")
        settings["channel_axis"] = _axis_within_stack(images.shape, axis, settings.get("colorspace"))
    return settings, layers


def _own_copy(raster: Raster) -> Raster:
    """It is complete on return, since the caller may refill the original on any stream."""
    copy = validation.copy_of(raster)
    _wait_for(copy)
    return copy


def _wait_for(raster: Raster) -> None:
    """Finishes the work on the current stream of each GPU that holds one of the raster's arrays."""
    for name in ("pixels", *LAYERS):
        if arrays.is_array(array := getattr(raster, name)) and arrays.device_of(array) is not None:
            with array.device:
                sys.modules["cupy"].cuda.get_current_stream().synchronize()


def _side_by_side(on_device: bool, images: Any, *extras: Any) -> Iterator[tuple[Any, ...]]:
    missing = object()

    def entries(values: Any) -> Any:
        return arrays.entries(values, on_device) if arrays.is_array(values) else iter(values)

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
    if axis is None or axis == "auto" or whole_number("channel_axis", axis, -4) <= 0:
        return axis
    if axis not in (1, len(shape) - 1):
        raise ValueError(
            f"channel_axis={axis} could count the stack's axes or one image's; count from the end, as in -1"
        )
    return 0 if axis == 1 else -1
