"""One error for a file that cannot be read, whichever library found the fault."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager

# Their remarks on harmless flaws reach a program that has set up logging, and not the terminal of one that has not.
logging.getLogger("tifffile").addHandler(logging.NullHandler())
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

ANIMATION = "it is an animation; save one frame, or all of them as a TIFF stack"


class Refused(ValueError):
    """A sound file that gpuseg does not take, for the reason given."""


class UnreadableFile(ValueError):
    """Names its file already, which may be a mask or one band of the image."""


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Turn whatever goes wrong in a decoder into a `ValueError` that names the file."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{name}: {str(error) or 'out of memory while decoding it'}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise MemoryError(f"{name}: out of memory while reading it") from error
        if isinstance(error, UnreadableFile | ImportError) or (isinstance(error, OSError) and error.filename):
            raise
        if isinstance(error, Refused):
            raise UnreadableFile(f"{name}: {error}") from error
        root = error.__cause__ or error  # rasterio's own message only points at GDAL's
        cause = " ".join((str(root) or type(root).__name__).split())
        raise UnreadableFile(f"{name}: damaged, truncated or of an unsupported kind ({cause})") from error
