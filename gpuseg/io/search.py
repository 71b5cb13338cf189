"""Finding the images in a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from gpuseg.io.formats import has_envi_header, is_zarr
from gpuseg.io.names import OUTPUT_SUFFIXES, PRIVATE_FOLDER

_LITTER_FILES = {"thumbs.db", "ehthumbs.db", "desktop.ini", ".ds_store"}
_LITTER_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def absolute(path: str | os.PathLike[str]) -> str:
    """The full path of the same file. Links keep their names, but `..` leads up from where a link points."""
    path = os.path.join(os.getcwd(), path)
    if ups := list(re.finditer(r"[\\/]\.\.(?=[\\/]|$)", path)):
        path = os.path.realpath(path[: ups[-1].end()]) + path[ups[-1].end() :]
    return os.path.normpath(path)


def is_folder(path: str | os.PathLike[str]) -> bool:
    """Whether it is a folder to search. A Zarr store, or a part of one, is one image."""
    return os.path.isdir(path) and not os.path.normpath(path).lower().endswith(".zarr") and not is_zarr(path)


def problem_with(path: str) -> str | None:
    """Why something that a folder lists cannot be opened, if so."""
    if os.path.isfile(path) or os.path.isdir(path):
        return None
    return "it is no ordinary file" if os.path.exists(path) else "it is a broken or looping link"


def search(
    folder: str, suffixes: tuple[str, ...], passed_over: Counter[str], above: tuple[str, ...] = ()
) -> Iterator[tuple[str, str | None]]:
    """Each file below `folder` with one of these endings, and why it cannot be read, if so.

    All else is counted in `passed_over`, by its kind.
    """
    real = os.path.realpath(folder)
    if real in above:
        passed_over["link to a folder above"] += 1
        return
    outputs = [suffix for suffix in OUTPUT_SUFFIXES if suffix not in suffixes]
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name, ending = entry.name.lower(), os.path.splitext(entry.name)[1].lower()
                is_plain = entry.is_file(follow_symlinks=False)  # known without asking the disk
                if not is_plain and is_folder(entry.path):
                    if not name.startswith(".") and name not in _LITTER_FOLDERS:
                        yield from search(entry.path, suffixes, passed_over, (*above, real))
                    elif name != PRIVATE_FOLDER:
                        passed_over["hidden or system folder"] += 1
                elif name.startswith("._") or name in _LITTER_FILES:
                    passed_over["system litter"] += 1
                elif output := next(filter(entry.name.endswith, outputs), None):
                    passed_over[output] += 1
                # A dead link with no ending may have led to a folder of images.
                elif (
                    name.endswith(suffixes)
                    or (".zarr" in suffixes and not is_plain and os.path.isdir(entry.path))
                    or (".bsq" in suffixes and is_plain and has_envi_header(entry.path))
                    or not (ending or is_plain or os.path.exists(entry.path))
                ):
                    yield entry.path, None if is_plain else problem_with(entry.path)
                else:
                    passed_over[ending or "no ending"] += 1
    except OSError as error:
        yield folder, error.strerror
