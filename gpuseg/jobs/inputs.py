"""Finding a job's inputs."""

import dataclasses
import functools
import hashlib
import io
import itertools
import json
import os
import posixpath
import sqlite3
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from gpuseg.io import storage
from gpuseg.io.errors import decoding
from gpuseg.io.formats import IMAGE_SUFFIXES, is_zarr, may_be_a_sidecar, sidecars
from gpuseg.io.local_gdal import local_files
from gpuseg.io.matching import LayerFiles
from gpuseg.io.names import PACKED, PRIVATE_FOLDER
from gpuseg.io.products import is_band_of_a_product
from gpuseg.io.search import absolute, is_folder, problem_with, search
from gpuseg.io.shards import SHARD_SUFFIXES
from gpuseg.io.zarrs import fields_of
from gpuseg.jobs.records import Input
from gpuseg.jobs.shares import Share
from gpuseg.jobs.stacks import Stacking

PathLike = str | os.PathLike[str]

_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "created")  # as fsspec's file systems name them
_SCHEMA = """
CREATE TABLE files (source BLOB, path BLOB, error TEXT, PRIMARY KEY (source, path)) WITHOUT ROWID;
CREATE TABLE unmatched (path BLOB PRIMARY KEY, error BLOB) WITHOUT ROWID;
"""


