"""A GPU's first use: it proves that it gives the right labels, and its launch settings are timed.

Both are done once for each card, driver and release. The verdict is kept in a small file in the cache folder.
"""

import contextlib
import dataclasses
import hashlib
import json
import weakref
from pathlib import Path
from typing import Any

from gpuseg.backends.cuda.card import Card
from gpuseg.backends.cuda.modules import all_kernels
from gpuseg.startup import proof, tuning
from gpuseg.system.atomic import write_atomically
from gpuseg.system.cache import cache_folder, taking_turns
from gpuseg.version import VERSION

_verdicts: weakref.WeakKeyDictionary[Card, dict[str, Any]] = weakref.WeakKeyDictionary()


def admit(backend: Any, method: str, device: int | None) -> None:
    """Raises `RuntimeError` if the card gets this method wrong, or has got any other wrong."""
    card = backend.card(device)
    # A method of the user's own is made of the same kernels as ours.
    needed = {"perceptual", method} & proof.METHODS.keys()
    if not needed <= _verdicts.get(card, {}).get("is_right", {}).keys():
        with backend.cupy.cuda.Device(device):
            _verdicts[card] = _verdict_on(backend, card, needed)
    if wrong := [name for name, is_right in _verdicts[card]["is_right"].items() if not is_right]:
        raise RuntimeError(
            f"in its self-check, {card.name} gave wrong labels with the {wrong[0]} method ({card.identity}). "
            f"Please report that; to check again, delete {verdict_file(card)}"
        )


def verdict_file(card: Card) -> Path:
    """Its name also depends on the kernels' source, so that an edit in a checkout is checked anew."""
    identity = repr((VERSION, card.identity, all_kernels()))
    return cache_folder() / f"gpu-{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"


def _verdict_on(backend: Any, card: Card, methods: set[str]) -> dict[str, Any]:
    path = verdict_file(card)
    # Workers that start together on one card would also disturb each other's timings.
    with taking_turns(path.with_suffix(".lock")):
        stored = _stored(path)
        verdict = _verdicts.get(card, {}) | stored
        verdict["is_right"] = is_right = _verdicts.get(card, {}).get("is_right", {}) | stored.get("is_right", {})
        try:
            is_right |= {method: proof.passes(backend, method) for method in sorted(methods - is_right.keys())}
            if "launching" not in verdict and all(is_right.values()):
                verdict["launching"] = tuning.fastest_settings(backend, card)
        except MemoryError:
            raise  # the card is full for now, which says nothing about it
        except Exception as error:  # CuPy's driver, runtime and compiler errors share no base class
            raise RuntimeError(f"its self-check ended with {type(error).__name__}: {error}") from error
        card.launching = dataclasses.replace(card.launching, **verdict.get("launching", {}))
        if verdict != stored:
            with contextlib.suppress(OSError):  # then the next process checks again
                write_atomically(path, json.dumps({"card": card.identity} | verdict, indent=1).encode())
    return verdict


def _stored(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
