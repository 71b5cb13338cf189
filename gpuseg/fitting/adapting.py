"""`Objects.fit`: moving the built-in weights towards a user's examples, if that helps on those left out."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gpuseg.fitting import network, truths
from gpuseg.fitting.examples import Example, measured, pooled
from gpuseg.image import arrays
from gpuseg.image.raster import Raster
from gpuseg.methods.objects.method import Objects, Report
from gpuseg.methods.objects.model import Model, built_in

MOST_PIXELS = 2**26  # of the labelled parts of all the images, whose trees are held together
LEAST_GAIN = 0.01  # in F1, under which the examples have not helped
FOLDS, SAMPLES, STEPS, RATE, PULL = 3, 40_000, 1000, 0.004, 0.05
THRESHOLDS = (0.2, 0.3, 0.4)
_NEAR_BEST = 0.05  # a tree is kept if its nodes come this near those of the best tree, in some example


def fit(
    images: Any,
    labels: Any,
    *,
    zero: str = "auto",
    diameter: float | str | None = None,
    appearance: Any = None,
    backend: str | None = None,
    **options: Any,
) -> Objects:
    method, pairs, pixels = Objects(diameter, appearance), [], 0
    if unknown := options.keys() & {"shrink", "min_size", "method", "model", "n_segments"}:
        raise TypeError(f"fit takes no {min(unknown)}; pass that when you segment")
    is_one_volume = arrays.is_array(images) and ("spacing" in options or options.get("channel_axis", "auto") is None)
    has_one_truth = isinstance(labels, str | os.PathLike) or (arrays.is_array(labels) and len(labels.shape) == 2)
    if isinstance(images, str | os.PathLike | Raster) or has_one_truth or is_one_volume:
        images, labels = [images], [labels]
    if len(images := list(images)) != len(labels := list(labels)) or not images:
        raise ValueError(f"there are {len(images)} images and {len(labels)} truths; pass a list of each, equally long")
    for image, truth in zip(images, labels, strict=True):
        pairs.append(pair := truths.labelled_part(image, truth, zero, options, MOST_PIXELS - pixels))
        pixels += pair.truth.size
    if (count := sum(np.count_nonzero(np.unique(pair.truth[pair.known])) for pair in pairs)) < 2:
        found = "only one object" if count else "no object"
        raise ValueError(f"the truth holds {found} on unmasked pixels; give each a number of its own, and the rest 0")
    # The networks are so small that BLAS's threads would only wait for each other.
    with contextlib.ExitStack() as stack, threadpool_limits(1):
        # One image alone is cross-validated on its halves.
        examples = [
            example
            for image, truth, known in pairs
            for example in measured(
                stack, method, image, truth, [known] if pairs[1:] else truths.halves(truth, known), backend
            )
        ]
        model, report = cross_validated(examples)
    return dataclasses.replace(method, model=model, report=report._replace(n_images=len(pairs)))


def cross_validated(examples: Sequence[Example]) -> tuple[Model | None, Report]:
    """The model that is fitted to all the examples, or None if the built-in one does as well on those left out."""
    folds = min(FOLDS, len(examples))
    models = [adapted([each for index, each in enumerate(examples) if index % folds != fold]) for fold in range(folds)]

    def scores_at(threshold: float) -> np.ndarray:
        own = [dataclasses.replace(model, threshold=threshold) for model in models]
        return np.array([each.f1(own[index % folds]) for index, each in enumerate(examples)])

    built_in_scores = np.array([each.f1(built_in()) for each in examples])
    threshold, scores = max(((each, scores_at(each)) for each in THRESHOLDS), key=lambda tried: tried[1].mean())
    before, after = float(built_in_scores.mean()), float(scores.mean())
    # The gain must exceed its standard error. Of two examples, both must then have gained.
    error = (scores - built_in_scores).std(ddof=1) / np.sqrt(len(examples))
    helps = bool(after - before >= max(LEAST_GAIN, error))
    report = Report(after, before, len(examples), sum(len(each.objects) for each in examples), helps)
    return dataclasses.replace(adapted(examples), threshold=threshold) if helps else None, report


def adapted(examples: Sequence[Example]) -> Model:
    """A few steps from the built-in weights, which pull back. They now also see size, brightness and colour."""
    rng, start, count = np.random.default_rng(0), built_in(), SAMPLES // len(examples)
    reaches = [{tree: each.reach(tree) for tree in each.trees} for each in examples if len(each.objects)]
    trees = tuple(
        tree for tree in examples[0].trees if any(own[tree] >= max(own.values()) - _NEAR_BEST for own in reaches)
    )

    def moved(weights: np.ndarray, samples: list[network.Samples]) -> np.ndarray:
        every = pooled(samples)
        return network.trained(weights, every, STEPS, RATE, PULL, anchor=weights) if len(every.weights) else weights

    start = dataclasses.replace(start, trees=trees or tuple(examples[0].trees))
    first = moved(start.first, [each.first_samples(tree, count, rng) for each in examples for tree in start.trees])
    model = dataclasses.replace(start, first=first)
    return dataclasses.replace(
        model, second=moved(start.second, [each.second_samples(model, count, rng) for each in examples])
    )
