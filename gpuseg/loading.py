"""Opening a saved hierarchy."""

import os
from typing import BinaryIO

from gpuseg.tree import file
from gpuseg.tree.hierarchy import Hierarchy


def load(path: str | os.PathLike[str] | bytes | BinaryIO) -> Hierarchy:
    """Reads a hierarchy that `Hierarchy.save` or a job wrote, whole or in tiles, in this or any earlier release.

    Parameters
    ----------
    path : path-like, bytes or file object

    Returns
    -------
    Hierarchy
        Its leaves are a NumPy array.

    Raises
    ------
    ValueError
        If the file is of another kind, is damaged, or comes from a newer release.

    Examples
    --------
    >>> gpuseg.load("cat.jpg.gpuseg").cut(n_segments=10)  # doctest: +SKIP
    """
    saved = path if isinstance(path, str | os.PathLike) else path.read() if hasattr(path, "read") else bytes(path)
    if not file.is_tiled(saved):
        return Hierarchy(**file.read(saved))
    from gpuseg.tiling.saved import HierarchyInTiles

    return HierarchyInTiles(saved)
