"""Fitting one of a model's networks, by Adam's rule (Kingma and Ba, 2015) on the cross-entropy of its scores."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backends.constants.objects import SCORE_UNITS
from gpuseg.methods.objects.model import rounded

_BATCH = 512


class Samples(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def _parts(network: np.ndarray) -> tuple[np.ndarray, ...]:
    """Views of its weights, its biases, its output weights and its last bias."""
    rows = network[:-1].reshape(-1, SCORE_UNITS)
    return rows[:-2], rows[-2], rows[-1], network[-1:]


def untrained(inputs: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, 0.15, (inputs + 2) * SCORE_UNITS + 1).astype(np.float32)


def trained(
    start: np.ndarray, samples: Samples, steps: int, rate: float, pull: float, anchor: np.ndarray, seed: int = 0
) -> np.ndarray:
    """`pull` draws the weights towards `anchor`. The rate falls to 0 along a cosine."""
    network, rng = start.copy(), np.random.default_rng(seed)
    gradient, mean, variance = np.zeros((3, len(network)), np.float32)
    (weights, biases, outputs, last), slopes = _parts(network), _parts(gradient)
    shares = (samples.weights / (samples.weights.mean() * _BATCH)).astype(np.float32)
    for step in range(1, steps + 1):
        rows = rng.integers(len(shares), size=_BATCH)
        inputs = samples.inputs[rows]
        units = np.maximum(inputs @ weights + biases, 0)
        scores = 1 / (1 + np.exp2(-(units @ outputs + last).clip(-40, 40)))
        errors = (scores - samples.targets[rows]) * shares[rows]
        of_units = errors[:, None] * outputs * (units > 0)
        for slope, value in zip(
            slopes, (inputs.T @ of_units, of_units.sum(axis=0), errors @ units, errors.sum()), strict=True
        ):
            slope[...] = value
        gradient += pull * (network - anchor)
        mean += 0.1 * (gradient - mean)
        variance += 0.01 * (gradient * gradient - variance)
        pace = rate * (1 + math.cos(math.pi * step / steps)) / 2 * math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        network -= pace * mean / (np.sqrt(variance) + 1e-8)
    return rounded(network)
