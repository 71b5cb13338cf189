"""Fits the second pass for photos on BSDS500's training split, and writes gpuseg/methods/perceptual/network.toml.

    python -m benchmarks.fit_network BSDS_ROOT

A network learns, for each pair of regions that the last merges meet, how likely people were to put a pixel of each
in different segments. It first sees the pairs that the plain cost meets, and then those that it meets itself.
The photos are also shown mirrored, shrunk and enlarged. Run this again after any change to the first pass.
"""

import argparse
import copy
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import gpuseg
from gpuseg import metrics
from gpuseg.backends import compiled, reference
from gpuseg.backends.constants import network as layout
from gpuseg.backends.constants.network import HIDDEN_UNITS, TERM_NAMES
from gpuseg.backends.cpu import CpuRuntime
from gpuseg.backends.reference.fitted_pass import TopRegions, network_output, with_hindsight
from gpuseg.backends.reference.partition import Edges
from gpuseg.backends.reference.restart import SecondPass, Start
from gpuseg.image.validation import describe
from gpuseg.methods.perceptual import second_pass
from gpuseg.methods.perceptual.detail import TOP, PhotoRule, automatic_merges
from gpuseg.methods.perceptual.tuning import COLOUR_PHOTO, GREY_PHOTO, Tuning

# Colour pictures of tissue or fields are taken for photos too. This clearance keeps their cut fine.
KINDS = {
    "colour": ("RGB", COLOUR_PHOTO.changed(clearance=4.0, leeway=2.0, ceiling=30.0)),
    "grey": ("L", GREY_PHOTO.changed(leeway=2.0, ceiling=30.0)),
}
# Each view's scale, whether it is mirrored, and of which photos it is made.
VIEWS = [(1, False, np.s_[:]), (0.7, True, np.s_[:]), (0.35, False, np.s_[::2]), (2, True, np.s_[1::2])]
PLAIN_SHARE = 0.3  # of the plain log cost, which is added to the network's log odds
STEPS, PAIRS_PER_STEP, RATE, DECAY = 3000, 512, 0.02, 2e-3
SLOPES = 0.3, 0.4, 0.5, 0.6
PIXELS, COST, LEVEL, AREA = map(TERM_NAMES.index, ("pixels", "cost", "level", "smaller_area"))


@dataclasses.dataclass
class View:
    """A photo where its second pass starts."""

    start: Start
    edges: Edges
    #: (regions, true segments of all the people): their common pixels.
    overlaps: np.ndarray
    people: int
    floor: np.float32


def view_of(photo: Image.Image, truth: metrics.Partitions, tuning: Tuning, scale: float, mirrored: bool) -> View:
    """The kernels make the first pass. The NumPy backend, whose terms can be read, is given the cut as its leaves."""
    size, columns = (round(photo.width * scale), round(photo.height * scale)), np.s_[:, :: -1 if mirrored else 1]
    raster = describe(np.array(photo.resize(size, Image.Resampling.BICUBIC))[columns], subject="photo")
    atoms = np.array(Image.fromarray(truth.atoms).resize(size, Image.Resampling.NEAREST))[columns]
    runtime, batch = CpuRuntime(), reference.Batch(raster)
    cues = compiled.pixel_cues(compiled.Batch(runtime, [raster]), tuning.cues)
    whole = compiled.perceptual_graph(cues, compiled.basins(cues), tuning.cost).finish()
    applied = np.maximum(whole.merge_counts - second_pass.TOP_MERGES, 0)
    upper = whole.above(applied)

    labels, strength, energies, places = (
        runtime.download(planes).reshape(-1, *batch.shape)
        for planes in (upper.leaves.labels, cues.strength, cues.energies, cues.places)
    )
    by_direction = np.moveaxis(energies[0, ..., None].view(np.uint8), -1, 0)
    leaves, joins = reference.Partition(batch, labels[0]), runtime.download(upper.joins)
    graph = reference.perceptual_graph(
        reference.Cues(batch, strength[0], strength[0], by_direction, list(places)), leaves, tuning.cost
    )
    without_pixels = reference.Partition(batch, np.arange(leaves.count))
    forest = reference.Forest(without_pixels, np.column_stack([joins["a"], joins["b"]]), joins["height"])
    start, count = Start(reference.first_pass(graph), forest, np.array([0])), truth.tables.shape[1]
    overlaps = np.bincount(labels.ravel() * count + atoms.ravel(), minlength=leaves.count * count).reshape(-1, count)
    floor = whole.altitudes()[0][: applied[0]].max(initial=0)
    return View(start, with_hindsight(start), overlaps @ truth.membership, len(truth), floor)


