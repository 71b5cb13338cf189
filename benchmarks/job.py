"""A job's memory, and the command's start-up. benchmarks/data_sets.py measures its rate.

python -m benchmarks.job [FOLDER_OF_JPEGS] [--backend cpu]
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from gpuseg.benchmark.measures import jpeg_folder
from gpuseg.benchmark.photos import load_photos
from gpuseg.system.threads import thread_count


def collection(folder: Path, photos: list[Path], count: int) -> Path:
    folder.mkdir()
    for number, photo in zip(range(count), itertools.cycle(photos)):
        (folder / f"{number:07}{photo.suffix}").symlink_to(photo.absolute())
    return folder


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and seconds of processor time, child processes included."""
    clock, processor = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - clock, sum(os.times()[:4]) - processor


def command(source: Path, scratch: Path, backend: str) -> list[str | Path]:
    output = tempfile.mkdtemp(dir=scratch)
    return [sys.executable, "-m", "gpuseg", "segment", source, "-o", output, "--backend", backend]


def peak_memory(scratch: Path, images: list[Path], backend: str, count: int, noun: str, *options: str) -> None:
    folder = collection(scratch / f"{count} {noun}", images, count)
    line = [*command(folder, scratch, backend), *options]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:  # sampled, because a child's recorded maximum starts from its parent's size
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"the job of {count} files failed")
    print(f"{f'{count:,} {noun}':<22}{peak / 1e6:7.0f} MB at peak")


def cube(scratch: Path) -> Path:
    """72 MB: 300 × 300 pixels of 200 bands."""
    spectra = np.random.default_rng(0).random((10, 10, 200), np.float32)
    np.save(scratch / "cube.npy", spectra.repeat(30, 0).repeat(30, 1))
    return scratch / "cube.npy"


def one_photo(scratch: Path, photo: Path, backend: str, repeats: int = 5) -> None:
    def run() -> None:
        subprocess.run(command(photo, scratch, backend), capture_output=True, check=True)

    clock, processor = statistics.median_low(timed(run) for _ in range(repeats))
    print(f"{'one photo':<22}{clock:7.2f} s from start to end, {processor:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", nargs="?", type=Path, help="by default, scikit-image's sample photos")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--memory-files", type=int, nargs="*", default=[100, 1_000])
    parser.add_argument("--cubes", type=int, nargs="*", default=[1, 30])
    arguments = parser.parse_args()
    print(f"{arguments.backend} backend, {thread_count()} cores")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos = sorted(arguments.photos.glob("*.jpg")) if arguments.photos else None
        photos = photos or sorted(jpeg_folder(scratch / "samples", load_photos(None, 5), 5).iterdir())
        one_photo(scratch, photos[0], arguments.backend)
        for count in arguments.memory_files:
            peak_memory(scratch, photos, arguments.backend, count, "photos")
        for count in arguments.cubes:
            peak_memory(scratch, [cube(scratch)], arguments.backend, count, "cubes", "--colorspace=bands")


if __name__ == "__main__":
    main()
