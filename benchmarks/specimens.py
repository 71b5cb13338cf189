"""Synthetic micrographs with their objects' labels, which take part in fitting the weights of `objects`.

Each kind imitates one way in which a microscope shows things. The seed sets their size, number, contrast and noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

Random = np.random.Generator


class Layout(NamedTuple):
    labels: np.ndarray
    #: From 0 on an object's own outline to 1 at its centre. Where two objects press together it stays above 0.
    height: np.ndarray
    radius: float

    def each(self, values: np.ndarray, background: float = 0) -> np.ndarray:
        """An image of one value for each object."""
        return np.append(background, values)[self.labels]

    @property
    def count(self) -> int:
        return int(self.labels.max())

    @property
    def depth(self) -> np.ndarray:
        """Each pixel's distance to the nearest border between two labels."""
        border = ndimage.maximum_filter(self.labels, 2) != ndimage.minimum_filter(self.labels, 2)
        border |= ndimage.maximum_filter(self.labels, 2, origin=-1) != ndimage.minimum_filter(self.labels, 2, origin=-1)
        return ndimage.distance_transform_edt(~border) + 0.5


def _between(rng: Random, low: float, high: float) -> float:
    """As likely to lie in one octave as in another."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, sigma, truncate=3)


def _texture(rng: Random, shape: tuple[int, ...], sigma: float | tuple[float, ...]) -> np.ndarray:
    """Smooth noise with a deviation of 1."""
    spectrum = ndimage.fourier_gaussian(np.fft.rfftn(rng.standard_normal(shape, np.float32)), sigma, shape[-1])
    spectrum.flat[0] = 0
    noise = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return noise / (noise.std() + 1e-12)


def _warped_places(rng: Random, shape: tuple[int, ...], radius: float, amount: float) -> np.ndarray:
    bends = [amount * radius * _texture(rng, shape, 0.7 * radius) for _ in shape]
    return np.stack(np.indices(shape) + bends, axis=-1)


def _blobs(
    rng: Random,
    shape: tuple[int, ...],
    radius: float,
    crowding: float,
    irregularity: float = 0.08,
    nearest: float | None = None,
    variety: float = 1,
) -> Layout:
    """Bent ellipses. Many are put down against an earlier one, so that they form clumps.

    No two come nearer than `nearest` times the sum of their radii. `variety` scales how their sizes and shapes differ.
    """
    places = _warped_places(rng, shape, radius, irregularity * rng.random())
    spread, stretch, clumping = variety * rng.uniform(0.05, 0.35), variety * rng.uniform(0.03, 0.3), rng.uniform(0, 0.7)
    nearest = nearest or rng.uniform(0.72, 1.05)
    labels, reach = np.zeros(shape, np.int32), np.ones(shape)
    centres, sizes = np.empty((0, len(shape))), np.empty(0)
    for _ in range(max(3, int(crowding * np.prod(np.divide(shape, 2 * radius))))):
        size, centre = radius * np.exp(spread * rng.normal()), rng.random(len(shape)) * shape
        turn = np.linalg.qr(rng.normal(size=(len(shape),) * 2))[0]
        if len(sizes) and rng.random() < clumping:
            other = rng.integers(len(sizes))
            centre = centres[other] + turn[0] * (size + sizes[other]) * nearest * rng.uniform(1, 1.1)
        if (np.linalg.norm(centres - centre, axis=1) < nearest * (sizes + size)).any():
            continue
        centres, sizes = np.vstack([centres, centre]), np.append(sizes, size)
        box = tuple(slice(max(int(at - 2.5 * size), 0), max(int(at + 2.5 * size), 0)) for at in centre)
        axes = size * np.exp(stretch * rng.normal(size=len(shape)).clip(-2, 2))
        own = np.linalg.norm((places[box] - centre) @ turn.T[::-1] / axes, axis=-1)
        labels[box][own < reach[box]] = len(sizes)
        np.minimum(reach[box], own, out=reach[box])
    return Layout(labels, np.sqrt(1 - reach**2), radius)


def _mosaic(rng: Random, shape: tuple[int, ...], radius: float, disorder: float) -> Layout:
    """Cells that fill the frame: from a honeycomb, at a disorder of 0, to a tangle of large and small ones."""
    points = rng.uniform(-0.1, 1.1, (int(3 * np.prod(np.divide(shape, 1.4 * radius))) + 9, len(shape))) * shape
    sizes = radius * np.exp(0.7 * disorder * rng.normal(size=len(points)).clip(-1.3, 2))
    kept = [0]
    for index in range(1, len(points)):
        if (np.linalg.norm(points[kept] - points[index], axis=1) > 0.75 * (sizes[kept] + sizes[index])).all():
            kept.append(index)
    places = _warped_places(rng, shape, radius * (1 + disorder), 0.27 * disorder * rng.uniform(0.3, 1))
    distances, nearest = spatial.KDTree(points[kept]).query(places, range(1, min(8, len(kept)) + 1))
    winners = (distances - sizes[kept][nearest]).argmin(axis=-1)[..., None]
    labels, distance = (np.take_along_axis(each, winners, -1)[..., 0] for each in (nearest, distances))
    return Layout(labels + 1, np.sqrt((1 - (distance / sizes[kept][labels]) ** 2 / 2).clip(0)), radius)


def _spots(rng: Random, shape: tuple[int, ...], size: float, share: float) -> np.ndarray:
    """About 1 in blots that cover this share of the frame."""
    field = _texture(rng, shape, size)
    return _blur(1.0 * (field > np.quantile(field, 1 - share)), 0.3 * size)


def _photographed(rng: Random, image: np.ndarray, noise: float) -> np.ndarray:
    """With uneven light and noise, which a camera or a resampling may have smeared."""
    light = _texture(rng, image.shape, 0.25 * image.shape[-1])
    image = image * np.exp(rng.uniform(0, 0.25) * light) + _between(rng, 0.005, 0.25) * light
    grain = _texture(rng, image.shape, rng.choice([0, 0, 0.6, 1.0]))
    return image + noise * grain * np.sqrt(1 + rng.uniform(0, 2) * np.abs(image))


def glowing(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Fluorescent nuclei, bright and dim, with nucleoli and haze."""
    layout = _blobs(rng, shape, radius, _between(rng, 0.04, 2))
    brightness = layout.each(np.exp(rng.choice([0.03, 0.2, 0.4, 0.7]) * rng.normal(size=layout.count)))
    brightness *= layout.height ** rng.uniform(0, 1) * (1 - rng.uniform(0, 0.4) * (layout.depth < 1) * rng.integers(2))
    brightness *= np.exp(rng.uniform(0, 0.2) * _texture(rng, shape, _between(rng, 0.05, 0.25) * radius))
    brightness *= 1 + rng.uniform(-0.6, 0.6) * _spots(rng, shape, 0.17 * radius, 0.08)
    image = _blur(brightness, _between(rng, 0.5, 0.8 + 0.12 * radius)) + rng.uniform(0, 0.4) * _blur(brightness, radius)
    return _photographed(rng, image, _between(rng, 0.01, 0.25)), layout.labels


