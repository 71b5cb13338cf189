"""The hierarchy of one image, and its cuts."""

import functools
import os
from typing import Any, BinaryIO

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.options import whole_number
from gpuseg.system.atomic import write_atomically
from gpuseg.system.untraced import untraced
from gpuseg.tree import exports, file, proposals
from gpuseg.tree.cuts import Cut, Hierarchies, counts_with_specks, merges_for_count
from gpuseg.tree.markers import grow
from gpuseg.tree.nodes import chain_ends, checked_nodes, parents_of


class Hierarchy:
    """All the levels of detail of one image. Build it once with `gpuseg.hierarchy`, and cut it often.

    Attributes
    ----------
    leaves : (..., H, W) int32 array
        The finest regions, 1..n in raster order and 0 where masked, in the image's kind of array.
    merges : (m, 2) int32 ndarray
        Numbered as in SciPy: leaf label i is node i - 1, and row j makes node n + j. There are n - 1 rows,
        less one for each further piece of a mask.
    altitudes : (m,) float32 ndarray
        Of each merge; they never decrease.
    method : str
        The name of the method that built it.
    n_auto : int
        The number of regions in that method's automatic cut.
    subject : str
        "photo" or "scene", as the image was taken; "" for a method that makes no difference.
    min_size : int
        That it was built with, or 0.
    objects : int32 ndarray or None
        From the method "objects": the node of each object, in the order of their labels. They are its automatic cut.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> tree = gpuseg.hierarchy(np.array([[0, 0, 90, 90, 99, 99]], np.uint8))
    >>> tree.cut(n_segments=2)
    array([[1, 1, 2, 2, 2, 2]], dtype=int32)
    """

    def __init__(
        self,
        leaves: Any,
        merges: np.ndarray,
        altitudes: np.ndarray,
        *,
        method: str = "",
        n_auto: int = 1,
        subject: str = "",
        min_size: int = 0,
        objects: Any = None,
    ) -> None:
        self.objects = None if objects is None else np.array(objects, np.int32)
        self.leaves, self.method, self.n_auto = leaves, method, n_auto
        self.subject, self.min_size = subject, min_size
        self.merges = np.array(merges, np.int32).reshape(-1, 2)
        self.altitudes = np.array(altitudes, np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.leaves.shape)

    @functools.cached_property
    def n_leaves(self) -> int:
        return arrays.highest(self.leaves)

    @functools.cached_property
    def piece_areas(self) -> np.ndarray:
        """The pixels in each piece of the mask."""
        leaf_areas = np.bincount(arrays.to_numpy(self.leaves).ravel(), minlength=1)
        return np.bincount(self.regions_after(len(self.merges)), leaf_areas)[1:].astype(np.int64)

    @untraced
    def cut(
        self,
        n_segments: int | None = None,
        *,
        threshold: float | None = None,
        region_size: float | None = None,
        markers: Any = None,
    ) -> Any:
        """The label image at one level of detail; with no argument, the automatic one.

        Parameters
        ----------
        n_segments, threshold, region_size, markers : optional
            As in `gpuseg.segment`.

        Returns
        -------
        int32 array
            Of the same shape and kind as `leaves`.
        """
        cut = Cut(n_segments, threshold, region_size=region_size)
        if markers is None:
            return arrays.look_up(self.table_for(cut), self.leaves)
        cut.check_unset_for_markers()
        return grow(self, markers)

    def leaf_regions(
        self, n_segments: int | None = None, *, threshold: float | None = None, region_size: float | None = None
    ) -> np.ndarray:
        """The lookup table from leaf label to region label of a cut: int32, `n_leaves + 1` long."""
        return self.table_for(Cut(n_segments, threshold, region_size=region_size))

    def table_for(self, cut: Cut) -> np.ndarray:
        """`leaf_regions` for a `Cut`."""
        return (
            self.regions_after(self.merges_for(cut)) if cut or self.objects is None else self.leaf_labels(self.objects)
        )

    @untraced
    def paint(self, nodes: Any) -> Any:
        """A label image in which `nodes[i]` has the label i + 1, and the rest is 0. A node shows over its ancestors."""
        return arrays.look_up(self.leaf_labels(checked_nodes(self, nodes)), self.leaves)

    def leaf_labels(self, nodes: np.ndarray) -> np.ndarray:
        """The lookup table from leaf label to label, for `paint`."""
        above, labels = parents_of(self), np.zeros(self.n_leaves + len(self.merges), np.int32)
        above[nodes], labels[nodes] = nodes, np.arange(1, len(nodes) + 1)
        return np.append(np.int32(0), labels[chain_ends(above)[: self.n_leaves]])

    @untraced
    def mask(self, node: int) -> Any:
        """True on the pixels of one node, in the same kind of array as `leaves`."""
        return arrays.look_up(self.leaf_labels(checked_nodes(self, [node])) > 0, self.leaves)

    def top_nodes(self, count: int) -> np.ndarray:
        """The first `count` nodes from the top: the root, and then the two sides of each merge, from the last back."""
        return proposals.top_nodes(self, whole_number("count", count, 0))

    @untraced
    def boxes(self, count: int) -> Any:
        """The bounding boxes of `top_nodes(count)`, as region proposals.

        Returns
        -------
        (count, 4) int32 array, or (count, 6) for a volume
            The starts and then the ends, as in a table's `bbox`: (top, left, bottom, right). It is of the same kind
            as `leaves`, and shorter if the hierarchy has fewer nodes.
        """
        boxes = proposals.boxes_of(self, self.top_nodes(count))
        return boxes if arrays.is_lazy(self.leaves) else arrays.Origin.of(self.leaves).restore(boxes)

    def merges_for(self, cut: Cut) -> int:
        """How many of the first merges a cut applies."""
        if not cut:
            return int(merges_for_count(self.n_auto, self.n_leaves, len(self.merges)))
        counts = np.array([self.n_leaves]), np.array([len(self.merges)])
        return int(
            cut.merges(Hierarchies(*counts, lambda: [self.altitudes], lambda: [self.piece_areas], self.min_size))[0]
        )

    def n_segments_for(self, regions: Any) -> Any:
        """The `n_segments` that leave so many regions in all. They are fewer where a mask's specks come on top."""
        if self.n_leaves - len(self.merges) <= 1:
            return regions
        return np.searchsorted(
            counts_with_specks(self.n_leaves, self.piece_areas, self.min_size), regions, "right"
        ).clip(1)

    def regions_after(self, applied: int) -> np.ndarray:
        """The table of `leaf_regions` after so many merges."""
        n = self.n_leaves
        top = np.arange(n + applied)
        top[self.merges[:applied]] = np.arange(n, n + applied)[:, None]
        top = chain_ends(top)
        first_leaf = np.full(n + applied, n)
        np.minimum.at(first_leaf, top[:n], np.arange(n))
        first_leaf = first_leaf[top[:n]]
        return np.append(0, np.cumsum(first_leaf == np.arange(n))[first_leaf]).astype(np.int32)

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes one compact file, which `gpuseg.load` opens. At a path it appears whole or not at all."""
        if isinstance(path, str | os.PathLike):
            write_atomically(path, file.encode(self))
        else:
            path.write(file.encode(self))

    def to_linkage(self) -> np.ndarray:
        """The (n - 1, 4) linkage matrix of `scipy.cluster.hierarchy`."""
        return exports.linkage(self)

    def to_parents(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's parent and altitude, as Higra takes them."""
        return exports.parents(self)

    def __repr__(self) -> str:
        facts = [" × ".join(map(str, self.shape)), f"{self.n_leaves:,} leaves", f"{len(self.merges):,} merges"]
        if len(self.merges):
            facts.append(f"altitudes {self.altitudes[0]:.3g} to {self.altitudes[-1]:.3g}")
        if self.subject:
            facts.append(f"a {self.subject}")
        facts.append(f"automatic cut at {self.n_auto:,}" if self.objects is None else f"{len(self.objects):,} objects")
        return f"<Hierarchy{' by ' + self.method if self.method else ''}: {', '.join(facts)}>"
