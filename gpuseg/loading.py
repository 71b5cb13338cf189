"""Opening a saved hierarchy."""

import os

from gpuseg.tree import file
from gpuseg.tree.hierarchy import Hierarchy


def load(path: str | os.PathLike[str]) -> Hierarchy:
    """Reads a hierarchy that `Hierarchy.save` or a job wrote, whole or in tiles, in this or any earlier release.

    Parameters
    ----------
    path : path-like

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
    if not file.is_tiled(path):
        return Hierarchy(**file.read(path))
    from gpuseg.tiling.saved import HierarchyInTiles

    return HierarchyInTiles(path)
