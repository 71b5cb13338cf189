"""`regions.csv` and `coco.json`, which hold all of a job's images in one. They are made from the images' own files."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gpuseg.io import names
from gpuseg.jobs.ledger import Ledger
from gpuseg.jobs.manifest import as_text, keep_if_edited
from gpuseg.jobs.outputs import of_frame
from gpuseg.jobs.shares import Share
from gpuseg.jobs.tables import FORMAT_VERSION, write_csv
from gpuseg.system.atomic import replacing

#: Goes through the finished images each time that it is called: the name, the time point and the file of each.
Parts = Callable[[], Iterator[tuple[str, int, Path]]]


def _write_table(file: BinaryIO, parts: Parts) -> None:
    """A column that only some images have is empty for the others."""
    columns: dict[str, None] = {}
    for *_, path in parts():
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as text:
            columns |= dict.fromkeys(next(csv.reader(text), ()))
    columns.pop("format_version", None)

    def rows() -> Iterator[list[object]]:
        for name, frame, path in parts():
            cell = as_text(name if name[:1].isalnum() else f"./{name}")
            with path.open(newline="", encoding="utf-8-sig", errors="replace") as text:
                yield from ([cell, frame, *map(row.get, columns)] for row in csv.DictReader(text))

    write_csv(file, ["image", "frame", *columns], rows(), FORMAT_VERSION)


def _write_coco(file: BinaryIO, parts: Parts) -> None:
    from gpuseg.vectors.coco import HEAD

    images, comma = [], ""
    file.write(f'{json.dumps(HEAD)[:-1]}, "annotations": ['.encode())
    for *_, path in parts():
        own = json.loads(path.read_bytes())
        images += own["images"]
        if own["annotations"]:
            file.write((comma + json.dumps(own["annotations"], separators=(",", ":"))[1:-1]).encode())
            comma = ",\n"
    file.write(f'], "images": {json.dumps(images)}}}\n'.encode())


class _Joint(NamedTuple):
    name: str
    suffix: str
    #: How every such file of ours begins.
    start: bytes
    write: Callable[[BinaryIO, Parts], None]

    def path(self, ledger: Ledger, share: Share) -> Path:
        return ledger.destination.folder / self.name.replace(".", f"{share.tag}.")

    def is_ours(self, path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(self.start)) == self.start

    def remove(self, path: Path) -> None:
        """A user's own file of that name, or a table with anything added, is moved aside."""
        if self.suffix == names.REGIONS or not self.is_ours(path):
            keep_if_edited(path, lambda header: self.is_ours(path) and header[-1] == "format_version")
        path.unlink(missing_ok=True)


_JOINTS = (
    _Joint(names.JOINT_TABLE, names.REGIONS, b"image,frame,label", _write_table),
    _Joint(names.JOINT_COCO, names.COCO, b'{"info": {"description": "gpuseg', _write_coco),
)


def withdraw(ledger: Ledger, share: Share) -> None:
    """Removes those that are out of date: this run's own if it has work, and any of a job that was split otherwise."""
    for joint in _JOINTS:
        for path in ledger.destination.folder.glob(joint.name.replace(".", "*.")):
            if found := re.fullmatch(joint.name.replace(".", r"(?:\.part-\d+-of-(\d+))?\."), path.name):
                is_stale = ledger.queued if path == joint.path(ledger, share) else found[1] != str(share.parts)
                if is_stale and joint.is_ours(path):
                    joint.remove(path)


def write(ledger: Ledger, share: Share) -> None:
    for joint in _JOINTS:
        path = joint.path(ledger, share)
        if not (path.exists() and joint.is_ours(path)) and any(_parts(ledger, joint.suffix)):
            with replacing(path, ledger.destination.staging) as file:
                joint.write(file, lambda suffix=joint.suffix: _parts(ledger, suffix))  # type: ignore[misc]
                if path.exists():
                    joint.remove(path)


def _parts(ledger: Ledger, suffix: str) -> Iterator[tuple[str, int, Path]]:
    for entry, successor in ledger.entries_and_successors():
        if entry.status == "done" and not successor and suffix in entry.outputs:
            for frame in range(entry.frames or 1):
                path = ledger.destination.folder / (entry.name + (of_frame(frame, suffix) if entry.frames else suffix))
                if path.exists():
                    yield entry.name, frame, path
