"""Finding a job's input files."""

import io
import json
import os
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from gpuseg.jobs.records import MANIFEST, OUTPUT_SUFFIXES

PathLike = str | os.PathLike[str]

_STRAY_FILES = {"thumbs.db", "ehthumbs.db", "desktop.ini", ".ds_store", MANIFEST}
_STRAY_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


class Inputs:
    """The distinct files of a job. They are kept on disk, so that memory does not grow with their number.

    Paths are stored as bytes, since a file's name need not be valid text.
    """

    def __init__(self, suffixes: tuple[str, ...]) -> None:
        self.suffixes = suffixes
        self._unwanted_outputs = tuple(set(OUTPUT_SUFFIXES) - set(suffixes))
        self.root = ""  #: the deepest folder that holds every input
        self.passed_over: Counter[str] = Counter()
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE files (path BLOB PRIMARY KEY, error BLOB) WITHOUT ROWID")

    def close(self) -> None:
        self._db.close()

    def gather(self, paths: Iterable[PathLike], files_from: PathLike | None) -> None:
        """A path that matches nothing stops the job at once; a line of a list that does is one bad file."""
        for path in paths:
            if problem := self._add(os.fspath(path)):
                raise FileNotFoundError(f"{os.fspath(path)}: {problem}")
        first_problem = ""
        for number, path in _listed(os.fspath(files_from)) if files_from is not None else ():
            if problem := self._add(path):
                problem += f" (line {number} of the list"
                garbled = "\ufffd" in os.fsencode(path).decode(errors="replace")
                problem += ", which is not UTF-8; save it as that)" if garbled else ")"
                self._keep(os.path.abspath(path), problem)
                first_problem = first_problem or f"; {path}: {problem}"
        if not self.root:
            raise FileNotFoundError(f"there are no input files{first_problem}")

    def files(self) -> Iterator[str]:
        rows = self._db.execute("SELECT path FROM files WHERE error IS NULL ORDER BY path")
        return (os.fsdecode(path) for (path,) in rows)

    def unmatched(self) -> Iterator[tuple[str, str]]:
        """The listed paths and the folders that gave no file, each with the cause."""
        rows = self._db.execute("SELECT path, error FROM files WHERE error IS NOT NULL ORDER BY path")
        return ((os.fsdecode(path), os.fsdecode(error)) for path, error in rows)

    def _keep(self, path: str, error: str | None = None) -> None:
        row = (os.fsencode(path), error and os.fsencode(error))
        self._db.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", row)

    def _add(self, given: str) -> str:
        """Take a file or all that a folder holds. Returns why there was nothing, if so."""
        path = os.path.abspath(given)
        if os.path.isdir(given):
            found = 0
            for file in self._walk(path, ()):
                self._keep(file)
                found += 1
            if not found:
                return f"the folder holds no files ending in {', '.join(self.suffixes)}"
        elif not os.path.isfile(given):
            return "no such file or folder"
        elif self._is_stray(os.path.basename(path)):
            return ""
        else:
            self._keep(path)
            path = os.path.dirname(path)
        if path != self.root:
            self.root = os.path.commonpath([self.root or path, path])
        return ""

    def _is_stray(self, name: str) -> bool:
        return name.endswith(self._unwanted_outputs) or name.startswith("._") or name.lower() in _STRAY_FILES

    def _walk(self, folder: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above:  # a link back up the tree
            return
        try:
            entries = os.scandir(folder)
        except PermissionError as error:
            self._keep(folder, error.strerror)
            return
        with entries:
            for entry in entries:
                name = entry.name.lower()
                if entry.is_dir():
                    if not name.startswith(".") and name not in _STRAY_FOLDERS:
                        yield from self._walk(entry.path, (*above, real))
                elif self._is_stray(entry.name):
                    continue
                elif not name.endswith(self.suffixes):
                    self.passed_over[os.path.splitext(name)[1] or "no ending"] += 1
                elif entry.is_file():
                    yield entry.path
                else:
                    self._keep(entry.path, "it is a broken link or no ordinary file")


def _listed(path: str) -> Iterator[tuple[int, str]]:
    """The numbered paths of a list in UTF-8 or UTF-16, where "-" is standard input."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
        encoding = json.detect_encoding(stream.peek(4)[:4])  # type: ignore[union-attr]
        lines = io.TextIOWrapper(stream, encoding, "surrogateescape")
        for number, line in enumerate(lines, 1):
            exact = line.rstrip("\n")
            # Explorer's "Copy as path" adds quotes, and joined lists carry byte-order marks inside.
            tidied = exact.strip().strip('\ufeff\x1a"').replace("\\", os.sep)
            # In whatever locale the job runs, the bytes of a name are those of UTF-8.
            exact, tidied = (os.fsdecode(text.encode(errors="surrogateescape")) for text in (exact, tidied))
            if tidied:
                yield number, exact if tidied == exact or os.path.exists(exact) else tidied
        lines.detach()
