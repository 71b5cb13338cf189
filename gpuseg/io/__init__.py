"""Reading image files, and writing and reading label files."""

from gpuseg.io.labels import read_labels, write_labels
from gpuseg.io.reading import IMAGE_SUFFIXES, read

__all__ = ["IMAGE_SUFFIXES", "read", "read_labels", "write_labels"]
