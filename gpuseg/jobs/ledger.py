"""The record, inside the output folder, of what each output was made from."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from gpuseg.jobs.records import FORMAT_VERSION, Destination, Outcome, Task

_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS job (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS images (
    name BLOB PRIMARY KEY, source BLOB, stamp TEXT, settings TEXT, outputs TEXT,
    status TEXT, digest TEXT, shape TEXT, regions INTEGER, error BLOB
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
CREATE TEMP TABLE queue (name BLOB PRIMARY KEY, source BLOB, stamp TEXT, suffixes TEXT) WITHOUT ROWID;
"""


class Entry(NamedTuple):
    """One image's row.

    It is committed before any of `outputs` is written, and files that no longer match it are deleted before
    it changes. So whichever of them exist, after any crash, were made from this input with these settings.
    """

    name: str
    source: str
    stamp: str
    settings: str
    outputs: str  #: the suffixes, between spaces
    status: str = "pending"
    digest: str = ""
    shape: str = ""
    regions: int | None = None
    error: str = ""


def _entry(row: tuple) -> Entry:
    return Entry._make(os.fsdecode(value) if isinstance(value, bytes) else value for value in row)


class Ledger:
    def __init__(self, db: sqlite3.Connection, destination: Destination) -> None:
        self._db, self.destination = db, destination

    def commit(self) -> None:
        self._db.commit()

    @property
    def root(self) -> str:
        """The input folder that the last job's output names start from."""
        row = self._db.execute("SELECT value FROM job WHERE key = 'root'").fetchone()
        return os.fsdecode(row[0]) if row else ""

    @root.setter
    def root(self, folder: str) -> None:
        self._db.execute("REPLACE INTO job VALUES ('root', ?)", (os.fsencode(folder),))

    def get(self, name: str) -> Entry | None:
        row = self._db.execute("SELECT * FROM images WHERE name = ?", (os.fsencode(name),)).fetchone()
        return row and _entry(row)

    def put(self, entry: Entry) -> None:
        name, source, *middle, error = entry
        row = (os.fsencode(name), os.fsencode(source), *middle, os.fsencode(error))
        self._db.execute("REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM images WHERE name = ?", (os.fsencode(name),))

    def entries(self, status: str = "%") -> Iterator[Entry]:
        return map(_entry, self._db.execute("SELECT * FROM images WHERE status LIKE ? ORDER BY name", (status,)))

    def enqueue(self, task: Task) -> None:
        row = (os.fsencode(task.name), os.fsencode(task.source), task.stamp, " ".join(task.suffixes))
        self._db.execute("INSERT INTO queue VALUES (?, ?, ?, ?)", row)

    def tasks(self) -> Iterator[Task]:
        """Page by page, so that no query is open while outcomes are committed."""
        query, last = "SELECT * FROM queue WHERE name > ? ORDER BY name LIMIT 256", b""
        while page := self._db.execute(query, (last,)).fetchall():
            for last, source, stamp, suffixes in page:
                yield Task(os.fsdecode(source), os.fsdecode(last), stamp, tuple(suffixes.split()))

    def record(self, outcome: Outcome) -> None:
        values: tuple[object, ...]
        if outcome.error:
            change, values = "status = 'failed', error = ?", (os.fsencode(outcome.error),)
        else:
            change = "status = 'done', digest = ?, shape = ?, regions = ?"
            values = (outcome.digest, " ".join(map(str, outcome.shape)), outcome.regions)
        self._db.execute(f"UPDATE images SET {change} WHERE name = ?", (*values, os.fsencode(outcome.name)))


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    """Take the output folder for this run alone. The system frees the lock however the process ends."""
    private = folder / ".gpuseg"
    private.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(private / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"another job is writing to {folder}; wait for it or choose another folder") from None
    path = private / "ledger.sqlite"
    with lock, _staging(private) as staging:
        try:
            with closing(sqlite3.connect(path, check_same_thread=False)) as db:
                if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise ValueError(f"{folder} was written by a newer release; upgrade gpuseg")
                db.executescript(_SCHEMA)
                yield Ledger(db, Destination(folder, staging))
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot update {path}: {error}; free some space and run this again") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{path} is damaged ({error}); delete it and rerun with overwrite=True") from error


@contextmanager
def _staging(private: Path) -> Iterator[Path]:
    """Removing earlier runs' folders also stops a dead job's Dask workers from publishing anything more."""
    for abandoned in private.glob("run-*"):
        shutil.rmtree(abandoned.rename(private / f"run-{os.urandom(8).hex()}"), ignore_errors=True)
    staging = private / f"run-{os.urandom(8).hex()}"
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
