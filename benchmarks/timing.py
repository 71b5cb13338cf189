"""What the speed benchmarks share: photos, clocks, peak memory and tables."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from skimage import data

PHOTO_SHAPE = (321, 481)


def load_photos(folder: Path | None, count: int) -> list[np.ndarray]:
    """Evenly chosen JPEGs of a folder, or else scikit-image's photos at the size of BSDS500's."""
    if folder is None:
        samples = [
            data.astronaut(),
            data.coffee(),
            data.chelsea(),
            data.rocket(),
            data.immunohistochemistry(),
        ]
        photos = [np.array(Image.fromarray(sample).resize(PHOTO_SHAPE[::-1])) for sample in samples]
        return [np.roll(photos[index % len(photos)], index, axis=1) for index in range(count)]
    paths = sorted(folder.glob("*.jpg"))
    if not paths:
        raise SystemExit(f"{folder} holds no .jpg files")
    return [np.array(Image.open(paths[index * len(paths) // count]).convert("RGB")) for index in range(count)]


def mosaic(photos: Sequence[np.ndarray], pixels: float) -> np.ndarray:
    """A large image with as much detail for each pixel as the photos have."""
    tiles = [photo if photo.shape[0] < photo.shape[1] else photo.transpose(1, 0, 2) for photo in photos]
    tiles = [tile for tile in tiles if tile.shape == tiles[0].shape]
    across = max(round((pixels / tiles[0][..., 0].size) ** 0.5), 1)
    down = max(round(pixels / tiles[0][..., 0].size / across), 1)
    return np.vstack(
        [np.hstack([tiles[(row * across + i) % len(tiles)] for i in range(across)]) for row in range(down)]
    )


def use_cores(count: int) -> None:
    os.environ["GPUSEG_THREADS"] = str(count)


def best_seconds(contenders: Mapping[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    """Each one's shortest time. They take turns, so that a busy spell does not fall on one alone."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(repeats):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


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
