"""Fits the default method's weights and automatic cuts, starting from the present ones.

python -m benchmarks.fit DATA KIND... [--steps 60]

DATA holds bsds500/, of which only the training split is read, nuclei/, fields-sentinel2/, fields-aerial/ and volume/.
Merging is chaotic, so the scores have no gradient to follow. Each step tries one random change and its opposite on
a random half of the images, and moves towards the better. It prints the numbers for methods/perceptual/tuning.py.
"""

import argparse
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import gpuseg
from benchmarks.phantoms import phantom, sparse_frame
from gpuseg import metrics
from gpuseg.methods.perceptual import tuning as present
from gpuseg.methods.perceptual.tuning import Tuning

Examples = Sequence[tuple[Any, metrics.Partitions]]
Score = Callable[[metrics.Partitions, metrics.Partitions], np.ndarray]

RATE = 6.0
FACTORS = 2 ** (np.arange(-6, 7) / 6)  # cuts are tried at these multiples of the automatic one's altitude
#: These only set the scale, or belong to the rounds.
FIXED = ("chroma", "fine_contrast", "strength_alone", "hub_reach")


@dataclasses.dataclass(frozen=True)
class DataSet:
    examples: Examples
    score: Score


def f1(found: metrics.Partitions, truth: metrics.Partitions) -> np.ndarray:
    return metrics.compare_objects(found, truth, "background").f1


def f1_and_recall(found: metrics.Partitions, truth: metrics.Partitions) -> np.ndarray:
    scores = metrics.compare_objects(found, truth, "background")
    return (scores.f1 + scores.n_matched / scores.n_objects) / 2


def covering_of_fields(found: metrics.Partitions, truth: metrics.Partitions) -> np.ndarray:
    return metrics.compare_objects(found, truth, "unlabelled").covering


def likeness_to_people(found: metrics.Partitions, truth: metrics.Partitions) -> np.ndarray:
    scores = metrics.compare_regions(found, truth)
    return scores.covering + 1.5 * scores.pri - 0.2 * scores.vi


def examples_in(folder: Path, split: str | None = None, prefix: str = "") -> Examples:
    samples = [sample for sample in metrics.find_samples(folder, split) if sample.image.name.startswith(prefix)]
    return [(gpuseg.io.read(sample.image), metrics.read_partitions(sample.truth)) for sample in samples]


def data_sets(kind: str, root: Path) -> list[DataSet]:
    if kind == "COLOUR_SCENE":
        stained = examples_in(root / "nuclei", prefix="he_")
        return [DataSet(examples_in(root / "fields-aerial"), covering_of_fields), DataSet(stained, f1)]
    if kind == "BAND_SCENE":
        nuclei, rng = examples_in(root / "nuclei", prefix="fluo_"), np.random.default_rng(0)
        nuclei = [(image.pixels + rng.normal(0, i % 2, image.shape), truth) for i, (image, truth) in enumerate(nuclei)]
        nuclei += [(frame, metrics.Partitions.from_labels([cells])) for frame, cells in map(sparse_frame, range(4))]
        return [DataSet(nuclei, f1), DataSet(examples_in(root / "fields-sentinel2"), covering_of_fields)]
    if kind == "VOLUME_SCENE":
        made = [(gpuseg.Raster(volume, channel_axis=None), cells) for volume, cells in map(phantom, range(8))]
        made = [(volume, metrics.Partitions.from_labels([cells])) for volume, cells in made]
        real = gpuseg.io.read(root / "volume" / "img3d.tif"), metrics.read_partitions(root / "volume" / "mask3d.tif")
        return [DataSet(made, f1), *4 * [DataSet([real], f1_and_recall)]]  # the one real volume counts most
    photos = examples_in(root / "bsds500", "train")
    if kind == "GREY_PHOTO":
        photos = [(np.array(Image.fromarray(image.pixels).convert("L")), truth) for image, truth in photos]
    return [DataSet(photos, likeness_to_people)]


def curves(tuning: Tuning, sets: Sequence[DataSet]) -> np.ndarray:
    """Each data set's mean score at each of the FACTORS."""
    subject = "scene" if isinstance(tuning.cut, present.SceneRule) else "photo"
    rows = []
    for each in sets:
        images, truths = zip(*each.examples, strict=True)
        trees = gpuseg.hierarchy_batch(list(images), method=gpuseg.Perceptual(tuning), subject=subject)
        cuts = (metrics.Partitions.from_hierarchy(tree, thresholds_of(tree, subject)) for tree in trees)
        rows.append(np.mean(list(map(each.score, cuts, truths)), axis=0))
    return np.array(rows)


def thresholds_of(tree: gpuseg.Hierarchy, subject: str) -> np.ndarray:
    """A scene's altitudes are fourth roots of costs, and a photo's are not."""
    return FACTORS if subject == "scene" else tree.altitudes[tree.n_leaves - tree.n_auto - 1] * FACTORS**4


def best_level(tuning: Tuning, sets: Sequence[DataSet]) -> tuple[float, Tuning]:
    """The merit round the best level of detail, and the tuning whose automatic cut lies there."""
    merits = np.convolve(curves(tuning, sets).mean(axis=0), [0.25, 0.5, 0.25], "valid")
    factor = FACTORS[1 + merits.argmax()] ** 4
    if isinstance(tuning.cut, present.SceneRule):
        return merits.max(), tuning.changed(cut_cost=float(f"{tuning.cut.cut_cost * factor:.3g}"))
    return merits.max(), tuning.changed(offset=round(tuning.cut.offset + np.log2(factor), 2))


def fit(start: Tuning, sets: Sequence[DataSet], steps: int) -> Tuning:
    weights = {name: x for name, x in (vars(start.cues) | vars(start.cost)).items() if x and name not in FIXED}
    spreads = np.array([0.07 if name.endswith("_power") else 0.4 for name in weights])  # as logarithms
    rng, place = np.random.default_rng(0), np.zeros(len(weights))

    def moved(tuning: Tuning, to: np.ndarray) -> Tuning:
        values = np.array(list(weights.values())) * np.exp(spreads * to)
        return tuning.changed(**{name: float(f"{x:.3g}") for name, x in zip(weights, values, strict=True)})

    for step in range(steps):
        change = rng.choice([-1.0, 1.0], len(place))
        halves = [
            dataclasses.replace(each, examples=[each.examples[i] for i in rng.permutation(len(each.examples))[::2]])
            for each in sets
        ]
        (ahead, _), (behind, _) = (best_level(moved(start, place + sign * change), halves) for sign in (1, -1))
        place += RATE * (ahead - behind) * change
        if step % 10 == 9:
            merit, start = best_level(moved(start, place), sets)
            print(f"after {step + 1} steps: {merit:.4f}", flush=True)
    return best_level(moved(start, place), sets)[1]


def main() -> None:
    kinds = ["COLOUR_PHOTO", "GREY_PHOTO", "COLOUR_SCENE", "BAND_SCENE", "VOLUME_SCENE"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("kinds", nargs="+", choices=kinds)
    parser.add_argument("--steps", type=int, default=60)
    args = parser.parse_args()
    for kind in args.kinds:
        sets = data_sets(kind, args.data)
        fitted = fit(getattr(present, kind), sets, args.steps)
        print(f"{kind} = {fitted}\nscores: {curves(fitted, sets)[:, len(FACTORS) // 2].round(3)}", flush=True)


if __name__ == "__main__":
    main()
