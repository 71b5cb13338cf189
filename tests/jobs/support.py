"""Folders of small images, and ways to look at what a job made of them."""

import csv
import io
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

COMMAND = [sys.executable, "-m", "gpuseg"]
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
}


def picture(seed):
    """24 × 32 pixels in twelve blocks of colour."""
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return blocks.repeat(8, 0).repeat(8, 1)


def shifted(seed):
    """Unlike those of `picture`, its automatic labels tell the seeds apart."""
    return np.roll(picture(seed), (seed % 5, seed % 7), (0, 1))


def make_photos(folder, names):
    """`names` are relative paths, or how many files to make. File i holds `picture(i)`."""
    names = [f"{i % 3}/{i:04}.png" for i in range(names)] if isinstance(names, int) else names
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(seed)).save(folder / name)
    return folder


def encoded(pixels, ending="png"):
    Image.fromarray(pixels).save(file := io.BytesIO(), Image.registered_extensions()[f".{ending}"])
    return file.getvalue()


def write_tar(path, members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as archive:
        for name, data in members.items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def make_shards(folder, count, each=3):
    """Image j of shard i is `shifted(i * each + j)`, and has that number as its key."""
    for shard in range(count):
        write_tar(
            Path(folder, f"{shard}.tar"),
            {f"{n}.png": encoded(shifted(n)) for n in range(shard * each, (shard + 1) * each)},
        )
    return Path(folder)


def write_scene(path, pixels, size=10):
    """A GeoTIFF in UTM, with pixels of `size` metres."""
    import rasterio

    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(size, 0, 500_000, 0, -size, 5_000_000)}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **place) as file:
        file.write(bands)
    return path


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Applies to the modules that import it."""
    monkeypatch.chdir(tmp_path)


def contents(folder):
    """The bytes of every file but the job's private ones, by relative path."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {file.as_posix(): (folder / file).read_bytes() for file in files if file.parts[0] != ".gpuseg"}


def results(folder):
    """`contents` without the manifest."""
    return {name: data for name, data in contents(Path(folder)).items() if name != "manifest.csv"}


def manifest(folder):
    with open(folder / "manifest.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def counts(summary):
    return summary.done, summary.skipped, summary.failed


def start(*arguments, environment=(), **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=ENVIRONMENT | dict(environment), **pipes, **options)


def wait_for_labels(folder, count):
    deadline = time.monotonic() + 120
    while len(list(folder.glob("*/*.labels.tif"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)
