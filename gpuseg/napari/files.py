"""Making a layer and the command agree on its file, which napari's readers and gpuseg may read differently."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg.image.placement import Spacing

# The ways to read a file that may give what a layer shows.
_READINGS: list[dict[str, Any]] = [{}, {"channel_axis": 0}, {"channel_axis": None}, {"colorspace": "bands"}]


class Seen(NamedTuple):
    """What a layer shows."""

    shape: tuple[int, ...]
    bands: int
    spacing: Spacing | None
    level: int


def reading_like(path: str | None, seen: Seen) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The command's options for the same pixels, if there are any; and what the file states beyond the layer."""
    flags: dict[str, Any] = {"level": seen.level} if seen.level else {}
    if path is None:
        return flags | _spacing_flag(seen.spacing), {}
    for reading in _READINGS:
        with contextlib.suppress(ValueError, OSError):
            # napari turns no photo upright.
            source = gpuseg.io.open_image(path, orientation="stored", **reading, **flags)
            if source.shape == seen.shape and (source.bands == seen.bands or (source.bands, seen.bands) == (3, 4)):
                flags |= {name: str(value).lower() for name, value in reading.items()}
                flags |= {"orientation": "stored"} if source.orientation != 1 else {}
                stated = {"subject": source.subject, "georeference": source.georeference}
                if seen.spacing is None or (source.spacing and np.allclose(source.spacing, seen.spacing)):
                    return flags, stated | {"spacing": source.spacing}
                return flags | _spacing_flag(seen.spacing), stated
    return None, {}


def _spacing_flag(spacing: Spacing | None) -> dict[str, str]:
    if spacing is None:
        return {}
    return {"spacing": ",".join(f"{step:.12g}" for step in spacing) + (spacing.unit or "").replace("µ", "u")}
