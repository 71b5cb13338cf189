"""Makes the weights that `objects` ships with, from synthetic images and the openly licensed sets alone.

    python -m benchmarks.fit_objects              # writes gpuseg/methods/objects/weights.json
    python -m benchmarks.fit_objects --held-out   # also scores each set with weights fitted without it

It takes about 17 GB of memory and 12 minutes, and 7 more for each set that is held out.
"""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

import gpuseg
from benchmarks import specimens
from gpuseg import metrics
from gpuseg.backends.constants.objects import FIRST_INPUTS, FIRST_NAMES, SCORE_UNITS, SECOND_INPUTS
from gpuseg.fitting import network
from gpuseg.fitting.examples import Example, measured, pooled
from gpuseg.methods.objects.model import BUILT_IN, Model, text_of

DATA = Path(__file__).parents[2] / "shared" / "data"
#: Each public set's weight, and what 0 means in its truth.
SETS = {
    "nuclei": (4.5, "background"),
    "particles": (2.5, "background"),
    "pebbles": (2.0, "unlabelled"),
    "volume": (1.0, "background"),
    "metal": (0.25, "background"),
    "fields-aerial": (0.15, "background"),
}
#: Each synthetic kind's weight, and the number of its pictures.
SYNTHETIC = {
    "glowing": (1.0, 60),
    "packed": (0.6, 30),
    "sectioned": (1.6, 50),
    "solid": (0.7, 40),
    "grainy": (0.5, 30),
    "dotted": (0.8, 60),
    "walled": (1.2, 70),
    "haloed": (1.1, 50),
    "in_relief": (1.1, 50),
    "stained": (1.5, 60),
    "empty": (1.5, 200),
    "volumes": (1.8, 90),
    "speckled": (0.4, 60),
}
#: These say what one collection's objects look like, and nothing of the next. Only `Objects.fit` uses them.
ABSOLUTE = ("size", "brightness", "tint_a", "tint_b")
THRESHOLD = 0.33
DOUBT = 0.15  # how much a node that lies on unlabelled pixels counts, as no object. Most of those are sand
SAMPLES, STEPS = 1_500_000, 800_000
Pair = tuple[Any, np.ndarray]


def labelled(name: str) -> list[Pair]:
    if name == "volume":
        image, truth = (tifffile.imread(DATA / name / file) for file in ("img3d.tif", "mask3d.tif"))
        return [(gpuseg.Raster(image, channel_axis=None), truth)]
    samples = metrics.find_samples(DATA / name)
    return [(np.asarray(gpuseg.io.read(each.image)), gpuseg.io.read_labels(each.truth)) for each in samples]


def magnified(image: np.ndarray, truth: np.ndarray, factor: float) -> Pair:
    size = round(factor * truth.shape[1]), round(factor * truth.shape[0])
    return (
        np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC)),
        np.asarray(Image.fromarray(truth.astype(np.int32)).resize(size, Image.Resampling.NEAREST)),
    )


