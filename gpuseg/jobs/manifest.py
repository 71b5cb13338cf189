"""A job's `manifest.csv`: what became of each input."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gpuseg.io.names import LABELS, MANIFEST
from gpuseg.jobs.ledger import Entry, Ledger, Successor
from gpuseg.jobs.records import FORMAT_VERSION, printable
from gpuseg.jobs.tables import write_csv
from gpuseg.system.atomic import replacing

_FIRST_COLUMNS = ["path", "status", "width", "height", "depth", "regions", "error", "labels", "settings"]
_COLUMNS = [*_FIRST_COLUMNS, "subject", "frames"]


def check_manifest_is_ours(ledger: Ledger) -> None:
    """Data sets often come with a manifest.csv of their own."""
    path = ledger.destination.folder / MANIFEST
    if path.exists() and not any(ledger.entries()):
        with path.open("rb") as file:
            start = file.read(4096)
        if not all(column.encode() in start for column in _FIRST_COLUMNS):
            raise FileExistsError(f"{path} is not gpuseg's manifest; move it or choose another folder")


def withdraw_manifest(folder: Path) -> None:
    """Remove the manifest, as it is about to be out of date."""
    _keep_if_edited(folder / MANIFEST)
    (folder / MANIFEST).unlink(missing_ok=True)


def write_manifest(ledger: Ledger, unmatched: Iterable[tuple[str, str]]) -> None:
    def rows() -> Iterator[list[Any]]:
        yield from itertools.starmap(_row, ledger.entries_and_successors())
        for path, error in unmatched:
            yield _row(Entry("", path, "", "", "", "failed", error=error), None)

    path = ledger.destination.folder / MANIFEST
    with replacing(path, ledger.destination.staging) as file:
        write_csv(file, _COLUMNS, rows(), FORMAT_VERSION)
        _keep_if_edited(path)


def _keep_if_edited(path: Path) -> None:
    """A manifest with anything added is the user's work. It is moved aside as it is, in whatever form it was saved."""
    if path.exists() and not _is_as_written(path):
        copies = (path.with_suffix(f".edited-{number}.csv") for number in itertools.count(1))
        copy = path.rename(next(copy for copy in copies if not copy.exists()))
        warnings.warn(f"{path} had been edited; that version is now {copy.name}", stacklevel=2)


def _is_as_written(path: Path) -> bool:
    try:
        with path.open(newline="", encoding="utf-8") as file:
            rows = csv.reader(file)
            header = next(rows, [])
            if header not in ([*_FIRST_COLUMNS, "format_version"], [*_COLUMNS, "format_version"]):
                return False
            return all(len(row) == len(header) and row[-1].isdecimal() for row in rows)
    except (UnicodeError, csv.Error):
        return False


def _row(entry: Entry, successor: Successor | None) -> list[Any]:
    """Paths start at the root or with "./", and errors with a letter, so no cell is a spreadsheet formula."""
    source, status, error, settings = entry.source, entry.status, entry.error, entry.settings
    size, regions, labels, more = ["", "", ""], "", "", ["", ""]
    if successor:
        source, status = successor.source, "failed" if successor.error else "outdated"
        error = successor.error and f"{successor.error} (its outdated results are kept)"
    elif status == "done":
        size, regions = [*entry.shape.split()[::-1], "1"][:3], str(entry.regions)
        labels = "./" + entry.name + [end for end in entry.outputs.split() if end in LABELS.values()][-1]
        more = [entry.subject, str(entry.frames or 1)]
    error = error if error[:1].isalpha() or not error else f"error: {error}"
    return [as_text(source), status, *size, regions, *map(as_text, (error, labels, settings)), *more]


def as_text(cell: str) -> str:
    """Some spreadsheets start a new cell at a semicolon, a tab or a line's end. Before a formula, it is spelled out."""
    return re.sub(r'[;\t\r\n](?=[\s"]*[-+=@])', lambda found: f"\\x{ord(found[0]):02x}", printable(cell))
