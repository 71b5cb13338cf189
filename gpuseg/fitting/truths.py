"""From an image and its truth, as users have them, to the part that is labelled."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, spatial

from gpuseg import io
from gpuseg.api.tables import renumbered
from gpuseg.fitting import outlines
from gpuseg.image import arrays
from gpuseg.image.raster import Raster
from gpuseg.image.windows import Window, extent, whole

_CROPPED_FROM, _MARGIN = 2**22, 64  # of a larger image only the labelled part is read, with this much round it
_GAP = 1.5  # times the usual distance between neighbouring objects: half the widest gap that still counts as labelled


class Labelled(NamedTuple):
    image: Raster
    #: Objects from 1, and 0 for the rest.
    truth: np.ndarray
    known: np.ndarray


def labelled_part(image: Any, truth: Any, zero: str, options: dict[str, Any], most_pixels: int) -> Labelled:
    if zero not in ("auto", "background", "unlabelled"):
        raise ValueError(f'zero must be "auto", "background" or "unlabelled", not {zero!r}')
    source, is_file = io.open_image(image, **options), isinstance(truth, str | os.PathLike)
    name = os.fspath(truth) if is_file else "the truth"
    if is_file and name.lower().endswith(outlines.SUFFIXES):
        shapes = outlines.read(name, source)
        window = _window_round(outlines.bounds(shapes), source.shape, most_pixels)
        labels = outlines.burnt(shapes, window)
    else:
        labels = io.read_labels(truth) if is_file else _as_labels(truth)
        if labels.shape != source.shape:
            raise ValueError(
                f"{name} must have its image's shape without the channels, {source.shape}, not {labels.shape}"
            )
        (box,) = ndimage.find_objects((labels > 0).astype(np.uint8)) or [whole(labels.shape)]
        labels = labels[window := _window_round(box, source.shape, most_pixels)]
    raster, objects = source.read(window), _objects_in(labels)
    if zero == "unlabelled":
        known = objects > 0
    else:
        known = labels >= 0 if zero == "background" or labels.min() < 0 else _among(objects)
    return Labelled(raster, objects, known if raster.mask is None else known & raster.mask)


def _as_labels(truth: Any) -> np.ndarray:
    values = arrays.to_numpy(np.ma.getdata(truth) if np.ma.isMaskedArray(truth) else truth)
    if values.dtype.kind not in "buif":
        raise TypeError(f"the truth must be a label image or a path, not {type(truth).__name__}")
    with np.errstate(invalid="ignore"):
        labels = np.where(np.ma.getmask(truth) | np.isnan(values), -1, values.astype(np.int64))
    if values.dtype.kind == "f" and (labels != values)[labels >= 0].any():
        raise TypeError("the truth must hold whole numbers: one for each object, and 0 for the rest")
    return labels


def _objects_in(labels: np.ndarray) -> np.ndarray:
    """In a mask of one value, each connected piece is an object."""
    names, objects = renumbered(np.maximum(labels, 0))
    return ndimage.label(objects)[0] if len(names) == 1 else objects


def _window_round(box: Window, shape: tuple[int, ...], most_pixels: int) -> Window:
    window = whole(shape)
    if math.prod(shape) > _CROPPED_FROM:
        spans = zip(box, shape, strict=True)
        window = tuple(slice(max(span.start - _MARGIN, 0), min(span.stop + _MARGIN, end)) for span, end in spans)
    if math.prod(extent(window)) > most_pixels:
        raise ValueError("the labelled parts have over 67 million pixels in all; label fewer images, or smaller parts")
    return window


def _centres(objects: np.ndarray) -> np.ndarray:
    return np.array([[(span.start + span.stop) / 2 for span in box] for box in ndimage.find_objects(objects) if box])


def _among(objects: np.ndarray) -> np.ndarray:
    """The objects with the gaps between them, and a rim. A truth with no object says that the image has none."""
    if not objects.any():
        return np.ones(objects.shape, bool)
    centres, diameter = _centres(objects), (np.count_nonzero(objects) / objects.max()) ** (1 / objects.ndim)
    apart = np.median(spatial.KDTree(centres).query(centres, [2])[0]) if len(centres) > 1 else diameter
    reach = _GAP * max(apart, diameter)
    near = ndimage.distance_transform_edt(objects == 0) <= reach
    return near if near.all() else ndimage.distance_transform_edt(near) > reach - diameter / 4


def halves(truth: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """The known pixels on either side of the middle object, along the axis on which the objects spread most.

    Each object stays whole, on the side of its centre.
    """
    centres = _centres(truth)
    axis = int(centres.std(axis=0).argmax())
    ranks = np.argsort(np.argsort(centres[:, axis]))
    is_before = np.indices(truth.shape, sparse=True)[axis] < np.median(centres[:, axis])
    is_first = np.where(truth > 0, np.append(False, 2 * ranks < len(ranks))[truth], is_before)
    return [known & is_first, known & ~is_first]