def packed(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Soft nuclei side by side, as in an embryo or a spheroid, at times inside the haze of its body."""
    layout = _blobs(rng, shape, radius, 3 ** len(shape) * 0.7, 0.05, nearest=rng.uniform(0.9, 1.2), variety=0.4)
    body = _spots(rng, shape, 0.2 * shape[-1], rng.uniform(0.3, 0.7)) if rng.random() < 0.4 else np.ones(shape)
    is_within = np.bincount(layout.labels.ravel(), body.ravel() - 0.5)[1:] > 0
    labels = layout.labels * layout.each(is_within).astype(np.int32)
    brightness = layout.each(is_within * np.exp(rng.uniform(0.1, 0.45) * rng.normal(size=layout.count)))
    brightness *= layout.height ** rng.uniform(0, 0.8)
    image = _blur(brightness, rng.uniform(0.1, 0.32) * radius) + rng.uniform(0, 0.6) * body
    return _photographed(rng, image, rng.uniform(0.02, 0.16)), labels


def sectioned(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """An electron micrograph of cells of all sizes: thin membranes, and vesicles and mitochondria as dark as those."""
    layout = _mosaic(rng, shape, 10 + 0.5 * radius, rng.uniform(0.7, 1.1))
    depth, fine = layout.depth, _between(rng, 0.7, 1.4)
    width = fine * rng.uniform(1, 2) * np.exp(0.3 * _texture(rng, shape, 6))
    membranes = np.exp(-0.5 * (depth / width) ** 2) * (0.9 + 0.2 * _texture(rng, shape, 5)).clip(0.2, 1.1)
    grain = rng.uniform(0.06, 0.16) * _texture(rng, shape, fine) + rng.uniform(0.02, 0.08) * _texture(rng, shape, 4)
    vesicles = _spots(rng, shape, 1.7 * fine, rng.uniform(0.1, 0.3)) * rng.uniform(0.25, 0.6)
    vesicles *= layout.each(rng.random(layout.count) < 0.5) * (_texture(rng, shape, 12) > -0.4)
    vesicles += 0.5 * _spots(rng, shape, 2.2 * fine, 0.03)
    mitochondria = _spots(rng, shape, _between(rng, 5, 12), rng.uniform(0.03, 0.15)) * (depth > 4 * fine)
    inside = layout.each(0.15 + 0.12 * rng.exponential(size=layout.count).clip(0, 3)) + grain + vesicles
    inside += mitochondria * (rng.uniform(0.4, 0.7) + 1.5 * grain - vesicles)
    image = _blur(inside + membranes * (1 - inside), 0.6)
    return -_photographed(rng, image, _between(rng, 0.02, 0.07)), layout.labels


def solid(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Even discs and grains that overlap with no seam between them, dark or bright."""
    layout = _blobs(rng, shape, radius, _between(rng, 0.05, 1.2), 0.04)
    image = _blur(layout.each(1 + rng.uniform(0, 0.12) * rng.normal(size=layout.count)), _between(rng, 0.4, 2))
    image = rng.choice([-1, 1]) * (
        image if rng.random() < 0.15 else _photographed(rng, image, _between(rng, 0.004, 0.3))
    )
    return np.rint(image * rng.uniform(30, 200)), layout.labels


def grainy(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """A few large grains in the coarse speckle of an electron microscope's carbon film, which holds no objects."""
    layout, size = _blobs(rng, shape, max(radius, 14), _between(rng, 0.03, 0.4), 0.04), _between(rng, 0.8, 2.6)
    speckle = _texture(rng, shape, size)
    speckle -= rng.uniform(0, 1) * _blur(speckle, 2 * size)
    image = _blur(layout.each(1 + 0.1 * rng.normal(size=layout.count)), size) + _between(rng, 0.1, 0.5) * speckle
    return rng.choice([-1, -1, 1]) * _photographed(rng, image, 0.01), layout.labels


def dotted(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Small beads and spots, sharp or soft, in an array or strewn about. The gaps between them are no objects."""
    radius, is_volume = _between(rng, 2.8, 6.5), len(shape) == 3
    pitch = radius * _between(rng, 2.1, 6) * rng.uniform(1, 1.2, len(shape))
    centres = np.argwhere(np.ones(np.ceil(shape / pitch).astype(int))) * pitch + pitch / 2
    centres += rng.choice([0, 0.2, 0.5]) * (pitch - 2 * radius) * rng.uniform(-1, 1, centres.shape)
    centres = centres[rng.random(len(centres)) < rng.choice([0.5, 0.9, 1, 1])]
    distances, nearest = spatial.KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1))
    labels = np.where(distances < radius, nearest + 1, 0).astype(np.int32)
    profile = np.exp(-((distances / radius) ** 2)) if rng.random() < 0.3 + 0.4 * is_volume else labels > 0
    image = _blur(
        profile * np.exp(rng.choice([0, 0.15, 0.3]) * rng.normal(size=len(centres)))[nearest], rng.uniform(0.5, 1.2)
    )
    return rng.choice([1, 1, -1]) * _photographed(rng, image, _between(rng, 0.004, 0.12)), labels


def walled(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Cells with dark or bright walls that come and go, some of them full of organelles."""
    is_sheet = rng.random() < 0.8
    layout = (
        _mosaic(rng, shape, max(radius, 7), rng.random() ** 2)
        if is_sheet
        else _blobs(rng, shape, max(radius, 7), rng.uniform(0.2, 2))
    )
    width = _between(rng, 0.8, 1 + 0.13 * radius) * np.exp(rng.uniform(0, 0.35) * _texture(rng, shape, 0.5 * radius))
    walls = np.exp(-0.5 * (layout.depth / width) ** 2 + rng.uniform(0, 0.35) * _texture(rng, shape, 0.3 * radius))
    clutter = rng.uniform(0, 1) * rng.integers(2)
    inside = layout.each(rng.uniform(0, 0.15) * rng.normal(size=layout.count)) - rng.uniform(0, 0.4) * layout.height
    inside += 0.2 * clutter * _texture(rng, shape, _between(rng, 0.8, 2.5))
    for size, share in (_between(rng, 1, 2.5), 0.12), (0.3 * radius, 0.06):
        organelles = _spots(rng, shape, size, share) * layout.each(rng.random(layout.count) < 0.5)
        inside += clutter * rng.uniform(0.2, 0.9) * organelles * (layout.depth > 2 * width)
    image = _blur(walls + inside * (1 - walls).clip(0), _between(rng, 0.4, 1.3))
    return rng.choice([-1, -1, 1]) * _photographed(rng, image, _between(rng, 0.02, 0.3)), layout.labels


def _thickness(rng: Random, shape: tuple[int, ...], layout: Layout) -> np.ndarray:
    """Of living cells: thin at the edge, and full of granules."""
    body = layout.height ** rng.uniform(0.2, 1.2) * np.minimum(layout.depth / _between(rng, 1, 4), 1) ** 0.5
    body *= layout.each(np.exp(0.3 * rng.normal(size=layout.count)))
    granules = _between(rng, 0.04, 0.35) * _texture(rng, shape, _between(rng, 0.8, 1 + 0.08 * layout.radius))
    return body * (1 + granules * np.exp(0.4 * _texture(rng, shape, 0.3 * layout.radius)))


def haloed(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Phase contrast: dark cells in a bright halo, of which the thickest turn bright themselves."""
    layout = _blobs(rng, shape, radius, _between(rng, 0.08, 1.5), 0.4)
    thickness = _thickness(rng, shape, layout)
    shade_off = rng.uniform(0.7, 1) * _blur(thickness, _between(rng, 0.15, 0.6) * radius + 1)
    image = shade_off - thickness + rng.choice([0, 0, 0.4, 1.5]) * thickness**2
    image += np.maximum(image, 0) * rng.uniform(0, 1.5)
    return _photographed(rng, _blur(image, _between(rng, 0.5, 1.5)), _between(rng, 0.008, 0.08)), layout.labels


def in_relief(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Differential interference contrast: the slope of the thickness, as if lit from one side."""
    radius, is_sheet = max(radius, 9), rng.random() < 0.3
    layout = (
        _mosaic(rng, shape, 1.5 * radius, 0.4) if is_sheet else _blobs(rng, shape, radius, _between(rng, 0.2, 3), 0.2)
    )
    slopes = np.gradient(_blur(_thickness(rng, shape, layout), _between(rng, 0.6, 1.6)))
    image = np.tensordot(rng.normal(size=len(shape)), slopes, 1)
    image += rng.uniform(-0.6, 0.2) * np.abs(image)
    return _photographed(rng, 0.3 * image / image.std(), _between(rng, 0.02, 0.15)), layout.labels


def stained(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Tissue: nuclei in one dye, some of them hollow, among fibres in another and clear gaps."""
    layout = _blobs(rng, shape, radius, _between(rng, 0.15, 1.3), 0.12)
    is_nucleus = layout.labels > 0
    hollow = layout.each(rng.random(layout.count)) * rng.uniform(0, 0.7) * (layout.depth > 0.18 * radius + 0.5)
    chromatin = np.exp(rng.uniform(0.1, 0.4) * _texture(rng, shape, _between(rng, 0.08, 0.16) * radius))
    nuclei = layout.each(np.exp(0.25 * rng.normal(size=layout.count))) * (1 - hollow) * chromatin
    grain = _texture(rng, shape, (0.13 * radius, _between(rng, 0.13, 0.7) * radius))
    places = np.moveaxis(_warped_places(rng, shape, 4 * radius, 0.3), -1, 0)
    fibres = ndimage.map_coordinates(grain, places, order=1, mode="grid-wrap")
    stroma = np.exp(rng.uniform(0.1, 0.45) * fibres + rng.uniform(0.1, 0.35) * _texture(rng, shape, 0.8 * radius))
    stroma *= (1 - _spots(rng, shape, _between(rng, 0.3, 0.9) * radius, rng.uniform(0.02, 0.35))) * ~is_nucleus
    first = rng.uniform(0.8, 2) * (nuclei + rng.uniform(0.05, 0.35) * stroma)
    second = rng.uniform(0.1, 0.9) * (stroma + rng.uniform(0.3, 1) * is_nucleus)
    # How much red, green and blue each dye absorbs: haematoxylin or a brown one, and eosin.
    dyes = np.array([(0.65, 0.75, 0.3) if rng.random() < 0.85 else (0.3, 0.57, 0.78), (0.12, 0.95, 0.35)])
    blur = _between(rng, 0.5, 0.6 + 0.1 * radius)
    density = np.stack([_blur(first, blur), _blur(second, blur)], axis=-1) @ (dyes * rng.uniform(0.75, 1.25, (2, 3)))
    image = 245 * np.exp(-density) + rng.normal(0, rng.uniform(1, 4), density.shape)
    return image.clip(0, 255).astype(np.uint8), layout.labels


def empty(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Light and noise alone. Where the noise is under one count, rounding leaves terraces."""
    places = np.moveaxis(np.indices(shape), 0, -1) / shape - rng.uniform(0.3, 0.7, len(shape))
    lamp = rng.choice([0, 0, 1, -1]) * np.exp(-np.square(places).sum(axis=-1) / _between(rng, 0.06, 0.6))
    waves = rng.integers(2) * np.cos(places * rng.uniform(2, 9, len(shape)) + rng.uniform(0, 6, len(shape))).prod(
        axis=-1
    )
    ramp = rng.integers(2) * places @ rng.normal(size=len(shape))
    image = _photographed(
        rng, lamp + waves + ramp, _between(rng, 0.0003, 0.2) if rng.random() < 0.7 else rng.uniform(0.1, 0.4)
    )
    if rng.random() < 0.6:
        tint = rng.uniform(0.4, 1, 3) if len(shape) == 2 and rng.random() < 0.4 else 1
        image = (
            (rng.uniform(80, 140, np.shape(tint)) + _between(rng, 2, 50) * np.multiply.outer(image, tint))
            .clip(0, 255)
            .astype(np.uint8)
        )
    return image, np.zeros(shape, np.int32)


def speckled(rng: Random, shape: tuple[int, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    """An empty frame from a colour camera at a high gain. Colours are not scaled to their noise, so it stays stark."""
    light = np.atleast_3d(empty(rng, shape, radius)[0]).mean(axis=-1)
    light = rng.uniform(0, 30) * (light - light.mean()) / (light.std() + 1e-9)
    grain = rng.normal(size=(*shape, 1)) + rng.choice([0, 0, 0.3, 1]) * rng.normal(size=(*shape, 3))
    image = rng.uniform(70, 170, 3) + rng.uniform(0.4, 1, 3) * (light[..., None] + rng.uniform(6, 36) * grain)
    return image.clip(0, 255).astype(np.uint8), np.zeros(shape, np.int32)


KINDS: dict[str, Callable[[Random, tuple[int, ...], float], tuple[np.ndarray, np.ndarray]]] = {
    kind.__name__: kind
    for kind in (glowing, packed, solid, grainy, dotted, walled, sectioned, haloed, in_relief, stained, empty, speckled)
}


def specimen(kind: str, seed: int, dimensions: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """An image and its labels, with 0 for the background."""
    rng = np.random.default_rng([seed, dimensions, *kind.encode()])
    radius = _between(rng, 4.5, 32) if dimensions == 2 else _between(rng, 4, 9)
    side = int(np.clip(14 * radius, 160, 320)) if dimensions == 2 else int(9 * radius)
    image, labels = KINDS[kind](rng, (side // 2, side, side)[-dimensions:], radius)
    labels[(np.bincount(labels.ravel()) < 12)[labels]] = 0  # nobody would label such a sliver
    return image if image.dtype == np.uint8 else image.astype(np.float32), labels
