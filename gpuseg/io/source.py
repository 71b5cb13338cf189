"""An opened image, from which any window can be read."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpuseg.image.bands import chosen_bands
from gpuseg.image.placement import Spacing, without_unknown
from gpuseg.image.raster import Raster
from gpuseg.image.sizes import spacing_of
from gpuseg.image.windows import Window, extent, whole
from gpuseg.io.errors import Refused, decoding
from gpuseg.io.grid import Grid
from gpuseg.io.part import Part, checked_choice
from gpuseg.io.pixels import check_header
from gpuseg.io.samples import Ask, Shown, show, with_nodata
from gpuseg.io.stored import Block, Stored

Layer = Callable[[Window, int], Any]  # gives the part of a mask or the like for a box and a time point


class Source:
    """An image whose header has been read. `gpuseg.io.open_image` makes one.

    It holds no open file, can be pickled, and can be read from several threads at once.

    Attributes
    ----------
    shape, chunks : tuple of int
        `(H, W)` or `(D, H, W)`, of the image and of the boxes that it is stored in.
    bands, dtype, nbytes
        Those of the pixels that `read` gives for one time point.
    frames, levels : int
        How many time points it has, and how many levels its pyramid has.
    windowed : bool
        False for formats such as JPEG and PNG, where each `read` decodes the whole image.
    orientation : int
        The file's EXIF orientation, from 1 (upright as stored) to 8.
    files : tuple of str
        The files that are read: the image's own, its sidecars and a VRT's sources.
    colorspace, spacing, unit, georeference, band_names, band_scales, downsample, subject
        As in a `Raster`.
    """

    orientation = 1

    def __init__(
        self, name: str, stored: Stored, frame: int | None, fields: Mapping[str, Any], reopen: Callable[[], "Source"]
    ) -> None:
        self.name, self.layers = name, dict[str, Layer]()
        self._stored, self._grid, self._frame, self._reopen = stored, Grid(stored), frame, reopen
        self._answers: dict[Any, Any] = {}
        self._lock = threading.Lock()
        self.shape, self.chunks, self.windowed = self._grid.shape, self._grid.chunks, stored.chunks is not None
        self.frames, self.levels, self.files = stored.length("T"), stored.levels, stored.companions
        checked_choice("frame", frame, self.frames)

        self._fields = dict(fields)
        self._colorspace = self._fields.pop("colorspace", None)
        spacing = spacing_of(self._fields.pop("spacing", self._grid.spacing), len(self.shape))
        stated_unit = self._fields.pop("unit", None)
        self.unit = getattr(spacing, "unit", None) or stated_unit
        self.spacing = None if spacing is None else Spacing(spacing, self.unit, getattr(spacing, "origin", None))
        self.georeference = self._fields.pop("georeference", stored.georeference)
        self.band_names = self._fields.pop("band_names", None) or self._names()
        scales = self._fields.pop("band_scales", stored.band_scales)
        self.band_scales = scales if scales and len(scales) == self.bands else None
        self.downsample = self._fields.pop("downsample", stored.downsample)
        self.subject = self._fields.pop("subject", "scene" if stored.is_scene else "auto")

    def __repr__(self) -> str:
        return f"<Source {self.name}: {' × '.join(map(str, self.shape))} pixels, {self.bands} bands of {self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (), {"_answers": dict(self._answers)}

    @property
    def bands(self) -> int:
        return int(self._blank.shape[-1])

    @property
    def dtype(self) -> np.dtype:
        return self._blank.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self._blank.nbytes

    @property
    def colorspace(self) -> str | None:
        """Where the values decide it, as for floats that are tagged as RGB, they are read once."""
        return self._show_blank(functools.partial(self._ask, self._frame or 0, None)).colorspace

    def read(self, window: Sequence[slice] | None = None, frame: int | None = None) -> Raster[np.ndarray]:
        """Read the image or a part of it.

        Parameters
        ----------
        window : tuple of slice, optional
            One for each axis of `shape`. The result equals that part of the whole, and lies there on the map.
        frame : int, optional
            The time point, if it has several and none was given to `open_image`.
        """
        frame = self._frame if frame is None else Part(frame).frame
        with decoding(self.name):
            if frame is None and self.frames > 1:
                raise Refused(f"it has {self.frames} time points; choose one with frame=0 to {self.frames - 1}")
            frame, box = checked_choice("frame", frame, self.frames), self._grid.box(window)
            decoded = box if self.windowed else whole(self.shape)
            check_header(extent(decoded), self._stored.length("C"), self._stored.dtype.itemsize)
            block = self._without_gaps_of_unused_bands(self._load(decoded, frame))
            ask = functools.partial(self._ask, frame, block if extent(decoded) == self.shape else None)
            shown = show(block if decoded == box else _cut(block, box), self._stored.colour, self._colorspace, ask)
            layers = {name: layer(box, frame) for name, layer in self.layers.items()}
        masks = [mask for mask in (shown.mask, layers.pop("mask", None)) if mask is not None]
        fields: dict[str, Any] = {"value_range": (0, 255)} if shown.holds_bytes and shown.colorspace == "rgb" else {}
        fields |= self._fields
        grey = shown.pixels.shape[-1] == 1 and shown.colorspace == "gray"
        return Raster(
            np.require(shown.pixels[..., 0] if grey else shown.pixels, requirements=["C", "W"]),
            np.ascontiguousarray(functools.reduce(np.logical_and, masks), bool) if masks else None,
            shown.colorspace,
            channel_axis=None if grey else -1,
            spacing=self._spacing_at(box),
            unit=self.unit,
            georeference=self.georeference and self.georeference.moved(box[-2].start, box[-1].start),
            band_names=self.band_names,
            band_scales=self.band_scales,
            downsample=self.downsample,
            subject=self.subject,
            **layers,
            **fields,
        )

    def _spacing_at(self, box: Window) -> Spacing | None:
        if not (spacing := self.spacing) or not spacing.origin:
            return spacing
        starts = zip(spacing.origin, without_unknown(spacing), box, strict=True)
        return Spacing(spacing, self.unit, [origin + step * span.start for origin, step, span in starts])

    def _load(self, box: Window, frame: int) -> Block:
        return with_nodata(self._grid.fetch(box, frame), self._stored)

    def _without_gaps_of_unused_bands(self, block: Block) -> Block:
        wanted = self._fields.get("bands")
        if wanted is None or block.missing is None or block.missing.shape[-1] != self.bands:
            return block
        used = chosen_bands(Raster(block.samples, bands=wanted, band_names=self.band_names), self.bands)
        return Block(block.samples, block.missing & np.isin(np.arange(self.bands), used))

    def _ask(self, frame: int, loaded: Block | None, question: Callable[..., Any], *arguments: Any) -> Any:
        """The answer to a question about all of one time point, which may be in memory already."""

        def blocks() -> Iterator[Block]:
            held = loaded or (None if self.windowed else self._load(whole(self.shape), frame))
            return (_cut(held, box) if held else self._load(box, frame) for box in self._grid.pieces())

        with self._lock:
            if (key := (frame, question.__name__)) not in self._answers:
                self._answers[key] = question(blocks(), *arguments)
            return self._answers[key]

    def _show_blank(self, ask: Ask) -> Shown:
        pixel = np.ones((1, 1, self._stored.length("C")), self._stored.dtype)
        with decoding(self.name):
            return show(Block(pixel), self._stored.colour, self._colorspace, ask)

    @functools.cached_property
    def _blank(self) -> np.ndarray:
        """One pixel that has been through the reader tells what all will be like."""
        return self._show_blank(lambda *_: None).pixels

    def _names(self) -> tuple[str, ...] | None:
        if not (names := self._stored.band_names):
            return None
        if len(names) > self.bands:
            names = tuple(name for channel, name in enumerate(names) if channel != self._stored.colour.alpha)
        return names if len(names) == self.bands else None


def _cut(block: Block, box: Window) -> Block:
    return Block(block.samples[box], None if block.missing is None else block.missing[box])
