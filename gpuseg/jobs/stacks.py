"""Telling which files are the bands of one image, as Landsat and Sentinel-2 products ship them."""

import os
import re
from collections.abc import Iterable

from gpuseg.io import products
from gpuseg.jobs.records import Input

_ANY_BAND = r"B\d{1,2}A?"
# Sentinel-2 repeats a band at several resolutions, as R10m/..._B02_10m.jp2 and R20m/..._B02_20m.jp2.
_RESOLUTION = re.compile(r"(?<=[\\/])R\d+m[\\/](?=[^\\/]*$)|_\d+m(?=\.\w+$)")
_PRODUCT_PART = re.compile(r"_S[RT]$")  # Landsat names its reflectances SR_B4 and its temperature ST_B10


class Stacking:
    """Files whose paths differ only in the name of a band are one image.

    "all" stands for B1, B02, B8A and so on, less Landsat's thermal bands, whose gaps would unlabel good ground.
    """

    def __init__(self, bands: str | Iterable[str]) -> None:
        names = [str(band).strip() for band in (bands.split(",") if isinstance(bands, str) else bands)]
        self.bands = () if names == ["all"] else tuple(name.upper() for name in names)
        if not names or not all(names) or len(set(self.bands)) < len(self.bands):
            raise ValueError(f'stack takes "all", or each band once as the file names have it, not {bands!r}')
        band = "|".join(map(re.escape, self.bands)) or _ANY_BAND
        # A name that is no word of its own may run on, as in ch1sk1 or f00d1, where letters and digits change over.
        start, end = r"(?:(?<![a-z0-9])|(?<=\d)(?=[a-z]))", r"(?:(?![a-z0-9])|(?<=\d)(?=[a-z]{1,2}\d))"
        forms = [rf"(.*)(?<![a-z0-9])({band})(?![a-z0-9])(.*)", *[rf"(.*){start}({band}){end}(.*)"] * bool(self.bands)]
        self._patterns = [re.compile(form, re.IGNORECASE) for form in forms]

    def __str__(self) -> str:
        return ",".join(self.bands) or "all"

    def split(self, path: str) -> tuple[str, str] | None:
        """The name of the stack that a file belongs to, and its band. None if it is no band that is wanted."""
        folder, name = os.path.split(_RESOLUTION.sub("", path))
        if products.is_no_band(name) or (products.is_thermal(name) and not self.bands):
            return None
        stems = products.telling_part(name), os.path.splitext(name)[0]
        if not (found := next(filter(None, (each.fullmatch(stem) for each in self._patterns for stem in stems)), None)):
            return None
        stem = (_PRODUCT_PART.sub("", found[1].rstrip("_-. ")) + found[3]).strip("_-. ")
        return os.path.join(folder, f"{stem or 'bands'}.stack"), found[2].upper()

    def joined(self, source: str, paths: list[str]) -> Input:
        """The stack of these files, with each band at its finest resolution."""
        files: dict[str, str] = {}
        for path in sorted(paths, key=_resolution):
            _, band = self.split(path) or ("", "")
            if _resolution(first := files.setdefault(band, path)) == _resolution(path) and first != path:
                return Input(source, tuple(paths), error=f"both {first} and {path} are its band {band}; keep one")
        if missing := [band for band in self.bands if band not in files]:
            return Input(source, tuple(paths), error=f"it has no file for the band {missing[0]}")
        order = self.bands or sorted(files, key=lambda band: (int(band.strip("BA")), band))
        return Input(source, tuple(files[band] for band in order))


def _resolution(path: str) -> int:
    found = _RESOLUTION.search(path)
    return int(re.sub(r"\D", "", found[0])) if found else 0
