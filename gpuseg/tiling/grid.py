"""An image's tiles, and the blocks of 2, 4, 8, ... tiles a side that they are joined into.

A pixel's *position* is its index in the flattened image. A leaf or a region is *named* by a pixel's position, which
puts names in the order that the whole image's numbers have.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from gpuseg.image.windows import Window, extent


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]
    size: int

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-length // self.size) for length in self.shape)

    def __len__(self) -> int:
        return math.prod(self.counts)

    @property
    def pixels(self) -> int:
        """In the largest tile."""
        return math.prod(extent(self.window(0)))

    def window(self, tile: int) -> Window:
        starts = (int(place) * self.size for place in np.unravel_index(tile, self.counts))
        return tuple(slice(start, min(start + self.size, end)) for start, end in zip(starts, self.shape, strict=True))

    def widened(self, window: Window, margin: int) -> Window:
        spans = zip(window, self.shape, strict=True)
        return tuple(slice(max(span.start - margin, 0), min(span.stop + margin, end)) for span, end in spans)

    def tiles_in(self, window: Window) -> list[int]:
        places = itertools.product(*(range(span.start // self.size, -(-span.stop // self.size)) for span in window))
        return [int(np.ravel_multi_index(place, self.counts)) for place in places]

    def tiles_at(self, positions: np.ndarray) -> np.ndarray:
        places = np.unravel_index(positions, self.shape)
        return np.ravel_multi_index([place // self.size for place in places], self.counts)

    def positions(self, window: Window, indices: np.ndarray) -> np.ndarray:
        """Those of a window's pixels, given by their indices in the flattened window."""
        places = zip(np.unravel_index(indices, extent(window)), window, strict=True)
        return np.ravel_multi_index([place + span.start for place, span in places], self.shape)

    def tiers(self) -> list["Grid"]:
        """This grid, then ever coarser ones, up to one block that is the whole image."""
        return [self] if len(self) == 1 else [self, *Grid(self.shape, 2 * self.size).tiers()]
