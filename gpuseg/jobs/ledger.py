"""The record, inside the output folder, of what each output was made from."""

import os
import pickle
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from gpuseg.io.names import PRIVATE_FOLDER
from gpuseg.jobs.records import FORMAT_VERSION, Destination, Order, Outcome

_FILE = "ledger.sqlite"
_COLUMNS = "name BLOB PRIMARY KEY, source BLOB, stamp TEXT, settings TEXT, outputs TEXT, status TEXT, digest TEXT"
# The steps from each format version to the next, starting from an empty file.
_UPGRADES = [
    [
        "CREATE TABLE job (key TEXT PRIMARY KEY, value BLOB)",
        f"CREATE TABLE images ({_COLUMNS}, shape TEXT, regions INTEGER, error BLOB) WITHOUT ROWID",
    ],
    [
        "ALTER TABLE images ADD COLUMN subject TEXT DEFAULT ''",
        "ALTER TABLE images ADD COLUMN frames INTEGER DEFAULT 0",
        "ALTER TABLE images ADD COLUMN tile_size INTEGER DEFAULT 0",
        "CREATE INDEX by_source ON images (source)",
        "CREATE TABLE successors (name BLOB PRIMARY KEY, source, stamp, settings, outputs, seal, error) WITHOUT ROWID",
        "CREATE TABLE roots AS SELECT value AS folder FROM job WHERE key = 'root'",
        "DROP TABLE job",
    ],
]
_NO_LOCKS = "its file system must support locks (on Lustre, mount it with flock), so choose another folder"
_ADVICE = {
    "SQLITE_BUSY": "close the program that has it open; if none has, " + _NO_LOCKS,
    "SQLITE_FULL": "free some space and run this again",
    "SQLITE_IOERR_WRITE": "free some space and run this again",
    "SQLITE_IOERR_LOCK": _NO_LOCKS,
    "SQLITE_IOERR_RDLOCK": _NO_LOCKS,
}


class Entry(NamedTuple):
    """One image's row. It is committed before any of `outputs` is written.

    So whichever of them exist, after any crash, were made from this input with these settings, unless the row has
    a `Successor`.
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
    subject: str = ""
    frames: int = 0
    tile_size: int = 0


class Successor(NamedTuple):
    """What is to replace the files of an `Entry`. They are still the entry's for as long as their stamp is `seal`."""

    name: str
    source: str
    stamp: str
    settings: str
    outputs: str
    seal: str
    error: str = ""

    def entry(self) -> Entry:
        return Entry(self.name, self.source, self.stamp, self.settings, self.outputs, error=self.error)


def _decoded(row: tuple) -> list:
    return [os.fsdecode(value) if isinstance(value, bytes) else value for value in row]


