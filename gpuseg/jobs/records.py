"""What the parts of a job hand each other."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

#: Of the ledger and the manifest.
FORMAT_VERSION = 3
_EXAMPLES = 3


@dataclass(frozen=True)
class Input:
    """One image. `source` is its file, or for a stack of `bands` a name beside the first of them."""

    source: str
    bands: tuple[str, ...] = ()
    layers: dict[str, Any] = field(default_factory=dict)
    companions: tuple[str, ...] = ()  #: the world files, a VRT's sources and the like
    error: str = ""  #: why it cannot be read, if that is known already
    data: bytes | None = field(default=None, repr=False)  #: of a shard's member, whose layers may be bytes too

    @property
    def image_files(self) -> tuple[str, ...]:
        return self.bands or (self.source,)

    @property
    def files(self) -> tuple[str, ...]:
        return *self.image_files, *self.layers.values(), *self.companions


@dataclass(frozen=True)
class Order:
    """One input, and those of its outputs that are still to write: `name` plus each of `suffixes`."""

    input: Input
    name: str
    stamp: str
    suffixes: tuple[str, ...]
    outdated: tuple[str, ...] = ()  #: the endings of older files, which go once the new ones are in place
    #: Where it has outputs already, the side of their tiles, or 0 for none. Further ones must be made the same way.
    tile_size: int | None = None

    def failure(self, error: str) -> "Outcome":
        return Outcome(self.input.source, self.name, error=error)


@dataclass(frozen=True)
class Outcome:
    """What became of one input. `error` is empty if all went well.

    `shape` is that of one time point, and `frames` is their number if there are several, or else 0.
    `tile_size` is 0 unless it was done in tiles. `removed` is as in `Summary`. `orientation` is the file's EXIF tag.
    A shard has one outcome for itself, with no shape, and one for each image in it that failed.
    """

    source: str
    name: str = ""
    shape: tuple[int, ...] = ()
    regions: int = 0
    digest: str = field(default="", repr=False)
    error: str = ""
    subject: str = ""
    frames: int = 0
    tile_size: int = 0
    removed: int = 0
    orientation: int = 1


@dataclass
class Summary:
    """How far a run has got.

    Attributes
    ----------
    total : int
        The images found. A shard's are added once it has been read. At the end it is `done + skipped + failed`.
    done, skipped, failed : int
        Those finished by this run, those already finished before it, and those with an error.
    regions, pixels : int
        Sums over the images that this run finished.
    subjects : Counter
        How many of those were taken for a "photo" and for a "scene".
    examples : dict
        For each of those subjects, the first few images that were taken for it.
    turned : int
        How many of those are stored on their side or mirrored, by their EXIF orientation.
    shards : (int, int) or None
        The shards that have been dealt with, and their number.
    tiled : int
        How many of those were done in tiles.
    removed : int
        Outdated files of the redone images that were deleted, since this run did not ask for their kind.
    tiles : (str, int, int) or None
        While an image is done in tiles: the stage, the tiles that have passed it, and their number.
    seconds : float
        The time spent on them.
    backend : str
        Where they were computed.
    passed_over : Counter
        What the input folders hold besides the inputs, by ending or kind.
    """

    total: int = 0
    done: int = 0
    skipped: int = 0
    failed: int = 0
    regions: int = 0
    pixels: int = 0
    seconds: float = 0.0
    backend: str = ""
    passed_over: Counter[str] = field(default_factory=Counter)
    subjects: Counter[str] = field(default_factory=Counter)
    tiled: int = 0
    removed: int = 0
    tiles: tuple[str, int, int] | None = None
    turned: int = 0
    shards: tuple[int, int] | None = None
    examples: dict[str, list[str]] = field(default_factory=dict)

    def count_image(self, source: str, pixels: int, regions: int, subject: str, orientation: int) -> None:
        """One that has been finished."""
        self.done, self.pixels, self.regions = self.done + 1, self.pixels + pixels, self.regions + regions
        self.turned += orientation != 1
        if subject:
            self.subjects[subject] += 1
            if self.subjects[subject] <= _EXAMPLES:
                self.examples.setdefault(subject, []).append(source)

    def add(self, other: "Summary") -> None:
        """The counts of a shard."""
        for name in ("done", "regions", "pixels", "turned", "subjects", "passed_over"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for subject, sources in other.examples.items():
            self.examples[subject] = (self.examples.get(subject, []) + sources)[:_EXAMPLES]


@dataclass(frozen=True)
class Destination:
    """The output folder, and this run's own place in it for files that are still being written."""

    folder: Path
    staging: Path


def printable(text: str) -> str:
    """`text` with the bytes of a file name that is not UTF-8 spelled out."""
    return text.encode(errors="surrogatepass" if os.name == "nt" else "surrogateescape").decode(
        errors="backslashreplace"
    )
