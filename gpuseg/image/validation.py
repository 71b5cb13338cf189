"""Checks what the caller says of an image, and brings it to one form."""

import dataclasses
import functools
import math
import operator
import os
from typing import Any

import numpy as np

from gpuseg.image import arrays, bands, limits, placement, sizes
from gpuseg.image.axes import CHANNELS, channels_last, settle_layout
from gpuseg.image.features import checked_features
from gpuseg.image.markers import checked_markers
from gpuseg.image.raster import LAYERS, SETTINGS, Raster, changed, given

_PLAIN_PHOTO: Raster = Raster(None, colorspace="rgb", channel_axis=-1, spacing=(1.0, 1.0))


def _is_plain_photo(image: Any) -> bool:
    is_rgb = type(image) is np.ndarray and image.dtype.char == "B" and image.ndim == 3 and image.shape[2] == 3
    return is_rgb and 0 < image.size <= 3 * limits.MAX_PIXELS


def describe(image: Any, *, on_device: bool = False, **options: Any) -> Raster:
    """The image with its channels last, any alpha folded into its mask, and colour space and spacing filled in.

    Its arrays are NumPy's, or with `on_device` CuPy's for an image that is on a GPU.
    """
    if not options and _is_plain_photo(image):  # by far the commonest case, for which the rest would cost 20 µs
        return changed(_PLAIN_PHOTO, pixels=image)
    if isinstance(image, str | os.PathLike):
        raise TypeError("the image must be an array, not a path; read the file with gpuseg.io.read(path)")
    if getattr(image, "mode", None) in ("P", "PA", "CMYK", "HSV", "YCbCr", "LAB", "RGBa", "La"):
        raise TypeError(f'the values of a Pillow image of mode {image.mode} are not RGB; pass image.convert("RGB")')
    stated = changed(image, **given(options)) if isinstance(image, Raster) else Raster(image, **given(options))
    pixels = values = arrays.adopt(stated.pixels, on_device)
    if pixels.dtype.kind not in "buif":
        raise TypeError(f"the image's dtype is {pixels.dtype}; convert it to bool, an integer or a real float")
    as_bands = stated.bands is not None or stated.band_weights is not None
    said = "bands" if as_bands else stated.colorspace
    if as_bands:
        bands.check_layout(pixels.shape, stated)
    axis, colorspace = settle_layout(pixels.shape, stated.channel_axis, said)
    pixels = channels_last(pixels, axis)
    if (missing := arrays.missing_values(stated.pixels, values, axis)) is not None:
        missing = channels_last(missing, axis)
    names, scales = stated.band_names, stated.band_scales
    if stated.bands is not None:
        chosen = bands.chosen_bands(stated, pixels.shape[-1])
        with arrays.on_device_of(pixels):
            pixels, missing = pixels[..., chosen], None if missing is None else missing[..., chosen]
        names = tuple(names[band] for band in chosen) if names else None
        scales = tuple(scales[band] for band in chosen) if scales else None
        # The colour space holds for the chosen bands if they are as many as it has, and are not weighed.
        is_kept = CHANNELS.get(stated.colorspace or "bands") == len(chosen) and stated.band_weights is None
        colorspace = str(stated.colorspace) if is_kept else "gray" if len(chosen) == 1 else "bands"
    shape = pixels.shape[:-1]
    limits.check_size(shape, pixels.shape[-1])
    pixels = arrays.readable(pixels)
    if colorspace == "lab" and pixels.dtype.kind != "f":
        raise TypeError("CIELAB must be floats with L in 0..100; convert the image, or pass the RGB one")

    on_device = arrays.device_of(pixels) is not None
    masks = [_per_pixel("mask", stated.mask, shape, on_device), None if missing is None else ~missing.any(axis=-1)]
    if colorspace == "rgba":
        with arrays.on_device_of(pixels):
            masks.append(pixels[..., 3] > 0)
        pixels, colorspace = pixels[..., :3], "rgb"
    mask, edges = _combine([mask for mask in masks if mask is not None]), stated.edges
    if colorspace == "edges":
        edges = pixels[..., 0]
    edges = _per_pixel("edges", edges, shape, on_device, kinds="buif")
    spacing = sizes.spacing_of(stated.spacing, len(shape))
    if stated.subject not in ("auto", "photo", "scene"):
        raise ValueError(f'subject must be "auto", "photo" or "scene", not {stated.subject!r}')
    return changed(
        stated,
        pixels=pixels,
        mask=mask,
        leaves=_per_pixel("labels", stated.leaves, shape, on_device),
        edges=edges if edges is None else _checked_probabilities(edges, mask),
        markers=None if stated.markers is None else checked_markers(stated.markers, shape),
        features=checked_features(stated.features, shape, colorspace, on_device, axis == 0),
        colorspace=colorspace,
        channel_axis=-1,
        spacing=_checked_spacing(spacing, len(shape)),
        unit=getattr(spacing, "unit", None) or stated.unit,
        bands=None,
        band_names=names,
        band_scales=scales,
        band_weights=bands.checked_weights(stated.band_weights, pixels.shape[-1]),
        value_range=bands.checked_range(stated.value_range, pixels.shape[-1], colorspace),
    )