class Ledger:
    """Text is stored as bytes, since a file's name need not be valid text."""

    def __init__(self, db: sqlite3.Connection, destination: Destination) -> None:
        self._db, self.destination = db, destination

    def commit(self) -> None:
        self._db.commit()

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, [os.fsencode(each) if isinstance(each, str) else each for each in values])

    def root_for(self, folder: str) -> str:
        """Where the output names of the inputs in `folder` start: the widest input folder of any job here."""
        roots = [os.fsdecode(root) for (root,) in self._run("SELECT * FROM roots")]
        if around := [root for root in roots if Path(folder).is_relative_to(root)]:
            return min(around, key=len)
        self._run("INSERT INTO roots VALUES (?)", folder)
        return folder

    def get(self, name: str) -> Entry | None:
        row = self._run("SELECT * FROM images WHERE name = ?", name).fetchone()
        return row and Entry(*_decoded(row))

    def names_of(self, source: str) -> list[str]:
        return [os.fsdecode(name) for (name,) in self._run("SELECT name FROM images WHERE source = ?", source)]

    def successor(self, name: str) -> Successor | None:
        row = self._run("SELECT * FROM successors WHERE name = ?", name).fetchone()
        return row and Successor(*_decoded(row))

    def put(self, row: Entry | Successor) -> None:
        table = "images" if isinstance(row, Entry) else "successors"
        self._run(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    def forget(self, row: Entry | Successor) -> None:
        self._run(f"DELETE FROM {'images' if isinstance(row, Entry) else 'successors'} WHERE name = ?", row.name)

    def entries(self) -> Iterator[Entry]:
        return (Entry(*_decoded(row)) for row in self._rows("images"))

    def successors(self) -> Iterator[Successor]:
        return (Successor(*_decoded(row)) for row in self._rows("successors"))

    def entries_and_successors(self) -> Iterator[tuple[Entry, Successor | None]]:
        count = len(Entry._fields)
        for row in map(_decoded, self._rows("images LEFT JOIN successors USING (name)")):
            yield Entry(*row[:count]), None if row[count] is None else Successor(row[0], *row[count:])

    def unfinished(self) -> Iterator[str]:
        yield from (entry.name for entry in self.entries() if entry.status == "pending")
        yield from (successor.name for successor in self.successors() if not successor.error)

    def enqueue(self, order: Order) -> None:
        self._run("INSERT INTO temp.queue VALUES (?, ?)", order.name, pickle.dumps(order))

    def orders(self) -> Iterator[Order]:
        return (pickle.loads(order) for _, order in self._rows("temp.queue"))  # a table that only this run has

    def _rows(self, table: str) -> Iterator[tuple]:
        """Page by page, so that no query is open while rows are changed and committed."""
        last = b""
        while page := self._run(f"SELECT * FROM {table} WHERE name > ? ORDER BY name LIMIT 256", last).fetchall():
            yield from page
            last = page[-1][0]

    def record(self, outcome: Outcome) -> None:
        name, successor = outcome.name, self.successor(outcome.name)
        if outcome.error and successor:
            self.put(successor._replace(error=outcome.error))
        elif outcome.error:
            self._run("UPDATE images SET status = 'failed', error = ? WHERE name = ?", outcome.error, name)
        else:
            if successor:
                self.put(successor.entry())
                self.forget(successor)
            change = "status = 'done', digest = ?, shape = ?, regions = ?, subject = ?, frames = ?, tile_size = ?"
            values = (outcome.digest, " ".join(map(str, outcome.shape)), outcome.regions, outcome.subject)
            self._run(f"UPDATE images SET {change} WHERE name = ?", *values, outcome.frames, outcome.tile_size, name)
            if not outcome.digest:  # nothing vouches for these outputs, so the next run redoes them
                self._run("UPDATE images SET stamp = '' WHERE name = ?", name)


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    """Take the output folder for this run alone. The system frees the lock however the process ends."""
    private = folder / PRIVATE_FOLDER
    private.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(private / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"another job is writing to {folder}; wait for it or choose another folder") from None
    except (OSError, NotImplementedError) as error:
        advice = "let this user write to it" if isinstance(error, PermissionError) else _NO_LOCKS
        raise OSError(f"cannot lock {folder} ({error}); {advice}") from error
    path = private / _FILE
    with lock, _staging(private) as staging:
        try:
            with closing(sqlite3.connect(path, check_same_thread=False)) as db:
                _upgrade(db, folder)
                yield Ledger(db, Destination(folder, staging))
        except sqlite3.OperationalError as error:
            advice = _ADVICE.get(error.sqlite_errorname, "check the disk and the folder's permissions")
            raise OSError(f"cannot update {path}: {error}; {advice}") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{path} is damaged ({error}); delete it and rerun with overwrite=True") from error


def _upgrade(db: sqlite3.Connection, folder: Path) -> None:
    """Not committed here, so that a job that refuses to start leaves the ledger as an older release can read it."""
    db.execute("BEGIN EXCLUSIVE")  # a reader in the way is met now, before anything has changed
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise ValueError(f"{folder} was written by a newer release; upgrade gpuseg")
    for statement in (each for step in _UPGRADES[version:] for each in step):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    db.execute("CREATE TEMP TABLE queue (name BLOB PRIMARY KEY, pickled BLOB)")


def origin_of(path: str) -> tuple[str, str] | None:
    """The source and its digest, for a path that is an image's name in some job's folder. Changes nothing."""
    for folder in Path(path).parents:
        if (ledger := folder / PRIVATE_FOLDER / _FILE).is_file():
            name = os.fsencode(Path(path).relative_to(folder).as_posix())
            with closing(sqlite3.connect(f"{ledger.as_uri()}?mode=ro", uri=True)) as db:
                if row := db.execute("SELECT source, digest FROM images WHERE name = ?", (name,)).fetchone():
                    return os.fsdecode(row[0]), os.fsdecode(row[1])
    return None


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
