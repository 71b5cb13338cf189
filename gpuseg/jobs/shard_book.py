"""Deciding which shards and groups of files still need doing, and keeping count of those that are done."""

import dataclasses
import itertools
import os
import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any

from gpuseg.io import names, storage
from gpuseg.jobs import manifest
from gpuseg.jobs.inputs import Inputs, name_below
from gpuseg.jobs.planning import names_clash
from gpuseg.jobs.receipts import Receipt, Store
from gpuseg.jobs.records import Input, Outcome, Summary
from gpuseg.jobs.shard_work import ShardOrder, ShardOutcome, output_name
from gpuseg.jobs.stamps import stamp_of
from gpuseg.jobs.work import Recipe

GROUP_FILES = 1000  # loose files in one packed output
_BYTES_AN_IMAGE = 2**15  # from which the images in a shard are estimated
_SCHEMA = """
CREATE TABLE grouped (name BLOB PRIMARY KEY, output TEXT, source BLOB, stamp TEXT, place INTEGER) WITHOUT ROWID;
CREATE INDEX by_output ON grouped (output);
CREATE TABLE queue (pickled BLOB);
"""


class ShardBook:
    """The names of loose files and the queue lie on the disk, so that memory does not grow with their number."""

    def __init__(self, store: Store, inputs: Inputs, recipe: Recipe, overwrite: bool, member: str | None) -> None:
        self._store, self._inputs, self._recipe, self._overwrite, self._member = (
            store,
            inputs,
            recipe,
            overwrite,
            member,
        )
        self._settings, self._suffixes = recipe.settings, list(recipe.extras.suffixes)
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        #: By their outputs' names, and without their members.
        self._receipts: dict[str, Receipt] = {}
        self._own: dict[str, str] = {}  # the outputs that this run looks after, each with its error if it failed
        self.queued = self.images = 0

    def close(self) -> None:
        self._db.close()

    def plan(self, summary: Summary) -> None:
        """Queues the work, and changes nothing. Raises if it would replace results that it was not told to."""
        format, inputs = self._recipe.extras.format, self._inputs
        groups_files = format in names.PACKED and inputs.has_files
        for receipt in self._store.receipts():
            self._receipts[receipt.name] = dataclasses.replace(receipt, members=[])
            self._refuse_a_mixture(receipt)
            if groups_files and receipt.name.endswith(self._suffixes[0]):
                rows = (
                    (os.fsencode(name), receipt.name, os.fsencode(source), stamp, place)
                    for place, (name, source, stamp) in enumerate(receipt.members)
                )
                self._db.executemany("REPLACE INTO grouped VALUES (?, ?, ?, ?, ?)", rows)
        self._root = inputs.root_among(receipt.root for receipt in self._receipts.values())
        shards = {
            output_name(name_below(self._root, shard), format): shard
            for index, shard in enumerate(sorted(inputs.shards))
            if inputs.share.takes(index)
        }
        self._present = self._store.existing([*shards, *self._receipts]) if shards or groups_files else set()
        of_layers = stamp_of(inputs.layer_files.values()) if shards and inputs.layer_files else ""
        for name, shard in shards.items():
            stamp, size = inputs.shards[shard]
            fresh = Receipt(name, shard, self._root, stamp + of_layers, self._settings, self._suffixes)
            if self._needs_doing(fresh, summary):
                self._enqueue(
                    ShardOrder(fresh, (), self._member, inputs.layer_members, inputs.layer_files),
                    size // _BYTES_AN_IMAGE,
                )
        if groups_files:
            self._plan_groups(summary)
        if self._own:
            summary.shards = len(self._own) - self.queued, len(self._own)

    def _refuse_a_mixture(self, old: Receipt) -> None:
        """The other packed format's outputs are never replaced, so they must hold the labels that this run gives."""
        stamp, _ = self._inputs.shards.get(old.source, ("", 0))
        is_stale = old.settings != self._settings or not old.stamp.startswith(stamp)
        if (
            is_stale
            and {old.suffixes[0], self._suffixes[0]} == {*names.PACKED.values()}
            and self._store.existing([old.name])
        ):
            raise FileExistsError(
                f"{self._store.path(old.name)} has other labels in another format; choose another folder"
            )

    def _plan_groups(self, summary: Summary) -> None:
        """A file stays in the group that it first went into. That is redone whole if one of its files has changed."""
        new_names = (name for name in map(self._group_name, itertools.count()) if name not in self._receipts)
        ungrouped: list[tuple[str, Input]] = []
        for image in itertools.chain(self._inputs, [None]):
            if image and not self._is_grouped(name := name_below(self._root, image.source), summary):
                ungrouped.append((name, image))
            if ungrouped and (image is None or len(ungrouped) == GROUP_FILES):
                fresh = self._group_receipt(next(new_names), ungrouped)
                self._present |= self._store.existing([fresh.name]) if self._store.destination else set()
                self._needs_doing(fresh, summary)
                self._enqueue(ShardOrder(fresh, tuple(ungrouped)), len(ungrouped))
                ungrouped = []

    def _is_grouped(self, name: str, summary: Summary) -> bool:
        """Also plans the file's group, if this is the first of its files among the inputs."""
        row = self._db.execute("SELECT output FROM grouped WHERE name = ?", (os.fsencode(name),)).fetchone()
        if not row or row[0] in self._own:
            return bool(row)
        query = "SELECT name, source, stamp FROM grouped WHERE output = ? ORDER BY place"
        members = [list(map(os.fsdecode, each)) for each in self._db.execute(query, row)]
        sources = (os.path.join(self._root, *each.split("/")) for each, _, _ in members)
        first = next(each for (each, _, _), source in zip(members, sources, strict=True) if source in self._inputs)
        if first == name:  # otherwise another part looks after it
            self._plan_again(row[0], members, summary)
        return True

    def _plan_again(self, output: str, members: list[list[str]], summary: Summary) -> None:
        found = {name: self._inputs.get(os.path.join(self._root, *name.split("/"))) for name, _, _ in members}
        files = [(name, image) for name, image in found.items() if image]
        fresh = self._group_receipt(output, files)
        earlier = {name: (source, stamp) for name, source, stamp in members}
        for name, source, _ in fresh.members:
            if source != earlier[name][0] and os.path.exists(earlier[name][0]) and not self._overwrite:
                raise FileExistsError(names_clash(self._store.path(output), earlier[name][0], source))
        is_changed = any(stamp != earlier[name][1] for name, _, stamp in fresh.members)
        old = self._receipts[output]
        if self._needs_doing(dataclasses.replace(fresh, source=old.source, stamp="changed" * is_changed), summary):
            if others := [source for name, source, _ in members if not found[name] and os.path.exists(source)]:
                raise FileExistsError(
                    f"{self._store.path(output)} must be redone, and also holds {others[0]}; give all its inputs"
                )
            self._enqueue(ShardOrder(fresh, tuple(files)), len(files))

    def _group_name(self, number: int) -> str:
        return f"files{self._inputs.share.tag.replace('.', '-')}-{number:05}{self._suffixes[0]}"

    def _group_receipt(self, name: str, files: list[tuple[str, Input]]) -> Receipt:
        members = [[each, image.source, stamp_of(image.files)] for each, image in files]
        return Receipt(name, self._root, self._root, "", self._settings, self._suffixes, members)

    def _needs_doing(self, fresh: Receipt, summary: Summary) -> bool:
        self._own[fresh.name], old, path = "", self._receipts.get(fresh.name), self._store.path(fresh.name)
        if fresh.name in self._present:
            has_moved = old and not storage.is_url(old.source) and not os.path.exists(old.source)
            is_same_source = old and (old.source == fresh.source or (has_moved and old.stamp == fresh.stamp))
            is_alike = old and old.settings == fresh.settings and is_same_source
            if (
                old
                and is_alike
                and (old.status, old.stamp) == ("done", fresh.stamp)
                and {*fresh.suffixes} <= {*old.suffixes}
            ):
                summary.total += old.images + len(old.failures)
                summary.skipped, summary.failed = summary.skipped + old.images, summary.failed + len(old.failures)
                return False
            if not self._overwrite:
                _refuse_a_loss(path, old, fresh, bool(is_same_source))
        self._receipts[fresh.name] = dataclasses.replace(fresh, members=[])
        return True

    def _enqueue(self, order: ShardOrder, images: int) -> None:
        self._db.execute("INSERT INTO queue VALUES (?)", (pickle.dumps(order),))
        self.queued, self.images = self.queued + 1, self.images + images

    def orders(self) -> Iterator[ShardOrder]:
        return (
            pickle.loads(order) for (order,) in self._db.execute("SELECT * FROM queue")
        )  # only this run has the table

    def record(self, result: ShardOutcome | Outcome, summary: Summary) -> list[Outcome]:
        """Returns what the caller's `progress` is to hear."""
        summary.shards = (summary.shards or (0, 0))[0] + 1, len(self._own)
        if isinstance(result, Outcome):
            self._own[result.name] = result.error
            summary.total, summary.failed = summary.total + 1, summary.failed + 1
            return [result]
        receipt = self._receipts[result.receipt.name] = result.receipt
        summary.add(result.counts)
        summary.total += receipt.images + len(receipt.failures)
        summary.failed += len(receipt.failures)
        failures = [Outcome(source, receipt.name, error=error) for source, error in receipt.failures]
        return [*failures, Outcome(receipt.source, receipt.name, regions=receipt.regions, subject=receipt.subject)]

    def rows(self) -> Iterator[dict[str, Any]]:
        """The manifest has a row for each output, and one for each image in it that failed."""
        for name, receipt in sorted(self._receipts.items()):
            if name in self._own or not self._inputs.share.tag:
                yield from manifest.shard_rows(receipt, self._own.get(name, ""))


def _refuse_a_loss(path: str, old: Receipt | None, fresh: Receipt, is_same_source: bool) -> None:
    if old is None:
        clash = "exists, and no job in this folder made it"
    elif old.settings != fresh.settings:
        clash = f"was made with [{old.settings}], not with [{fresh.settings}]"
    elif not is_same_source:
        raise FileExistsError(names_clash(path, old.source, fresh.source))
    elif lost := {*old.suffixes} - {*fresh.suffixes}:
        clash = f"must be redone, which would drop its {min(lost)} outputs"
    else:
        return
    raise FileExistsError(f"{path} {clash}; choose another folder, or replace it with overwrite=True")
