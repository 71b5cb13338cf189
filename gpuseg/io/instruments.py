"""The files of Nikon's, Zeiss's and Leica's microscopes, each through its own library."""

import functools
import importlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gpuseg.image.windows import Window, extent
from gpuseg.io.axes import named_axes
from gpuseg.io.errors import Refused
from gpuseg.io.part import checked_choice
from gpuseg.io.stored import Block, Colour, Request, Stored

#: Reads one plane for each of some places along the outer axes, and cuts it to a box of the inner ones.
Planes = Callable[[list[dict[str, int]], Window], list[np.ndarray]]


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Refused("it needs the microscopy extra: pip install 'gpuseg[microscopy]'") from None


def _series(request: Request, titles: Sequence[str]) -> int:
    if len(titles) > 1 and request.series is None:
        listed = ", ".join(f"{number} for {title}" for number, title in enumerate(titles[:6]))
        raise Refused(f"it holds {len(titles)} separate images; choose one with series={listed}")
    checked_choice("level", request.level, 1)
    return checked_choice("series", request.series, titles)


def _stored(
    outer: Mapping[str, int],
    inner: Mapping[str, int],
    dtype: Any,
    planes: Planes,
    micrometres: Mapping[str, float],
    names: Sequence[str | None],
    request: Request,
) -> Stored:
    if unknown := [axis for axis, length in outer.items() if length > 1 and axis not in ("T", "Z", "C")]:
        raise Refused(
            f"its axis {unknown[0]} is neither time, depth nor channels; read one part of it, and pass the array"
        )

    def fetch(box: Window) -> Block:
        places = itertools.product(*(range(span.start, span.stop) for span in box[: len(outer)]))
        found = planes([dict(zip(outer, place, strict=True)) for place in places], box[len(outer) :])
        has_gaps = any(map(np.ma.is_masked, found))
        missing = np.reshape(list(map(np.ma.getmaskarray, found)), extent(box)) if has_gaps else None
        return Block(np.reshape(list(map(np.ma.getdata, found)), extent(box)), missing)

    sizes, steps = {**outer, **inner}, {axis: step for axis, step in micrometres.items() if step > 0}
    is_rgb = sizes.get("S") == 3 and sizes.get("C", 1) == 1
    stored = Stored(
        "".join(axis[0] for axis in sizes),
        tuple(sizes.values()),
        np.dtype(dtype),
        fetch,
        chunks=(1,) * len(outer) + tuple(inner.values()),
        colour=Colour("rgb" if is_rgb else None),
        steps=steps,
        unit="µm" if steps else None,
        band_names=tuple(name or str(number) for number, name in enumerate(names))
        if any(names) and not is_rgb
        else None,
        is_scene=True,
    )
    # The file names its axes, so a narrow one is no hint of bands.
    return named_axes(stored, request._replace(has_one_value=True))


def open_nd2(path: str, request: Request) -> Stored:
    nd2 = _library("nd2")
    with nd2.ND2File(path) as file:
        sizes, dtype, places = dict(file.sizes), file.dtype, file.loop_indices
        channels = [] if file.is_legacy else file.metadata.channels or []
        is_known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        steps = {axis: step for axis, step, known in zip("XYZ", file.voxel_size(), is_known, strict=True) if known}
    position = _series(request, [f"position {number + 1}" for number in range(sizes.pop("P", 1))])
    inner = {axis: sizes.pop(axis) for axis in "CYXS" if axis in sizes}
    frames = {
        tuple(map(place.get, sizes)): number for number, place in enumerate(places) if place.get("P", 0) == position
    }

    def planes(wanted: list[dict[str, int]], box: Window) -> list[np.ndarray]:
        with nd2.ND2File(path) as file:
            return [
                np.array(file.read_frame(frames[*place.values()]).reshape(*inner.values())[box]) for place in wanted
            ]

    return _stored(sizes, inner, dtype, planes, steps, [each.channel.name for each in channels], request)


def _with_gaps(read: Callable[..., np.ndarray]) -> np.ndarray:
    """The gaps of a CZI mosaic are those pixels that change with the colour that they are filled with."""
    plane = read()
    masked = plane if plane.all() else np.ma.array(plane, mask=plane != read(background_pixel=(1, 1, 1)))
    return masked[..., ::-1]  # its colours are BGR


def open_czi(path: str, request: Request) -> Stored:
    czi = _library("pylibCZIrw.czi")
    with czi.open_czi(path) as file:
        spans, scenes = file.total_bounding_box_no_pyramid, file.scenes_bounding_rectangle_no_pyramid
        scene, area = (list(scenes.items()) or [(None, file.total_bounding_rectangle_no_pyramid)])[
            _series(request, [f"scene {number + 1}" for number in scenes] or ["the image"])
        ]
        kinds, described = set(file.pixel_types.values()), ElementTree.fromstring(file.raw_metadata)
        pixel = file.read((area.x, area.y, 1, 1), scene=scene)
    if len(kinds) > 1:
        raise Refused(
            f"its channels mix the types {', '.join(sorted(kinds))}; read them with pylibCZIrw, and pass the array"
        )
    outer = {axis: stop - start for axis, (start, stop) in spans.items() if axis not in "XY"}

    def planes(wanted: list[dict[str, int]], box: Window) -> list[np.ndarray]:
        part = area.x + box[1].start, area.y + box[0].start, *extent(box)[1::-1]
        places = ({axis: spans[axis][0] + at for axis, at in place.items()} for place in wanted)
        with czi.open_czi(path) as file:
            return [_with_gaps(functools.partial(file.read, part, place, scene)) for place in places]

    distances = described.findall(".//Scaling/Items/Distance")
    steps = {each.get("Id", ""): 1e6 * float(each.findtext("Value") or 0) for each in distances}
    names = [each.get("Name") for each in described.findall(".//Information/Image/Dimensions/Channels/Channel")]
    return _stored(outer, {"Y": area.h, "X": area.w, "S": pixel.shape[-1]}, pixel.dtype, planes, steps, names, request)


def open_lif(path: str, request: Request) -> Stored:
    """Each tile of a mosaic that has not been merged counts as an image."""
    liffile = _library("liffile")
    with liffile.LifFile(path) as file:
        every = [(number, tile) for number, image in enumerate(file.images) for tile in range(image.sizes.get("M", 1))]
        number, tile = every[_series(request, [file.images[number].name for number, _ in every])]
        image = file.images[number]
        dtype, inner, coordinates = image.dtype, dict(image.frames.frame_sizes), image.coords
        outer = {axis: length for axis, length in image.sizes.items() if axis not in inner and axis != "M"}
        fixed = {"M": tile} if "M" in image.sizes else {}
        names = [
            next(
                (
                    each.findtext("Value")
                    for each in channel.iter("ChannelProperty")
                    if each.findtext("Key") == "DyeName"
                ),
                None,
            )
            for channel in image.xml_element.findall("./Data/Image/ImageDescription/Channels/ChannelDescription")
        ]

    def planes(wanted: list[dict[str, int]], box: Window) -> list[np.ndarray]:
        with liffile.LifFile(path) as file:
            frames = (file.images[number].frames(**place, **fixed) for place in wanted)
            return [each.asarray().reshape(*inner.values())[box] for each in frames]

    steps = {axis: 1e6 * abs(float(at[1] - at[0])) for axis in "ZYX" if len(at := coordinates.get(axis, ())) > 1}
    return _stored(outer, inner, dtype, planes, steps, names, request)


READERS = {"Nd2": open_nd2, "Czi": open_czi, "Lif": open_lif}
