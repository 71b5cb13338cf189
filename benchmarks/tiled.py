"""Images that are larger than memory: `python -m benchmarks.tiled [--folder FOLDER] [--data DATA] [PART...]`.

`sizes` writes an RGB image of 0.1 and of 1 gigapixel and a scene like a Sentinel-2 tile, and segments each in a fresh
process, beside 24 megapixels of the same kind in memory. It needs 8 GB of disk.
`seams` compares tiles of 512 with the whole image on the public data sets.
"""

import argparse
import functools
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window
from skimage import data as samples

import gpuseg
from benchmarks import timing
from gpuseg.benchmark.photos import load_photos

WHOLE_SIDE = 4900  # 24 megapixels
#: Each input's name, side and bands.
INPUTS = [("RGB", 10_000, 3), ("RGB", 31_623, 3), ("16 bits, 10 bands", 10_980, 10)]
STRIP = 512


def patchwork(patches: Sequence[np.ndarray], rows: range, width: int) -> np.ndarray:
    """Some rows of an endless mosaic, whose patches are chosen and flipped by their places."""
    height, across = patches[0].shape[0], -(-width // patches[0].shape[1])

    def row_of(index: int) -> np.ndarray:
        picks = np.random.default_rng(index).integers(4 * len(patches), size=across)
        return np.hstack([patches[pick // 4][:: (-1) ** pick, :: (-1) ** (pick // 2)] for pick in picks.tolist()])

    stacked = np.vstack([row_of(index) for index in range(rows.start // height, -(-rows.stop // height))])
    return np.ascontiguousarray(stacked[rows.start % height :][: len(rows), :width])


def made_image(rows: range, width: int, bands: int) -> np.ndarray:
    """Photos, or for more bands mixtures of their colours, with a sensor's noise."""
    pixels = patchwork(load_photos(None, 5), rows, width)
    if bands == 3:
        return pixels
    mixing = np.random.default_rng(0).dirichlet([0.5] * 3, bands).T.astype(np.float32)
    noise = np.random.default_rng(rows.start).integers(1000, 1030, (*pixels.shape[:2], bands), np.uint16)
    return (pixels @ (12 * mixing)).astype(np.uint16) + noise


def write_input(path: Path, side: int, bands: int) -> None:
    """Uncompressed, so that the time is not a decoder's."""
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 600_000, 0, -10, 5_800_000)}
    dtype = "uint8" if bands == 3 else "uint16"
    with rasterio.open(path, "w", "GTiff", side, side, bands, dtype=dtype, tiled=True, **place) as file:
        for top in range(0, side, STRIP):
            strip = made_image(range(top, min(top + STRIP, side)), side, bands)
            file.write(np.moveaxis(strip, -1, 0), window=Window(0, top, side, len(strip)))


def _clocked(run: Callable[[], Any], pixels: int) -> tuple[float, float, float]:
    """Nanoseconds a pixel of processor time and of wall time, and the process's peak memory in GB."""
    gpuseg.segment(np.eye(8))  # builds the kernels
    processor, wall = time.process_time(), time.perf_counter()
    run()
    spent = time.process_time() - processor, time.perf_counter() - wall
    return 1e9 * spent[0] / pixels, 1e9 * spent[1] / pixels, timing._status_bytes("VmHWM") / 1e9


def _whole(side: int, bands: int) -> tuple[float, float, float]:
    image, options = made_image(range(side), side, bands), {"colorspace": "rgb" if bands == 3 else "bands"}
    return _clocked(lambda: gpuseg.segment(image, subject="scene", **options), side**2)


def _tiled(path: Path, side: int) -> tuple[float, ...]:
    scratch = [0]

    def note_scratch(stage: str, done: int, total: int) -> None:
        if done == total:
            files = path.parent.glob("*.gpuseg-scratch/**/*")
            scratch.append(sum(each.stat().st_size for each in files if each.is_file()))

    run = functools.partial(gpuseg.segment_tiled, path, path.with_name("labels.tif"), progress=note_scratch)
    return *_clocked(run, side**2), max(scratch) / side**2


def _alone(run: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run, *arguments).result()


def report_sizes(folder: Path) -> None:
    rows = []
    for name, side, bands in INPUTS:
        write_input(folder / "image.tif", side, bands)
        before = _alone(_whole, WHOLE_SIDE, bands)
        processor, wall, memory, scratch = _alone(_tiled, folder / "image.tif", side)
        whole = np.mean([before, _alone(_whole, WHOLE_SIDE, bands)], axis=0)
        ratios = f"{processor / whole[0]:.2f}", f"{wall / whole[1]:.2f}"
        rows.append([name, f"{side**2 / 1e9:.2f}", f"{processor:.0f}", *ratios, f"{memory:.1f}", f"{scratch:.1f}"])
    head = ["processor ns a pixel", "over 24 megapixels whole", "the same in wall time", "peak GB", "scratch B a pixel"]
    timing.print_table(["image", "gigapixels", *head], rows)


def real_scene(name: str, data: Path, side: int) -> gpuseg.Raster:
    """At most `side` pixels a side of a large image, or of a mosaic of a set's images."""
    if name == "hubble_deep_field":
        return gpuseg.Raster(samples.hubble_deep_field()[:side, :side])
    if name == "slide":
        source = gpuseg.io.open_image(next((data / "slide").glob("*.svs")))
        return source.read([slice(max(length - side, 0) // 2, (length + side) // 2) for length in source.shape])
    pattern = {"fields": "fields-sentinel2/images/*", "nuclei": "nuclei/images/fluo_*", "photos": "*/images/train/1*"}
    rasters = [gpuseg.io.read(path) for path in sorted(data.glob(pattern[name]))[:30]]
    size = min(min(raster.shape[:2]) for raster in rasters)
    images = [
        raster.pixels[..., 0] if name == "nuclei" and raster.pixels.ndim == 3 else raster.pixels for raster in rasters
    ]
    pixels = patchwork([image[:size, :size] for image in images], range(side), side)
    return gpuseg.Raster(pixels, colorspace="bands" if name == "fields" else None)


def report_seams(data: Path, folder: Path) -> None:
    rows = []
    for name in "fields", "nuclei", "photos", "slide", "hubble_deep_field":
        image = real_scene(name, data, 2000)
        whole = gpuseg.segment(image, subject="scene")
        labels = np.load(gpuseg.segment_tiled(image, folder / "labels.npy", tile_size=512, subject="scene").path)
        rows.append([name, " × ".join(map(str, whole.shape)), f"{whole.max():,}", np.count_nonzero(labels != whole)])
    timing.print_table(["image", "pixels", "regions", "pixels whose label differs"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sizes"], help="sizes, seams or both")
    parser.add_argument("--folder", type=Path, help="where to write; by default the system's temporary folder")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public data sets")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if "sizes" in arguments.parts:
            report_sizes(Path(folder))
        if "seams" in arguments.parts:
            report_seams(arguments.data, Path(folder))


if __name__ == "__main__":
    main()
