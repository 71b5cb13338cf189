"""The labels of many images in one file: Parquet with their runs, or a tar of PNGs."""

import io
import json
import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, Literal, NamedTuple

import imagecodecs
import numpy as np

from gpuseg.image.runs import Runs
from gpuseg.io import names, storage
from gpuseg.io.errors import Refused, decoding
from gpuseg.io.shards import SHARD_SUFFIXES, parquet, tar_members

FORMAT_VERSION = 1
_VERSION_KEY = "gpuseg_format_version"
_GROUP_ROWS, _GROUP_BYTES = 1024, 2**25  # the most in one row group of a Parquet file
_COLUMNS = {names.REGIONS: "table", names.EDGES: "edges", names.HIERARCHY: "hierarchy", names.PREVIEW: "preview"}
_COLUMNS |= {names.COCO: "coco", **{suffix: format for format, suffix in names.POLYGONS.items()}}
_OF_A_SHARD = rf"({'|'.join(SHARD_SUFFIXES)})\.labels\.parquet$"
_NO_RUNS = np.empty(0, np.int32)


class Row(NamedTuple):
    """One image's results. `files` has the bytes of each further output, by its ending."""

    key: str
    runs: Runs | None = None
    regions: int = 0
    subject: str = ""
    orientation: int = 1
    error: str = ""
    files: dict[str, bytes] = {}  # noqa: RUF012


def safe_path(name: str) -> str:
    """A member's name as a path that cannot lead out of its folder, on any system."""
    parts = (re.sub(r'[\x00-\x1f<>:"|?*]', "_", part) for part in re.split(r"[/\\]", name) if part not in ("", "."))
    return "/".join(part if part.strip(". ") else "_" * len(part) for part in parts) or "_"


class ParquetWriter:
    def __init__(self, file: BinaryIO, suffixes: Sequence[str]) -> None:
        writer = parquet().ParquetWriter
        import pyarrow as pa

        integers, self._suffixes = pa.list_(pa.int32()), suffixes
        fields = {"key": pa.string(), "shape": integers, "regions": pa.int32(), "subject": pa.string()}
        fields |= {"error": pa.string(), "values": integers, "lengths": integers, "orientation": pa.int8()}
        fields |= {_COLUMNS[each]: pa.string() if each.endswith(("csv", "json")) else pa.binary() for each in suffixes}
        self._schema = pa.schema(fields, {_VERSION_KEY: str(FORMAT_VERSION)})
        self._writer = writer(file, self._schema, compression="zstd", use_dictionary=False, write_statistics=False)
        self._rows: list[Row] = []
        self._nbytes = 0

    @staticmethod
    def encoded(row: Row) -> Row:
        """The part of the work that any thread can do."""
        return row

    def add(self, row: Row) -> None:
        self._rows.append(row)
        self._nbytes += (8 * len(row.runs.values) if row.runs else 0) + sum(map(len, row.files.values()))
        if len(self._rows) >= _GROUP_ROWS or self._nbytes >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        if self._rows:
            self._flush()
        self._writer.close()

    def _flush(self) -> None:
        import pyarrow as pa

        keys, runs, regions, subjects, orientations, errors, files = zip(*self._rows, strict=True)
        values, lengths, shapes = zip(*(each or (_NO_RUNS, _NO_RUNS, ()) for each in runs), strict=True)
        offsets = np.cumsum([0, *map(len, values)], dtype=np.int32)
        lists = [pa.ListArray.from_arrays(offsets, np.concatenate(each)) for each in (values, lengths)]
        further = [[own.get(suffix) for own in files] for suffix in self._suffixes]
        columns = [keys, shapes, regions, subjects, errors, *lists, orientations, *further]
        self._writer.write_table(pa.table(columns, self._schema))
        self._rows, self._nbytes = [], 0


