"""Slow, literal versions of the definitions in docs/methods.md, in plain Python and float64."""

import itertools
from collections import defaultdict

import numpy as np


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
