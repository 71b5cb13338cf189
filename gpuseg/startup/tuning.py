"""Choosing a GPU's launch settings by timing the default method on it."""

import dataclasses
import math
import time
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends.cuda.card import Card
from gpuseg.backends.operations import Batch, Operations
from gpuseg.batching.execution import Runner, Task
from gpuseg.image.stack import Stack, empty_labels
from gpuseg.image.validation import describe
from gpuseg.methods import Perceptual
from gpuseg.startup.samples import patchwork
from gpuseg.system.budget import Budget

SECONDS = 3.0  # a trial that would end after this long is left out, so its setting keeps the usual value
PHOTO_SHAPE = (320, 480)
REPEATS = 3
LEAST_GAIN = 0.03  # a smaller one may be chance


class Trial(NamedTuple):
    setting: str
    values: tuple[int, ...]
    #: What is timed: this many photos in one call, which are on the device or come from the host.
    photos: int
    on_device: bool = True


#: Those that gain most for the time that they take come first.
TRIALS = (
    Trial("one_block_edges", (2**8, 2**10, 2**12, 2**14), 1),
    Trial("one_block_edges_per_image", (2**6, 2**8, 2**10), 32),
    Trial("items_per_block", (2**9, 2**10, 2**11), 32),
    Trial("most_blocks", (2**11, 2**13, 2**15), 64),
    Trial("host_batch_pixels", (2**22, 2**23, 2**24), 192, on_device=False),
    Trial("device_batch_pixels", (2**23, 2**24, 2**26), 384),
)


def fastest_settings(backend: Any, card: Card) -> dict[str, int]:
    """The best value of each setting that there was the time and the memory to try."""
    usual, deadline = card.launching, time.perf_counter() + SECONDS
    photo, chosen = patchwork(PHOTO_SHAPE, 3), dict[str, int]()
    seconds_a_photo = 0.0
    try:
        for trial in TRIALS:
            expected = seconds_a_photo * trial.photos * len(trial.values) * REPEATS
            needed = trial.photos * Perceptual().bytes_needed(describe(photo))
            if time.perf_counter() + expected > deadline or 4 * needed > backend.free_bytes(None):
                continue
            stack, best = _stack(backend, photo, trial.photos, trial.on_device), dict.fromkeys(trial.values, math.inf)
            for value in trial.values * REPEATS:
                if time.perf_counter() > deadline:
                    return chosen
                card.launching = dataclasses.replace(usual, **chosen, **{trial.setting: value})
                best[value] = min(best[value], _seconds(backend, stack))
            seconds_a_photo = min(best.values()) / trial.photos
            best[getattr(usual, trial.setting)] *= 1 - LEAST_GAIN
            chosen[trial.setting] = min(best, key=best.__getitem__)
    finally:
        card.launching, stack = usual, None
        backend.cupy.get_default_memory_pool().free_all_blocks()
    return chosen


def _stack(backend: Any, photo: np.ndarray, count: int, on_device: bool) -> Any:
    pixels = np.repeat(photo[None], count, axis=0)
    if on_device:
        pixels = backend.cupy.asarray(pixels)
        backend.cupy.cuda.get_current_stream().synchronize()
    return Stack(describe(pixels[0], on_device=True), pixels, None, empty_labels(pixels.shape[:-1], pixels))


def _seconds(backend: Any, stack: Stack) -> float:
    def segment(ops: Operations, batch: Batch) -> list[None]:
        for _, own, builder in method.groups(batch):
            forest = builder.build(ops, own, None, 0)
            forest.paint(builder.automatic_merges(ops, own, forest))
        return [None] * len(batch.rasters)

    method, start = Perceptual(), time.perf_counter()
    results = list(Runner(backend, Task(segment, method.bytes_needed), Budget()).results_of_stack(stack))
    return math.inf if any(map(any, results)) else time.perf_counter() - start
