"""The record of what each shard's output was made from. It is one small file for each, so it needs no lock.

A receipt is written as "pending" before its output is put in place, and as "done" after. So an output whose receipt
is pending was made by a job here, but under unknown settings, and it is made again.
"""

import dataclasses
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuseg.io import storage
from gpuseg.io.names import PRIVATE_FOLDER
from gpuseg.jobs.outputs import remove_path
from gpuseg.jobs.records import FORMAT_VERSION, Destination
from gpuseg.system.atomic import replacing
from gpuseg.system.executors import Threads
from gpuseg.system.scheduling import in_order

_FOLDER = f"{PRIVATE_FOLDER}/receipts"
_REQUESTS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class Receipt:
    name: str  #: of the output, below the output folder
    source: str  #: the shard, or for a group of loose files their root
    root: str
    stamp: str
    settings: str
    suffixes: list[str]
    #: For a group of loose files, each one's name, source and stamp.
    members: list[list[str]] = dataclasses.field(default_factory=list)
    status: str = "pending"
    images: int = 0
    regions: int = 0
    subject: str = ""
    #: The key and the error of each image that failed.
    failures: list[list[str]] = dataclasses.field(default_factory=list)
    format_version: int = FORMAT_VERSION


@dataclasses.dataclass(frozen=True)
class Store:
    """An output folder, on a disk or at a URL."""

    place: str
    #: Of a folder on a disk.
    destination: Destination | None

    def path(self, name: str) -> str:
        return os.path.join(self.place, *name.split("/")) if self.destination else f"{self.place}/{name}"

    def new_staging(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.destination.staging if self.destination else None))

    def existing(self, names: list[str]) -> set[str]:
        if self.destination:
            return {name for name in names if os.path.lexists(self.path(name))}
        start = len(storage.file_system(self.place)[1].rstrip("/")) + 1
        return {storage.file_system(url)[1][start:] for url in storage.files_below(self.place)}.intersection(names)

    def receipts(self) -> Iterator[Receipt]:
        if self.destination and not os.path.isdir(self.path(_FOLDER)):
            return iter(())
        files = [each for each in storage.files_below(self.path(_FOLDER)) if each.endswith(".json")]
        return in_order(Threads("receipts", 1 if self.destination else _REQUESTS_AT_ONCE), _read_receipt, files)

    def write(self, name: str, data: bytes) -> None:
        if self.destination:
            Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)
            with replacing(Path(self.path(name)), self.destination.staging) as file:
                file.write(data)
        else:
            system, path = storage.file_system(self.path(name))
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.pipe_file(path, data)

    def publish(self, staged: Path, receipt: Receipt) -> None:
        """Puts a finished output in its place, from a folder that `new_staging` gave."""
        self._note(dataclasses.replace(receipt, status="pending"))
        target = self.path(receipt.name)
        if self.destination:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            if os.path.isdir(target):  # moved away first, so that it is never seen half deleted
                remove_path(shutil.move(target, str(staged.with_name("old"))))
            os.replace(staged, target)
        else:
            system, path = storage.file_system(target)
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.put_file(os.fspath(staged), path)
        self._note(receipt)

    def _note(self, receipt: Receipt) -> None:
        name = hashlib.sha256(os.fsencode(receipt.name)).hexdigest()[:24]
        self.write(f"{_FOLDER}/{name}.json", json.dumps(vars(receipt)).encode())


def _read_receipt(place: str) -> Receipt:
    with storage.open_for_reading(place) as file:
        data = file.read()
    try:
        fields: dict[str, Any] = json.loads(data)
        if fields["format_version"] <= FORMAT_VERSION:
            return Receipt(**fields)
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{place} is damaged; delete it and rerun with overwrite=True") from None
    raise ValueError(f"{place} was written by a newer release; upgrade gpuseg")
