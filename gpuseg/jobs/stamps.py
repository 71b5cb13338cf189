"""Telling whether files have changed."""

import functools
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence

from gpuseg.io.local_gdal import local_files
from gpuseg.system import changes


def stamp_of(paths: Iterable[str]) -> str:
    """Equal stamps mean untouched files. A file that is out of reach gives an empty one."""
    try:
        stamps = [stamp for path in paths for _, stamp in _stamped(path)]
    except OSError:
        return ""
    return _joined(stamps)


def digest_of(paths: Iterable[str]) -> str:
    """Equal digests mean equal contents, however the files were moved or touched."""
    return _joined([_digest(file, stamp) for path in paths for file, stamp in _stamped(path)])


def digest_of_pixels(paths: Sequence[str]) -> str:
    """Of an image's files, with those behind a VRT. What a GIS adds when it shows them does not count."""
    behind = (file for path in paths if path.lower().endswith(".vrt") for file in local_files(path)[1:])
    return digest_of([*paths, *(file for file in behind if not file.lower().endswith((".aux.xml", ".ovr")))])


def _stamped(path: str) -> Iterator[tuple[str, str]]:
    """A file with its stamp, or each of a Zarr store."""
    status = os.stat(path)
    if not stat.S_ISDIR(status.st_mode):
        yield path, changes.stamp(path, status)
        return
    for folder, subfolders, names in os.walk(path):
        subfolders.sort()
        for name in sorted(names):
            yield from _stamped(os.path.join(folder, name))


@functools.lru_cache(maxsize=64)  # one mask may serve every image
def _digest(path: str, stamp: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(2**18):
            digest.update(block)
    return digest.hexdigest()[:32]


def _joined(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32]
