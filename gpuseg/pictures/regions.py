"""Pictures of one label image."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from gpuseg.pictures.display import host_labels, plane_index, show_mask, to_rgb, unmasked


def boundaries(
    image: Any,
    labels: Any,
    *,
    color: tuple[int, int, int] = (255, 230, 0),
    width: int | None = None,
    plane: int | None = None,
    background: bool = False,
) -> np.ndarray:
    """Draw the regions' boundaries over the image.

    Parameters
    ----------
    image : array or Raster
        The image that was segmented, in any form that `gpuseg.segment` takes.
    labels : (H, W) or (D, H, W) integer array
        Its regions. Label 0 and the image's own mask are drawn as grey chequers.
    color : three ints, 0..255
        The lines' colour. They have a dark edge, so that they show on any background.
    width : int, optional
        The lines' width in pixels. By default it grows with the image, as far as the regions leave room.
    plane : int, optional
        The slice of a volume to show; by default the middle one.
    background : bool
        Whether label 0 is the background of objects, and so is shown.

    Returns
    -------
    (H, W, 3) uint8 ndarray

    Examples
    --------
    >>> picture = boundaries(np.full((1, 4), 200, np.uint8), np.array([[1, 1, 2, 2]]))
    >>> picture[0, :, 0].tolist()
    [200, 255, 100, 200]
    """
    raster, labels = unmasked(image, np.add(host_labels(labels), 1, dtype=np.int64) if background else labels)
    index = plane_index(labels, plane)
    return outline(to_rgb(raster, labels)[index], labels[index], color, width)


def mean_colors(image: Any, labels: Any, *, plane: int | None = None) -> np.ndarray:
    """Fill each region with its mean colour. The arguments and the result are those of `boundaries`."""
    raster, labels = unmasked(image, labels)
    index = plane_index(labels, plane)
    if labels.max() > labels.size:  # ids from another tool, too sparse to index a table
        labels = np.searchsorted(np.union1d(labels, labels.dtype.type(0)), labels)
    return paint(region_means(to_rgb(raster, labels), labels), labels[index])


def random_colors(labels: Any, *, plane: int | None = None) -> np.ndarray:
    """Fill each region with a colour that depends on its label alone, as an (H, W, 3) uint8 ndarray."""
    labels = host_labels(labels)
    labels = labels[plane_index(labels, plane)]
    picture = np.empty((*labels.shape, 3), np.uint8)
    # Steps of 2**32 over the powers of the root of x**4 = x + 1 keep nearby labels far apart in colour.
    for channel, step in enumerate([3518319155, 2882110345, 2360945575]):
        picture[..., channel] = 40 + labels.astype(np.uint32) * step // (2**32 // 210)
    return show_mask(picture, labels)


def outline(
    picture: np.ndarray,
    labels: np.ndarray,
    color: tuple[int, int, int] = (255, 230, 0),
    width: int | None = None,
) -> np.ndarray:
    """Draw the boundaries of 2-D labels on a uint8 RGB picture, in place."""
    before, after = np.zeros((2, *labels.shape), bool)
    before[:, :-1] = after[:, 1:] = labels[:, :-1] != labels[:, 1:]
    vertical = labels[:-1] != labels[1:]
    before[:-1] |= vertical
    after[1:] |= vertical
    if width is None:
        width = min(line_width(labels.shape), max(labels.size // (10 * int(np.count_nonzero(before)) + 1), 1))
    elif width < 1:
        raise ValueError(f"width must be at least 1 pixel, not {width}")
    show_mask(picture, labels)
    picture[thicken(after, width + width // 2)] //= 2
    picture[thicken(before, width)] = color
    return picture


def line_width(shape: tuple[int, ...]) -> int:
    """A width that still shows when the whole picture is fitted to a screen."""
    return max(max(shape) // 1000, 1)


def thicken(lines: np.ndarray, width: int) -> np.ndarray:
    """An even width grows more to the right and down, towards the boundary."""
    return maximum_filter(lines, width)


def region_sums(channels: Iterable[np.ndarray], labels: np.ndarray, highest: int = 0) -> np.ndarray:
    """For each label from 0, a row of its area and its sum in each channel. That of the masked pixels is all 0."""
    index = labels.astype(np.intp).ravel()
    sums = [np.bincount(index, each.astype(np.float64).ravel(), highest + 1) for each in channels]
    rows = np.stack([np.bincount(index, minlength=highest + 1), *sums], 1)
    rows[0] = 0
    return rows


def region_means(picture: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sums = region_sums(np.moveaxis(picture, -1, 0), labels)
    return (sums[:, 1:] / np.maximum(sums[:, :1], 1) + 0.5).astype(np.uint8)


def paint(colors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return show_mask(colors.take(labels, axis=0), labels)
