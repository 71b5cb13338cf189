"""Checking a backend, and timing it through each way of calling it."""

import functools
import importlib.util
import io
import itertools
import math
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpuseg.api.segmenting import segment, segment_batch
from gpuseg.backends.operations import Backend
from gpuseg.benchmark.photos import PHOTO_SHAPE, mosaic, of_one_shape
from gpuseg.jobs import segment_files
from gpuseg.startup import proof

ROW_SECONDS = 8.0  # about how long each measure is repeated
BATCH_PIXELS, LARGE_PIXELS = 2**26, 24e6  # the most; a slow backend gets as many as it can do in the time
MOST_FILES = 20_000
MOST_IN_SHARDS = 60_000


class Row(NamedTuple):
    measure: str
    images_per_second: float
    megapixels_per_second: float
    #: Pixels a second, over those of `felzenszwalb` on one core.
    times_felzenszwalb: float


def felzenszwalb(image: np.ndarray) -> np.ndarray:
    """The yardstick, at settings that give a photo about as many regions as gpuseg does."""
    from skimage import segmentation

    return segmentation.felzenszwalb(image, 500, 0.8, 500)


def best_seconds(contenders: Mapping[Any, Callable[[], Any]], repeats: int) -> dict[Any, float]:
    """Each one's shortest time. They take turns, so that a busy spell does not fall on one alone."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(repeats):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def check(backend: Backend, photos: Sequence[np.ndarray], method: str) -> None:
    """Raises `RuntimeError` unless the backend gives the reference's labels."""
    crops = [photo[: PHOTO_SHAPE[0], : PHOTO_SHAPE[1]] for photo in photos[:3]]
    found, expected = (segment_batch(crops, method=method, backend=name) for name in (backend.name, "numpy"))
    if not (proof.passes(backend, method) and all(map(np.array_equal, found, expected))):
        raise RuntimeError(f"the {backend.name} backend's labels differ from the reference's; please report that")


def rows(backend: Backend, photos: Sequence[np.ndarray], method: str) -> Iterator[Row]:
    """The yardstick's row, and then each of ours as soon as it is measured."""
    photos = of_one_shape(photos)
    pixels, options = math.prod(photos[0].shape[:2]), dict[str, Any](method=method, backend=backend.name)
    batch_of = functools.partial(segment_batch, **options)

    def row(measure: str, images: int, pixels_each: int, seconds: float) -> Row:
        rate = images * pixels_each / seconds
        return Row(measure, images / seconds, rate / 1e6, rate * peers_seconds / pixels)

    peers_seconds = _seconds_for_each(felzenszwalb, photos)
    yield row("felzenszwalb, on one core", 1, pixels, peers_seconds)
    yield row("one photo", 1, pixels, alone := _seconds_for_each(functools.partial(segment, **options), photos))

    count = max(int(min(BATCH_PIXELS / pixels, ROW_SECONDS / 3 / alone)), 2)
    batch = np.stack(list(itertools.islice(itertools.cycle(photos), count)))
    if backend.on_device:
        on_device = functools.partial(batch_of, sys.modules["cupy"].asarray(batch))
        yield row(f"a batch of {count:,} on the device", count, pixels, _shortest(on_device))
        del on_device
    yield row(f"a batch of {count:,} from the host", count, pixels, together := _shortest(lambda: batch_of(batch)))

    large = mosaic(photos, min(LARGE_PIXELS, ROW_SECONDS / 4 / together * count * pixels))
    size = math.prod(large.shape[:2])
    yield row(f"one image of {size / 1e6:.3g} megapixels", 1, size, _shortest(lambda: segment(large, **options)))

    files = max(int(min(MOST_FILES, ROW_SECONDS / 2 / together * count)), 2)
    with tempfile.TemporaryDirectory() as scratch:
        folder = jpeg_folder(Path(scratch) / "photos", photos, files)
        yield row(f"a job of {files:,} JPEG files", files, pixels, _shortest(lambda: run_job(folder, **options)))
        # On a GPU this is long enough for the workers' start to matter little.
        count = max(int(min(MOST_IN_SHARDS, 2 * ROW_SECONDS / together * count)), 2)
        shards = tar_shards(Path(scratch) / "shards", list(jpegs(photos, len(photos))), count, max(count // 64, 100))
        options["format"] = "parquet" if importlib.util.find_spec("pyarrow") else "tar"
        seconds = _shortest(lambda: run_job(shards, **options), 0)
        yield row(f"{count:,} in shards, to {options['format']}", count, pixels, seconds)


def jpegs(photos: Sequence[np.ndarray], count: int) -> Iterator[bytes]:
    """The photos as JPEG files' contents, over and over until there are this many."""
    encoded = []
    for photo in photos:
        Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=90)
        encoded.append(file.getvalue())
    return itertools.islice(itertools.cycle(encoded), count)


def jpeg_folder(folder: Path, photos: Sequence[np.ndarray], count: int) -> Path:
    folder.mkdir()
    for number, contents in enumerate(jpegs(photos, count)):
        (folder / f"{number:07}.jpg").write_bytes(contents)
    return folder


def tar_shards(folder: Path, jpegs: Sequence[bytes], count: int, per_shard: int) -> Path:
    """WebDataset shards of `count` photos in all."""
    folder.mkdir()
    for first in range(0, count, per_shard):
        with tarfile.open(folder / f"{first:07}.tar", "w") as shard:
            for number in range(first, min(first + per_shard, count)):
                (entry := tarfile.TarInfo(f"{number:07}.jpg")).size = len(data := jpegs[number % len(jpegs)])
                shard.addfile(entry, io.BytesIO(data))
    return folder


def run_job(inputs: Path, **options: Any) -> None:
    """Into a new folder beside the inputs."""
    if segment_files(inputs, tempfile.mkdtemp(dir=inputs.parent), **options).failed:
        raise RuntimeError(f"the job on {inputs} failed")


def _shortest(run: Callable[[], Any], seconds: float = math.inf) -> float:
    """The shortest of as many runs as fit the time, which by default is that of a row."""
    end, best = time.perf_counter() + min(seconds, ROW_SECONDS), math.inf
    while best == math.inf or time.perf_counter() + best < end:
        best = min(best, best_seconds({"": run}, 1)[""])
    return best


def _seconds_for_each(run: Callable[[np.ndarray], Any], photos: Sequence[np.ndarray]) -> float:
    """The mean over as many of the photos as fit a row's time."""
    end, times = time.perf_counter() + ROW_SECONDS, list[float]()
    for photo in photos:
        if not times or time.perf_counter() < end:
            times.append(_shortest(functools.partial(run, photo), ROW_SECONDS / len(photos)))
    return sum(times) / len(times)