def known_subject(raster: Raster, shape: tuple[int, ...] | None = None) -> str:
    """What the caller or the kind of image settles, or else "auto". `shape` is the whole image's, if this is a part.

    No photo is too large to be segmented whole.
    """
    shape = shape or raster.shape[:-1]
    is_scene = raster.georeference or raster.colorspace in ("bands", "edges") or len(shape) == 3
    return (
        "scene" if raster.subject == "auto" and (is_scene or math.prod(shape) > limits.MAX_PIXELS) else raster.subject
    )


def copy_of(raster: Raster) -> Raster:
    copies = {name: arrays.copy(getattr(raster, name)) for name in ("pixels", *LAYERS)}
    return dataclasses.replace(raster, **copies)


def masked_where_unlabelled(raster: Raster) -> Raster:
    """A described raster, also masked where its `leaves` are 0."""
    if raster.leaves is None:
        raise TypeError("the labels are None; pass a label image")
    masks = [arrays.nonzero(raster.leaves)] + ([] if raster.mask is None else [raster.mask])
    return dataclasses.replace(raster, mask=_combine(masks))


def inverse_spacing_of(raster: Raster) -> tuple[float, ...]:
    """The finest axis's spacing over that of z, y and x. Past 1024 to 1, more makes no difference."""
    spacing = placement.without_unknown(raster.spacing or ())
    return (1.0, 1.0, 1.0, *(max(min(spacing) / step, 2**-10) for step in spacing))[-3:]


def kind_of(raster: Raster) -> tuple[Any, ...]:
    """Described rasters of one kind can share a batch."""
    settings = (getattr(raster, name) for name in SETTINGS)
    # A missing mask is a full one; any other layer changes the work.
    layers = (getattr(raster, name) is None for name in LAYERS if name != "mask")
    channels = None if raster.features is None else raster.features.shape[-1]
    return raster.shape[-1], channels, arrays.device_of(raster.pixels), *settings, *layers


def pixel_size_of(raster: Raster, power: int = 2) -> float | None:
    """A described raster's pixel in metres to this power, if that is known: its shortest side, area or volume."""
    metre, spacing = placement.metres(raster.unit), raster.spacing
    if power == 3:
        return math.prod(step * metre for step in spacing) if metre and len(spacing) == 3 and spacing[0] > 0 else None
    area = placement.pixel_area(raster.shape[:-1], raster.georeference, spacing, raster.unit)
    return (
        area
        if power == 2 or not area
        else math.sqrt(area / math.prod(spacing[-2:])) * min(placement.without_unknown(spacing))
    )


def pixel_count(raster: Raster) -> int:
    return math.prod(raster.shape[:-1])


def _combine(masks: list[Any]) -> Any:
    if len(masks) < 2:
        return masks[0] if masks else None
    home = min(masks, key=lambda mask: isinstance(mask, np.ndarray))  # on a GPU, if any is
    with arrays.on_device_of(home):
        return functools.reduce(operator.and_, map(arrays.Origin.of(home).restore, masks))


def _per_pixel(name: str, array: Any, shape: tuple[int, ...], on_device: bool, kinds: str = "bui") -> Any:
    if array is None:
        return None
    array = arrays.readable(arrays.adopt(arrays.zero_where_missing(array), on_device))
    if array.shape != shape:
        raise ValueError(f"the {name} must have the image's shape without its channels, {shape}, not {array.shape}")
    if array.dtype.kind not in kinds:
        wanted = "real numbers" if "f" in kinds else "integers"
        raise TypeError(f"the {name} must be bool or {wanted}, not {array.dtype}; convert with astype")
    return arrays.nonzero(array) if name == "mask" and array.dtype.kind != "b" else array


def _checked_probabilities(edges: Any, mask: Any) -> Any:
    """Floats run from 0 to 1, and uint8 and uint16 over their range, unless 1 is their highest value."""
    with arrays.on_device_of(edges):
        used = edges if mask is None else edges[arrays.Origin.of(edges).restore(mask)]
        least, most = (float(used.min()), float(used.max())) if used.size else (0.0, 0.0)
    if least >= -1e-3 and most <= 1.001:  # resampling and rounding leave a little more
        return edges if edges.dtype.kind in "bf" else arrays.nonzero(edges)
    if edges.dtype.char not in "BH":
        raise ValueError(
            f"boundary probabilities lie in 0..1, and these run from {least:.4g} to {most:.4g}; "
            "divide by their top value, apply a sigmoid to logits, or mask NaNs"
        )
    return edges


def _checked_spacing(spacing: Any, dimensions: int) -> tuple[float, ...]:
    if spacing is None:
        return (1.0,) * dimensions
    steps = np.asarray(spacing)
    is_known = np.arange(dimensions) + (dimensions == 2 or not isinstance(spacing, placement.Spacing)) > 0
    if (
        steps.shape != (dimensions,)
        or steps.dtype.kind not in "uif"
        or not (np.isfinite(steps) & (steps > 0))[is_known].all()
    ):
        raise ValueError(
            f"spacing must be {dimensions} positive numbers, one for each axis of the image, not {spacing!r}"
        )
    return spacing if isinstance(spacing, placement.Spacing) else tuple(map(float, steps))
