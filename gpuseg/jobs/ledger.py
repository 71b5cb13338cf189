"""The record, inside the output folder, of what each output was made from."""

import os
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gpuseg.io.names import PRIVATE_FOLDER
from gpuseg.jobs.records import FORMAT_VERSION, Destination, Order, Outcome
from gpuseg.jobs.shares import NO_LOCKS, Claim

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
    ["ALTER TABLE images ADD COLUMN orientation INTEGER DEFAULT 1"],
]
_ADVICE = {
    "SQLITE_BUSY": "close the program that has it open; if none has, " + NO_LOCKS,
    "SQLITE_FULL": "free some space and run this again",
    "SQLITE_IOERR_WRITE": "free some space and run this again",
    "SQLITE_IOERR_LOCK": NO_LOCKS,
    "SQLITE_IOERR_RDLOCK": NO_LOCKS,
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
    orientation: int = 1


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
        self.queued = 0

    def commit(self) -> None:
        self._db.commit()

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, [os.fsencode(each) if isinstance(each, str) else each for each in values])

    def roots(self) -> list[str]:
        return [os.fsdecode(root) for (root,) in self._run("SELECT * FROM roots")]

    def note_root(self, root: str) -> None:
        if root not in self.roots():
            self._run("INSERT INTO roots VALUES (?)", root)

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
        self.queued += 1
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
            facts = {
                name: getattr(outcome, name)
                for name in ("digest", "regions", "subject", "frames", "tile_size", "orientation")
            }
            facts |= {"shape": " ".join(map(str, outcome.shape))}
            change = "".join(f", {column} = ?" for column in facts)
            self._run(f"UPDATE images SET status = 'done'{change} WHERE name = ?", *facts.values(), name)
            if not outcome.digest:  # nothing vouches for these outputs, so the next run redoes them
                self._run("UPDATE images SET stamp = '' WHERE name = ?", name)


@contextmanager
def open_ledger(claim: Claim, own_inputs: Callable[[list[str]], Iterable[tuple[str, str]]]) -> Iterator[Ledger]:
    """Each part of a job has a ledger of its own, so that no two machines ever write to one file.

    `own_inputs` gives the source and the name of each of this run's inputs, for the roots of the earlier jobs here.
    """
    folder = claim.destination.folder
    path = folder / PRIVATE_FOLDER / f"ledger{claim.tag}.sqlite"
    try:
        with closing(sqlite3.connect(path, check_same_thread=False)) as db:
            with claim.gate:
                for other in sorted(path.parent.glob("ledger*.sqlite")):
                    if other != path and not claim.is_sibling(other.name):
                        _take_over(db, other, folder, own_inputs if claim.tag else None)
            _upgrade(db, folder)
            db.execute("CREATE TEMP TABLE queue (name BLOB PRIMARY KEY, pickled BLOB)")
            yield Ledger(db, claim.destination)
    except sqlite3.OperationalError as error:
        advice = _ADVICE.get(error.sqlite_errorname, "check the disk and the folder's permissions")
        raise OSError(f"cannot update {path}: {error}; {advice}") from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is damaged ({error}); delete it and rerun with overwrite=True") from error


def _take_over(db: sqlite3.Connection, path: Path, folder: Path, own_inputs: Any) -> None:
    """Moves rows here from the ledger of another split: those of `own_inputs`, or with None all.

    So each output is in one ledger only, however the job was divided before.
    """
    with closing(sqlite3.connect(path)) as other:
        for each in (db, other):
            _upgrade(each, folder)
            each.commit()
    db.execute("ATTACH ? AS other", (os.fspath(path),))
    db.execute("INSERT INTO main.roots SELECT * FROM other.roots EXCEPT SELECT * FROM main.roots")
    db.execute("CREATE TEMP TABLE own (source BLOB, name BLOB)")
    if own_inputs:
        roots = [os.fsdecode(root) for (root,) in db.execute("SELECT * FROM main.roots")]
        db.executemany("INSERT INTO own VALUES (?, ?)", (tuple(map(os.fsencode, each)) for each in own_inputs(roots)))
    is_own = "source IN (SELECT source FROM own) OR name IN (SELECT name FROM own)" if own_inputs else "1"
    for table in ("successors", "images"):
        rows = f"other.{table} WHERE name IN (SELECT name FROM other.images WHERE {is_own})"
        db.execute(f"REPLACE INTO main.{table} SELECT * FROM {rows}")
        db.execute(f"DELETE FROM {rows}")
    is_empty = not db.execute("SELECT 1 FROM other.images LIMIT 1").fetchall()
    db.execute("DROP TABLE own")
    db.commit()
    db.execute("DETACH other")
    if is_empty and path.name != "ledger.sqlite":
        path.unlink()


def _upgrade(db: sqlite3.Connection, folder: Path) -> None:
    """Not committed here, so that a job that refuses to start leaves the ledger as an older release can read it."""
    db.execute("BEGIN EXCLUSIVE")  # a reader in the way is met now, before anything has changed
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise ValueError(f"{folder} was written by a newer release; upgrade gpuseg")
    for statement in (each for step in _UPGRADES[version:] for each in step):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def origin_of(path: str) -> tuple[str, str] | None:
    """The source and its digest, for a path that is an image's name in some job's folder. Changes nothing."""
    for folder in Path(path).parents:
        for ledger in (folder / PRIVATE_FOLDER).glob("ledger*.sqlite"):
            name = os.fsencode(Path(path).relative_to(folder).as_posix())
            with closing(sqlite3.connect(f"{ledger.as_uri()}?mode=ro", uri=True)) as db:
                if row := db.execute("SELECT source, digest FROM images WHERE name = ?", (name,)).fetchone():
                    return os.fsdecode(row[0]), os.fsdecode(row[1])
    return None
