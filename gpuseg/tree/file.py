"""The `.gpuseg` file, which keeps one hierarchy. docs/hierarchies.md describes the format."""

import contextlib
import io
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from gpuseg.image.arrays import to_numpy
from gpuseg.image.limits import check_size
from gpuseg.system.memory import check_host_memory
from gpuseg.tree.nodes import Tree, check_merges

#: A file's path, or its bytes.
Saved = str | os.PathLike[str] | bytes
WHOLE, TILED = 1, 2  # the format's versions; a tiled image's hierarchy is kept tile by tile

_MAGIC = b"\x89GPUSEG\n"
# The magic, the version, and the CRC-32 of all that follows. In a tiled file that is of the header's line alone.
_PREFIX = struct.Struct("<8sII")


def read(path: Saved) -> dict[str, Any]:
    """The arguments that make the file's `Hierarchy`."""
    found, packed = _open(path)
    with reporting_damage(path):
        return _decode(found, packed)


def is_tiled(path: Saved) -> bool:
    with _opened(path) as file:
        return file.read(len(_MAGIC) + 4) == _MAGIC + TILED.to_bytes(4, "little")


def header(path: Saved) -> dict[str, Any]:
    """A file's header. It always has `shape`, the writer's `notes`, `tiled`, and `size`: its own length in bytes."""
    return _open(path)[0]


@contextlib.contextmanager
def reporting_damage(path: Saved) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, RecursionError, zlib.error) as error:
        raise ValueError(f"{_name(path)} is damaged ({error}); segment the image again") from None


def _open(path: Saved) -> tuple[dict[str, Any], bytes]:
    """The checked header, and what follows it unless the file is tiled."""
    with _opened(path) as file:
        prefix = file.read(_PREFIX.size)
        if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise ValueError(f"{_name(path)} is not a gpuseg hierarchy; Hierarchy.save and --save-hierarchy write one")
        _, version, checksum = _PREFIX.unpack(prefix.ljust(_PREFIX.size, b"\0"))
        if version > TILED:
            raise ValueError(
                f"{_name(path)} has format version {version} and this release reads {TILED}; upgrade gpuseg"
            )
        line, rest = file.readline(), b"" if version == TILED else file.read()
    with reporting_damage(path):
        if version < WHOLE or not line or zlib.crc32(rest, zlib.crc32(line)) != checksum:
            raise ValueError("it is cut short or its bytes have changed")
        found = {"notes": {}} | json.loads(line) | {"tiled": version == TILED, "size": _PREFIX.size + len(line)}
        if len(found["shape"]) not in (2, 3) or not are_counts(*found["shape"]) or type(found["notes"]) is not dict:
            raise ValueError("its header is impossible")
    return found, rest


def _opened(path: Saved) -> BinaryIO:
    return io.BytesIO(path) if isinstance(path, bytes) else open(path, "rb")


def _name(path: Saved) -> str:
    return "the data" if isinstance(path, bytes) else os.fspath(path)


def are_counts(*values: Any) -> bool:
    return all(type(value) is int and value >= 0 for value in values)


def with_header(version: int, fields: dict[str, Any], rest: bytes = b"") -> bytes:
    body = json.dumps(fields).encode() + b"\n" + rest
    return _PREFIX.pack(_MAGIC, version, zlib.crc32(body)) + body


def encode(tree: Tree, notes: dict[str, Any] | None = None) -> bytes:
    """The contents of a hierarchy's file. `notes` are any that JSON can hold, and `header` gives them back."""
    leaves, altitudes = to_numpy(tree.leaves), tree.altitudes.astype("<f4")
    flat = leaves.ravel()
    starts = np.concatenate([[True], flat[1:] != flat[:-1]])
    runs = flat[starts]
    _check_tree(runs, tree.merges, altitudes)
    fields = {
        "shape": leaves.shape,
        "runs": len(runs),
        "merges": len(altitudes),
        "method": tree.method,
        "n_auto": int(tree.n_auto),
        "subject": tree.subject,
        "min_size": tree.min_size,
        "notes": notes or {},
    } | ({} if tree.objects is None else {"objects": tree.objects.tolist()})
    words = np.concatenate([runs, *tree.merges.T, altitudes.view("<i4")], dtype="<i4", casting="unsafe")
    # With the words' first bytes together, then their second bytes and so on, zlib finds more repeats.
    arrays = np.packbits(starts).tobytes() + words.view(np.uint8).reshape(-1, 4).T.tobytes()
    return with_header(WHOLE, fields, zlib.compress(arrays, 1))


def _decode(fields: dict[str, Any], packed: bytes) -> dict[str, Any]:
    shape, n_runs, n_merges, n_auto = fields["shape"], fields["runs"], fields["merges"], fields["n_auto"]
    subject, min_size = str(fields.get("subject", "")), fields.get("min_size", 0)
    if not (are_counts(n_runs, n_merges, n_auto, min_size) and n_merges < n_runs <= math.prod(shape)):
        raise ValueError("its sizes are impossible")
    check_size(shape, 1)
    pixels = math.prod(shape)
    n_flag_bytes = (pixels + 7) // 8
    n_bytes = n_flag_bytes + 4 * (n_runs + 3 * n_merges)
    check_host_memory(5 * pixels + 6 * n_bytes)

    arrays = np.frombuffer(zlib.decompressobj().decompress(packed, n_bytes + 1), np.uint8)
    starts = np.flatnonzero(np.unpackbits(arrays[:n_flag_bytes], count=pixels))
    if len(arrays) != n_bytes or len(starts) != n_runs or starts[0] != 0:
        raise ValueError("its arrays do not have the stated sizes")
    words = arrays[n_flag_bytes:].reshape(4, -1).T.copy().view("<i4").ravel().astype(np.int32)
    runs, left, right, bits = np.split(words, n_runs + n_merges * np.arange(3))
    merges, altitudes = np.column_stack([left, right]), bits.view(np.float32).copy()
    _check_tree(runs, merges, altitudes)
    objects = fields.get("objects")
    if objects and not (are_counts(*objects) and max(objects) < runs.max() + n_merges):
        raise ValueError("its objects are not its nodes")
    leaves = np.repeat(runs, np.diff(starts, append=pixels)).reshape(shape)
    return dict(
        leaves=leaves,
        merges=merges,
        altitudes=altitudes,
        method=str(fields["method"]),
        n_auto=n_auto,
        subject=subject,
        min_size=min_size,
        objects=objects,
    )


def _check_tree(labels: np.ndarray, merges: np.ndarray, altitudes: np.ndarray) -> None:
    n = int(labels.max())
    if labels.min() < 0 or n > len(labels) or not np.bincount(labels)[1:].all():
        raise ValueError("the leaves are not numbered 1..n")
    check_merges(merges, n)
    if len(altitudes) != len(merges) or np.isnan(altitudes).any() or np.any(altitudes[1:] < altitudes[:-1]):
        raise ValueError("the altitudes are not one number for each merge, in rising order")
