"""A job's `manifest.csv`: what became of each input."""

import contextlib
import csv
import io
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from gpuseg.io import storage
from gpuseg.io.names import LABELS, MANIFEST
from gpuseg.jobs.ledger import Entry, Ledger, Successor
from gpuseg.jobs.receipts import Receipt, Store
from gpuseg.jobs.records import FORMAT_VERSION, printable
from gpuseg.jobs.shares import Share
from gpuseg.jobs.tables import write_csv
from gpuseg.system.atomic import replacing

_FIRST_COLUMNS = ["path", "status", "width", "height", "depth", "regions", "error", "labels", "settings"]
_LATER_COLUMNS = ["subject", "frames", "orientation", "images"]  # format version 2 has the first two
_COLUMNS = [*_FIRST_COLUMNS, *_LATER_COLUMNS]


def name_for(share: Share) -> str:
    return MANIFEST.replace(".csv", f"{share.tag}.csv")


def check_manifest_is_ours(ledger: Ledger) -> None:
    """Data sets often come with a manifest.csv of their own."""
    path = ledger.destination.folder / MANIFEST
    if path.exists() and not any(ledger.entries()):
        with path.open("rb") as file:
            if not is_ours(file.read(4096)):
                raise FileExistsError(f"{path} is not gpuseg's manifest; move it or choose another folder")


def is_ours(start: bytes) -> bool:
    return all(column.encode() in start for column in _FIRST_COLUMNS)


def withdraw_manifests(store: Store, share: Share) -> None:
    """Removes those that are about to be out of date: this run's own, and any of a job that was split otherwise."""
    for place in _manifests_in(store.place):
        name = re.split(r"[\\/]", place)[-1]
        if name == name_for(share) or not (share.tag and name.endswith(f"-of-{share.parts}.csv")):
            system, path = storage.file_system(place) if not store.destination else (None, place)
            with contextlib.suppress(FileNotFoundError):  # another part may be doing the same
                if system is None:
                    keep_if_edited(Path(place), _is_header)
                    os.unlink(place)
                elif is_ours(system.cat_file(path, start=0, end=4096)):
                    system.rm_file(path)
                else:
                    raise FileExistsError(f"{place} is not gpuseg's manifest; move it or choose another folder")


def write_manifest(store: Store, share: Share, rows: Iterable[dict[str, Any]]) -> None:
    cells = ([row.get(column, "") for column in _COLUMNS] for row in rows)
    if not store.destination:
        write_csv(buffer := io.BytesIO(), _COLUMNS, cells, FORMAT_VERSION)
        store.write(name_for(share), buffer.getvalue())
        return
    with replacing(path := Path(store.path(name_for(share))), store.destination.staging) as file:
        write_csv(file, _COLUMNS, cells, FORMAT_VERSION)
        keep_if_edited(path, _is_header)


def read_manifest(folder: str | os.PathLike[str]) -> Iterator[dict[str, str]]:
    """The rows of a job's manifest, or of those of all its parts.

    Parameters
    ----------
    folder : path-like or URL
        The job's output folder.

    Examples
    --------
    >>> table = pandas.DataFrame(gpuseg.jobs.read_manifest("out"))  # doctest: +SKIP
    """
    if not (places := _manifests_in(os.fspath(folder))):
        raise FileNotFoundError(f"{os.fspath(folder)} holds no manifest")
    for place in places:
        with storage.open_for_reading(place) as file:
            yield from csv.DictReader(io.TextIOWrapper(file, "utf-8-sig", newline=""))


def _manifests_in(folder: str) -> list[str]:
    if storage.is_url(folder):
        places = list(storage.files_below(f"{folder.rstrip('/')}/manifest*.csv"))
    else:
        places = sorted(map(os.fspath, Path(folder).glob("manifest*.csv")))
    return [place for place in places if re.search(r"[\\/]manifest(\.part-\d+-of-\d+)?\.csv$", place)]


def _is_header(header: list[str]) -> bool:
    return header in ([*_FIRST_COLUMNS, *_LATER_COLUMNS[:count], "format_version"] for count in (0, 2, 4))


def keep_if_edited(path: Path, is_header: Callable[[list[str]], bool]) -> None:
    """A table with anything added is the user's work. It is moved aside as it is, in whatever form it was saved."""
    if path.exists() and not _is_as_written(path, is_header):
        copies = (path.with_suffix(f".edited-{number}{path.suffix}") for number in itertools.count(1))
        copy = path.rename(next(copy for copy in copies if not copy.exists()))
        warnings.warn(f"{path} had been edited; that version is now {copy.name}", stacklevel=2)


def _is_as_written(path: Path, is_header: Callable[[list[str]], bool]) -> bool:
    try:
        with path.open(newline="", encoding="utf-8") as file:
            rows = csv.reader(file)
            header = next(rows, [])
            return is_header(header) and all(len(row) == len(header) and row[-1].isdecimal() for row in rows)
    except (UnicodeError, csv.Error):
        return False


def file_row(entry: Entry, successor: Successor | None) -> dict[str, Any]:
    if successor:
        error = successor.error and f"{successor.error} (its outdated results are kept)"
        return row_of(successor.source, "failed" if error else "outdated", error, entry.settings)
    if entry.status != "done":
        return row_of(entry.source, entry.status, entry.error, entry.settings)
    labels = entry.name + [end for end in entry.outputs.split() if end in LABELS.values()][-1]
    sizes = dict(zip(("width", "height", "depth"), [*entry.shape.split()[::-1], "1"], strict=False))
    facts = {"regions": entry.regions, "subject": entry.subject, "frames": entry.frames or 1}
    return (
        row_of(entry.source, "done", entry.error, entry.settings, labels)
        | sizes
        | facts
        | {"orientation": entry.orientation, "images": 1}
    )


def shard_rows(receipt: Receipt, error: str) -> Iterator[dict[str, Any]]:
    if receipt.status != "done":
        yield row_of(receipt.source, "failed" if error else "pending", error, receipt.settings)
        return
    facts = {"regions": receipt.regions, "subject": receipt.subject, "images": receipt.images}
    yield row_of(receipt.source, "done", "", receipt.settings, receipt.name) | facts
    yield from (row_of(source, "failed", cause, receipt.settings) for source, cause in receipt.failures)


def row_of(source: str, status: str, error: str, settings: str = "", labels: str = "") -> dict[str, Any]:
    """Paths start at the root or with "./", and errors with a letter, so no cell is a spreadsheet formula."""
    error = error if error[:1].isalpha() or not error else f"error: {error}"
    cells = {"path": source, "error": error, "settings": settings, "labels": labels and f"./{labels}"}
    return {"status": status} | {name: as_text(text) for name, text in cells.items()}


def as_text(cell: str) -> str:
    """Some spreadsheets start a new cell at a semicolon, a tab or a line's end. Before a formula, it is spelled out."""
    return re.sub(r'[;\t\r\n](?=[\s"]*[-+=@])', lambda found: f"\\x{ord(found[0]):02x}", printable(cell))