class TarWriter:
    def __init__(self, file: BinaryIO, suffixes: Sequence[str]) -> None:
        self._archive = tarfile.open(fileobj=file, mode="w", encoding="utf-8")  # noqa: SIM115

    @staticmethod
    def encoded(row: Row) -> Row:
        """What no PNG can hold, a volume or over 65,535 labels, becomes an .npy member."""
        facts = {name: getattr(row, name) for name in ("key", "regions", "subject", "error", "orientation")}
        facts |= {"shape": row.runs.shape if row.runs else (), "format_version": FORMAT_VERSION}
        files = {".json": json.dumps(facts).encode()}
        if row.runs and len(row.runs.shape) == 2 and (highest := row.runs.values.max()) < 2**16:
            pixels = row.runs.labels(np.uint8 if highest < 2**8 else np.uint16)
            files[names.LABELS["png"]] = bytes(
                imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.UP)
            )
        elif row.runs:
            np.save(buffer := io.BytesIO(), row.runs.labels())
            files[names.LABELS["npy"]] = buffer.getvalue()
        return row._replace(runs=None, files=files | row.files)

    def add(self, row: Row) -> None:
        for suffix, data in row.files.items():
            entry = tarfile.TarInfo(safe_path(row.key) + suffix)
            entry.size = len(data)
            self._archive.addfile(entry, io.BytesIO(data))
        self._archive.members.clear()  # type: ignore[attr-defined]

    def close(self) -> None:
        self._archive.close()


WRITERS: dict[str, type[ParquetWriter] | type[TarWriter]] = {"parquet": ParquetWriter, "tar": TarWriter}


def read_packed(
    place: str | os.PathLike[str], errors: Literal["skip", "yield"] = "skip"
) -> Iterator[tuple[str, np.ndarray]]:
    """Read back the labels that a job wrote with `format="parquet"` or `"tar"`.

    Parameters
    ----------
    place : path-like or URL
        One such file, or the job's folder, whose files are read in the order of their names.
    errors : {"skip", "yield"}
        With "yield", an image that failed comes too, with a `ValueError` in place of its labels.

    Yields
    ------
    key : str
    labels : int32 ndarray

    Examples
    --------
    >>> labels = dict(gpuseg.io.read_packed("out/"))  # doctest: +SKIP
    """
    if errors not in ("skip", "yield"):
        raise ValueError(f'errors must be "skip" or "yield", not {errors!r}')
    place = os.fspath(place)
    if storage.is_url(place) or os.path.isdir(place):
        files = [each for each in storage.files_below(place) if each.endswith(tuple(names.PACKED.values()))]
        # A shard's labels may be there in both formats.
        twins = {each.removesuffix("parquet") + "tar" for each in files if re.search(_OF_A_SHARD, each, re.IGNORECASE)}
        files = [each for each in files if each not in twins]
    else:
        files = [place]
    if not files:
        raise FileNotFoundError(f"{place} holds no {' or '.join(names.PACKED.values())} files")
    return (
        pair for path in files for pair in _labels_in(path) if errors == "yield" or not isinstance(pair[1], Exception)
    )


def _labels_in(path: str) -> Iterator[tuple[str, Any]]:
    with decoding(path), storage.open_for_reading(path) as file:
        yield from _tar_labels(file) if path.lower().endswith(".tar") else _parquet_labels(file)


def _parquet_labels(file: BinaryIO) -> Iterator[tuple[str, Any]]:
    table = parquet().ParquetFile(file)
    _check_version(int((table.schema_arrow.metadata or {}).get(_VERSION_KEY.encode(), FORMAT_VERSION)))
    for batch in table.iter_batches(256, columns=["key", "shape", "error", "values", "lengths"]):
        facts = (batch[name].to_pylist() for name in ("key", "shape", "error"))
        runs = (batch[name].to_numpy(zero_copy_only=False) for name in ("values", "lengths"))
        for key, shape, error, values, lengths in zip(*facts, *runs, strict=True):
            yield key, ValueError(error) if error else Runs(values, lengths, shape).labels()


def _tar_labels(file: BinaryIO) -> Iterator[tuple[str, Any]]:
    """Each image's facts come first, and then its labels."""
    facts: dict[str, Any] = {}
    for _, ending, data in tar_members(file, lambda name: name.endswith((".json", ".labels.png", ".labels.npy"))):
        if not ending.endswith("json"):
            labels = imagecodecs.png_decode(data or b"") if ending.endswith("png") else np.load(io.BytesIO(data or b""))
            yield facts["key"], labels.astype(np.int32)
        elif "key" in (found := json.loads(data or b"")):
            _check_version((facts := found)["format_version"])
            if facts["error"]:
                yield facts["key"], ValueError(facts["error"])


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refused("it was written by a newer release; upgrade gpuseg")
