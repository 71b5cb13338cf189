"""A stored image as the caller counts its pixels: upright, in the order Z, Y, X, and one time point at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuseg.image.placement import Spacing
from gpuseg.image.windows import Window, covering, whole
from gpuseg.io.errors import Refused
from gpuseg.io.pixels import upright
from gpuseg.io.stored import Block, Stored

_PIECE_SAMPLES = 2**24


class Grid:
    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        #: The stored axis that each of the caller's runs along.
        self.letters = "Z" * ("Z" in stored.axes) + ("XY" if stored.orientation > 4 else "YX")
        self.shape = tuple(map(stored.length, self.letters))

    @property
    def chunks(self) -> tuple[int, ...]:
        chunks = self.stored.chunks or self.stored.shape
        return tuple(chunks[self.stored.axes.index(letter)] for letter in self.letters)

    @property
    def spacing(self) -> Spacing | None:
        """A distance between slices that is not given is NaN."""
        stated, unit = self.stored.steps, self.stored.unit
        *depth, y, x = (
            stated.get(letter, math.nan if letter == "Z" else stated.get("X", 0)) for letter in self.letters
        )
        steps = [*(step if 0 < step < math.inf else math.nan for step in depth), y, x]
        origin = [self.stored.origin.get(letter, 0.0) for letter in self.letters]
        tells_anything = unit or x != y or any(origin) or (depth and not math.isnan(steps[0]))
        is_known = all(0 < step < math.inf for step in (y, x))
        return Spacing(steps, unit, origin) if is_known and tells_anything else None

    def box(self, window: Sequence[slice] | None) -> Window:
        if window is None:
            return whole(self.shape)
        if len(window) != len(self.shape) or not all(isinstance(part, slice) for part in window):
            raise Refused(f"a window is one slice for each axis of the shape {self.shape}, not {window}")
        ranges = [range(length)[part] for length, part in zip(self.shape, window, strict=True)]
        if not all(each and each.step == 1 for each in ranges):
            raise Refused(f"the window {window} must hold pixels of the shape {self.shape}, and have no step")
        return tuple(slice(each.start, each.stop) for each in ranges)

    def pieces(self) -> Iterator[Window]:
        """Boxes of a bounded size that cover the image. They do not depend on how it is stored."""
        side = max(1, round((_PIECE_SAMPLES / self.stored.length("C")) ** (1 / len(self.shape))))
        return covering(self.shape, (side,) * len(self.shape))

    def fetch(self, box: Window, frame: int) -> Block:
        """The samples of a box, with their channels last."""
        stored, parts = self.stored, dict(zip(self.letters, box, strict=True))
        for letter, mirroring in zip(self.letters[-2:], [(3, 4, 7, 8), (2, 3, 6, 7)], strict=True):
            if stored.orientation in mirroring:
                length = stored.length(letter)
                parts[letter] = slice(length - parts[letter].stop, length - parts[letter].start)
        parts["T"] = slice(frame, frame + 1)
        samples, missing = stored.fetch(tuple(map(parts.get, stored.axes, whole(stored.shape))))
        return Block(self._arranged(samples), None if missing is None else self._arranged(missing))

    def _arranged(self, array: Any) -> np.ndarray:
        axes = self.stored.axes
        array = array.transpose(sorted(range(len(axes)), key=lambda axis: "ZYXCT".index(axes[axis])))
        return upright(array.reshape(*array.shape[: len(self.letters)], -1), self.stored.orientation)
