"""Deciding what each input still needs. No file is touched here."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from gpuseg.io.names import HIERARCHY
from gpuseg.jobs.inputs import Inputs, name_below
from gpuseg.jobs.ledger import Entry, Ledger, Successor
from gpuseg.jobs.outputs import endings_on_disk
from gpuseg.jobs.records import Input, Order, Summary
from gpuseg.jobs.stamps import digest_of, stamp_of


@dataclass
class Planner:
    ledger: Ledger
    inputs: Inputs
    settings: str
    suffixes: tuple[str, ...]
    overwrite: bool

    def __post_init__(self) -> None:
        self.folder, self.root = self.ledger.destination.folder, self.inputs.root_among(self.ledger.roots())
        self.ledger.note_root(self.root)
        self._dropped = HIERARCHY if self.inputs.suffixes == (HIERARCHY,) else ""  # from the inputs' names

    def plan(self, summary: Summary) -> None:
        """Queue the work, uncommitted. Raise if it would replace results that it was not told to."""
        self.check_seals()
        for entry in self.ledger.entries():
            is_gone = entry.status != "done" and not os.path.lexists(entry.source)
            if is_gone and not self._on_disk(entry, entry.outputs.split()) and not self.ledger.successor(entry.name):
                self.ledger.forget(entry)
        self._refuse_names_that_differ_in_case()
        for image in self.inputs:
            summary.total += 1
            summary.skipped += not self._claim(image, self._name(image.source))

    def check_seals(self) -> None:
        """Where a run stopped before it could record a replacement, the files are nobody's, and will be redone."""
        for successor in self.ledger.successors():
            entry = self.ledger.get(successor.name)
            assert entry
            outputs = _union(entry.outputs.split(), successor.outputs.split())
            if self._seal(entry, outputs) != successor.seal:
                unknown = entry._replace(settings="", outputs=" ".join(outputs), status="pending", regions=None)
                self.ledger.put(unknown)

    def _name(self, source: str) -> str:
        """Its path below the root. An input that was first run under a narrower root keeps the name it got then."""
        name = name_below(self.root, source).removesuffix(self._dropped)
        earlier = self.ledger.names_of(source)
        if not earlier or name in earlier or self.inputs.stated_root:
            return name
        is_taken = os.path.join(self.root, *earlier[0].split("/")) + self._dropped in self.inputs
        return name if is_taken else earlier[0]

    def _refuse_names_that_differ_in_case(self) -> None:
        if not ignores_case(self.folder):
            return
        with closing(sqlite3.connect("")) as db:
            db.execute("CREATE TABLE seen (name BLOB PRIMARY KEY) WITHOUT ROWID")
            for image in self.inputs:
                name = os.fsencode(self._name(image.source).lower())
                if not db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (name,)).rowcount:
                    raise FileExistsError(
                        f"{image.source} differs from another input only in case, which the output's disk ignores"
                    )

    def _claim(self, image: Input, name: str) -> bool:
        """Bring the image's row up to date and queue what it lacks. False if it is finished."""
        stamp, known = stamp_of(image.files), self.ledger.get(name)
        fresh = Entry(name, image.source, stamp, self.settings, "")
        old = known or fresh
        ours = old.outputs.split()
        if self._dropped and HIERARCHY in ours and _same_file(image.source, self._path(old, HIERARCHY)):
            raise FileExistsError(f"{self.folder} holds the job that is being cut; choose another folder")
        foreign = self._on_disk(old, [suffix for suffix in self.suffixes if suffix not in ours])
        is_current = old.settings == self.settings and not image.error and _same_input(old, image, stamp)
        outdated = self._on_disk(old, ours) if foreign or not is_current else []
        successor = self.ledger.successor(name) if known else None
        if foreign or outdated:
            was_allowed = successor and (successor.source, successor.settings) == (image.source, self.settings)
            self._refuse_a_loss(image, old, foreign, [] if was_allowed else outdated)
            seal = self._seal(old, _union(ours, self.suffixes))
            self.ledger.put(old)
            self.ledger.put(Successor(name, image.source, stamp, self.settings, " ".join(self.suffixes), seal))
            self.ledger.enqueue(Order(image, name, stamp, self.suffixes, (*foreign, *outdated)))
            return True

        if successor:
            self.ledger.forget(successor)
        entry = old._replace(source=image.source, stamp=stamp) if is_current else fresh
        ours = entry.outputs.split()
        missing = tuple(suffix for suffix in self.suffixes if suffix not in ours or not self._is_whole(entry, suffix))
        if unfinished := bool(missing) or entry.status != "done":
            tile_size = entry.tile_size if entry.regions is not None and self._on_disk(entry, ours) else None
            entry = entry._replace(outputs=" ".join(_union(ours, self.suffixes)), status="pending", error="")
            self.ledger.enqueue(Order(image, name, stamp, missing, tile_size=tile_size))
        if entry != known:
            self.ledger.put(entry)
        return unfinished

    def _refuse_a_loss(self, image: Input, old: Entry, foreign: list[str], outdated: list[str]) -> None:
        for path in (self._path(old, ending) for ending in foreign + outdated):
            if path in self.inputs or path in image.files:
                raise FileExistsError(f"{path} is an input, and would be replaced; choose another folder")
        if self.overwrite:
            return
        if foreign:
            clash = f"{self._path(old, foreign[0])} exists, and no job in this folder made it"
        elif outdated and old.settings != self.settings:
            made = f"made with [{old.settings}]" if old.settings else "left by a run that stopped"
            clash = f"{self._path(old, outdated[0])} was {made}, not with [{self.settings}]"
        elif outdated and old.source != image.source:
            raise FileExistsError(names_clash(self._path(old, outdated[0]), old.source, image.source))
        else:
            return
        raise FileExistsError(f"{clash}; choose another folder, or replace it with overwrite=True")

    def _path(self, entry: Entry, ending: str) -> str:
        return os.path.join(self.folder, entry.name + ending)

    def _on_disk(self, entry: Entry, suffixes: Iterable[str]) -> list[str]:
        return [each for suffix in suffixes for each in endings_on_disk(self.folder, entry.name, suffix, entry.frames)]

    def _is_whole(self, entry: Entry, suffix: str) -> bool:
        return os.path.exists(self._path(entry, suffix)) or len(self._on_disk(entry, [suffix])) >= max(entry.frames, 1)

    def _seal(self, entry: Entry, suffixes: Iterable[str]) -> str:
        return stamp_of(self._path(entry, ending) for ending in self._on_disk(entry, suffixes))


def names_clash(output: str, earlier: str, source: str) -> str:
    return (
        f"{output} was made from {earlier}, not {source}; to keep both, give root=FOLDER a folder that holds both, "
        "or choose another output folder. overwrite=True would replace it"
    )


def ignores_case(folder: os.PathLike[str]) -> bool:
    return os.path.exists(os.path.join(folder, ".GPUSEG"))


def _union(*lists: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(each for items in lists for each in items))


def _same_file(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def _same_input(entry: Entry, image: Input, stamp: str) -> bool:
    # Two files can share a stamp, but not while one has gone and the other has come: that is a moved folder.
    if entry.stamp == stamp and (entry.source == image.source or not os.path.exists(entry.source)):
        return True
    try:
        return bool(entry.digest) and entry.digest == digest_of(image.files)
    except OSError:  # reading it will fail too, and say why
        return False
