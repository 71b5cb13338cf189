from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2lab

from gpuseg.metrics import unsupervised_scores

GREY = np.array([[10, 10, 50, 54], [10, 30, 50, 54]], np.uint8)


def slow_scores(image, labels):
    """The four definitions, pixel by pixel, for 8-bit RGB of any number of axes."""
    values, lab, n = image.astype(float), rgb2lab(image), labels.size
    regions = {label: list(zip(*np.nonzero(labels == label), strict=True)) for label in np.unique(labels)}

    def around(p, most_axes):
        steps = [s for s in product((-1, 0, 1), repeat=len(p)) if 0 < np.count_nonzero(s) <= most_axes]
        return [tuple(q) for q in np.add(p, steps) if np.all((q >= 0) & (q < labels.shape))]

    e = e_cw = z_eb = f_rc = 0
    for label, pixels in regions.items():
        share, inside = len(pixels) / n, labels == label
        luminances = Counter(round(int(image[p] @ [299, 587, 114]) / 1000) for p in pixels)
        odds = np.array(list(luminances.values())) / len(pixels)
        e += share * (-odds @ np.log2(odds) - np.log2(share))

        borders = Counter(labels[q] for p in pixels for q in around(p, 1) if labels[q] != label)
        colour = lab[inside].mean(0)
        e_cw += np.sum(np.linalg.norm(lab[inside] - colour, axis=1) > 6) / n
        e_cw += 6 / n * sum(w for j, w in borders.items() if np.linalg.norm(lab[labels == j].mean(0) - colour) < 6)

        for f in np.moveaxis(values, -1, 0):
            contrasts = [[(inside[q], abs(f[p] - f[q]) / 255) for q in around(p, 3)] for p in pixels]
            i = np.mean([max((c for same, c in near if same), default=0) for near in contrasts])
            outward = [[c for same, c in near if not same] for near in contrasts]
            x = np.mean([max(near) for near in outward if near] or [0])
            z_eb += share * (x if i == 0 else 1 - i / x if i < x else 0) / 3
            b = np.mean([abs(f[inside].mean() - f[labels == j].mean()) for j in borders] or [0])
            f_rc += share * (b - f[inside].std()) / 255 / (2 * len(regions)) / 3
    return e, e_cw, z_eb, f_rc, len(regions)


def blotches(seed, shape=(5, 6)):
    """A picture and labels that roughly follow it, with colour steps on both sides of the visible one."""
    rng = np.random.default_rng(seed)
    labels = np.sort(rng.integers(0, 5, shape), axis=-1)
    image = rng.integers(100, 125, (5, 3))[labels] + rng.integers(0, rng.integers(1, 16), (*shape, 3))
    return image.astype(np.uint8), labels


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([[1, 1, 2, 2]] * 2, (1.905639, 0.125, 0.616667, 0.031049, 2)),
        ([[1, 1, 2, 3]] * 2, (1.905639, 3.125, 0.209804, 0.012448, 3)),
        ([[1, 1, 1, 1]] * 2, (1.905639, 0.875, 0, -0.038311, 1)),
        ([[1, 2, 3, 4], [5, 6, 7, 8]], (3, 9, 0.092157, 0.002349, 8)),
    ],
)
def test_worked_examples(labels, expected):
    assert unsupervised_scores(GREY, labels) == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([(1, 1), (1, 7), (5, 6), (2, 3, 4)]))
def test_scores_equal_their_definitions(seed, shape):
    image, labels = blotches(seed, shape)
    found = unsupervised_scores(image, labels, colorspace="rgb", channel_axis=-1)
    assert found == pytest.approx(slow_scores(image, labels), abs=1e-9)


@pytest.mark.parametrize("convert", [lambda x: x * np.uint16(257), lambda x: x / 255, lambda x: np.float32(x / 255)])
@pytest.mark.parametrize("bands", [0, slice(None)])
def test_one_picture_scores_alike_in_every_dtype(convert, bands):
    image, labels = blotches(1)
    image = image[..., bands]
    assert unsupervised_scores(convert(image), labels) == pytest.approx(unsupervised_scores(image, labels))


@pytest.mark.parametrize("convert", [lambda x: np.uint16(x * 4095), lambda x: x * 901.5 - 400, lambda x: x / 1e4])
def test_scientific_values_score_alike_in_any_unit(convert):
    image, labels = np.array([[0, 1, 1, 2, 4, 5]] * 2), [[1, 1, 1, 2, 2, 2]] * 2
    converted, in_eight_bits = convert(image / 5), unsupervised_scores(np.uint8(image * 51), labels)
    assert unsupervised_scores(converted, labels) == pytest.approx(unsupervised_scores(image * 7.3, labels), rel=1e-3)
    stated = unsupervised_scores(converted, labels, value_range=(converted.min(), converted.max()))
    assert stated == pytest.approx(in_eight_bits, rel=1e-3)


def test_cielab_is_taken_as_it_is():
    image, labels = blotches(4)
    assert unsupervised_scores(rgb2lab(image), labels, colorspace="lab").e_cw == pytest.approx(
        slow_scores(image, labels)[1]
    )


def test_masked_pixels_are_left_out():
    image, labels = blotches(2)
    framed = np.pad(image / 255, ((2, 1), (0, 3), (0, 0)), constant_values=np.nan)
    found = unsupervised_scores(framed, np.pad(labels, ((2, 1), (0, 3))), mask=~np.isnan(framed[..., 0]))
    assert found == pytest.approx(unsupervised_scores(image, labels))


def test_bands_are_averaged():
    image, labels = blotches(3)
    cube = np.dstack([image, image[::-1]])
    alone = np.mean([unsupervised_scores(band, labels) for band in np.moveaxis(cube, -1, 0)], axis=0)
    found = unsupervised_scores(cube, labels, colorspace="bands")
    assert (found.z_eb, found.f_rc) == pytest.approx(alone[2:4])


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="must match"):
        unsupervised_scores(GREY, np.ones((4, 2), int))
    with pytest.raises(ValueError, match="no pixel"):
        unsupervised_scores(GREY, np.ones((2, 4), int), mask=np.zeros((2, 4), bool))
