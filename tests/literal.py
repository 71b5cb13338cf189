"""Slow, literal versions of the definitions in docs/methods.md, in plain Python and float64."""

import itertools
from collections import defaultdict

import numpy as np
from scipy import ndimage


def neighbours_of(pixel, shape, diagonals):
    """In raster order."""
    for step in itertools.product((-1, 0, 1), repeat=len(shape)):
        other = tuple(place + change for place, change in zip(pixel, step, strict=True))
        is_neighbour = any(step) if diagonals else sum(map(abs, step)) == 1
        if is_neighbour and all(0 <= place < length for place, length in zip(other, shape, strict=True)):
            yield other


def in_raster_order(labels):
    order = {}
    return np.array([order.setdefault(label, len(order) + 1) for label in np.ravel(labels)]).reshape(np.shape(labels))


def joined(labels, links):
    labels = labels.copy()
    names = {label: label for label in np.unique(labels)}
    for a, b in links:
        old, new = names[a], names[b]
        names = {label: new if name == old else name for label, name in names.items()}
    return in_raster_order(np.vectorize(names.get)(labels))


def touching_pixels(labels, diagonals=False):
    """For each ordered pair of neighbouring regions, their pairs of pixels."""
    pairs = defaultdict(list)
    for pixel in np.ndindex(labels.shape):
        for other in neighbours_of(pixel, labels.shape, diagonals):
            if labels[pixel] != labels[other] and labels[pixel] and labels[other]:
                pairs[labels[pixel], labels[other]].append((pixel, other))
    return pairs


def natural_segments(colours, distance, k):
    shape = colours.shape[:-1]
    names = np.arange(1, np.prod(shape) + 1).reshape(shape)
    distances = {
        pixel: {other: distance(colours[pixel], colours[other]) for other in neighbours_of(pixel, shape, True)}
        for pixel in np.ndindex(shape)
    }
    nearest = {pixel: sorted(around, key=around.get)[:k] for pixel, around in distances.items()}
    links = [
        (names[pixel], names[other])
        for pixel, around in distances.items()
        for other, gap in around.items()
        if gap == 0 or (other in nearest[pixel] and pixel in nearest[other])
    ]
    return joined(names, links)


def next_level(labels, colours, distance, k):
    """The next level's labels, and its links as (distance, a, b)."""
    medians = {label: np.median(colours[labels == label], axis=0) for label in np.unique(labels)}
    around = defaultdict(dict)
    for a, b in touching_pixels(labels, diagonals=True):
        around[a][b] = distance(medians[a], medians[b])

    def accepts(b, a):
        return sum(gap < around[b][a] for gap in around[b].values()) < k

    def reaches(a, b):
        return sum(gap < around[a][b] and not accepts(c, a) for c, gap in around[a].items()) < k

    links = []
    for a in around:
        partners = [b for b in around[a] if (accepts(b, a) and reaches(a, b)) or (accepts(a, b) and reaches(b, a))]
        links += [(around[a][b], a, b) for b in partners if around[a][b] == min(around[a][c] for c in partners)]
    return joined(labels, [link[1:] for link in links]), links


def goodness(values, labels, sigma):
    """Equations 4 to 6; `values` has its bands last."""

    def similarity(pixels, region):
        return np.exp(-((pixels - values[labels == region].mean(axis=0)) ** 2).sum(axis=1) / (2 * sigma**2))

    si = se = 0
    pairs = touching_pixels(labels)
    for region in np.unique(labels[labels != 0]):
        pixels = values[labels == region]
        si += similarity(pixels, region).sum()
        factors = [1 - similarity(pixels, other) for own, other in pairs if own == region]
        se += np.prod([np.ones(len(pixels)), *factors], axis=0).sum()
    return si / np.count_nonzero(labels), se / np.count_nonzero(labels)


def pseg_partitions(values, labels):
    """Algorithm 1: each partition after the first, with the D of the merge that made it."""
    spatial = range(values.ndim - 1)
    gradient = sum(np.gradient(values, axis=axis) ** 2 for axis in spatial).max(axis=-1)
    while pairs := touching_pixels(labels):
        costs = {}
        for (a, b), pixels in pairs.items():
            samples = values[labels == a], values[labels == b]
            gap = samples[0].mean(axis=0) - samples[1].mean(axis=0)
            precision = sum(np.linalg.inv(np.atleast_2d(np.cov(s.T, bias=True)) + np.eye(len(gap))) for s in samples)
            costs[a, b] = gap @ precision @ gap * (1 + np.mean([gradient[p] for pair in pixels for p in pair]))
        cheapest = min(costs, key=costs.get)
        labels = joined(labels, [cheapest])
        yield labels, costs[cheapest]


