"""One error for a file that cannot be read, whichever library found the fault."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_faults: ContextVar[list[str] | None] = ContextVar("faults", default=None)
# Errors that tifffile makes good: unknown tags, absent byte counts, a description copied from another file.
_HARMLESS = re.compile("invalid data type|ByteCounts|shaped series")
# Warnings after which it returns wrong pixels.
_HARMFUL = re.compile("data are zeroed|<asarray>|segments, got|could not read all|incompletely|not stitched")


def _intercept(record: logging.LogRecord) -> bool:
    """tifffile logs damage and reads on. Keep that, and silence the rest of its and libpng's remarks."""
    faults = _faults.get()
    if faults is None:
        return True
    message = record.getMessage()
    if _HARMFUL.search(message) or (record.levelno >= logging.ERROR and not _HARMLESS.search(message)):
        faults.append(re.sub("<[^>]*> ", "", message))
    return False


logging.getLogger("tifffile").addFilter(_intercept)
logging.getLogger("imagecodecs").addFilter(_intercept)


class Refused(ValueError):
    """A sound file that gpuseg does not take, for the reason given."""


@contextmanager
def decoding(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever goes wrong in a decoder into a `ValueError` that names the file."""
    faults: list[str] = []
    token = _faults.set(faults)
    try:
        yield
        if faults:
            raise ValueError(faults[0])
    except MemoryError as error:
        raise MemoryError(f"{path}: {str(error) or 'out of memory while decoding it'}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        cause = " ".join((faults[0] if faults else str(error) or type(error).__name__).split())
        if faults or not isinstance(error, Refused):
            cause = f"damaged, truncated or of an unsupported kind ({cause})"
        raise ValueError(f"{path}: {cause}") from error
    finally:
        _faults.reset(token)
