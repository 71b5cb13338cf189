"""What a job from tar shards to Parquet adds to decoding and segmenting, and how its planning grows.

python -m benchmarks.data_sets FOLDER_OF_JPEGS [--backend cpu]
"""

import argparse
import io
import itertools
import os
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import imagecodecs
import numpy as np
from PIL import Image

import gpuseg
from benchmarks.job import collection
from gpuseg.api import intake
from gpuseg.api.tasks import Result
from gpuseg.benchmark.measures import tar_shards
from gpuseg.image.runs import Runs
from gpuseg.system.threads import thread_count


def best(work: Callable[[], object], repeats: int, clock: Callable[[], float] = time.perf_counter) -> float:
    def once() -> float:
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(repeats))


def job(inputs: Path, **options: object) -> Path:
    summary = gpuseg.segment_files(inputs, output := Path(tempfile.mkdtemp(dir=inputs.parent)), **options)
    assert summary.done and not summary.failed
    return output


def check_labels(scratch: Path, jpegs: list[bytes], backend: str) -> None:
    found = gpuseg.io.read_packed(job(tar_shards(scratch / "check", jpegs, 40, 20), format="parquet", backend=backend))
    for (_, labels), data in zip(found, itertools.cycle(jpegs)):
        assert np.array_equal(labels, gpuseg.segment(imagecodecs.jpeg8_decode(data), backend=backend))
    print("the labels equal segment's")


def outside_the_segmenting(scratch: Path, jpegs: list[bytes], count: int, repeats: int) -> None:
    """Segmenting is replaced by a look-up of finished runs."""
    shards, images = (
        tar_shards(scratch / "outside", jpegs, count, count // 2),
        list(map(imagecodecs.jpeg8_decode, jpegs)),
    )
    ready = {image.shape: Result(Runs.of(gpuseg.segment(image)), None, None, "photo") for image in images}
    with (
        mock.patch.object(intake, "run_batch", lambda task, images, *_: [ready[image.shape] for image in images]),
        mock.patch.dict(os.environ, GPUSEG_THREADS="1"),
    ):
        whole = best(lambda: job(shards, format="parquet"), repeats, time.process_time)
    some = list(itertools.islice(itertools.cycle(jpegs), count))
    decoding = best(lambda: deque(map(imagecodecs.jpeg8_decode, some), 0), repeats, time.process_time)
    print(f"outside the segmenting: {1e3 * whole / count:.2f} ms a photo, {whole / decoding:.2f} times bare decoding")


def thumbnails(scratch: Path, jpegs: list[bytes], backend: str, count: int, repeats: int) -> None:
    small = []
    for data in jpegs:
        Image.open(io.BytesIO(data)).resize((32, 32)).save(file := io.BytesIO(), "JPEG", quality=90)
        small.append(file.getvalue())
    shards, some = (
        tar_shards(scratch / "small", small, count, count // 2),
        list(itertools.islice(itertools.cycle(small), count)),
    )
    with mock.patch.dict(os.environ, GPUSEG_THREADS="1"):
        whole = best(lambda: job(shards, format="parquet", backend=backend), repeats)
        bare = best(
            lambda: gpuseg.segment_batch(np.stack(list(map(imagecodecs.jpeg8_decode, some))), backend=backend), repeats
        )
    print(f"32 × 32 JPEGs: {1e6 * whole / count:.0f} µs each, {whole / bare:.2f} times decoding and segment_batch")


def rates(scratch: Path, photos: list[Path], jpegs: list[bytes], backend: str, count: int, repeats: int) -> None:
    shards, files = (
        tar_shards(scratch / "rate", jpegs, count, count // (4 * thread_count())),
        collection(scratch / "files", photos, count),
    )
    images = list(map(imagecodecs.jpeg8_decode, jpegs))
    runs = {
        "in memory": lambda: deque(gpuseg.segment_stream((images * count)[:count], backend=backend), 0),
        "shards to Parquet": lambda: job(shards, format="parquet", backend=backend),
        "files to TIFFs": lambda: job(files, backend=backend),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for _, (name, run) in itertools.product(range(repeats), runs.items()):  # in turns, so that all meet the same load
        before = time.process_time()
        times[name].append((best(run, 1), time.process_time() - before))
    for name, each in times.items():
        seconds, own = min(each)
        share = min(times["in memory"])[0] / seconds
        print(f"{name}: {count / seconds:.0f} a second, {share:.0%}; {1e3 * own / count:.3f} ms each in this process")


def planning(scratch: Path, jpegs: list[bytes], count: int) -> None:
    """A shard is not opened until its turn, so the images in it make no difference."""
    (folder := scratch / f"planning {count}").mkdir()
    first = next(tar_shards(scratch / f"first {count}", jpegs, 2, 2).iterdir())
    for number in range(count):
        os.link(first, folder / f"{number}.tar")

    def stop(*_: object) -> None:
        seconds, megabytes = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e6
        print(f"planning {count:,} shards: {seconds:.2f} s, {megabytes:.1f} MB")
        raise InterruptedError

    tracemalloc.start()
    start = time.perf_counter()
    try:
        job(folder, format="parquet", progress=stop)
    except InterruptedError:
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--count", type=int, default=4000, help="the photos in each job whose rate is measured")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    photos = sorted(arguments.photos.glob("*.jpg"))
    jpegs, backend, repeats = [path.read_bytes() for path in photos], arguments.backend, arguments.repeats
    print(f"{backend} backend, {thread_count()} cores")
    with tempfile.TemporaryDirectory() as name:
        check_labels(scratch := Path(name), jpegs, backend)
        outside_the_segmenting(scratch, jpegs, 1000, repeats)
        thumbnails(scratch, jpegs, backend, 6000, repeats)
        planning(scratch, jpegs, 1000)
        if arguments.count:
            rates(scratch, photos, jpegs, backend, arguments.count, repeats)


if __name__ == "__main__":
    main()
