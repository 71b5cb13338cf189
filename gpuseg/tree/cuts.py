"""A level of detail as the caller names it, and the number of merges that it comes to."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from gpuseg.image import sizes
from gpuseg.image.options import option, positive_number, whole_number


class Hierarchies(NamedTuple):
    """What a cut asks of some hierarchies. The functions, which cost more, give an array for each."""

    leaf_counts: np.ndarray
    merge_counts: np.ndarray
    altitudes: Callable[[], Sequence[np.ndarray]]
    #: The pixels in each piece of the mask.
    piece_areas: Callable[[], Sequence[np.ndarray]]
    min_size: int


@dataclass(frozen=True)
class Cut:
    """At most one field is set; with none, the method chooses."""

    n_segments: int | None = option("Make this many regions.", int, short="-n")
    threshold: float | None = option("Apply every merge up to this altitude.", float)
    select: str | None = option("Choose the level by Si·Se.", Literal["goodness"])
    region_size: float | str | None = option(
        "The regions' mean size: pixels, or an area such as 2ha or 50um2.", metavar="SIZE", parse=sizes.pixels_or_text
    )

    def __post_init__(self) -> None:
        named = [name for name, value in vars(self).items() if value is not None]
        if len(named) > 1:
            raise ValueError(f"{' and '.join(named)} each choose the level of detail; pass only one")
        if self.n_segments is not None:
            whole_number("n_segments", self.n_segments, 1)
        if self.threshold is not None and (not isinstance(self.threshold, numbers.Real) or math.isnan(self.threshold)):
            raise ValueError(f"threshold must be a number, not {self.threshold!r}")
        if self.threshold is not None:
            object.__setattr__(self, "threshold", float(self.threshold))
        if isinstance(self.region_size, str):
            sizes.in_metres("region_size", self.region_size, 2)
        elif self.region_size is not None:
            object.__setattr__(self, "region_size", positive_number("region_size", self.region_size))
        if self.select not in (None, "goodness"):
            raise ValueError(f'select must be "goodness" or None, not {self.select!r}')

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def check_unset_for_markers(self) -> None:
        if named := [name for name, value in vars(self).items() if value is not None]:
            raise ValueError(f"markers and {named[0]} each choose the regions; pass only one")

    def in_pixels(self, pixel_area: float | None) -> "Cut":
        """With an area as so many pixels, each of `pixel_area` m²."""
        if not isinstance(self.region_size, str):
            return self
        return Cut(region_size=sizes.in_pixels("region_size", self.region_size, 2, pixel_area))

    def merges(self, trees: Hierarchies, pixel_areas: Iterable[float | None] = ()) -> np.ndarray:
        """How many of each hierarchy's first merges to apply, for a cut that needs no pixel values."""
        if self.threshold is not None:
            return np.array([merges_up_to(self.threshold, each) for each in trees.altitudes()])
        if self.n_segments is not None and (trees.leaf_counts - trees.merge_counts <= 1).all():
            return merges_for_count(self.n_segments, trees.leaf_counts, trees.merge_counts)
        counts, pixel_areas = [], iter(pixel_areas)
        for areas, leaves in zip(trees.piece_areas(), trees.leaf_counts.tolist(), strict=True):
            size: Any = self.in_pixels(next(pixel_areas, None)).region_size
            wanted = self.n_segments or round(min(int(areas.sum()) / size, int(areas.sum())))
            # Where no count was named, there is no need to keep it exact at the cost of spending it on specks.
            counts.append(counts_with_specks(max(min(wanted, leaves), 1), areas, trees.min_size, not size)[-1])
        return np.clip(trees.leaf_counts - np.array(counts), 0, trees.merge_counts)


def counts_with_specks(most: int, piece_areas: np.ndarray, min_size: int, is_exact: bool = True) -> np.ndarray:
    """For each count from 1 to `most`, the regions to leave under a mask. A larger count never leaves fewer.

    Pieces under `min_size` or under a mean region's size are each a region on top of the count. With `is_exact`, the
    second kind are counted like the others once the count has room for them all.
    """
    wanted, large = np.arange(1, most + 1), np.sort(piece_areas[piece_areas >= min_size])
    counted = len(large) - np.searchsorted(large, piece_areas.sum() / wanted)
    if is_exact:
        counted[wanted >= len(large)] = len(large)
    return np.maximum.accumulate(len(piece_areas) + np.where(counted > 0, wanted - counted, 0))


class CutOptions(TypedDict, total=False):
    """The fields of `Cut`, as keyword arguments for a type checker."""

    n_segments: int | None
    threshold: float | None
    select: str | None
    region_size: float | str | None


def merges_for_count(n_segments: int, leaf_counts: np.ndarray | int, merge_counts: np.ndarray | int) -> np.ndarray:
    return np.clip(np.asarray(leaf_counts, np.int64) - min(int(n_segments), 2**31), 0, merge_counts)


def merges_up_to(threshold: float, altitudes: np.ndarray) -> int:
    """Compared in float64, so that a threshold just under an altitude does not round up to it."""
    return int(np.searchsorted(altitudes, np.float64(threshold), side="right"))
