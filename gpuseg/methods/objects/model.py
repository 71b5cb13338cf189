"""The weights by which nodes are scored, and their file. docs/objects.md describes the format."""

import functools
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.backends.constants.objects import FIRST_NAMES, SCORE_UNITS, SECOND_NAMES

#: Each tree's name, and the sign of its walls. The first one has none, and follows steps in brightness and colour.
TREES = {"edges": 0, "dark walls": -1, "bright walls": 1}
BUILT_IN = Path(__file__).with_name("weights.json")
_FORMAT, _VERSION = "gpuseg objects", 1
_LOOKS = {"first look": FIRST_NAMES, "second look": SECOND_NAMES}
_MOST_WEIGHT = 1000


def rounded(weights: Any) -> np.ndarray:
    """To the three decimals that a file keeps, so that a model gives the same labels before and after saving."""
    return (np.rint(np.asarray(weights, np.float64) * 1000) / 1000 + 0.0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Model:
    """Each network is SCORE_UNITS weights for each input, as many biases and output weights, and one last bias."""

    first: np.ndarray
    second: np.ndarray
    #: The score from which a node may be an object.
    threshold: float
    trees: tuple[str, ...] = tuple(TREES)

    def __repr__(self) -> str:
        return f"<model {self._digest}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @functools.cached_property
    def _digest(self) -> str:
        return hashlib.sha256(text_of(self, {}).encode()).hexdigest()[:16]


@functools.cache
def built_in() -> Model:
    return model_in(BUILT_IN.read_bytes())[0]


def text_of(model: Model, notes: dict[str, Any]) -> str:
    """JSON with a line for each input's weights."""
    fields = {"format": _FORMAT, "version": _VERSION, **notes, "trees": model.trees, "threshold": model.threshold}
    for (look, names), network in zip(_LOOKS.items(), (model.first, model.second), strict=True):
        *weights, last = np.round(network.astype(np.float64), 3).tolist()
        rows = zip((*names, "bias", "output"), np.reshape(weights, (-1, SCORE_UNITS)).tolist(), strict=True)
        fields[look] = {**dict(rows), "output bias": last}
    return re.sub(r"\[[^][]*]", lambda row: json.dumps(json.loads(row[0])), json.dumps(fields, indent=1)) + "\n"


def model_in(text: bytes) -> tuple[Model, dict[str, Any]]:
    """The model, and all the file's fields. A `ValueError` ends the sentence "This file ..."."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not JSON ({error}); Objects.save and gpuseg fit write a model") from None
    if not isinstance(fields, dict) or fields.get("format") != _FORMAT:
        raise ValueError("is no model of gpuseg's; Objects.save and gpuseg fit write one")
    if (version := fields.get("version")) != _VERSION:
        raise ValueError(f"has format version {version} and this release reads {_VERSION}; upgrade gpuseg")
    try:
        first, second = (_network_in(fields[look], names) for look, names in _LOOKS.items())
        threshold, trees = float(fields["threshold"]), tuple(name for name in TREES if name in fields["trees"])
        if not (trees and len(trees) == len(fields["trees"]) and 0 < threshold < 1):
            raise ValueError("its trees or its threshold are impossible")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"is damaged ({cause}); fit the model again") from None
    return Model(first, second, threshold, trees), fields


def _network_in(rows: dict[str, Any], names: tuple[str, ...]) -> np.ndarray:
    table = np.array([rows[name] for name in (*names, "bias", "output")], np.float64)
    weights = np.append(table, float(rows["output bias"]))
    if table.shape[1:] != (SCORE_UNITS,) or not (np.abs(weights) <= _MOST_WEIGHT).all():
        raise ValueError(f"each input needs {SCORE_UNITS} weights within ±{_MOST_WEIGHT}")
    return rounded(weights)
