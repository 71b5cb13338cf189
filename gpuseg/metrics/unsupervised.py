"""The four scores that need no ground truth, as used in the study of Martínez-Usó, Pla and García-Sevilla.

That paper names them without formulas; docs/evaluation.md states the conventions used here.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpuseg.arrays import to_numpy
from gpuseg.inputs import describe
from gpuseg.metrics.partitions import number_regions

_RGB_TO_XYZ = np.array(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65 = np.array([[0.95047], [1], [1.08883]])
_VISIBLE = 6  # the least CIELAB distance that E_CW counts as visible


class UnsupervisedScores(NamedTuple):
    """`e` and `e_cw` are better when lower, `z_eb` and `f_rc` when higher.

    `e` and `f_rc` favour few regions, so read them beside `n_regions`.
    """

    e: float
    e_cw: float
    z_eb: float
    f_rc: float
    n_regions: int


def unsupervised_scores(image: Any, labels: Any, **image_options: Any) -> UnsupervisedScores:
    """Score a segmentation by E, E_CW, Z_eb and F_RC.

    Parameters
    ----------
    image : array or Raster
        Any image or volume that `gpuseg.segment` takes.
    labels : array of int
        Every value is a region, 0 included.
    **image_options
        `mask`, `colorspace` and `channel_axis`, as in `gpuseg.segment`. Masked pixels are left out.

    Examples
    --------
    >>> image = np.array([[10, 10, 50, 54], [10, 30, 50, 54]], np.uint8)
    >>> unsupervised_scores(image, np.array([[1, 1, 2, 2], [1, 1, 2, 2]])).e_cw
    0.125
    """
    raster, labels = describe(image, **image_options), to_numpy(labels)
    pixels = to_numpy(raster.pixels)
    used = np.ones(pixels.shape[:-1], bool) if raster.mask is None else to_numpy(raster.mask).astype(bool)
    if labels.shape != used.shape:
        raise ValueError(f"the labels have shape {labels.shape} and the image {used.shape}; they must match")
    if not used.any():
        raise ValueError("the mask leaves no pixel to score")
    values = np.stack([band[used] for band in np.moveaxis(pixels, -1, 0)])
    if not np.isfinite(values).all():
        raise ValueError("the image holds NaN or infinity; leave those pixels out with mask=")
    regions, (bands, luminance, lab) = _Regions(labels, used), _colours(values, raster.colorspace)
    return UnsupervisedScores(
        e=_entropy(regions, luminance.round().clip(0, 255).astype(int)),
        e_cw=_visible_errors(regions, lab),
        z_eb=float(np.mean([_contrast(regions, band) for band in bands])),
        f_rc=float(np.mean([_disparity(regions, band) for band in bands])),
        n_regions=len(regions.area),
    )


def _colours(values: np.ndarray, colorspace: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (bands, pixels) values: the bands and the luminance in grey levels, and CIELAB or its stand-in."""
    if colorspace == "lab":
        bands = values * np.array([[2.55], [1], [1]])
        return bands, bands[0], values
    bands = _grey_levels(values, colorspace == "rgb")
    if colorspace != "rgb":
        return bands, bands.mean(axis=0), bands
    unit = bands / 255
    xyz = _RGB_TO_XYZ @ np.where(unit > 0.04045, ((unit + 0.055) / 1.055) ** 2.4, unit / 12.92) / _D65
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return (
        bands,
        np.dot([299, 587, 114], bands) / 1000,
        np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)]),
    )


def _grey_levels(values: np.ndarray, is_rgb: bool) -> np.ndarray:
    """Values on 0..255: by their dtype where that suits them, and otherwise stretched."""
    kind = values.dtype.kind
    white = 1 if kind in "bf" else 65535 if (kind, values.itemsize) == ("u", 2) else 255
    levels = values.astype(np.float64) * (255 / white)
    if is_rgb:
        levels = np.maximum(levels, 0)
    if levels.min() >= 0 and levels.max() < 255.5:
        rounding = np.finfo(values.dtype).eps + 1e-12 if kind == "f" else 1e-12
        if np.allclose(levels, levels.round(), rounding, 0):  # an 8-bit picture in another dtype
            return levels.round()
        if np.ptp(levels) > 64:
            return levels
    if not is_rgb:
        levels -= levels.min(axis=1, keepdims=True)
    top = levels.max(axis=None if is_rgb else 1, keepdims=True)  # one gain for RGB, so that hues stay
    return 255 * levels / np.where(top > 0, top, 1)


