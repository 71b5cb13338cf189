"""An input's output files. The new ones are written aside, and take the old ones' places once all are whole."""

import errno
import itertools
import os
import shutil
from pathlib import Path

from gpuseg.jobs.records import Destination, Order, Outcome

FATAL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def of_frame(frame: int, suffix: str) -> str:
    """The ending of one time point's file."""
    return f".t{frame:04}{suffix}"


def endings_on_disk(folder: Path, name: str, suffix: str, frames: int = 0) -> list[str]:
    """Of the files that hold one kind of output: a single one, or one for each time point."""
    start = os.path.join(folder, name)
    endings = [suffix] if os.path.lexists(start + suffix) else []
    for frame in itertools.count():
        if os.path.lexists(start + of_frame(frame, suffix)):
            endings.append(of_frame(frame, suffix))
        elif frame >= frames:
            break
    return endings


class Outputs:
    def __init__(self, order: Order, destination: Destination) -> None:
        self.order, self.destination = order, destination
        self._prefix = os.path.join(destination.staging, os.urandom(8).hex())
        self._endings: list[str] = []
        self.removed = 0  #: outdated files that had no successor

    def scratch(self, ending: str) -> str:
        """A place for a file that is no output."""
        return self._prefix + ending

    def path(self, ending: str) -> str:
        """Where to write the output with this ending."""
        self._endings.append(ending)
        return self.scratch(ending)

    def sync(self) -> None:
        """Wait until what has been written is on the disk."""
        for ending in self._endings:
            sync_path(self._prefix + ending)

    def publish(self) -> None:
        """Call `sync` first."""
        start = os.path.join(self.destination.folder, self.order.name)
        if "/" in self.order.name and not os.path.isdir(parent := os.path.dirname(start)):
            os.makedirs(parent, exist_ok=True)
        # The first time point goes last, so that where it is, all are.
        for ending in sorted(self._endings, reverse=True):
            if ending in self.order.outdated and os.path.isdir(self._prefix + ending):
                self._retire(start + ending)
            os.replace(self._prefix + ending, start + ending)
        for ending in set(self.order.outdated).difference(self._endings):
            self._retire(start + ending)
            self.removed += 1

    def failure(self, error: Exception) -> Outcome:
        """Drop what was written, and say why. Raises if no later order could succeed, as on a full disk."""
        for ending in self._endings:
            remove_path(self._prefix + ending)
        return self.order.failure(cause_of(error, self.order.input.source, self.destination))

    def _retire(self, path: str) -> None:
        """By way of the staging folder, so that a Zarr store is never seen half deleted."""
        if os.path.lexists(path):
            os.rename(path, self._prefix)
            remove_path(self._prefix)


def cause_of(error: Exception, source: str, destination: Destination | None = None) -> str:
    """An input's error, without the input's name. Raises if no later input could succeed, as on a full disk."""
    if destination and isinstance(error, OSError) and error.errno in FATAL_ERRORS:
        raise OSError(f"cannot write to {destination.folder}: {error.strerror}; put that right and run this again")
    if destination and not destination.staging.is_dir():
        raise RuntimeError(f"{destination.folder} is out of reach here, or another job has taken it over")
    cause = error.strerror if isinstance(error, OSError) and error.filename == source else str(error)
    return (cause or type(error).__name__).removeprefix(source).removeprefix("the data").lstrip(": ")


def sync_path(path: str) -> None:
    if os.path.isdir(path):
        for name in os.listdir(path):
            sync_path(os.path.join(path, name))
    else:
        with open(path, "r+b", buffering=0) as file:
            os.fsync(file.fileno())


def remove_path(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)