def close_up(image: np.ndarray, truth: np.ndarray, side: int = 256) -> Pair:
    """The middle of the objects at twice the magnification."""
    middle = [np.median(places) if len(places) else 0 for places in np.nonzero(truth)]
    window = tuple(slice(start, start + side) for start in (max(int(at) - side // 2, 0) for at in middle))
    return magnified(image[window], truth[window], 2)


def variants_of(image: np.ndarray, truth: np.ndarray) -> list[Pair]:
    """The same at other magnifications. A volume loses half its slices."""
    if truth.ndim == 3:
        return [(gpuseg.Raster(np.asarray(image).T[::2], channel_axis=None, spacing=(2, 1, 1)), truth.T[::2])]
    areas = np.bincount(truth.ravel())[1:]
    if np.median(areas[areas > 0]) > 2000:
        return [magnified(image, truth, 0.5), close_up(image, truth, 400)]
    return [close_up(image, truth)]


def synthetic(kind: str, count: int) -> Iterator[tuple[gpuseg.Raster, np.ndarray]]:
    for seed in range(count):
        if kind == "volumes":
            image, truth = specimens.specimen(
                ("glowing", "packed", "solid", "packed", "walled", "packed", "glowing", "dotted", "dotted")[seed % 9],
                seed,
                3,
            )
            step = (1, 2, 3, 4, 6)[seed % 5]
            yield gpuseg.Raster(image[::step], channel_axis=None, spacing=(step, 1, 1)), truth[::step]
            continue
        image, truth = specimens.specimen(kind, seed)
        if kind == "glowing" and seed % 6 == 0:  # beside channels that show nothing
            others = np.random.default_rng(seed).normal(size=(1 + seed // 6 % 4, *image.shape))
            yield gpuseg.Raster(np.dstack([image, *others]), colorspace="bands"), truth
        else:
            yield gpuseg.Raster(image), truth
        if seed % 3 == 1 or kind == "sectioned":
            image, truth = close_up(image, truth)
            yield gpuseg.Raster(image), truth


def examples_of(name: str, stack: contextlib.ExitStack) -> list[Example]:
    """A public set's own images come first, and then their variants."""
    pairs = list(synthetic(name, SYNTHETIC[name][1])) if name in SYNTHETIC else labelled(name)
    pairs += [variant for pair in pairs if name in SETS for variant in variants_of(*pair)]
    return [measured(stack, gpuseg.Objects(), image, truth, [known_in(truth, name)])[0] for image, truth in pairs]


def known_in(truth: np.ndarray, name: str) -> np.ndarray:
    return truth > 0 if name in SETS and SETS[name][1] == "unlabelled" else truth >= 0


def fitted(examples: dict[str, list[Example]], steps: int = STEPS) -> Model:
    rng, weights = np.random.default_rng(0), {name: (SETS | SYNTHETIC)[name][0] for name in examples}
    shares = [
        (each, weights[name] / sum(weights.values()) / len(own)) for name, own in examples.items() for each in own
    ]

    def trained(inputs: int, samples: list[network.Samples]) -> np.ndarray:
        every, start = (
            pooled([each._replace(weights=each.weights * len(each.weights)) for each in samples]),
            network.untrained(inputs, 0),
        )
        for row in map(FIRST_NAMES.index, ABSOLUTE):
            every.inputs[:, row] = start[row * SCORE_UNITS : (row + 1) * SCORE_UNITS] = 0
        return network.trained(start, every, steps, rate=0.01, pull=2e-5, anchor=np.zeros_like(start))

    of_trees = [
        (each, tree, round(SAMPLES * share * (0.6 if tree == "edges" else 0.2)))
        for each, share in shares
        for tree in each.trees
    ]
    first = trained(FIRST_INPUTS, [each.first_samples(tree, count, rng, DOUBT) for each, tree, count in of_trees])
    model = Model(first, first, THRESHOLD)
    second = trained(
        SECOND_INPUTS, [each.second_samples(model, round(SAMPLES * share), rng, DOUBT) for each, share in shares]
    )
    return Model(first, second, THRESHOLD)


def score(model: Model, examples: list[Example]) -> float:
    return float(np.mean([each.f1(model) for each in examples]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--held-out", action="store_true")
    held_out = parser.parse_args().held_out
    with contextlib.ExitStack() as stack:
        examples = {name: examples_of(name, stack) for name in SETS | SYNTHETIC}
        model = fitted(examples)
        BUILT_IN.write_text(text_of(model, {}), encoding="utf-8")
        for name in SETS:
            own = examples[name][: len(labelled(name))]
            others = {other: each for other, each in examples.items() if other != name}
            print(f"{name}: F1 {score(model, own):.3f}", end="", flush=True)
            print(f", and {score(fitted(others), own):.3f} without it" if held_out else "")


if __name__ == "__main__":
    main()