def _neighbours(ndim: int, diagonal: bool) -> Iterator[tuple[tuple[slice, ...], ...]]:
    """For each direction, the two views that put every pixel against its neighbour, each pair once."""
    views = {-1: slice(1, None), 0: slice(None), 1: slice(-1)}
    for step in product((-1, 0, 1), repeat=ndim):
        if step > (0,) * ndim and (diagonal or np.count_nonzero(step) == 1):
            yield tuple(views[s] for s in step), tuple(views[-s] for s in step)


class _Regions:
    def __init__(self, labels: np.ndarray, used: np.ndarray) -> None:
        self.used, self.of_pixel = used, number_regions(labels[used])
        self.area = np.bincount(self.of_pixel)
        self.share = self.area / len(self.of_pixel)
        self.image = np.full(labels.shape, -1, np.int64)
        self.image[used] = self.of_pixel
        keys = []
        for here, there in _neighbours(labels.ndim, diagonal=False):
            across = (self.image[here] != self.image[there]) & used[here] & used[there]
            a, b = self.image[here][across], self.image[there][across]
            keys += [a * len(self.area) + b, b * len(self.area) + a]
        pairs, self.length = np.unique(np.concatenate(keys), return_counts=True)
        #: Each adjacency, in both directions.
        self.a, self.b = np.divmod(pairs, len(self.area))

    def mean(self, values: np.ndarray, owners: np.ndarray | None = None) -> np.ndarray:
        """Each region's mean of the values that it owns, by default one for each pixel; 0 if it owns none."""
        owners = self.of_pixel if owners is None else owners
        n = len(self.area)
        return np.bincount(owners, values, n) / np.maximum(np.bincount(owners, minlength=n), 1)


def _entropy(regions: _Regions, luminance: np.ndarray) -> float:
    """The entropy within regions plus that of their layout, which is the joint entropy of the two."""
    counts = np.unique(regions.of_pixel * np.int64(256) + luminance, return_counts=True)[1]
    return float(counts @ np.log2(len(luminance) / counts) / len(luminance))


def _visible_errors(regions: _Regions, lab: np.ndarray) -> float:
    means = [regions.mean(band) for band in lab]
    within = sum(np.square(band - mean[regions.of_pixel]) for band, mean in zip(lab, means, strict=True))
    between = sum(np.square(mean[regions.a] - mean[regions.b]) for mean in means)
    invisible_borders = regions.length[between < _VISIBLE**2].sum()
    return float((np.count_nonzero(within > _VISIBLE**2) + _VISIBLE * invisible_borders) / len(lab[0]))


def _contrast(regions: _Regions, values: np.ndarray) -> float:
    band, inner, outer = (np.full(regions.used.shape, start, float) for start in (0, 0, -1))
    band[regions.used] = values
    for here, there in _neighbours(band.ndim, diagonal=True):
        contrast, same = np.abs(band[here] - band[there]) / 255, regions.image[here] == regions.image[there]
        across = ~same & regions.used[here] & regions.used[there]
        for view in here, there:
            np.maximum(inner[view], contrast, out=inner[view], where=same)
            np.maximum(outer[view], contrast, out=outer[view], where=across)
    inside, outside = (
        regions.mean(inner[regions.used]),
        regions.mean(outer[outer >= 0], regions.image[outer >= 0]),
    )
    ratio = np.divide(inside, outside, out=np.ones_like(inside), where=inside < outside)
    return float(regions.share @ np.where(inside == 0, outside, 1 - ratio))


def _disparity(regions: _Regions, band: np.ndarray) -> float:
    mean = regions.mean(band)
    spread = np.sqrt(regions.mean(np.square(band - mean[regions.of_pixel])))
    between = regions.mean(np.abs(mean[regions.a] - mean[regions.b]), regions.a)
    return float(regions.share @ (between - spread) / (255 * 2 * len(mean)))
