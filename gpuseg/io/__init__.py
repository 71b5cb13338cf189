"""Reading image files, and writing and reading label files."""

from gpuseg.io.formats import IMAGE_SUFFIXES
from gpuseg.io.labels import read_labels, write_labels
from gpuseg.io.packed import read_packed
from gpuseg.io.reading import open_image, read
from gpuseg.io.source import Source

__all__ = ["IMAGE_SUFFIXES", "Source", "open_image", "read", "read_labels", "read_packed", "write_labels"]
