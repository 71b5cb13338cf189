"""What the API asks of a method."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gpuseg.backends.operations import Batch, Forest, Operations, Partition
from gpuseg.image.raster import Raster


class Builder(Protocol):
    """A method once it has decided how to treat some images."""

    @property
    def subject(self) -> str:
        """What it takes the images for: "photo", "scene", or "" if that makes no difference to it."""

    def build(self, ops: Operations, batch: Batch, leaves: Partition | None, min_size: int) -> Forest:
        """Each image's hierarchy, from the caller's `leaves` or else its own."""

    def altitudes(self, forest: Forest) -> list[np.ndarray]: ...

    def automatic_merges(self, ops: Operations, batch: Batch, forest: Forest) -> np.ndarray:
        """How many of each hierarchy's first merges its automatic cut applies."""


class Group(NamedTuple):
    """Those of a batch's images that a method treats alike: their indices, a batch of them alone, and their builder."""

    images: Sequence[int]
    batch: Batch
    builder: Any  #: a `Builder`, or `Objects`, which builds several hierarchies and chooses nodes


@runtime_checkable
class Method(Protocol):
    name: ClassVar[str]
    #: Whether its altitudes are levels, 1, 2, ..., which mean the same in every image.
    has_levels: ClassVar[bool]
    #: Which of an image's edges and features it goes by.
    takes: ClassVar[tuple[str, ...]]

    @property
    def sigma(self) -> float:
        """The σ with which Si·Se chooses among its cuts."""

    def groups(self, batch: Batch) -> Iterator[Group]: ...

    def bytes_needed(self, raster: Raster) -> int: ...


class SameForAll:
    """For a method that treats every image alike, and so is its own builder."""

    subject = ""

    def groups(self: Any, batch: Batch) -> Iterator[Group]:
        yield Group(range(len(batch.rasters)), batch, self)

    def altitudes(self, forest: Forest) -> list[np.ndarray]:
        return forest.altitudes()
