"""What the speed benchmarks share beyond `gpuseg.benchmark`: cores, peak memory and tables."""

import multiprocessing
import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def use_cores(count: int) -> None:
    os.environ["GPUSEG_THREADS"] = str(count)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _growth(segment: Callable[[np.ndarray], Any], image: np.ndarray) -> int:
    segment(image[:16, :16].copy())
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    segment(image)
    return _status_bytes("VmHWM") - before


def peak_bytes_per_pixel(segment: Callable[[np.ndarray], Any], image: np.ndarray) -> str:
    """How far a fresh process's resident memory grows. Only Linux can tell."""
    if not Path("/proc/self/clear_refs").exists():
        return ""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return f"{process.submit(_growth, segment, image).result() / image[..., 0].size:.0f}"


def print_table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
