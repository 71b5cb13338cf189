"""Every method on one core beside the peers that are installed, and the time per stage. It adds to `gpuseg benchmark`.

python -m benchmarks.throughput [--photos FOLDER] [--backends cuda cpu numpy]
"""

import argparse
import importlib.util
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from skimage import segmentation

import gpuseg
from benchmarks import timing
from gpuseg import startup
from gpuseg.backends.runtime import source
from gpuseg.backends.runtime.launcher import Runtime
from gpuseg.benchmark.measures import best_seconds, felzenszwalb
from gpuseg.benchmark.photos import load_photos, of_one_shape

# With no cut named, a method chooses its own level of detail.
METHODS: dict[str, dict[str, Any]] = {
    "perceptual": {},
    "perceptual, shrink=2": {"shrink": 2},
    "hmnn": {"method": "hmnn"},
    "hmnn at 20 regions": {"method": "hmnn", "n_segments": 20},
    "pseg": {"method": "pseg"},
    "superpixels": {"method": "superpixels", "n_segments": 400},
}
GPU_BATCH = 256


def opencv_graph(image: np.ndarray) -> Any:
    import cv2

    cv2.setNumThreads(1)
    return cv2.ximgproc.segmentation.createGraphSegmentation(0.8, 500, 500).processImage(image)


def higra_watershed(image: np.ndarray) -> Any:
    import higra

    higra.set_num_threads(1)
    grid = higra.get_4_adjacency_graph(image.shape[:2])
    weights = higra.weight_graph(grid, image.astype(np.float32), higra.WeightFunction.L2)
    return higra.labelisation_horizontal_cut_from_num_regions(*higra.watershed_hierarchy_by_area(grid, weights), 20)


def peers() -> dict[str, Callable[[np.ndarray], Any]]:
    found = {"scikit-image felzenszwalb": felzenszwalb, "scikit-image slic": segmentation.slic}
    if importlib.util.find_spec("cv2") and hasattr(importlib.import_module("cv2"), "ximgproc"):
        found["OpenCV graph segmentation"] = opencv_graph
    if importlib.util.find_spec("higra"):
        found["Higra watershed hierarchy"] = higra_watershed
    return found


def all_of(run: Callable[[np.ndarray], Any], photos: list[np.ndarray]) -> list[Any]:
    return gpuseg.segment_batch(photos, **run.keywords) if isinstance(run, partial) else list(map(run, photos))


def one_core_rows(photos: list[np.ndarray], names: list[str], repeats: int) -> Iterator[list[str]]:
    contenders = peers() | {
        f"**{method}**, {name}": partial(gpuseg.segment, backend=name, **options)
        for name in names
        for method, options in METHODS.items()
    }
    for segment in contenders.values():
        segment(photos[0])
    each_photo = [
        best_seconds({name: partial(run, photo) for name, run in contenders.items()}, repeats) for photo in photos
    ]
    seconds = {name: np.mean([best[name] for best in each_photo]) for name in contenders}
    # Above, each call follows another tool's and finds the caches cold. A batch's calls follow each other.
    as_a_batch = best_seconds({name: partial(all_of, run, photos) for name, run in contenders.items()}, repeats)
    for name, segment in contenders.items():
        ratios = (each["scikit-image felzenszwalb"] / each[name] for each in (seconds, as_a_batch))
        yield [
            name,
            f"{1e3 * seconds[name]:.1f}",
            *(f"{ratio:.1f}×" for ratio in ratios),
            timing.peak_bytes_per_pixel(segment, photos[0]),
        ]


def stage_milliseconds(run: Callable[[], Any], wait: Callable[[], Any], photos: int) -> str:
    """The time in each file of kernels, for one photo. It waits for the device after every launch."""
    seconds: Counter[str] = Counter()
    launch = Runtime.launch

    def timed(runtime: Runtime, name: str, *arguments: Any) -> None:
        start = time.perf_counter()
        launch(runtime, name, *arguments)
        wait()
        seconds[Path(source.file_of(name)).stem] += time.perf_counter() - start  # type: ignore[assignment]

    with mock.patch.object(Runtime, "launch", timed):
        run()
    return ", ".join(f"{stage} {1e3 * spent / photos:.3g}" for stage, spent in seconds.most_common(9))


def report_stages(photos: list[np.ndarray], backend: str) -> None:
    images, wait = photos, lambda: None
    if backend == "cuda":
        import cupy

        images = cupy.asarray(np.stack(list(itertools.islice(itertools.cycle(of_one_shape(photos)), GPU_BATCH))))
        wait = lambda: cupy.cuda.get_current_stream().synchronize()  # noqa: E731
    rows = []
    for method, options in METHODS.items():
        run = partial(gpuseg.segment_batch, list(images), backend=backend, **options)
        run()  # which may compile
        rows.append([method, stage_milliseconds(run, wait, len(images))])
    timing.print_table([backend, "ms a photo in the slowest stages"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; by default scikit-image's photos")
    parser.add_argument("--backends", nargs="+", choices=startup.NAMES, help="by default cpu, and cuda if it works")
    parser.add_argument("--count", type=int, default=10, help="of photos")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    names = args.backends or [name for name, (works, _) in startup.report().items() if works and name != "numpy"]
    photos = load_photos(args.photos, args.count)

    timing.use_cores(1)
    if on_host := [name for name in names if name != "cuda"]:
        head = ["one core", "ms a photo", "against felzenszwalb", "the same, as a batch", "peak bytes a pixel"]
        timing.print_table(head, list(one_core_rows(photos, on_host, args.repeats)))
    for name in sorted({"cpu", "cuda"}.intersection(names)):
        report_stages(photos, name)


if __name__ == "__main__":
    main()