class Inputs:
    """The distinct inputs of a job. They are kept on disk, so that memory does not grow with their number.

    Paths are stored as bytes, since a file's name need not be valid text.
    """

    #: Whether each field of a plate is an input, as it is unless a series was chosen.
    splits_plates = False

    def __init__(
        self,
        suffixes: tuple[str, ...],
        layers: Mapping[str, Any],
        stacking: Stacking | None,
        share: Share | None = None,
        root: PathLike | None = None,
    ) -> None:
        self.suffixes, self._stacking, self.share = suffixes, stacking, share or Share()
        self.root = ""  #: the deepest folder that holds every input
        self.stated_root = "" if root is None else _located(root)
        #: Each shard's path or URL, with a stamp that changes when it does, and its size.
        self.shards: dict[str, tuple[str, int]] = {}
        #: The layers that are no paths, and so name a member's ending or a column.
        self.layer_members = {
            name: each for name, each in layers.items() if isinstance(each, str) and not os.path.exists(each)
        }
        self.passed_over: Counter[str] = Counter()
        self._loose_bands = 0
        self._lacks_sidecars = functools.lru_cache(_lacks_sidecars)
        self._layers = LayerFiles({name: each for name, each in layers.items() if name not in self.layer_members})
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._layers.close()
        self._db.close()

    def gather(self, paths: Iterable[PathLike], files_from: PathLike | None, is_packed: bool = False) -> None:
        """A path that matches nothing stops the job at once; a line of a list that does is one bad file.

        In a folder that also has loose images, archives are shards only if the output `is_packed`.
        """
        self._is_packed = is_packed
        for path in paths:
            if problem := self._add(os.fspath(path)):
                raise FileNotFoundError(f"{os.fspath(path)}: {problem}")
        first_problem = ""
        for number, path in _listed(os.fspath(files_from)) if files_from is not None else ():
            if problem := self._add(path):
                problem += f" (line {number} of the list"
                garbled = "\ufffd" in os.fsencode(path).decode(errors="replace")
                problem += ", which is not UTF-8; save it as that)" if garbled else ")"
                self._keep_unmatched(os.path.abspath(path), problem)
                first_problem = first_problem or f"; {path}: {problem}"
        if not self.root:
            raise FileNotFoundError(f"there are no input files{self._with_bands()}{first_problem}")
        if self.layer_members and (self.has_files or not self.shards):
            name, path = next(iter(self.layer_members.items()))
            raise FileNotFoundError(f"{path}, given for the {name}: no such file or folder")
        if self.shards and self._stacking:
            raise ValueError(
                f"bands cannot be stacked within an archive; unpack {min(self.shards)}, and name its folder"
            )
        if self.shards and (folders := [name for name, path in self._layers.paths.items() if is_folder(path)]):
            raise ValueError(f"a shard's {folders[0]} is one file for all its images, or a member's ending or a column")
        if self.stated_root and not _holds(self.stated_root, self.root):
            raise ValueError(f"root must hold all the inputs, as {self.root} does, and {self.stated_root} does not")
        if self._loose_bands > 1:
            advice = 'stack="all", or a list such as B02,B03,B04, makes one image of each scene'
            warnings.warn(f"{self._loose_bands} inputs are single bands of a satellite product; {advice}", stacklevel=3)

    @property
    def has_files(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files LIMIT 1").fetchall())

    @property
    def layer_files(self) -> dict[str, str]:
        return self._layers.paths

    def root_among(self, earlier: Iterable[str]) -> str:
        """Where the outputs' names start: as stated, or else at the widest input folder of any job there."""
        return self.stated_root or min(
            (each for each in earlier if _holds(each, self.root)), key=len, default=self.root
        )

    def listing(self) -> str:
        """A digest of all the inputs' names, also those of other parts."""
        digest = hashlib.sha256()
        for source in itertools.chain(self._sources(), sorted(self.shards)):
            digest.update(os.fsencode(name_below(self.root, source)) + b"\0")
        return digest.hexdigest()[:8]

    def _sources(self) -> Iterator[str]:
        return (os.fsdecode(raw) for (raw,) in self._db.execute("SELECT DISTINCT source FROM files ORDER BY source"))

    def named(self, earlier_roots: list[str]) -> Iterator[tuple[str, str]]:
        """The source and the name of each of this part's files."""
        root, own = (
            self.root_among(earlier_roots),
            itertools.islice(self._sources(), self.share.number, None, self.share.parts),
        )
        return ((source, name_below(root, source)) for source in own)

    def __iter__(self) -> Iterator[Input]:
        """This part's files."""
        return self._inputs(self._db.execute("SELECT * FROM files ORDER BY source, path"), self.share)

    def get(self, source: str) -> Input | None:
        """Of any part."""
        rows = self._db.execute("SELECT * FROM files WHERE source = ? ORDER BY path", (os.fsencode(source),))
        return next(self._inputs(rows.fetchall(), Share()), None)

    def _inputs(self, rows: Iterable[Any], share: Share) -> Iterator[Input]:
        groups = itertools.groupby(rows, lambda row: os.fsdecode(row[0]))
        for source, group in itertools.islice(groups, share.number, None, share.parts):
            _, paths, errors = zip(*group, strict=True)
            found = self._stacking.joined(source, list(map(os.fsdecode, paths))) if self._stacking else Input(source)
            if error := max(errors):
                found = dataclasses.replace(found, error=error)
            yield found if found.error else self._completed(found)

    def __contains__(self, source: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE source = ?", (os.fsencode(source),)).fetchone())

    def unmatched(self) -> Iterator[tuple[str, str]]:
        """The listed paths and the folders that gave no file, each with the cause. They are the first part's."""
        rows = self._db.execute("SELECT * FROM unmatched WHERE ? ORDER BY path", (self.share.number == 0,))
        return ((os.fsdecode(path), os.fsdecode(error)) for path, error in rows)

    def _completed(self, found: Input) -> Input:
        """With all the other files that decide its labels."""
        try:
            layers = self._layers.of(found.source, self.root)
            companions = (each for path in (*found.image_files, *layers.values()) for each in self._companions(path))
            return Input(found.source, found.bands, layers, tuple(companions))
        except (ValueError, OSError) as error:
            return dataclasses.replace(found, error=str(error))

    def _companions(self, path: str) -> list[str]:
        if path.lower().endswith(".vrt"):
            with decoding(path):
                return local_files(path)[1:]
        return [] if self._lacks_sidecars(os.path.dirname(path)) else sidecars(path)

    def _with_bands(self) -> str:
        return f" with the bands {self._stacking} in their names" if self._stacking else ""

    def _add(self, given: str) -> str:
        """Take a file or all that a folder holds. Returns why there was nothing, if so."""
        if storage.is_url(given):
            return self._add_remote(given)
        if not os.path.lexists(given):
            return "no such file or folder"
        path, found, shards = absolute(given), 0, []
        shard_suffixes = SHARD_SUFFIXES if self.suffixes == IMAGE_SUFFIXES else ()
        if not is_folder(path):
            problem = problem_with(path)
            if path.lower().endswith(shard_suffixes) and not problem:
                self._keep_shard(path)
            else:
                self._keep(path, problem)
            return ""
        for file, problem in search(path, self.suffixes + shard_suffixes, self.passed_over):
            if problem and is_folder(file):
                self._keep_unmatched(file, problem)
            elif layer := self._layers.layer_at(file, path):
                self.passed_over[layer] += 1
            elif file.lower().endswith(".dcm") and not problem and _is_a_further_file(file):
                self.passed_over["further file of a slide"] += 1
            elif file.lower().endswith(shard_suffixes) and not problem:
                shards.append(file)
            else:
                found += self._keep(file, problem)
        if found and not self._is_packed:
            self.passed_over.update(os.path.splitext(shard)[1].lower() for shard in shards)
        else:
            found += len(list(map(self._keep_shard, shards)))
        if not found:
            return f"the folder holds no files{self._with_bands() or ' ending in ' + ', '.join(self.suffixes)}"
        self._widen_root(path)
        return ""

    def _add_remote(self, url: str) -> str:
        found = 0
        for file, details in storage.files_below(url).items():
            if file.lower().endswith(SHARD_SUFFIXES) and not file.endswith(tuple(PACKED.values())):
                version = next((details[key] for key in _VERSION_KEYS if key in details), "")
                self.shards[file], found = (f"{details['size']} {version}", details["size"] or 0), found + 1
                self._widen_root(file.rpartition("/")[0])
            elif f"/{PRIVATE_FOLDER}/" not in file:
                self.passed_over[os.path.splitext(file)[1].lower() or "no ending"] += 1
        if found and "*" not in url and _holds(folder := _located(url), self.root):
            self._widen_root(folder)
        return "" if found else f"there are no shards there, which end in {', '.join(SHARD_SUFFIXES)}"

    def _keep_shard(self, path: str) -> None:
        status = os.stat(path)
        self.shards[path] = f"{status.st_size} {status.st_mtime_ns}", status.st_size
        self._widen_root(os.path.dirname(path))

    def _keep(self, path: str, error: str | None) -> bool:
        source, ending = path, os.path.splitext(path)[1].lower()
        if ending in (".zarr", "") and self.splits_plates and (fields := _fields_in(path)):
            self._widen_root(os.path.dirname(path))
            return all([self._keep(field, None) for field in fields])
        if self._stacking:
            if not (parts := self._stacking.split(path)):
                self.passed_over["in no stack"] += 1
                return False
            source = parts[0]
        else:
            self._loose_bands += is_band_of_a_product(path)
        row = (os.fsencode(source), os.fsencode(path), error or "")
        self._db.execute("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", row)
        self._widen_root(os.path.dirname(source))
        return True

    def _keep_unmatched(self, path: str, error: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO unmatched VALUES (?, ?)", (os.fsencode(path), os.fsencode(error)))

    def _widen_root(self, folder: str) -> None:
        if not self.root:
            self.root = folder
        elif not _holds(self.root, folder):
            if "://" not in self.root + folder:
                self.root = os.path.commonpath([self.root, folder])
            elif self.root.partition("://")[0] == folder.partition("://")[0]:
                scheme = folder.partition("://")[0] + "://"
                self.root = scheme + posixpath.commonpath([each.removeprefix(scheme) for each in (self.root, folder)])
            else:
                raise ValueError(f"{folder} and {self.root} lie in different stores; give each a job of its own")


def _is_a_further_file(path: str) -> bool:
    """A DICOM slide is several files, each of which opens all of it. The first by name stands for them."""
    from gpuseg.io.slides import identity_of

    folder, own = os.path.dirname(path), identity_of(path)
    earlier = (os.path.join(folder, name) for name in os.listdir(folder) if name < os.path.basename(path))
    return bool(own) and any(identity_of(each) == own for each in earlier if each.lower().endswith(".dcm"))


def _fields_in(path: str) -> list[str]:
    """The images of an OME-Zarr plate. One that cannot be opened is left to fail as any file does."""
    with suppress(ValueError, OSError), decoding(path):
        return fields_of(path) if is_zarr(path) else []
    return []


def name_below(root: str, source: str) -> str:
    return source[len(root) :].replace(os.sep, "/").lstrip("/")


def _holds(folder: str, place: str) -> bool:
    """Paths and URLs alike."""
    return place.startswith(folder) and (
        folder.endswith(("/", os.sep)) or place[len(folder) :][:1] in ("", "/", os.sep)
    )


def _located(place: PathLike) -> str:
    if not storage.is_url(place):
        return absolute(place)
    system, path = storage.file_system(os.fspath(place))
    return system.unstrip_protocol(path).rstrip("/")


def _lacks_sidecars(folder: str) -> bool:
    """One listing spares asking the disk for twenty possible sidecars of each image."""
    with suppress(OSError), os.scandir(folder) as entries:
        return not any(may_be_a_sidecar(entry.name) for entry in entries)
    return False


def _listed(path: str) -> Iterator[tuple[int, str]]:
    """The numbered paths of a list in UTF-8 or UTF-16, where "-" is standard input."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
        encoding = json.detect_encoding(stream.peek(4)[:4])  # type: ignore[union-attr]
        lines = io.TextIOWrapper(stream, encoding, "surrogateescape")
        for number, line in enumerate(lines, 1):
            exact = line.rstrip("\n")
            # Explorer's "Copy as path" adds quotes, and joined lists carry byte-order marks inside.
            tidied = exact.strip().strip('\ufeff\x1a"').replace("\\", os.sep)
            if os.name != "nt":  # in whatever locale the job runs, the bytes of a name are those of UTF-8
                exact, tidied = (os.fsdecode(text.encode(errors="surrogateescape")) for text in (exact, tidied))
            if tidied:  # Windows would find the file with spaces after its name, and give them to its outputs
                yield number, exact if tidied == exact or (os.name != "nt" and os.path.exists(exact)) else tidied
        lines.detach()
