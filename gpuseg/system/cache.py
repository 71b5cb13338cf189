"""Where gpuseg keeps what it has built or measured on this machine."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

LOCK_SECONDS = 120.0  # longer than a build takes, so whoever holds the lock by then has stalled


def cache_folder() -> Path:
    """`GPUSEG_CACHE_DIR`, or else the user's cache folder. It may not exist yet."""
    if not (folder := os.environ.get("GPUSEG_CACHE_DIR")):
        import platformdirs

        folder = platformdirs.user_cache_dir("gpuseg")
    # Absolute, since the loader looks for a bare name among the system's libraries.
    return Path(folder).expanduser().absolute()


@contextlib.contextmanager
def taking_turns(lock_file: Path) -> Iterator[None]:
    """Spares processes that start together from all doing the same work. That is safe, so a lock may fail."""
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):  # a time-out is an OSError too
            held.enter_context(filelock.FileLock(lock_file, LOCK_SECONDS))
        yield
