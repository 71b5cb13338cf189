"""A file by its path, or its bytes in memory, as the members of a shard come."""

import io
import os
from typing import Any, BinaryIO

Contents = str | bytes


def contents_of(file: Any) -> Contents | None:
    """An absolute path for a path, the bytes of a buffer or of a file object, and None for anything else."""
    if isinstance(file, str | os.PathLike):
        # It is read later, perhaps from another folder, and GDAL must not take it for an address.
        return os.path.join(os.getcwd(), os.fsdecode(file))
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file)
    if (
        hasattr(file, "seekable")
        or isinstance(file, io.IOBase)
        or (hasattr(file, "read") and not hasattr(file, "shape"))
    ):
        if not isinstance(data := file.read(), bytes):
            raise TypeError('the file gives text; open it in binary mode, "rb"')
        return data
    return None


def name_of(file: Any) -> str:
    """For messages."""
    return os.fspath(file) if isinstance(file, str | os.PathLike) else str(getattr(file, "name", "the data"))


def opened(file: Contents) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb")


def bytes_in(file: Contents, size: int = -1) -> bytes:
    """All, or the first `size` bytes. A buffer would only add system calls, at which threads change over."""
    if isinstance(file, bytes):
        return file if size < 0 else file[:size]
    with open(file, "rb", buffering=0) as stream:
        return stream.read(size)


def size_of(file: Contents) -> int:
    return len(file) if isinstance(file, bytes) else os.path.getsize(file)
