"""What the names of satellite products' and plate readers' files tell."""

import os
import re

_BAND = re.compile(r"(L[CEMOT]0\d_L[12]|T\d\d[A-Z]{3}_\d{8}T)\w*_(B\d\w*|TCI\w*)\.\w+")
# Landsat's thermal bands: B10 and B11 of the satellites 8 and 9, and B6 of the earlier ones.
_THERMAL = re.compile(r"L[COT]0[89]_L[12]\w*(?<!SR)_B1[01]\.|L[ET]0[457]_L[12]\w*_B6[._]", re.IGNORECASE)
# Sentinel-2's quality masks, Landsat 7's gap masks and ImageXpress's thumbnails, which all have a band's name.
_NO_BAND = re.compile(r"^MSK_|^LE07\w*_GM_B|_w\d_thumb", re.IGNORECASE)
# ImageXpress and MetaMorph put an id or a filter's name after a wavelength's number.
_AFTER_A_WAVELENGTH = re.compile(
    r"(?<=_w\d)([0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}|[a-z][^_]*)(?=_|$)", re.IGNORECASE
)
# Each channel has an action number of its own. The channel is set apart, since a well may have the same name.
_YOKOGAWA = re.compile(r"(?<=L\d\d)A\d\d(Z\d+)(C\d+)$")


def is_band_of_a_product(path: str) -> bool:
    """Of Landsat's or Sentinel-2's. In both, 0 is no data."""
    return bool(_BAND.fullmatch(os.path.basename(path)))


def is_thermal(name: str) -> bool:
    return bool(_THERMAL.match(name))


def is_no_band(name: str) -> bool:
    return bool(_NO_BAND.search(name))


def telling_part(name: str) -> str:
    """A file's name without its ending, and without what is incidental to its channel."""
    return _YOKOGAWA.sub(r"\1_\2", _AFTER_A_WAVELENGTH.sub("", os.path.splitext(name)[0]))
