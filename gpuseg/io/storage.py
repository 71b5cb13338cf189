"""Shards lie on a disk or, where the user names a URL, in object storage. fsspec reaches both."""

import os
import re
from typing import Any, BinaryIO

_READ_AHEAD = 2**24


def is_url(place: Any) -> bool:
    """A drive's letter is no scheme. `pathlib` leaves a URL only one slash, and that is still taken for one."""
    return bool(re.match(r"[A-Za-z][\w+.-]+:[:/\\]", os.fspath(place))) and not os.path.lexists(place)


def file_system(place: str) -> tuple[Any, str]:
    """The file system of a URL or a local path, and the place's path in it."""
    import fsspec

    if not is_url(place):
        return fsspec.filesystem("file"), os.path.abspath(place).replace(os.sep, "/")
    system, path = fsspec.core.url_to_fs(re.sub(r"^([\w+.-]+):/(?!/)", r"\1://", place.replace(os.sep, "/")))
    system.invalidate_cache()  # another job may have written since it was last listed
    return system, path


def open_for_reading(place: str) -> BinaryIO:
    if not is_url(place):
        return open(place, "rb", 2**16)
    system, path = file_system(place)
    return system.open(path, "rb", block_size=_READ_AHEAD)


def files_below(place: str) -> dict[str, dict[str, Any]]:
    """The URL and the details of each file in a folder and its subfolders, or of one file, or of a pattern's."""
    system, path = file_system(place)
    found = system.glob(path, detail=True) if "*" in path else system.find(path, detail=True)
    url_of = system.unstrip_protocol if is_url(place) else os.path.normpath
    return {url_of(name): details for name, details in sorted(found.items()) if details["type"] != "directory"}
