"""How the cpu backend's time and memory change with the image's size, the cores and the kind of image.

python -m benchmarks.scaling [--photos FOLDER] [small] [sizes] [shrinking] [cores] [awkward]
"""

import argparse
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import ndimage
from skimage import data

import gpuseg
from benchmarks import timing
from benchmarks.throughput import METHODS
from gpuseg.backends import cpu
from gpuseg.benchmark.measures import best_seconds
from gpuseg.benchmark.photos import load_photos, mosaic

segment = partial(gpuseg.segment, backend="cpu")


def seconds_per_pixel(images: dict[Any, list[np.ndarray]], repeats: int, **options: Any) -> dict[Any, float]:
    runs = {name: lambda group=group: [segment(image, **options) for image in group] for name, group in images.items()}
    best = best_seconds(runs, repeats)
    return {name: best[name] / sum(image[..., 0].size for image in group) for name, group in images.items()}


def small(photos: list[np.ndarray]) -> None:
    crops = [photo[row::8, row::8][:32, :32].copy() for photo in photos for row in range(8)]
    runs = {"alone": lambda: [segment(crop) for crop in crops]}
    runs["in a batch"] = partial(gpuseg.segment_batch, crops, backend="cpu")
    seconds = best_seconds(runs, 8)
    timing.print_table(["32 × 32", "ms an image"], [[name, f"{1e3 * seconds[name] / len(crops):.2f}"] for name in runs])


def sizes(photos: list[np.ndarray]) -> None:
    images = {"0.15": photos, "2.4": [mosaic(photos, 2.4e6)], "24": [mosaic(photos, 24e6)]}
    seconds = seconds_per_pixel(images, 2)
    rows = [
        [
            name,
            f"{1e9 * seconds[name]:.0f}",
            f"{seconds[name] / seconds['0.15']:.2f}×",
            timing.peak_bytes_per_pixel(segment, group[0]),
        ]
        for name, group in images.items()
    ]
    timing.print_table(["megapixels", "ns a pixel", "against a photo", "peak bytes a pixel"], rows)


def shrinking(photos: list[np.ndarray]) -> None:
    large = mosaic(photos, 12e6)
    seconds = best_seconds({shrink: partial(segment, large, shrink=shrink) for shrink in (1, 2, 4, 8)}, 3)
    rows = [[shrink, f"{1e3 * spent:.0f}", f"{seconds[1] / spent:.1f}×"] for shrink, spent in seconds.items()]
    timing.print_table(["shrink, at 12 megapixels", "ms", "faster"], rows)


def seconds_on_one_core(image: np.ndarray) -> Counter[str]:
    """What more cores cannot shorten: each kernel that they do not share, and the host's work between launches."""
    seconds: Counter[str] = Counter()
    launch = cpu.CpuRuntime._run

    def timed(runtime: cpu.CpuRuntime, kernel: Any, blocks: int, arguments: list[Any]) -> None:
        start = time.perf_counter()
        launch(runtime, kernel, blocks, arguments)
        seconds["shared" if runtime.shares(kernel, blocks) else kernel.name] += time.perf_counter() - start  # type: ignore[assignment]

    timing.use_cores(2)
    with mock.patch.object(cpu.CpuRuntime, "_run", timed):
        whole = best_seconds({"": partial(segment, image)}, 1)[""]
    seconds["Python and sorting"] = whole - sum(seconds.values())  # type: ignore[assignment]
    del seconds["shared"]
    return seconds


def cores(photos: list[np.ndarray]) -> None:
    jobs = {
        f"a batch, {method}": partial(gpuseg.segment_batch, photos, backend="cpu", **options)
        for method, options in METHODS.items()
    }
    large = mosaic(photos, 24e6)
    jobs["one image of 24 megapixels"] = partial(segment, large)
    rows = []
    for name, job in jobs.items():
        runs = {count: lambda job=job, count=count: (timing.use_cores(count), job()) for count in (1, 2)}
        seconds = best_seconds(runs, 3)
        rows.append([name, f"{seconds[1] / seconds[2]:.2f}×"])
    timing.print_table(["job", "two cores against one"], rows)
    shares = [[name, f"{spent / seconds[1]:.1%}"] for name, spent in seconds_on_one_core(large).most_common(3)]
    timing.print_table(["left on one core, at 24 megapixels", "of one core's time"], shares)


def awkward_images(side: int = 512) -> dict[str, np.ndarray]:
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:side, :side]
    stars = (rng.random((side, side, 1)) < 0.004) * rng.uniform(100, 2500, (side, side, 3))
    stars = ndimage.gaussian_filter(stars, (1.2, 1.2, 0))
    images = {
        "flat": x * 0 + 90,
        "ramp": x * 255 // side,
        "colour ramp": np.dstack([x, y, (x + y) // 2]) * 255 // side,
        "checkerboard of pixels": (x + y) % 2 * 255,
        "checkerboard of 2 × 2": (x // 2 + y // 2) % 2 * 255,
        "checkerboard of 8 × 8": (x // 8 + y // 8) % 2 * 255,
        "noise": rng.integers(0, 256, (side, side, 3)),
        "stars on black": stars,
        "stars on noise": stars + rng.normal(12, 3, stars.shape),
        "hubble_deep_field": data.hubble_deep_field(),
    }
    return {
        name: np.clip(np.atleast_3d(image) + np.zeros(3), 0, 255).astype(np.uint8) for name, image in images.items()
    }


def awkward(photos: list[np.ndarray]) -> None:
    images = {"photo": photos[:8]} | {name: [image] for name, image in awkward_images().items()}
    seconds = [seconds_per_pixel(images, 2, **options) for options in METHODS.values()]
    rows = [[name, *(f"{each[name] / each['photo']:.1f}×" for each in seconds)] for name in list(images)[1:]]
    timing.print_table(["time a pixel against a photo's", *METHODS], rows)


def main() -> None:
    parts = {part.__name__: part for part in (small, sizes, shrinking, cores, awkward)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; by default scikit-image's photos")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    photos = load_photos(args.photos, 20)
    for name in args.parts or parts:
        timing.use_cores(1)
        parts[name](photos)


if __name__ == "__main__":
    main()