class Watched(TopRegions):
    """Notes each pair that it prices: a column of its terms, with the chance that people would part it."""

    def __init__(self, view: View, network: np.ndarray) -> None:
        start = copy.copy(view.start)
        start.sums = start.sums.copy()
        super().__init__(start, network)
        self.overlaps, self.people, self.pairs = view.overlaps.copy(), view.people, []

    def absorb(self, kept: np.ndarray, gone: np.ndarray) -> None:
        super().absorb(kept, gone)
        np.add.at(self.overlaps, kept, self.overlaps[gone])

    def terms(self, edges: Edges, costs: np.ndarray) -> np.ndarray:
        terms, a, b = super().terms(edges, costs), edges.a, edges.b
        together = (self.overlaps[a] * self.overlaps[b]).sum(axis=1) * self.inverse_areas[a] * self.inverse_areas[b]
        self.pairs.append(np.vstack([terms, 1 - together / self.people], dtype=np.float32))
        return terms


def merge(view: View, network: np.ndarray) -> tuple[np.ndarray, reference.Forest]:
    """The pairs that the second pass meets, and its forest."""
    regions = Watched(view, network)
    forest = second_pass.finished(SecondPass(view.start, regions, view.edges))
    return np.hstack(regions.pairs), forest


def train(pairs: np.ndarray) -> np.ndarray:
    """A network that gives the log odds, by Adam on the cross-entropy. Large pairs matter more, and are drawn more."""
    rng, terms, parted = np.random.default_rng(0), pairs[:-1], pairs[-1]
    mean, deviation = terms.mean(axis=1, dtype=float), terms.std(axis=1, dtype=float)
    mean[0], deviation[deviation == 0] = 0, 1  # the constant stays 1
    chances = 2 ** (0.4 * terms[AREA].astype(float))
    standard = ((terms.T - mean) / deviation).astype(np.float32, order="C")
    # The last row weighs the hidden units, and the first column leads straight to the output.
    weights = rng.normal(0, 0.08, (len(terms) + 1, 1 + HIDDEN_UNITS))
    momentum, scale = np.zeros((2, *weights.shape))
    for step, drawn in enumerate(rng.choice(len(parted), (STEPS, PAIRS_PER_STEP), p=chances / chances.sum())):
        sums = standard[drawn] @ weights[:-1]
        hidden = np.maximum(sums[:, 1:], 0)
        errors = (1 / (1 + np.exp(-sums[:, 0] - hidden @ weights[-1, 1:])) - parted[drawn]) / PAIRS_PER_STEP
        backwards = errors[:, None] * np.column_stack([np.ones(PAIRS_PER_STEP), (hidden > 0) * weights[-1, 1:]])
        gradient = np.vstack([standard[drawn].T @ backwards, np.append(0, errors @ hidden)]) + DECAY * weights
        momentum += 0.1 * (gradient - momentum)
        scale += 0.01 * (gradient**2 - scale)
        weights -= RATE * (1 - step / STEPS) * momentum / (np.sqrt(scale / (1 - 0.99 ** (step + 1))) + 1e-8)
    weights[:-1] *= (terms.any(axis=1) / deviation)[:, None]  # a grey photo has no terms for colour
    weights[0] -= mean @ weights[:-1]
    ranges = np.vstack([np.quantile(terms, [0.001, 0.999], axis=1).T, [0, 0]])
    return np.hstack([ranges, weights])


