"""Going through a label image block by block, so that it need never be whole in memory."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol, runtime_checkable

import numpy as np

from gpuseg.image.windows import Window, covering, extent, thinned

BLOCK = {2: 2048, 3: 256}  # the side of what is read at once, by the number of dimensions
STEP = 4  # each overview is so many times smaller than the last, along y and x
SMALLEST_OVERVIEW = 256  # overviews go on until one is no wider than this
_BYTES_A_PIXEL = 16


@runtime_checkable
class WindowedLabels(Protocol):
    """Labels that lie on a disk, as those of a tiled image do."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def reader(self) -> Any:
        """Gives the labels of a window when it is indexed with one. It can be sent to other processes."""

    @property
    def scratch(self) -> Path:
        """A folder for temporary files, which those processes can see too."""

    def spread(self, stage: str, run: Callable[[Window], Any], windows: Sequence[Window], nbytes: int) -> Iterator[Any]:
        """Like `map`, on whatever workers there are. Each window needs `nbytes`."""


class Pyramid:
    """A label image as level 0, and its overviews. Each is filled while the level before it is written."""

    def __init__(self, labels: np.ndarray | WindowedLabels, has_overviews: bool) -> None:
        self._windowed = None if isinstance(labels, np.ndarray) else labels
        self.levels: list[Any] = [self._windowed.reader if self._windowed else labels]
        while has_overviews and max((shape := self.levels[-1].shape)[-2:]) > SMALLEST_OVERVIEW:
            if self._windowed:
                smaller = (*shape[:-2], *(-(-length // STEP) for length in shape[-2:]))
                self.levels.append(_Spooled(self._windowed.scratch / f"overview-{len(self.levels)}", smaller))
            else:
                self.levels.append(self.levels[-1][..., ::STEP, ::STEP])

    def blocks(
        self, level: int, handle: Callable[[Window, np.ndarray], Any], sides: Sequence[int] | None = None
    ) -> Iterator[tuple[Window, Any]]:
        """Each window of a level, in raster order, with what `handle(window, labels)` made of it."""
        labels, smaller = self.levels[level], self.levels[level + 1 : level + 2]
        dimensions = len(labels.shape)
        windows = list(covering(labels.shape, sides or (1, *[BLOCK[min(dimensions, 3)]] * 3)[-dimensions:]))
        if not self._windowed:
            yield from ((window, handle(window, labels[window])) for window in windows)
            return
        steps, nbytes = (1, STEP, STEP)[-dimensions:], _BYTES_A_PIXEL * int(np.prod(extent(windows[0])))
        run = functools.partial(_handle_and_thin, labels, steps, handle)
        results = self._windowed.spread("overviews" if level else "writing", run, windows, nbytes)
        with open(smaller[0].path if smaller else os.devnull, "wb") as spool:
            for (result, kept), window in zip(results, windows, strict=True):
                if smaller:
                    write_raw(spool, 0, smaller[0].shape, thinned(window, steps)[0], kept)
                yield window, result


@dataclass(frozen=True)
class _Spooled:
    """An overview in a scratch file."""

    path: Path
    shape: tuple[int, ...]

    def __getitem__(self, window: Window) -> np.ndarray:
        return np.array(np.memmap(self.path, np.int32, "r", shape=self.shape)[window])


def _handle_and_thin(labels: Any, steps: tuple[int, ...], handle: Any, window: Window) -> tuple[Any, np.ndarray]:
    block = labels[window]
    return handle(window, block), block[thinned(window, steps)[1]].copy()


def write_raw(file: BinaryIO, start: int, shape: tuple[int, ...], window: Window, block: np.ndarray) -> None:
    """Into a raw int32 array that begins at `start`. Unlike a memory map, this reports a full disk as an error."""
    corners = np.ravel_multi_index(tuple(np.mgrid[*window[:-1], window[-1].start : window[-1].start + 1]), shape)
    for position, row in zip(corners.ravel().tolist(), block.reshape(-1, block.shape[-1]), strict=True):
        file.seek(start + 4 * position)
        file.write(row.data)