def count_with_specks(n_segments, piece_areas, min_size):
    """The regions in all when `n_segments` are asked of a mask: the most that any count up to it would give."""
    return max(
        _count_with_specks(count, piece_areas, min_size)
        for count in range(1, min(n_segments, sum(piece_areas) + 1) + 1)
    )


def _count_with_specks(n_segments, piece_areas, min_size):
    counted = [area for area in piece_areas if area >= min_size]
    if len(counted) > n_segments:
        counted = [area for area in counted if area >= sum(piece_areas) / n_segments]
    return len(piece_areas) - len(counted) + (n_segments if counted else 0)


def perceptual_cost(lab, a, b, cues, weights):
    """The default method's cost of merging two regions of a CIELAB image, which are given as masks."""

    def blur(plane, sigma, radius):
        """With a rim of one pixel."""
        return ndimage.gaussian_filter(np.pad(plane, 1, "edge"), sigma, mode="nearest", radius=radius)

    def slopes(rimmed):
        return (rimmed[1:-1, 2:] - rimmed[1:-1, :-2]) / 2, (rimmed[2:, 1:-1] - rimmed[:-2, 1:-1]) / 2

    def gradients(*blurring):
        of_l, of_a, of_b = (np.hypot(*slopes(blur(lab[..., band], *blurring))) for band in range(3))
        return of_l, 2 * np.hypot(of_a, of_b)

    def energy(x):
        """32 log2(1 + |x| / 0.3), with the logarithm straight between the powers of two."""
        mantissa, exponent = np.frexp(1 + np.abs(x) / 0.3)
        return np.floor(32 * (exponent + 2 * mantissa - 2))

    (g, c), (coarse_g, coarse_c) = gradients(0.7, 2), gradients(1.8, 4)
    round_g, round_c = blur(g, 4.5, 8), blur(c, 4.5, 8)
    edges = (
        cues.fine_contrast * g + cues.coarse_contrast * coarse_g + cues.texture_edge * 2 * np.hypot(*slopes(round_g))
    )
    strength = cues.gradient * np.hypot(g, c) + edges / (0.5 + round_g[1:-1, 1:-1])
    strength += cues.chroma_contrast * coarse_c / (0.3 + round_c[1:-1, 1:-1])

    # Each histogram's weight, its bins, and each pixel's place among them.
    histograms = [
        (weights.lightness_texture, 8, energy(g) * 9 / 256),
        (weights.chroma_texture, 8, energy(c) * 10 / 256),
    ]
    histograms += [(weights.lightness, 16, lab[..., 0] * 0.15)]
    histograms += [(weights.chroma, 16, 7.5 + 9.75 * x / (abs(x) + 20)) for x in (lab[..., 1], lab[..., 2])]
    difference = 0
    for weight, bins, places in histograms:
        shares = np.maximum(1 - abs(places.clip(0, bins - 1)[..., None] - np.arange(bins)), 0)
        difference += weight * np.sum((np.sqrt(shares[a].mean(axis=0)) - np.sqrt(shares[b].mean(axis=0))) ** 2)
    dx, dy = slopes(blur(lab[..., 0], 1.8, 4))
    energies = energy(np.stack([2.4 * dx, 1.7 * (dx + dy), 2.4 * dy, 1.7 * (dx - dy)], axis=-1)) * np.log(2) / 32
    gaps = energies[a].mean(axis=0) - energies[b].mean(axis=0)
    difference += weights.energy * gaps.mean() ** 2 + weights.orientation * np.sum((gaps - gaps.mean()) ** 2)

    pairs, on_frame = (
        touching_pixels(a + 2 * b)[1, 2],
        np.pad(np.zeros(np.subtract(a.shape, 2), bool), 1, constant_values=1),
    )
    size = a.sum() * b.sum() / (a.sum() + b.sum())
    difference += weights.floor / (1 + weights.floor_fading * size)
    mean_strength = np.mean([max(strength[own], strength[other]) for own, other in pairs])
    length = len(pairs) + weights.frame * min(on_frame[a].sum(), on_frame[b].sum())
    of_regions = difference / (1 + weights.speck / size) ** 2 * size**weights.size_power
    return of_regions * (1 + mean_strength) ** weights.strength_power / length**weights.length_power


def mean_boundary_merges(labels, probabilities):
    """The altitudes of merging the two regions of lowest mean boundary probability, one pair after another."""
    while pairs := touching_pixels(labels):
        means = {ends: np.mean([max(probabilities[p], probabilities[q]) for p, q in pairs[ends]]) for ends in pairs}
        lowest = min(means, key=means.get)
        labels = joined(labels, [lowest])
        yield means[lowest]