def as_correction(network: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Turns log odds into the octaves that are added to a cost.

    Costs keep their mean and their spread, but no longer rise with the resolution.
    """
    sample = pairs[:-1, :: 1 + pairs.shape[1] // 50_000]
    plain = sample[COST] + sample[LEVEL]
    mixed = PLAIN_SHARE * plain + network_output(network, sample)
    drift = np.polyfit(sample[PIXELS].astype(float), mixed, 1)[0]
    mixed -= drift * sample[PIXELS]
    gain, network = plain.std() / mixed.std(), network.copy()
    network[:, layout.IN_OUTPUT] *= gain
    network[-1, layout.IN_HIDDEN :] *= gain
    network[[COST, LEVEL], layout.IN_OUTPUT] += gain * PLAIN_SHARE - 1
    network[PIXELS, layout.IN_OUTPUT] -= gain * drift
    network[0, layout.IN_OUTPUT] += plain.mean() - gain * mixed.mean()
    return network.round(4).astype(np.float32)


def fit_network(views: Sequence[View]) -> np.ndarray:
    network = np.zeros((len(TERM_NAMES) + 1, layout.NETWORK_COLUMNS), np.float32)
    for shown in (views[::3], views):
        pairs = np.hstack([merge(view, network)[0] for view in shown])
        network = as_correction(train(pairs), pairs)
    return network


def merits(view: View, forest: reference.Forest) -> np.ndarray:
    """The covering plus the probabilistic Rand index, after each number of merges."""
    nodes, true_areas, merges = list(view.overlaps), view.overlaps.sum(axis=0), forest.merges()[0]
    is_region = np.tile(np.arange(len(nodes) + len(merges)) < len(nodes), (len(merges) + 1, 1))
    for done, (a, b) in enumerate(merges, 1):
        is_region[done:, [a, b, len(nodes)]] = False, False, True
        nodes.append(nodes[a] + nodes[b])
    common, pixels = np.array(nodes), true_areas.sum() / view.people
    areas = common.sum(axis=1) / view.people
    overlaps = common / (areas[:, None] + true_areas - common)
    covering = np.array([overlaps[regions].max(axis=0) @ true_areas for regions in is_region]) / true_areas.sum()
    in_both = is_region @ (common**2).sum(axis=1)
    disagreeing = is_region @ areas**2 + (true_areas @ true_areas - 2 * in_both) / view.people
    return covering + 1 - disagreeing / pixels**2


def fit_cut(views: Sequence[View], network: np.ndarray, rule: PhotoRule) -> PhotoRule:
    """The slope and the offset that do best, together with the offsets near it."""
    forests = [merge(view, network)[1] for view in views]
    costs = [forest.altitudes()[0] + view.floor for view, forest in zip(views, forests, strict=True)]
    table = list(map(merits, views, forests))
    typical, scores = np.mean([np.log2(forest.altitudes()[0][-TOP:]).mean() for forest in forests]), {}
    for slope in SLOPES:
        offsets = ((1 - slope) * typical + np.arange(-15, 16) / 10).round(1).tolist()
        rules = [dataclasses.replace(rule, slope=slope, offset=offset) for offset in offsets]
        sums = [sum(row[automatic_merges(each, own)] for row, own in zip(table, costs, strict=True)) for each in rules]
        scores |= zip(rules, np.convolve(sums, np.ones(5), "same"), strict=True)
    return max(scores, key=scores.get)


HEADER = """\
# The second pass for photos, fitted on BSDS500's training split. benchmarks/fit_network.py writes this file.
# gpuseg/backends/constants/network.py explains the terms. Each has: the lowest and the highest value that it may take,
# its weight in the output, and its weight in each hidden unit. The output is in octaves, and is added to a log cost.
"""


def as_toml(kind: str, network: np.ndarray, cut: PhotoRule) -> str:
    rows = zip((*TERM_NAMES, "output"), network, strict=True)
    lines = ["", f"[{kind}.cut]", *(f"{name} = {value}" for name, value in vars(cut).items()), "", f"[{kind}.network]"]
    lines += [f"{name:25} = [{','.join(f'{number:8.4f}' for number in row)}]" for name, row in rows if row.any()]
    return "\n".join(lines) + "\n"


def views_of(samples: Sequence[metrics.Sample], mode: str, tuning: Tuning) -> list[View]:
    photos = [(gpuseg.io.read(sample.image).pixels, metrics.read_partitions(sample.truth)) for sample in samples]
    return [
        view_of(Image.fromarray(pixels).convert(mode), truth, tuning, scale, mirrored)
        for scale, mirrored, which in VIEWS
        for pixels, truth in photos[which]
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", help="BSDS500's folder, which holds images/ and groundTruth/")
    parser.add_argument("--limit", type=int, help="use only this many photos")
    parser.add_argument("--output", type=Path, default=second_pass.FITTED_FILE)
    args = parser.parse_args(arguments)
    samples, text = metrics.find_samples(args.root, "train")[: args.limit], HEADER
    for kind, (mode, tuning) in KINDS.items():
        views = views_of(samples, mode, tuning)
        network = fit_network(views)
        text += as_toml(kind, network, fit_cut(views, network, tuning.cut))
    args.output.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
