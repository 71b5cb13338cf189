"""The F1 of `objects` on public sets, beside two classic recipes at their best settings, and its time.

python -m benchmarks.objects [scores] [classic] [fitted] [magnified] [time] [textures]
"""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from skimage import color, filters, segmentation

import gpuseg
from benchmarks.fit_objects import DATA, Pair, labelled, magnified
from gpuseg import metrics


def sets() -> Iterator[tuple[str, list[Pair], Any]]:
    """Each with what 0 means in its truth."""
    nuclei = labelled("nuclei")
    yield (
        "fluorescent nuclei",
        [pair for pair in nuclei if pair[0].ndim == 2 and np.median(pair[0]) < 100],
        "background",
    )
    yield "stained nuclei", [pair for pair in nuclei if pair[0].ndim == 3], "background"
    for name in "particles", "pebbles", "tissue", "neurites", "volume":
        yield name, labelled(name), "unlabelled" if name in ("pebbles", "neurites") else "background"


def score(pairs: list[Pair], zero: Any, segment: Callable[[Any], np.ndarray]) -> Any:
    return metrics.object_scores(metrics.compare_objects(segment(image), truth, zero) for image, truth in pairs)


def _smoothed(image: Any, sign: int, sigma: float) -> np.ndarray:
    is_rgb = np.shape(image)[2:] == (3,)
    return sign * ndimage.gaussian_filter(color.rgb2gray(image) if is_rgb else np.asarray(image, float), sigma)


def otsu(image: Any, sign: int, sigma: float, apart: int) -> np.ndarray:
    """A threshold, and a watershed of the distance to the background."""
    smooth = _smoothed(image, sign, sigma)
    mask = ndimage.binary_fill_holes(smooth > filters.threshold_otsu(smooth))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1)
    markers = ndimage.label(mask & (depth == ndimage.maximum_filter(depth, 2 * apart + 1)))[0]
    return segmentation.watershed(-depth, markers, mask=mask)


def by_intensity(image: Any, sign: int, sigma: float, is_masked: bool) -> np.ndarray:
    """A watershed of the blurred image from its peaks, over the whole frame or above Otsu's threshold."""
    smooth, fine = _smoothed(image, sign, sigma), _smoothed(image, sign, 1.5)
    mask = fine > filters.threshold_otsu(fine) if is_masked else None
    return segmentation.watershed(-fine, ndimage.label(smooth == ndimage.maximum_filter(smooth, 3))[0], mask=mask)


def scores() -> None:
    for name, pairs, zero in sets():
        found = score(pairs, zero, lambda image: gpuseg.segment(image, method="objects"))
        print(f"{name}: {found.f1.ods:.3f}, {found.n_matched[0]} of {found.n_objects}", end="; ")
        print(f"the default method {score(pairs, zero, gpuseg.segment).f1.ods:.3f}", end="; ")
        if name == "tissue":
            print(
                f"dark {score(pairs, zero, lambda image: gpuseg.segment(image, appearance='dark')).f1.ods:.3f}",
                end="; ",
            )
        ratios = [
            ratio for image, truth in pairs for ratio in _area_ratios(gpuseg.segment(image, method="objects"), truth)
        ]
        print(f"matched areas {np.median(ratios):.2f} of the truth's", flush=True)


def _area_ratios(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    pairs, shared = np.unique((labels.astype(np.int64) << 32 | truth)[(labels > 0) & (truth > 0)], return_counts=True)
    found, true = np.bincount(labels.ravel())[pairs >> 32], np.bincount(truth.ravel())[pairs & 0xFFFFFFFF]
    return (found / true)[3 * shared > found + true]


def classic() -> None:
    """Each recipe's one best setting for the whole set, chosen on its truth."""
    grids = {otsu: ((1, 3), (4, 8, 24)), by_intensity: ((2, 4, 7, 14), (False, True))}
    for name, pairs, zero in sets():
        signs = (
            (1,)
            if name in ("fluorescent nuclei", "neurites", "volume")
            else (-1,)
            if name in ("tissue", "stained nuclei")
            else (1, -1)
        )
        for recipe, grid in grids.items():
            settings = itertools.product(signs, *grid)
            best = max(
                score(pairs, zero, lambda image, own=own, run=recipe: run(image, *own)).f1.ods for own in settings
            )
            print(f"{name}, {recipe.__name__}: {best:.3f}", flush=True)


def fitted() -> None:
    """Three draws of two examples each, scored on the other images."""
    for name, pairs, zero in sets():
        results = []
        for seed in range(3 if len(pairs) > 2 else 0):
            shuffled = [pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))]
            start, method = time.perf_counter(), gpuseg.Objects.fit(*zip(*shuffled[:2], strict=True), zero=zero)
            seconds, rest = time.perf_counter() - start, shuffled[2:]
            after, before = (
                score(rest, zero, lambda image, own=own: gpuseg.segment(image, method=own))
                for own in (method, "objects")
            )
            results.append((before.f1.ods, after.f1.ods, seconds))
        if results:
            print("{}: from {:.3f} to {:.3f}, in {:.1f} s".format(name, *np.mean(results, axis=0)), flush=True)


def twice_magnified() -> None:
    for name, pairs, zero in list(sets())[:-1]:
        large = [magnified(*pair, 2) for pair in pairs]
        plain, shrunk = (score(large, zero, partial(gpuseg.segment, method="objects", shrink=k)).f1.ods for k in (1, 2))
        print(f"{name} at twice the magnification: {plain:.3f}, and {shrunk:.3f} with shrink=2", flush=True)


def times() -> None:
    for name, pairs, _ in sets():
        seconds = {"perceptual": np.inf, "objects": np.inf}
        for method in [*seconds] * 3:
            start = time.perf_counter()
            for image, _ in pairs[:8]:
                gpuseg.segment(image, method=method)
            seconds[method] = min(seconds[method], time.perf_counter() - start)
        print(f"{name}: {seconds['objects'] / seconds['perceptual']:.2f} times the default method", flush=True)


def textures() -> None:
    """Each method's best level for the whole set."""
    samples = metrics.find_samples(DATA / "textures")
    scales = (100, 300, 1000, 3000, 10000)
    reports = {method: metrics.evaluate(samples, method) for method in ("perceptual", "hmnn")}
    for sigma, least in itertools.product((0.8, 2, 4), (100, 2000)):
        reports[f"Felzenszwalb-Huttenlocher, sigma {sigma}, min_size {least}"] = metrics.evaluate_labels(
            samples,
            lambda each, s=sigma, m=least: [
                segmentation.felzenszwalb(np.asarray(gpuseg.io.read(each.image)), k, s, m) for k in scales
            ],
        )
    for name, report in reports.items():
        regions = report.regions
        print(
            f"{name}: covering {regions.covering.ods:.3f}, PRI {regions.pri.ods:.3f}, VI {regions.vi.ods:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    parts = {
        "scores": scores,
        "classic": classic,
        "fitted": fitted,
        "magnified": twice_magnified,
        "time": times,
        "textures": textures,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
