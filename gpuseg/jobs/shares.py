"""Parts of a job: independent processes that each take every n-th input, and share one output folder."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from gpuseg.io.names import PRIVATE_FOLDER
from gpuseg.jobs.records import Destination

NO_LOCKS = "its file system must support locks (on Lustre, mount it with flock), so choose another folder"


class Share(NamedTuple):
    number: int = 0
    parts: int = 1
    #: How many parts run on this machine with nothing to keep them apart, and which of those this is.
    neighbours: int = 1
    seat: int = 0

    @classmethod
    def of(cls, part: str | tuple[int, int] | None, environment: Mapping[str, str] = os.environ) -> "Share":
        if part is None:
            return cls()
        if part == "auto":
            return cls._of_launcher(environment)
        found = re.fullmatch(r"(\d+)/(\d+)", part if isinstance(part, str) else "/".join(map(str, part)))
        if not found or int(found[1]) >= int(found[2]):
            raise ValueError(f'part is "auto", or a number from 0 and the count, such as 0/8 to 7/8, not {part!r}')
        return cls(int(found[1]), int(found[2]))

    @classmethod
    def _of_launcher(cls, environment: Mapping[str, str]) -> "Share":
        """The processes of torchrun or else the tasks of srun, within each job of a SLURM array."""

        def number(name: str, default: int) -> int:
            return int(environment.get(name, default))

        if not {"WORLD_SIZE", "SLURM_PROCID", "SLURM_ARRAY_TASK_ID"} & environment.keys():
            raise ValueError("part=auto needs torchrun or SLURM; without them, name the part, as in 3/8")
        if "WORLD_SIZE" in environment:
            own = cls(
                number("RANK", 0), number("WORLD_SIZE", 1), number("LOCAL_WORLD_SIZE", 1), number("LOCAL_RANK", 0)
            )
        else:
            own = cls(number("SLURM_PROCID", 0), number("SLURM_STEP_NUM_TASKS", number("SLURM_NTASKS", 1)))
        jobs = number("SLURM_ARRAY_TASK_COUNT", 1)
        job = (number("SLURM_ARRAY_TASK_ID", 0) - number("SLURM_ARRAY_TASK_MIN", 0)) // number(
            "SLURM_ARRAY_TASK_STEP", 1
        )
        if job >= jobs:
            raise ValueError("part=auto needs a SLURM array with no gaps; name the part instead, as in 3/8")
        return own._replace(number=job * own.parts + own.number, parts=jobs * own.parts)

    @property
    def tag(self) -> str:
        """What tells this part's own files from the others'."""
        return f".part-{self.number}-of-{self.parts}" if self.parts > 1 else ""

    def takes(self, index: int) -> bool:
        return index % self.parts == self.number


class Claim(NamedTuple):
    """An output folder that this run may write to, beside the other parts of the same split."""

    destination: Destination
    #: Ends the names of this run's private files. It is empty for a whole job, and names the split for a part.
    tag: str
    #: Held while the records of earlier splits are taken over, which only one part may do at a time.
    gate: Any

    def is_sibling(self, name: str) -> bool:
        return _is_sibling(name, self.tag)


def _is_sibling(name: str, tag: str) -> bool:
    """Whether a private file belongs to another part of the same split."""
    return bool(tag) and tag not in name and tag[tag.index("-of-") :] in name


@contextlib.contextmanager
def claimed(folder: Path, share: Share, listing: str) -> Iterator[Claim]:
    """Parts belong to one split if their counts and the digests of their inputs' `listing` are the same.

    The system frees the lock however the process ends.
    """
    private, tag = folder / PRIVATE_FOLDER, share.tag and f"{share.tag}-{listing}"
    private.mkdir(parents=True, exist_ok=True)
    gate = filelock.FileLock(private / "gate")
    try:
        with gate:
            for other in private.glob("lock*"):
                if not _is_sibling(other.name, tag):
                    filelock.FileLock(other).acquire(blocking=False).lock.release()
            lock = filelock.FileLock(private / f"lock{tag}").acquire(blocking=False)
            # Removing earlier runs' folders also stops a dead job's workers from publishing anything more.
            for abandoned in private.glob("run-*"):
                if not _is_sibling(abandoned.name, tag):
                    shutil.rmtree(abandoned.rename(private / f"run-{os.urandom(8).hex()}"), ignore_errors=True)
    except filelock.Timeout:
        alike = " Parts must all have the same inputs and the same count." * bool(tag)
        raise RuntimeError(
            f"another job is writing to {folder}; wait for it or choose another folder.{alike}".rstrip(".")
        ) from None
    except (OSError, NotImplementedError) as error:
        advice = "let this user write to it" if isinstance(error, PermissionError) else NO_LOCKS
        raise OSError(f"cannot lock {folder} ({error}); {advice}") from error
    with lock:
        (staging := private / f"run-{os.urandom(8).hex()}{tag}").mkdir()
        try:
            yield Claim(Destination(folder, staging), tag, gate)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
