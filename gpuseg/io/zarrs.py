"""Zarr folders. ngff-zarr reads what OME-Zarr says of an image, and Zarr the windows, sooner than Dask would."""

import dataclasses
import os
from typing import Any

import numpy as np

from gpuseg.image.placement import Georeference, in_one_unit
from gpuseg.io.axes import named_axes
from gpuseg.io.errors import Refused
from gpuseg.io.part import checked_choice
from gpuseg.io.stored import Colour, Request, Stored
from gpuseg.io.stored_arrays import open_array, stored_of

_LETTERS = {"time": "T", "channel": "C"}


def _node(path: str) -> Any:
    try:
        import ngff_zarr  # noqa: F401
        import zarr
    except ImportError:
        raise Refused("it is a Zarr image, which needs the zarr extra: pip install 'gpuseg[zarr]'") from None
    return zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")


def open_zarr(path: str, request: Request) -> Stored:
    if hasattr(node := _node(path), "shape"):
        return open_array(node, request)
    images = [node] if "multiscales" in _metadata(node) else _images_within(node)
    if len(images) > 1 and request.series is None:
        raise Refused(f"it holds {len(images)} separate images; choose one with series=0 to {len(images) - 1}")
    group = images[checked_choice("series", request.series, images)]
    return _ome_image(os.path.join(path, group.path), group, request)


def fields_of(path: str) -> list[str]:
    """The folder of each image of a plate or a well. Any other store has none."""
    node = _node(path)
    is_a_plate = not hasattr(node, "shape") and {"plate", "well"} & _metadata(node).keys()
    return [os.path.normpath(os.path.join(path, each.path)) for each in _images_within(node)] if is_a_plate else []


def _metadata(group: Any) -> dict[str, Any]:
    """OME-Zarr 0.5 moved it under one key."""
    return dict(group.attrs.get("ome", group.attrs))


def _images_within(group: Any) -> list[Any]:
    """The fields of a plate or a well, or the numbered series that bioformats2raw writes."""
    stated = _metadata(group)
    if listed := stated.get("plate", {}).get("wells") or stated.get("well", {}).get("images"):
        members = [group[each["path"]] for each in listed]
    else:
        members = [group[name] for name in sorted(filter(str.isdigit, group.group_keys()), key=int)]
    images = [
        image for each in members for image in ([each] if "multiscales" in _metadata(each) else _images_within(each))
    ]
    if not images:
        raise Refused("it is a Zarr group but no OME-Zarr image; name the folder of one of its arrays")
    names = [str(_metadata(image)["multiscales"][0].get("name")).lower() for image in images]
    # A slide's label and macro pictures come last, so the numbers of the others stay.
    return [image for image, name in zip(images, names, strict=True) if name not in ("label image", "macro image")]


def _ome_image(path: str, group: Any, request: Request) -> Stored:
    import ngff_zarr

    pyramid = ngff_zarr.from_ngff_zarr(os.path.normpath(path))
    level = checked_choice("level", request.level, pyramid.images)
    image, array = pyramid.images[level], group[pyramid.metadata.datasets[level].path]
    kinds = {axis.name: axis.type for system in pyramid.metadata.coordinateSystems for axis in system.axes}
    letters = "".join(_LETTERS.get(kinds.get(name) or "", name[0].upper()) for name in image.dims)
    scale, origin = (
        np.array([own.get(name, none) for name in image.dims], float)
        for own, none in ((image.scale, 1), (image.translation, 0))
    )
    for change in _metadata(group)["multiscales"][0].get(
        "coordinateTransformations", ()
    ):  # the library passes these over
        scale, origin = scale * change.get("scale", 1), origin * change.get("scale", 1) + change.get("translation", 0)
    space = {letter: axis for axis, letter in enumerate(letters) if letter in "ZYX" and array.shape[axis] > 1}
    units = {letter: (image.axes_units or {}).get(image.dims[axis]) for letter, axis in space.items()}
    steps, unit = in_one_unit({letter: scale[axis] for letter, axis in space.items()}, units)
    shrunk = [image.scale.get(name, 1) / pyramid.images[0].scale.get(name, 1) for name in "yx"]
    channels = _metadata(group).get("omero", {}).get("channels", [])
    names, tints = [each.get("label") for each in channels], [str(each.get("color")).upper() for each in channels]
    place = group.attrs.get("gpuseg", {}).get("georeference")  # OME-Zarr has no key for a place on the map
    stored = dataclasses.replace(
        stored_of(array, letters),
        colour=Colour("rgb" if tints == ["FF0000", "00FF00", "0000FF"] and array.dtype == np.uint8 else None),
        levels=len(pyramid.images),
        downsample=(shrunk[0], shrunk[1]),
        steps=steps,
        origin={letter: origin[space[letter]] * step / scale[space[letter]] for letter, step in steps.items()},
        unit=unit,
        band_names=tuple(name or str(number) for number, name in enumerate(names)) if any(names) else None,
        is_scene=True,
        georeference=Georeference.from_json(place).moved(0, 0, shrunk) if place else Georeference(),
    )
    return named_axes(stored, request)
