"""Finding and reading a data set: its images, their ground truth, and other tools' results."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.io import loadmat

from gpuseg.io import IMAGE_SUFFIXES, read_labels
from gpuseg.io.errors import Refused, decoding
from gpuseg.io.names import LABELS
from gpuseg.io.search import search
from gpuseg.metrics.partitions import Partitions

_LABEL_SUFFIXES = (*IMAGE_SUFFIXES, *LABELS.values())


@dataclass(frozen=True)
class Sample:
    """One image of a data set. `truth` and `result` are each a file, or a folder of label files."""

    image: Path
    truth: Path
    result: Path | None = None


def find_samples(
    root: str | Path,
    split: str | None = None,
    *,
    truth: str | Path | None = None,
    results: str | Path | None = None,
    subset: bool = False,
) -> list[Sample]:
    """Pair the images of a data set with their ground truth, and with another tool's results.

    The partner of `a/cat.jpg` is `a/cat.EXT`, `a/cat.jpg.EXT`, `a/cat.jpg.labels.EXT`, or a folder `a/cat/`.

    Parameters
    ----------
    root : path-like
        A folder that holds `images/`, and `truth/` or `groundTruth/`; or, with `truth`, a folder of images.
    split : str, optional
        A subfolder of both. By default `test`, if `root/images` has one.
    truth, results : path-like, optional
        Folders of label files.
    subset : bool
        Leave out the images that have no partner. By default they are an error.
    """
    images = Path(root)
    if truth is None:
        images, truth = images / "images", images / ("groundTruth" if (images / "groundTruth").is_dir() else "truth")
        if not (images.is_dir() and truth.is_dir()):
            raise ValueError(
                f"{root} does not hold images/ with truth/ or groundTruth/; for a folder of your own images, "
                "name the folder of their label files with --truth"
            )
        split = split or ("test" if (images / "test").is_dir() else None)
    folders = [Path(truth, split or "")]
    if results is not None:
        folders.append(Path(results, split) if split and Path(results, split).is_dir() else Path(results))
    images = images / (split or "")
    if images.resolve() in (apart := [folder.resolve() for folder in folders]):
        raise ValueError(f"{images} holds both images and label files; keep them in separate folders")
    inner = [folder for folder in apart if folder.is_relative_to(images.resolve())]
    names = [
        name
        for name in _files(images, IMAGE_SUFFIXES)
        if not any((images.resolve() / name).is_relative_to(folder) for folder in inner)
    ]
    partners = [_partners(names, folder, subset) for folder in folders]
    samples = [
        Sample(images / name, *(found[name] for found in partners))
        for name in names
        if all(name in found for found in partners)
    ]
    if not samples:
        raise ValueError(f"{images} holds no images{' with label files named after them' * bool(names)}")
    return samples


def paired(images: Path, truth: Path, more_suffixes: tuple[str, ...]) -> dict[Path, Path]:
    """Each image of a folder that has a truth named after it, which may also have one of these endings."""
    if images.resolve() == truth.resolve():
        raise ValueError(f"{images} holds both images and label files; keep them in separate folders")
    names = [
        name for name in _files(images, IMAGE_SUFFIXES) if truth.resolve() not in (images.resolve() / name).parents
    ]
    if not (found := _partners(names, truth, True, more_suffixes)):
        raise ValueError(
            f"no file in {truth} is named after an image in {images}, as cat.png or cat.geojson is after cat.tif"
        )
    return {images / name: partner for name, partner in found.items()}


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files that a job finds below a folder, less hidden ones; `level2` comes before `level10`."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    names = []
    for path, problem in search(str(folder), suffixes, Counter()):
        if problem:
            raise ValueError(f"{path}: {problem}")
        names.append(Path(os.path.relpath(path, folder)))
    return sorted(
        (name for name in names if not name.name.startswith(".")),
        key=lambda name: re.sub(r"(?<![\d.])\d+", lambda number: number[0].zfill(20), str(name)),
    )


def _partners(
    names: list[Path], folder: Path, subset: bool, more_suffixes: tuple[str, ...] = (".mat",)
) -> dict[Path, Path]:
    """For each image, the one entry of `folder` that is named after it."""
    entries = defaultdict(set)
    for file in _files(folder, (*_LABEL_SUFFIXES, *more_suffixes)):
        entries[file.with_name(re.sub(r"\.(labels|regions)$", "", file.stem))].add(file)
        entries[file.parent].add(file.parent)
    owners: dict[Path, Path] = {}
    for name in names:
        found = sorted(entries[name] or entries[name.with_suffix("")])
        if len(found) > 1:
            raise ValueError(f"both {found[0]} and {found[1]} in {folder} could belong to {name}; keep one")
        if found and owners.setdefault(found[0], name) != name:
            raise ValueError(
                f"{folder / found[0]} could belong to {owners[found[0]]} or to {name}; "
                f"name label files after the whole image name, as in {name}.png"
            )
        if not found and not subset:
            raise ValueError(
                f"{folder} has no label file for {name}, such as {name.with_suffix('.png')}; "
                "add it, or pass --subset to score only the images that have one"
            )
    return {name: folder / entry for entry, name in owners.items()}


def read_partitions(path: str | Path) -> Partitions:
    """Read the segmentations of one image.

    Parameters
    ----------
    path : path-like
        A label file; a folder of them, taken in the order of their names; or a MATLAB file with a
        `groundTruth` or `segs` cell array, as in BSDS500.
    """
    path, boundaries = Path(path), None
    if path.is_dir():
        labels = [read_labels(path / name) for name in _files(path, _LABEL_SUFFIXES)]
    elif path.suffix.lower() != ".mat":
        labels = [read_labels(path)]
    else:
        with open(path, "rb") as file, decoding(path):
            contents = loadmat(file)
            if "groundTruth" in contents:
                people = [person[0, 0] for person in contents["groundTruth"].ravel()]
                labels, boundaries = ([p[key] for p in people] for key in ("Segmentation", "Boundaries"))
            elif "segs" in contents:
                labels = list(contents["segs"].ravel())
            else:
                raise Refused("it holds no `groundTruth` or `segs`; contour maps are scored with --ucm2")
    try:
        return Partitions.from_labels(labels, boundaries)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_ucm2(path: str | Path, thresholds: ArrayLike) -> Partitions:
    """Read a contour map on 0..1, from a MATLAB file's `ucm2` or a `.npy` file, and cut it."""
    suffix = Path(path).suffix.lower()
    with open(path, "rb") as file, decoding(path):
        grid = np.load(file) if suffix == ".npy" else loadmat(file).get("ucm2") if suffix == ".mat" else None
        if grid is None:
            raise Refused("it is no .npy file or .mat file with `ucm2`; label images are scored with --labels")
        if grid.max() > 1.001:
            raise Refused(f"its values reach {grid.max():g}; scale all the maps alike to 0..1")
    try:
        return Partitions.from_ucm2(grid, thresholds)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
