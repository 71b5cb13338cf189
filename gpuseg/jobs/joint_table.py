"""A job's `regions.csv`: the tables of all its images in one."""

import csv
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpuseg.io.names import JOINT_TABLE, REGIONS
from gpuseg.jobs.ledger import Ledger
from gpuseg.jobs.manifest import as_text, keep_if_edited
from gpuseg.jobs.outputs import of_frame
from gpuseg.jobs.shares import Share
from gpuseg.jobs.tables import FORMAT_VERSION, write_csv
from gpuseg.system.atomic import replacing

_FIRST_COLUMNS = ["image", "frame"]
_NAME = re.compile(r"regions(\.part-\d+-of-\d+)?\.csv")


def _path(ledger: Ledger, share: Share) -> Path:
    return ledger.destination.folder / JOINT_TABLE.replace(".csv", f"{share.tag}.csv")


def _is_ours(header: list[str]) -> bool:
    return header[:2] == _FIRST_COLUMNS and header[-1] == "format_version"


def _remove(path: Path) -> None:
    keep_if_edited(path, _is_ours)
    path.unlink(missing_ok=True)


def withdraw(ledger: Ledger, share: Share) -> None:
    """Removes those that are out of date: this run's own if it has work, and any of a job that was split otherwise."""
    for path in ledger.destination.folder.glob("regions*.csv"):
        is_own, is_a_neighbours = (
            path == _path(ledger, share),
            share.tag and path.name.endswith(f"-of-{share.parts}.csv"),
        )
        if _NAME.fullmatch(path.name) and (ledger.queued if is_own else not is_a_neighbours) and _starts_as_ours(path):
            _remove(path)


def write(ledger: Ledger, share: Share) -> None:
    """A column that only some images have is empty for the others."""
    if (path := _path(ledger, share)).exists() and _starts_as_ours(path):
        return
    columns: dict[str, None] = {}
    for *_, table in _tables(ledger):
        with table.open(newline="", encoding="utf-8-sig", errors="replace") as text:
            columns |= dict.fromkeys(next(csv.reader(text), ()))
    columns.pop("format_version", None)

    def rows() -> Iterator[list[object]]:
        for name, frame, table in _tables(ledger):
            with table.open(newline="", encoding="utf-8-sig", errors="replace") as text:
                yield from ([name, frame, *map(row.get, columns)] for row in csv.DictReader(text))

    if columns:
        with replacing(path, ledger.destination.staging) as file:
            write_csv(file, [*_FIRST_COLUMNS, *columns], rows(), FORMAT_VERSION)
            _remove(path)


def _starts_as_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(64).startswith(",".join([*_FIRST_COLUMNS, "label"]).encode())


def _tables(ledger: Ledger) -> Iterator[tuple[str, int, Path]]:
    """Each finished image's name as a cell, and the time point and the path of each of its tables."""
    for entry, successor in ledger.entries_and_successors():
        if entry.status == "done" and not successor and REGIONS in entry.outputs:
            for frame in range(entry.frames or 1):
                path = ledger.destination.folder / (
                    entry.name + (of_frame(frame, REGIONS) if entry.frames else REGIONS)
                )
                if os.path.exists(path):
                    yield as_text(entry.name if entry.name[:1].isalnum() else f"./{entry.name}"), frame, path
